// A stand-in kind of memory that the processor cannot touch, as a GPU's, in every family of calls. Its
// addresses are inaccessible pages, so any access that has not pinned them crashes.
// run: -n 3
// run: WEFT_ALGORITHMS=bcast=shared -n 2
// run: --split-nodes 2 -n 4
#include <mpi_private.h>
#include <sys/mman.h>
#include <unistd.h>

#include "memory/kind.h"
#include "support/expect.h"

enum { MOST = 100000, RANKS = 4, INTS = RANKS * MOST };
#define WORLD MPI_COMM_WORLD

static int *device, backing[2 * INTS], *out, *in;
static int rank, size, next, previous;
static _Atomic int pins, unpins;

static bool detect(const void *address) { return (uintptr_t)address - (uintptr_t)device < sizeof backing; }
static int *host(const void *address) { return backing + ((const int *)address - device); }

static void *pin(void *base) {
    pins++;
    return host(base);
}

static void unpin(void *base, void *address, int changed) {
    EXPECT(address == host(base));
    unpins++;
}

static int value(int of, int i) { return of * INTS + i; }

static void fill(int count) {
    for (int i = 0; i < count; i++) host(out)[i] = value(rank, i), host(in)[i] = -1;
}

static void expect_values(const int *at, int count, int of, int first) {
    for (int i = 0; i < count; i++) EXPECT_EQ(host(at)[i], value(of, first + i));
}

static void expect_sums(const int *at, int count, int ranks, int first) {
    for (int i = 0; i < count; i++)
        EXPECT_EQ(host(at)[i], INTS * (ranks * (ranks - 1) / 2) + ranks * (first + i));
}

static void test_messages(int n) {
    MPI_Request requests[2];
    fill(n);
    MPI_Irecv(in, n, MPI_INT, previous, 0, WORLD, requests);
    MPI_Isend(out, n, MPI_INT, next, 0, WORLD, requests + 1);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    expect_values(in, n, previous, 0);

    fill(n);
    if (rank == 0) MPI_Send(out, n, MPI_INT, next, 0, WORLD);
    MPI_Recv(in, n, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank != 0) MPI_Send(out, n, MPI_INT, next, 0, WORLD);
    expect_values(in, n, previous, 0);

    MPI_Sendrecv_replace(out, n, MPI_INT, next, 0, previous, 0, WORLD, MPI_STATUS_IGNORE);
    expect_values(out, n, previous, 0);

    fill(2 * n);
    MPI_Precv_init(in, 2, n, MPI_INT, previous, 0, WORLD, MPI_INFO_NULL, requests);
    MPI_Psend_init(out, 2, n, MPI_INT, next, 0, WORLD, MPI_INFO_NULL, requests + 1);
    MPI_Startall(2, requests);
    for (int i = 1; i >= 0; i--) MPI_Pready(i, requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    expect_values(in, 2 * n, previous, 0);
    for (int i = 0; i < 2; i++) MPI_Request_free(requests + i);
}

static void add(void *from, void *to, int *count, MPI_Datatype *type) {
    for (int i = 0; i < *count; i++) ((int *)to)[i] += ((int *)from)[i];
}

static void test_collectives(int n) {
    fill(n);
    MPI_Bcast(out, n, MPI_INT, 1, WORLD);
    expect_values(out, n, 1, 0);

    fill(size * n);
    MPI_Allgather(out, n, MPI_INT, in, n, MPI_INT, WORLD);
    for (ptrdiff_t r = 0; r < size; r++) expect_values(in + r * n, n, (int)r, 0);
    MPI_Alltoall(out, n, MPI_INT, in, n, MPI_INT, WORLD);
    for (ptrdiff_t r = 0; r < size; r++) expect_values(in + r * n, n, (int)r, rank * n);

    int counts[RANKS], places[RANKS];
    MPI_Datatype types[RANKS];
    for (int r = 0; r < size; r++) counts[r] = n, places[r] = r * n * (int)sizeof(int), types[r] = MPI_INT;
    fill(size * n);
    MPI_Alltoallw(out, counts, places, types, in, counts, places, types, WORLD);
    for (ptrdiff_t r = 0; r < size; r++) expect_values(in + r * n, n, (int)r, rank * n);

    MPI_Op ops[2] = {MPI_SUM};
    MPI_Op_create(add, true, ops + 1);
    for (int i = 0; i < 2; i++) {
        MPI_Request request;
        fill(size * n);
        MPI_Iallreduce(out, in, n, MPI_INT, ops[i], WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        expect_sums(in, n, size, 0);
        MPI_Scan(out, in, n, MPI_INT, ops[i], WORLD);
        expect_sums(in, n, rank + 1, 0);
        MPI_Reduce_scatter_block(MPI_IN_PLACE, out, n, MPI_INT, ops[i], WORLD);
        expect_sums(out, n, size, rank * n);
    }
    MPI_Op_free(ops + 1);

    fill(n);
    MPI_Reduce_local(out, in, n, MPI_INT, MPI_MAX);
    expect_values(in, n, rank, 0);
}

static void test_window(MPI_Win win, int n) {
    fill(n);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win);
    MPI_Put(out, n, MPI_INT, next, 0, n, MPI_INT, win);
    MPI_Win_flush(next, win);
    MPI_Get_accumulate(out, n, MPI_INT, in, n, MPI_INT, next, 0, n, MPI_INT, MPI_BXOR, win);
    MPI_Win_flush(next, win);
    expect_values(in, n, rank, 0);
    MPI_Get(in, n, MPI_INT, next, 0, n, MPI_INT, win);
    MPI_Win_flush(next, win);
    for (int i = 0; i < n; i++) EXPECT_EQ(host(in)[i], 0);
    host(out)[0] = 7;
    MPI_Compare_and_swap(out, in, in + 1, MPI_INT, next, 0, win);
    MPI_Fetch_and_op(out, in + 2, MPI_INT, next, 0, MPI_SUM, win);
    MPI_Win_unlock(next, win);
    EXPECT_EQ(host(in)[2], 7);
}

static void test_file(const char *representation, int n) {
    char name[64];
    MPI_File file;
    int id = getpid();
    MPI_Bcast(&id, 1, MPI_INT, 0, WORLD);
    snprintf(name, sizeof name, "memory-kinds-%d", id);
    EXPECT(!MPI_File_open(WORLD, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                          MPI_INFO_NULL, &file));
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, representation, MPI_INFO_NULL);
    fill(n);
    MPI_File_write_at_all(file, (MPI_Offset)rank * n, out, n, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, (MPI_Offset)rank * n, in, n, MPI_INT, MPI_STATUS_IGNORE);
    expect_values(in, n, rank, 0);
    MPI_File_close(&file);
}

/* As with Java, the base is a token in host memory, and only the datatype tells its kind. */
static void *pin_token(void *token) { return *(int **)token; }
static void unpin_token(void *token, void *address, int changed) { EXPECT(address == *(int **)token); }

static void test_movable(int n) {
    int *from = host(out), *to = host(in);
    MPI_Datatype type;
    fill(n);
    EXPECT(!WEFT_Type_movable(MPI_INT, pin_token, unpin_token, &type));
    MPI_Sendrecv(&from, n, type, next, 0, &to, n, type, previous, 0, WORLD, MPI_STATUS_IGNORE);
    expect_values(in, n, previous, 0);
    MPI_Type_free(&type);
}

int main(void) {
    device = mmap(NULL, sizeof backing, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(device != MAP_FAILED && memory_kind_count == 0);
    out = device, in = device + INTS;
    EXPECT(memory_register(&(struct memory_kind){detect, pin, unpin}));
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size, previous = (rank + size - 1) % size;

    static int exposed[MOST];
    MPI_Win windows[2];
    MPI_Win_allocate(sizeof exposed, sizeof(int), MPI_INFO_NULL, WORLD, &(void *){NULL}, windows);
    MPI_Win_create(exposed, sizeof exposed, sizeof(int), MPI_INFO_NULL, WORLD, windows + 1);
    for (const int *n = (const int[]){3, 1000, MOST, 0}; *n; n++) {
        test_messages(*n);
        test_collectives(*n);
        test_window(windows[0], *n);
        test_window(windows[1], *n);
        test_file("native", *n);
        test_file("external32", *n);
        test_movable(*n);
    }
    EXPECT_EQ(memory_kind_count, 2);
    for (int i = 0; i < 2; i++) MPI_Win_free(windows + i);
    MPI_Finalize();
    EXPECT(pins > 0 && pins == unpins);
}

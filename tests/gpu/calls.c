// Each family of calls on each sort of CUDA memory. test_mirrored.py covers their many forms.
// run: -n 3
// run: --split-nodes 2 -n 2
#include "gpu/gpu.h"
#include "support/job.h"

enum { MOST = 600000 }; /* ints: more than a granule */

static int *out, *in;
static int next, previous;

static int first_of(int rank) { return 1000 * rank + 1; }

static void refill(int count) {
    gpu_fill(out, count, first_of(world_rank), 1);
    gpu_fill(in, count, -1, 0);
}

static void test_messages(int n) {
    MPI_Request requests[2];
    refill(n + 1);
    MPI_Irecv(in, n + 1, MPI_INT, previous, 0, WORLD, requests);
    MPI_Isend(out, n, MPI_INT, next, 0, WORLD, requests + 1);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    GPU_EXPECT(in, n, first_of(previous), 1);
    GPU_EXPECT(in + n, 1, -1, 0);

    int *host = allocate(n, sizeof(int));
    MPI_Sendrecv(out, n, MPI_INT, previous, 0, host, n, MPI_INT, next, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(host, n, MPI_INT, world_rank, 0, in, n, MPI_INT, world_rank, 0, WORLD, MPI_STATUS_IGNORE);
    GPU_EXPECT(in, n, first_of(next), 1);
    free(host);
}

static void add(void *from, void *to, int *count, MPI_Datatype *type) {
    for (int i = 0; i < *count; i++) ((int *)to)[i] += ((int *)from)[i];
}

static void test_reductions(int n) {
    MPI_Op ops[2] = {MPI_SUM};
    MPI_Op_create(add, true, ops + 1);
    int sum = (first_of(0) + first_of(world_size - 1)) * world_size / 2;
    for (int i = 0; i < 2; i++) {
        refill(n);
        MPI_Allreduce(out, in, n, MPI_INT, ops[i], WORLD);
        MPI_Reduce_local(out, in, n, MPI_INT, ops[i]);
        GPU_EXPECT(in, n, sum + first_of(world_rank), world_size + 1);
    }
    MPI_Op_free(ops + 1);
}

static void test_packing(int n) {
    int bytes = n * (int)sizeof(int), position = 0;
    MPI_Aint external = 0;
    refill(n);
    MPI_Pack(out, n, MPI_INT, in, bytes, &position, WORLD);
    EXPECT_EQ(position, bytes);
    gpu_fill(out, n, 0, 0);
    MPI_Unpack(in, bytes, &(int){0}, out, n, MPI_INT, WORLD);
    GPU_EXPECT(out, n, first_of(world_rank), 1);

    MPI_Pack_external("external32", out, n, MPI_INT, in, bytes, &external);
    GPU_EXPECT(in, 1, (int)__builtin_bswap32(first_of(world_rank)), 0);
    gpu_fill(out, n, 0, 0);
    MPI_Unpack_external("external32", in, bytes, &(MPI_Aint){0}, out, n, MPI_INT);
    GPU_EXPECT(out, n, first_of(world_rank), 1);
}

static int read_inverted(void *data, MPI_Datatype type, int count, void *in_file, MPI_Offset at,
                         void *state) {
    for (int i = 0; i < count; i++) ((int *)data)[at + i] = ~((int *)in_file)[i];
    return MPI_SUCCESS;
}

static int write_inverted(void *data, MPI_Datatype type, int count, void *in_file, MPI_Offset at,
                          void *state) {
    for (int i = 0; i < count; i++) ((int *)in_file)[i] = ~((int *)data)[at + i];
    return MPI_SUCCESS;
}

static int inverted_extent(MPI_Datatype type, MPI_Aint *extent, void *state) {
    *extent = sizeof(int);
    return MPI_SUCCESS;
}

static void test_file(const char *representation, int n) {
    char name[64];
    MPI_File file;
    int id = getpid(), mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    MPI_Bcast(&id, 1, MPI_INT, 0, WORLD);
    snprintf(name, sizeof name, "gpu-calls-%d", id);
    EXPECT_EQ(MPI_File_open(WORLD, name, mode, MPI_INFO_NULL, &file), MPI_SUCCESS);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, representation, MPI_INFO_NULL);
    refill(n);
    MPI_File_write_at_all(file, (MPI_Offset)world_rank * n, out, n, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, (MPI_Offset)world_rank * n, in, n, MPI_INT, MPI_STATUS_IGNORE);
    GPU_EXPECT(in, n, first_of(world_rank), 1);
    MPI_File_close(&file);
}

/* The parts lie on the heap, on the GPU and on the stack, so neither the lowest nor the highest tells. Each
 * is an array, of which an item takes one element. */
static void test_bottom(void) {
    enum { ITEMS = 500 };
    int on_stack[ITEMS], *on_heap = allocate(ITEMS, sizeof(int)), packed[ITEMS][4];
    MPI_Aint places[] = {(MPI_Aint)on_stack, (MPI_Aint)out, (MPI_Aint)on_heap, (MPI_Aint)in};
    MPI_Datatype item, type;
    MPI_Type_create_hindexed_block(4, 1, places, MPI_INT, &item);
    MPI_Type_create_resized(item, 0, sizeof(int), &type);
    MPI_Type_commit(&type);
    for (int i = 0; i < ITEMS; i++)
        for (int part = 0; part < 4; part++) packed[i][part] = first_of(world_rank) + part + 4 * i;
    MPI_Sendrecv(packed, 4 * ITEMS, MPI_INT, next, 0, MPI_BOTTOM, ITEMS, type, previous, 0, WORLD,
                 MPI_STATUS_IGNORE);
    for (int part = 0; part < 4; part++) GPU_EXPECT((int *)places[part], ITEMS, first_of(previous) + part, 4);
    MPI_Sendrecv(MPI_BOTTOM, ITEMS, type, next, 0, packed, 4 * ITEMS, MPI_INT, previous, 0, WORLD,
                 MPI_STATUS_IGNORE);
    GPU_EXPECT((int *)packed, 4 * ITEMS, first_of((previous + world_size - 1) % world_size), 1);
    MPI_Type_free(&type);
    MPI_Type_free(&item);
    free(on_heap);
}

int main(void) {
    gpu_start();
    start_job();
    next = (world_rank + 1) % world_size, previous = (world_rank + world_size - 1) % world_size;
    MPI_Register_datarep("inverted", read_inverted, write_inverted, inverted_extent, NULL);
    size_t bytes = (MOST + 1) * sizeof(int);
    for (enum sort sort = 0; sort < SORTS; sort++) {
        enum sort other = (sort + world_rank) % SORTS;
        out = gpu_allocate(sort, bytes), in = gpu_allocate(other, bytes);
        for (const int *n = (const int[]){3, 5000, sort == SORT_VIRTUAL ? MOST : 70000, 0}; *n; n++) {
            test_messages(*n);
            test_reductions(*n);
            test_packing(*n);
            test_file((const char *[]){"native", "external32", "inverted"}[sort % 3], *n);
        }
        test_bottom();
        gpu_free(sort, out, bytes), gpu_free(other, in, bytes);
    }
    MPI_Finalize();
    if (stand_in) EXPECT(stand_in->copies > 0 && stand_in->pageable_copies == 0);
}

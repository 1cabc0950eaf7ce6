/* A failure of the driver becomes an error that names it, in the operation that it has hit, and leaves no
 * rank waiting. This needs the stand-in driver, which can be told to fail. */
// run: -n 2
// run: --split-nodes 2 -n 2
#include "gpu/gpu.h"
#include "support/job.h"

enum { INTS = 100000, BYTES = INTS * sizeof(int) };

static int *memory, *other, host[INTS];

/* Only rank 0's driver fails. */
static void fail_in(const char *functions, int result) {
    stand_in->failure = result;
    stand_in->failing = world_rank == 0 ? functions : NULL;
}

#define EXPECT_TELLS(call, wanted, words) expect_tells(call, wanted, words, __LINE__)
#define EXPECT_ECC(call) EXPECT_TELLS(call, MPI_ERR_OTHER, "CUDA_ERROR_ECC_UNCORRECTABLE")

static void expect_tells(int code, int wanted, const char *words, int line) {
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, text, &(int){0});
    expect_text(strstr(text, words) ? words : text, words, "the error", __FILE__, line);
    expect_equal(class_of(code), wanted, "its class", __FILE__, line);
}

static void test_setting_up(void) {
    const char *steps[] = {"cuPointerGetAttributes", "cuDeviceGet", "cuCtxPushCurrent", "cuMemHostAlloc",
                           "cuStreamCreate"};
    for (int i = 0; i < COUNT_OF(steps); i++) {
        fail_in(steps[i], CUDA_ERROR_OUT_OF_MEMORY);
        EXPECT_TELLS(MPI_Pack(memory, 1, MPI_INT, host, BYTES, &(int){0}, WORLD), MPI_ERR_NO_MEM, steps[i]);
        EXPECT_EQ(MPI_Pack(host + 1, 1, MPI_INT, host, BYTES, &(int){0}, WORLD), MPI_SUCCESS);
        EXPECT(stand_in->streams == 0 && stand_in->pinned_allocations == 0);
    }
    fail_in(NULL, 0);
}

static void test_bad_buffers(void) {
    EXPECT_TELLS(MPI_Pack(memory + 1, INTS, MPI_INT, host, BYTES, &(int){0}, WORLD), MPI_ERR_BUFFER,
                 "CUDA_ERROR_INVALID_VALUE");
    MPI_Request request;
    void *freed = gpu_allocate(SORT_DEVICE, BYTES);
    MPI_Irecv(freed, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    gpu_free(SORT_DEVICE, freed, BYTES);
    EXPECT_EQ(MPI_Send(host, 1, MPI_INT, 0, 0, MPI_COMM_SELF), MPI_SUCCESS);
    EXPECT_TELLS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_BUFFER, "freed");
}

static void test_messages(const char *functions, int n) {
    MPI_Request requests[2];
    fail_in(functions, CUDA_ERROR_ECC_UNCORRECTABLE);
    if (world_rank == 1) {
        MPI_Recv(host, n, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < n; i++) EXPECT_EQ(host[i], 0);
        for (int tag = 0; tag < 3; tag++) MPI_Ssend(host, n, MPI_INT, 0, tag, WORLD);
        MPI_Barrier(WORLD);
        for (int tag = 3; tag > 0; tag -= 2) MPI_Send(memory, n, MPI_INT, 0, tag, WORLD);
        return;
    }
    EXPECT_ECC(MPI_Send(memory, n, MPI_INT, 1, 0, WORLD));
    EXPECT_ECC(MPI_Recv(memory, n, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE));

    /* The copy fails during another call, and beside another request. Neither is to blame. */
    MPI_Recv_init(memory, n, MPI_INT, 1, 1, WORLD, requests);
    MPI_Start(requests);
    MPI_Irecv(other, n, MPI_INT, 1, 3, WORLD, requests + 1);
    EXPECT_EQ(MPI_Recv(host, n, MPI_INT, 1, 2, WORLD, MPI_STATUS_IGNORE), MPI_SUCCESS);
    EXPECT_ECC(MPI_Wait(requests, MPI_STATUS_IGNORE));
    fail_in(NULL, 0);
    MPI_Barrier(WORLD);
    EXPECT_EQ(MPI_Wait(requests + 1, MPI_STATUS_IGNORE), MPI_SUCCESS);
    MPI_Start(requests);
    EXPECT_EQ(MPI_Wait(requests, MPI_STATUS_IGNORE), MPI_SUCCESS);
    MPI_Request_free(requests);
}

static void test_collectives(int n) {
    MPI_Request request;
    MPI_Status status;
    fail_in("cuMemcpy", CUDA_ERROR_ECC_UNCORRECTABLE);
    int error = MPI_Allreduce(MPI_IN_PLACE, memory, n, MPI_INT, MPI_MAX, WORLD);
    if (world_rank == 0) EXPECT_ECC(error);
    EXPECT_EQ(MPI_Ibcast(memory, n, MPI_INT, 1, WORLD, &request), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Waitall(1, &request, &status), world_rank == 0 ? MPI_ERR_IN_STATUS : MPI_SUCCESS);
    if (world_rank == 0) EXPECT_ECC(status.MPI_ERROR);
    if (world_rank == 0) EXPECT_ECC(MPI_Reduce_local(memory, other, n, MPI_INT, MPI_MAX));
    fail_in(NULL, 0);
}

/* The error comes from the operation, or else from the flush. */
static int flushed(int error, int rank, MPI_Win win) { return error ? error : MPI_Win_flush(rank, win); }

static void test_window(int n) {
    MPI_Win win;
    int peer = !world_rank;
    MPI_Win_create(other, BYTES, sizeof(int), MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    fail_in("cuMemcpy", CUDA_ERROR_ECC_UNCORRECTABLE);
    MPI_Barrier(WORLD);
    for (int turn = 0; turn < 2; turn++, MPI_Barrier(WORLD)) {
        if (turn != world_rank) continue;
        MPI_Win_lock_all(0, win);
        EXPECT_ECC(flushed(MPI_Get(memory, n, MPI_INT, peer, 0, n, MPI_INT, win), peer, win));
        EXPECT_ECC(flushed(MPI_Put(host, n, MPI_INT, 0, 0, n, MPI_INT, win), 0, win));
        EXPECT_ECC(flushed(MPI_Accumulate(host, n, MPI_INT, 0, 0, n, MPI_INT, MPI_MAX, win), 0, win));
        MPI_Win_unlock_all(win);
    }
    fail_in(NULL, 0);
    MPI_Win_free(&win);
}

static void test_file(void) {
    char name[64];
    MPI_File file;
    MPI_Offset size;
    snprintf(name, sizeof name, "gpu-failures-%d", getpid());
    MPI_File_open(MPI_COMM_SELF, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    fail_in("cuMemcpy", CUDA_ERROR_ECC_UNCORRECTABLE);
    EXPECT_ECC(MPI_File_write_at(file, 0, memory, 100, MPI_INT, MPI_STATUS_IGNORE));
    MPI_File_get_size(file, &size);
    EXPECT_EQ(size, 0);
    EXPECT_EQ(MPI_File_write_at(file, 0, host, 100, MPI_INT, MPI_STATUS_IGNORE), MPI_SUCCESS);
    int error = MPI_File_read_all_begin(file, memory, 100, MPI_INT);
    int late_error = MPI_File_read_all_end(file, memory, MPI_STATUS_IGNORE);
    EXPECT_ECC(late_error ? late_error : error);
    fail_in(NULL, 0);
    MPI_File_close(&file);
}

/* The log keeps only so many failures, and the first must not be forgotten. */
static void test_many_failures(void) {
    enum { REQUESTS = 200 };
    MPI_Request requests[REQUESTS];
    fail_in("cuMemcpy", CUDA_ERROR_ECC_UNCORRECTABLE);
    for (int i = 0; i < REQUESTS; i++) MPI_Isend(memory + i, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[i]);
    for (int i = 0; i < REQUESTS; i++) MPI_Recv(host, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    for (int i = 0; i < REQUESTS; i++) EXPECT_ECC(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
    fail_in(NULL, 0);
}

int main(void) {
    unsetenv("TEST_REAL_GPU");
    gpu_start();
    start_job();
    return_errors();
    memory = gpu_allocate(SORT_DEVICE, BYTES), other = gpu_allocate(SORT_DEVICE, BYTES);
    if (world_rank == 0) {
        test_setting_up();
        test_bad_buffers();
        test_file();
        test_many_failures();
    }
    for (int n = 1; n <= INTS; n += INTS - 1) {
        test_messages("cuMemcpy", n);
        test_messages("cuStreamSynchronize", n);
        test_collectives(n);
        test_window(n);
    }
    MPI_Finalize();
}

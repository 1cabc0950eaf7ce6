/* Weft finds a driver that is loaded late, leaves the program's contexts and streams alone, and survives
 * their end. */
// run: -n 2
// sanitizers: thread
#include <pthread.h>
#include <sys/mman.h>

#include "gpu/gpu.h"
#include "support/job.h"

enum { INTS = 30000, BYTES = INTS * sizeof(int) };

static void swap(int *memory, int count, MPI_Comm comm) {
    MPI_Sendrecv_replace(memory, count, MPI_INT, !world_rank, 0, !world_rank, 0, comm, MPI_STATUS_IGNORE);
}

static void swap_on_host(void) {
    int value = world_rank;
    swap(&value, 1, WORLD);
    EXPECT_EQ(value, !world_rank);
}

static void expect_swapped(int *memory) {
    cuda_context before, after;
    int mode = 0;
    gpu_fill(memory, INTS, world_rank, 2);
    CU(cuCtxGetCurrent, &before);
    swap(memory, INTS, WORLD);
    CU(cuCtxGetCurrent, &after);
    CU(cuThreadExchangeStreamCaptureMode, &mode);
    EXPECT(before == after && mode == 0);
    GPU_EXPECT(memory, INTS, !world_rank, 2);
}

static void pop(void) { CU(cuCtxPopCurrent, &(cuda_context){NULL}); }

static void expect_kinds(const char *wanted) {
    char kinds[128];
    MPI_Info info;
    MPI_Comm_get_info(WORLD, &info);
    MPI_Info_get_string(info, "mpi_memory_alloc_kinds", &(int){sizeof kinds}, kinds, &(int){0});
    EXPECT_TEXT(kinds, wanted);
    MPI_Info_free(&info);
}

/* Other libraries come and go first. Weft must neither keep one loaded, nor lose its place among them. */
static void test_late_loading(void) {
    for (int i = 0; i < 3; i++) {
        swap_on_host();
        void *library = dlopen("libutil.so.1", RTLD_NOW);
        EXPECT(library);
        swap_on_host();
        dlclose(library);
        EXPECT(!dlopen("libutil.so.1", RTLD_NOW | RTLD_NOLOAD));
    }
    expect_kinds(MPIX_Query_cuda_support() ? "mpi,system,cuda,cuda:device,cuda:host,cuda:managed"
                                           : "mpi,system");
    EXPECT(!dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD));

    gpu_load_driver();
    swap_on_host();
    EXPECT(MPIX_Query_cuda_support());
    expect_kinds("mpi,system,cuda,cuda:device,cuda:host,cuda:managed");
    EXPECT_EQ(driver.cuDeviceGetCount(&(int){0}), CUDA_ERROR_NOT_INITIALIZED);

    int is_active;
    CU(cuInit, 0);
    swap_on_host();
    CU(cuDevicePrimaryCtxGetState, 0, &(unsigned){0}, &is_active);
    EXPECT(!is_active);
}

/* The same addresses come back for the context and for what Weft had in it. */
static void test_own_contexts(void) {
    for (enum sort sort = 0; sort < SORT_PINNED; sort++) {
        cuda_context context;
        int is_active;
        CU(cuCtxCreate, &context, 0, 0);
        int *memory = gpu_allocate(sort, BYTES);
        expect_swapped(memory);
        gpu_free(sort, memory, BYTES);
        CU(cuCtxDestroy, context);
        CU(cuDevicePrimaryCtxGetState, 0, &(unsigned){0}, &is_active);
        EXPECT(!is_active);
    }
}

static void test_reset(void) {
    for (int i = 0; i < 2; i++) {
        CU(cuDevicePrimaryCtxRetain, &gpu_context, 0);
        CU(cuCtxPushCurrent, gpu_context);
        expect_swapped(gpu_allocate(SORT_DEVICE, BYTES));
        pop();
        CU(cuDevicePrimaryCtxReset, 0);
        CU(cuDevicePrimaryCtxRelease, 0);
    }
}

/* One datatype covers memory of two devices, while the thread has no context. */
static void test_other_devices(void) {
    int devices, *parts[2], packed[2 * INTS];
    cuda_context contexts[2], current;
    MPI_Datatype type;
    CU(cuDeviceGetCount, &devices);
    for (int i = 0; i < 2; i++) {
        CU(cuDevicePrimaryCtxRetain, &contexts[i], i % devices);
        CU(cuCtxPushCurrent, contexts[i]);
        gpu_fill(parts[i] = gpu_allocate(i ? SORT_POOLED : SORT_DEVICE, BYTES), INTS, i * INTS, 1);
        pop();
    }
    MPI_Type_create_hindexed_block(2, INTS, (MPI_Aint[]){(MPI_Aint)parts[0], (MPI_Aint)parts[1]}, MPI_INT,
                                   &type);
    MPI_Type_commit(&type);
    MPI_Pack(MPI_BOTTOM, 1, type, packed, sizeof packed, &(int){0}, WORLD);
    for (int i = 0; i < 2 * INTS; i++) EXPECT_EQ(packed[i], i);
    CU(cuCtxGetCurrent, &current);
    EXPECT(!current);
    MPI_Type_free(&type);
    for (int i = 0; i < 2; i++) CU(cuDevicePrimaryCtxRelease, i % devices);
}

/* One address is the host's, then the GPU's, then the host's. Only the stand-in is sure to allow that. */
static void test_reused_address(void) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    int *memory = mmap(NULL, GPU_GRANULE, PROT_READ | PROT_WRITE, flags, -1, 0);
    expect_swapped(memory);
    cuda_address address;
    munmap(memory, GPU_GRANULE);
    CU(cuMemAddressReserve, &address, GPU_GRANULE, 0, (uintptr_t)memory, 0);
    EXPECT(address == (uintptr_t)memory);
    gpu_map_granule(address, 0);
    expect_swapped(memory);
    gpu_free(SORT_VIRTUAL, memory, GPU_GRANULE);
    EXPECT(mmap(memory, GPU_GRANULE, PROT_READ | PROT_WRITE, flags, -1, 0) == memory);
    long copies = stand_in->copies;
    expect_swapped(memory);
    EXPECT_EQ(stand_in->copies, copies);
}

static void test_streams_are_left_alone(void) {
    cuda_stream stream;
    int *memory = gpu_allocate(SORT_DEVICE, BYTES + sizeof(int)),
        *pinned = gpu_allocate(SORT_PINNED, sizeof(int));
    CU(cuStreamCreate, &stream, 0);
    CU(cuMemcpyHtoDAsync, (uintptr_t)(memory + INTS), pinned, sizeof(int), stream);
    expect_swapped(memory);
    EXPECT_EQ(driver.cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
    EXPECT_EQ(stand_in->default_stream_calls, 0);
    CU(cuStreamDestroy, stream);
    gpu_free(SORT_PINNED, pinned, sizeof(int));
}

struct worker {
    pthread_t thread;
    MPI_Comm comm;
    int *memory;
};

static void *swap_often(void *argument) {
    struct worker *worker = argument;
    for (int i = 0; i < 11; i++) swap(worker->memory, INTS, worker->comm);
    return NULL;
}

static void test_threads(void) {
    struct worker workers[3];
    for (int i = 0; i < COUNT_OF(workers); i++) {
        MPI_Comm_dup(WORLD, &workers[i].comm);
        gpu_fill(workers[i].memory = gpu_allocate(i, BYTES), INTS, world_rank, i);
    }
    for (int i = 0; i < COUNT_OF(workers); i++)
        pthread_create(&workers[i].thread, NULL, swap_often, &workers[i]);
    for (int i = 0; i < COUNT_OF(workers); i++) {
        pthread_join(workers[i].thread, NULL);
        GPU_EXPECT(workers[i].memory, INTS, !world_rank, i);
        MPI_Comm_free(&workers[i].comm);
    }
}

int main(void) {
    start_job_with(MPI_THREAD_MULTIPLE);
    test_late_loading();
    test_own_contexts();
    test_reset();
    test_other_devices();
    gpu_start();
    test_threads();
    if (stand_in) test_reused_address();
    if (stand_in) test_streams_are_left_alone();
    MPI_Finalize();
    if (stand_in)
        EXPECT(!stand_in->streams && !stand_in->pinned_allocations && stand_in->primary_references == 1);
}

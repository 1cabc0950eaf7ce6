/* GPU memory for tests. They load the stand-in driver, or the real one if TEST_REAL_GPU is set, and touch the
 * memory only by copies. */
#pragma once

#include <dlfcn.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

#include "gpu/helpers/program_api.h"
#include "support/expect.h"

static struct {
#define DECLARE(name, suffix, parameters) int(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */
    CUDA_FUNCTIONS(DECLARE)
    PROGRAM_FUNCTIONS(DECLARE)
#undef DECLARE
} driver;

static struct stand_in *stand_in; /* NULL with a real GPU */
static cuda_context gpu_context;

#define CU(name, ...) EXPECT_EQ(driver.name(__VA_ARGS__), CUDA_SUCCESS)

/* The stand-in is built in a folder beside the test programs. */
static inline void gpu_load_driver(void) {
    char program[PATH_MAX] = "", path[PATH_MAX + 32];
    EXPECT(readlink("/proc/self/exe", program, sizeof program - 1) > 0);
    *strrchr(program, '/') = '\0';
    snprintf(path, sizeof path, "%s/cuda/libcuda.so.1", program);
    void *library = dlopen(getenv("TEST_REAL_GPU") ? "libcuda.so.1" : path, RTLD_NOW);
    EXPECT_TEXT(library ? "" : dlerror(), "");
#define RESOLVE(name, suffix, parameters)                                                                    \
    memcpy(&driver.name, &(void *){dlsym(library, #name suffix)}, sizeof(void *));
    CUDA_FUNCTIONS(RESOLVE)
    PROGRAM_FUNCTIONS(RESOLVE)
#undef RESOLVE
    stand_in = dlsym(library, "stand_in");
}

/* Makes the first device's primary context current, as the CUDA runtime does. */
static inline void gpu_start(void) {
    gpu_load_driver();
    CU(cuInit, 0);
    CU(cuDevicePrimaryCtxRetain, &gpu_context, 0);
    CU(cuCtxPushCurrent, gpu_context);
}

static inline void gpu_copy(void *to, const void *from, size_t bytes) {
    if (bytes > 0) CU(cuMemcpy, (uintptr_t)to, (uintptr_t)from, bytes);
    if (!stand_in) CU(cuStreamSynchronize, NULL);
}

/* ---- Allocating, on the current context's device ---- */

enum sort { SORT_DEVICE, SORT_MANAGED, SORT_POOLED, SORT_VIRTUAL, SORT_PINNED, SORTS };

static inline size_t whole_granules(size_t bytes) {
    return (bytes + GPU_GRANULE - 1) / GPU_GRANULE * GPU_GRANULE;
}

static inline void gpu_map_granule(cuda_address address, int device) {
    unsigned long long handle;
    struct cuda_properties properties = {CU_MEM_ALLOCATION_TYPE_PINNED,
                                         .location_type = CU_MEM_LOCATION_TYPE_DEVICE, .device = device};
    struct cuda_access access = {CU_MEM_LOCATION_TYPE_DEVICE, device, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CU(cuMemCreate, &handle, GPU_GRANULE, &properties, 0);
    CU(cuMemMap, address, GPU_GRANULE, 0, handle, 0);
    CU(cuMemRelease, handle);
    CU(cuMemSetAccess, address, GPU_GRANULE, &access, 1);
}

/* Virtual memory gets a mapping for each granule. */
static inline void *gpu_allocate(enum sort sort, size_t bytes) {
    cuda_address address = 0;
    void *pinned = NULL;
    int device;
    switch (sort) {
    case SORT_DEVICE: CU(cuMemAlloc, &address, bytes); break;
    case SORT_MANAGED: CU(cuMemAllocManaged, &address, bytes, CU_MEM_ATTACH_GLOBAL); break;
    case SORT_POOLED:
        CU(cuMemAllocAsync, &address, bytes, NULL);
        if (!stand_in) CU(cuStreamSynchronize, NULL);
        break;
    case SORT_VIRTUAL:
        CU(cuCtxGetDevice, &device);
        CU(cuMemAddressReserve, &address, whole_granules(bytes), 0, 0, 0);
        for (size_t at = 0; at < bytes; at += GPU_GRANULE) gpu_map_granule(address + at, device);
        break;
    default: CU(cuMemHostAlloc, &pinned, bytes, 0);
    }
    return pinned ? pinned : (void *)address;
}

static inline void gpu_free(enum sort sort, void *memory, size_t bytes) {
    if (sort == SORT_PINNED) {
        CU(cuMemFreeHost, memory);
    } else if (sort == SORT_VIRTUAL) {
        for (size_t at = 0; at < bytes; at += GPU_GRANULE)
            CU(cuMemUnmap, (uintptr_t)memory + at, GPU_GRANULE);
        CU(cuMemAddressFree, (uintptr_t)memory, whole_granules(bytes));
    } else {
        CU(cuMemFree, (uintptr_t)memory);
    }
}

/* ---- Arrays of ints whose values are first + i * step ---- */

static inline void gpu_fill(int *memory, int count, int first, int step) {
    int *values = allocate(count, sizeof(int));
    for (int i = 0; i < count; i++) values[i] = first + i * step;
    gpu_copy(memory, values, count * sizeof(int));
    free(values);
}

#define GPU_EXPECT(memory, count, first, step) gpu_expect(memory, count, first, step, __FILE__, __LINE__)

static inline void gpu_expect(const int *memory, int count, int first, int step, const char *file, int line) {
    int *values = allocate(count, sizeof(int));
    gpu_copy(values, memory, count * sizeof(int));
    for (int i = 0; i < count; i++) expect_equal(values[i], first + i * step, "an element", file, line);
    free(values);
}

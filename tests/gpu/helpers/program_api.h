/* What a program calls of the driver API besides src/memory/cuda/api.h, and the stand-in driver's controls.
 */
#pragma once

#include "src/memory/cuda/api.h"

enum {
    CUDA_ERROR_INVALID_DEVICE = 101,
    CUDA_ERROR_ECC_UNCORRECTABLE = 214,
    CUDA_ERROR_NOT_READY = 600,
    CUDA_ERROR_ILLEGAL_ADDRESS = 700,
    CUDA_ERROR_CONTEXT_IS_DESTROYED = 709,
    CUDA_ERROR_NOT_SUPPORTED = 801,
    CU_MEM_ATTACH_GLOBAL = 1,
    CU_MEM_ALLOCATION_TYPE_PINNED = 1,
    CU_MEM_LOCATION_TYPE_DEVICE = 1,
    CU_MEM_ACCESS_FLAGS_PROT_READWRITE = 3,
};

/* CUmemAllocationProp and CUmemAccessDesc. */
struct cuda_properties {
    int type, handle_types, location_type, device;
    void *for_windows;
    unsigned char flags[8];
};

struct cuda_access {
    int location_type, device, flags;
};

#define PROGRAM_FUNCTIONS(F)                                                                                 \
    F(cuInit, "", (unsigned))                                                                                \
    F(cuDeviceGetCount, "", (int *))                                                                         \
    F(cuDevicePrimaryCtxReset, "_v2", (int))                                                                 \
    F(cuCtxCreate, "_v2", (cuda_context *, unsigned, int))                                                   \
    F(cuCtxDestroy, "_v2", (cuda_context))                                                                   \
    F(cuStreamQuery, "", (cuda_stream))                                                                      \
    F(cuMemAlloc, "_v2", (cuda_address *, size_t))                                                           \
    F(cuMemAllocManaged, "", (cuda_address *, size_t, unsigned))                                             \
    F(cuMemAllocAsync, "", (cuda_address *, size_t, cuda_stream))                                            \
    F(cuMemFree, "_v2", (cuda_address))                                                                      \
    F(cuMemAddressReserve, "", (cuda_address *, size_t, size_t, cuda_address, unsigned long long))           \
    F(cuMemAddressFree, "", (cuda_address, size_t))                                                          \
    F(cuMemCreate, "", (unsigned long long *, size_t, const struct cuda_properties *, unsigned long long))   \
    F(cuMemRelease, "", (unsigned long long))                                                                \
    F(cuMemMap, "", (cuda_address, size_t, size_t, unsigned long long, unsigned long long))                  \
    F(cuMemUnmap, "", (cuda_address, size_t))                                                                \
    F(cuMemSetAccess, "", (cuda_address, size_t, const struct cuda_access *, size_t))                        \
    F(cuMemcpy, "", (cuda_address, cuda_address, size_t))

/* Virtual memory is mapped in multiples of this. */
enum { GPU_GRANULE = 2 << 20 };

/* The stand-in exports one of these, as `stand_in`. */
struct stand_in {
    /* Since it was loaded. Only asynchronous copies count, which the tests leave to Weft. */
    _Atomic long copies, pageable_copies, default_stream_calls, contexts_made, initialisations;
    /* At present. */
    _Atomic long streams, pinned_allocations, primary_references;

    /* While `failing` is not NULL, each function whose name starts with it gives `failure`. */
    const char *_Atomic failing;
    _Atomic int failure;
};

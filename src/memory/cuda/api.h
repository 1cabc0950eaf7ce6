/* The part of NVIDIA's driver API that Weft uses, declared here so that building needs no toolkit. The names
 * of functions and constants are the API's. tests/gpu/test_declarations.py compares all of it with cuda.h. */
#pragma once

#include <stddef.h>

enum {
    CUDA_SUCCESS = 0,
    CUDA_ERROR_INVALID_VALUE = 1,
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_NOT_INITIALIZED = 3,
    CUDA_ERROR_DEINITIALIZED = 4,
    CUDA_ERROR_STUB_LIBRARY = 34,
    CUDA_ERROR_NO_DEVICE = 100,
    CUDA_ERROR_INVALID_CONTEXT = 201,
    CUDA_ERROR_NOT_FOUND = 500,

    CU_POINTER_ATTRIBUTE_CONTEXT = 1,
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
    CU_POINTER_ATTRIBUTE_SYNC_MEMOPS = 6,
    CU_POINTER_ATTRIBUTE_BUFFER_ID = 7,
    CU_POINTER_ATTRIBUTE_IS_MANAGED = 8,
    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
    CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12,

    CU_MEMORYTYPE_HOST = 1,
    CU_MEMORYTYPE_DEVICE = 2,
    CU_DEVICE_ATTRIBUTE_MAX_PITCH = 11,
    CU_STREAM_NON_BLOCKING = 1,
    CU_STREAM_CAPTURE_MODE_RELAXED = 2,
};

typedef struct CUctx_st *cuda_context;
typedef struct CUstream_st *cuda_stream;
typedef unsigned long long cuda_address;

/* CUDA_MEMCPY2D and CUDA_MEMCPY3D each have the same members for the source as for the destination. */
struct cuda_side_2d {
    size_t x, y;
    unsigned memory_type;
    void *host;
    cuda_address device;
    void *array;
    size_t pitch;
};

struct cuda_copy_2d {
    struct cuda_side_2d from, to;
    size_t width, rows;
};

struct cuda_side_3d {
    size_t x, y, z, level_of_detail;
    unsigned memory_type;
    void *host;
    cuda_address device;
    void *array, *reserved;
    size_t pitch, rows_per_plane;
};

struct cuda_copy_3d {
    struct cuda_side_3d from, to;
    size_t width, rows, planes;
};

/* Each function's name, the suffix of its symbol, and its parameters. All return a CUresult. */
#define CUDA_FUNCTIONS(F)                                                                                    \
    F(cuGetErrorName, "", (int, const char **))                                                              \
    F(cuPointerGetAttributes, "", (unsigned, int *, void **, cuda_address))                                  \
    F(cuPointerSetAttribute, "", (const void *, int, cuda_address))                                          \
    F(cuMemGetAddressRange, "_v2", (cuda_address *, size_t *, cuda_address))                                 \
    F(cuDeviceGet, "", (int *, int))                                                                         \
    F(cuDeviceGetAttribute, "", (int *, int, int))                                                           \
    F(cuDevicePrimaryCtxGetState, "", (int, unsigned *, int *))                                              \
    F(cuDevicePrimaryCtxRetain, "", (cuda_context *, int))                                                   \
    F(cuDevicePrimaryCtxRelease, "_v2", (int))                                                               \
    F(cuCtxGetCurrent, "", (cuda_context *))                                                                 \
    F(cuCtxGetDevice, "", (int *))                                                                           \
    F(cuCtxGetId, "", (cuda_context, unsigned long long *))                                                  \
    F(cuCtxPushCurrent, "_v2", (cuda_context))                                                               \
    F(cuCtxPopCurrent, "_v2", (cuda_context *))                                                              \
    F(cuThreadExchangeStreamCaptureMode, "", (int *))                                                        \
    F(cuMemHostAlloc, "", (void **, size_t, unsigned))                                                       \
    F(cuMemFreeHost, "", (void *))                                                                           \
    F(cuStreamCreate, "", (cuda_stream *, unsigned))                                                         \
    F(cuStreamDestroy, "_v2", (cuda_stream))                                                                 \
    F(cuStreamSynchronize, "", (cuda_stream))                                                                \
    F(cuMemcpyHtoDAsync, "_v2", (cuda_address, const void *, size_t, cuda_stream))                           \
    F(cuMemcpyDtoHAsync, "_v2", (void *, cuda_address, size_t, cuda_stream))                                 \
    F(cuMemcpy2DAsync, "_v2", (const struct cuda_copy_2d *, cuda_stream))                                    \
    F(cuMemcpy3DAsync, "_v2", (const struct cuda_copy_3d *, cuda_stream))

/* The part of NVIDIA's driver API that Weft uses, declared here so that building needs no toolkit. The names
 * of functions and constants are the API's. tests/gpu/test_declarations.py compares them with cuda.h where
 * there is one.
 *
 * Weft never loads the driver and never calls cuInit. Until the program has, the driver knows of no address,
 * and so all memory is the host's. */
#pragma once

#include "base/base.h"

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

struct cuda_driver {
#define DECLARE(name, suffix, parameters) int(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */
    CUDA_FUNCTIONS(DECLARE)
#undef DECLARE
};

/* Filled in once, before memory_has_driver is set. A function that an old driver lacks is NULL. */
extern INTERNAL struct cuda_driver cuda;

void cuda_resolve(void *library, struct cuda_driver *driver);

#define CUDA_CALL(name, ...) (cuda.name ? cuda.name(__VA_ARGS__) : CUDA_ERROR_NOT_FOUND)

/* The same, but keeps the first failure in a struct memory_failure, and gives whether the call succeeded. */
#define CUDA_TRY(failure, name, ...) cuda_succeeds(failure, #name, CUDA_CALL(name, __VA_ARGS__))

struct memory_failure;
bool cuda_succeeds(struct memory_failure *failure, const char *function, int result);

/* The allocation that holds an address. */
struct cuda_allocation {
    bool is_on_gpu, is_managed;
    cuda_context context; /* NULL for stream-ordered and virtual memory, which belong to a device alone */
    int ordinal;          /* of its device */
    cuda_address start;
    size_t bytes;
};

/* An address that the driver does not know is not on a GPU, and no failure. */
bool cuda_find_allocation(uintptr_t address, struct cuda_allocation *allocation,
                          struct memory_failure *failure);

/* Whether the processor would fault at the address. It takes a system call. */
bool address_is_unreadable(uintptr_t address);

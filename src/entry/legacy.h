/* For the calls that existing programs import besides MPI 5.0. */
#pragma once

#include "entry/check.h"

static inline int fail_no_streams(void) {
    return fail(MPI_ERR_UNSUPPORTED_OPERATION, "Weft puts no calls into GPU streams; use the call without "
                                               "_enqueue, once the stream has done its work");
}

#ifdef MPIX_GPU_SUPPORT_CUDA
static inline int gpu_query_support(int gpu_type, int *is_supported) {
    *is_supported = gpu_type == MPIX_GPU_SUPPORT_CUDA && memory_supports_cuda();
    if (gpu_type == MPIX_GPU_SUPPORT_CUDA || gpu_type == MPIX_GPU_SUPPORT_ZE ||
        gpu_type == MPIX_GPU_SUPPORT_HIP)
        return MPI_SUCCESS;
    return fail(MPI_ERR_ARG, "gpu_type is %d, which is none of the MPIX_GPU_SUPPORT_ constants", gpu_type);
}
#endif

/* A status has one layout in C and in both of Fortran's forms. */
static inline int status_convert(const void *from, void *to) {
    TRY(check_status("the status to convert", from));
    TRY(check_status("the converted status", to));
    memmove(to, from, sizeof(MPI_Status));
    return MPI_SUCCESS;
}

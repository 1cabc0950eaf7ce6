/* For the calls that existing programs import besides MPI 5.0. */
#pragma once

#include "entry/check.h"

static inline int fail_no_streams(void) {
    return fail(MPI_ERR_UNSUPPORTED_OPERATION,
                "Weft has no GPU streams; use the call without _enqueue, on a buffer in main memory");
}

/* A status has one layout in C and in both of Fortran's forms. */
static inline int status_convert(const void *from, void *to) {
    TRY(check_status("the status to convert", from));
    TRY(check_status("the converted status", to));
    memmove(to, from, sizeof(MPI_Status));
    return MPI_SUCCESS;
}

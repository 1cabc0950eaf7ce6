/* The frame of a test that is an MPI program. */
#pragma once

#include <mpi.h>

#include "support/expect.h"

#define WORLD MPI_COMM_WORLD

/* The call must fail with this class. Needs return_errors(). */
#define EXPECT_ERROR(call, wanted) expect_equal(class_of(call), (wanted), #call, __FILE__, __LINE__)

static int world_rank, world_size;

static inline void start_job_with(int thread_level) {
    int provided;
    MPI_Init_thread(NULL, NULL, thread_level, &provided);
    EXPECT_EQ(provided, thread_level);
    MPI_Comm_rank(WORLD, &world_rank);
    MPI_Comm_size(WORLD, &world_size);
}

static inline void start_job(void) { start_job_with(MPI_THREAD_SINGLE); }

static inline void return_errors(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

static inline int class_of(int code) {
    int error_class = MPI_ERR_UNKNOWN;
    MPI_Error_class(code, &error_class);
    return error_class;
}

/* Makes one allocation of the calling thread fail, in the program or in a library. It defines malloc and its
 * relatives, so only one file of a program may include it.
 *
 *     for (long n = 1;; n++) {
 *         if (world_rank == victim) fail_allocation(n);
 *         int error = MPI_Something(...);
 *         if (!any_allocation_failed(WORLD)) break;
 *     }
 */
#pragma once

#include <errno.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdlib.h>

static _Thread_local long allocations_to_failure;
static _Thread_local bool allocation_has_failed;

/* The n-th allocation from now on fails, counting from 1. */
static inline void fail_allocation(long n) {
    allocations_to_failure = n;
    allocation_has_failed = false;
}

/* Calls off a failure that is still to come. Returns whether it had come. */
static inline bool allocation_failed(void) {
    bool has_failed = allocation_has_failed;
    fail_allocation(0);
    return has_failed;
}

/* The same, collectively. */
static inline bool any_allocation_failed(MPI_Comm comm) {
    int has_failed = allocation_failed();
    MPI_Allreduce(MPI_IN_PLACE, &has_failed, 1, MPI_INT, MPI_LOR, comm);
    return has_failed;
}

/* These run before a sanitizer has started, and pass on to its allocator so that it still finds leaks. */
#define UNINSTRUMENTED __attribute__((no_sanitize("address", "thread", "undefined")))
#if defined __SANITIZE_ADDRESS__ || defined __SANITIZE_THREAD__
#define REAL_ALLOCATOR "__interceptor_"
#else
#define REAL_ALLOCATOR "__libc_"
#endif

void *real_malloc(size_t bytes) __asm__(REAL_ALLOCATOR "malloc");
void *real_calloc(size_t count, size_t each) __asm__(REAL_ALLOCATOR "calloc");
void *real_realloc(void *memory, size_t bytes) __asm__(REAL_ALLOCATOR "realloc");
void *real_memalign(size_t alignment, size_t bytes) __asm__(REAL_ALLOCATOR "memalign");

UNINSTRUMENTED static bool allocation_must_fail(void) {
    if (allocations_to_failure == 0 || --allocations_to_failure > 0) return false;
    errno = ENOMEM;
    return allocation_has_failed = true;
}

#pragma GCC visibility push(default)
UNINSTRUMENTED void *malloc(size_t size) { return allocation_must_fail() ? NULL : real_malloc(size); }

UNINSTRUMENTED void *calloc(size_t nmemb, size_t size) {
    return allocation_must_fail() ? NULL : real_calloc(nmemb, size);
}

UNINSTRUMENTED void *realloc(void *ptr, size_t size) {
    return allocation_must_fail() ? NULL : real_realloc(ptr, size);
}

UNINSTRUMENTED void *aligned_alloc(size_t alignment, size_t size) {
    return allocation_must_fail() ? NULL : real_memalign(alignment, size);
}
#pragma GCC visibility pop

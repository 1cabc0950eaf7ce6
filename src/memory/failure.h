/* Copies that the GPU's driver has failed to make.
 *
 * Packing and unpacking return nothing, and may run in any call or on the progress thread. So a failure is
 * logged with its buffer's base, the protocol goes on with zeros, and no other rank is left waiting. Each
 * operation notes where the log stood when it began, and looks at the newer entries when it ends. None of
 * this needs a lock. */
#pragma once

#include "object/object.h"

struct memory_failure {
    const char *function; /* of the driver's; NULL if the data lies in no allocation */
    int result;           /* a CUresult; 0 for no failure */
};

void memory_log_failure(const void *base, struct memory_failure failure);

/* An operation's use of its buffers. All zero, it has none that can fail. */
struct memory_use {
    uint64_t since;       /* the number of the first entry that concerns it */
    const void *bases[2]; /* of its buffers, if `knows_bases` */
    bool
        knows_bases; /* otherwise any failure counts, as the blocks of a collective have bases of their own */
    bool is_checked;
};

/* The number that the next entry will get. It starts at 1. */
extern INTERNAL _Atomic uint64_t memory_next_failure;

static inline struct memory_use memory_use_any(void) {
    return (struct memory_use){.since = memory_next_failure};
}

static inline struct memory_use memory_use_of(const void *first, const void *second) {
    return (struct memory_use){memory_next_failure, {first, second}, .knows_bases = true};
}

/* For a persistent request that starts again. */
static inline void memory_use_restart(struct memory_use *use) {
    if (unlikely(use->since)) use->since = memory_next_failure, use->is_checked = false;
}

COLD struct memory_failure memory_search_failures(const struct memory_use *use);

static inline struct memory_failure memory_use_failure(const struct memory_use *use) {
    bool has_news = unlikely(use->since != memory_next_failure) && use->since;
    return has_news ? memory_search_failures(use) : (struct memory_failure){0};
}

/* Makes an MPI error of a failure of this process's. */
COLD int fail_gpu(struct memory_failure failure);

/* The same for one that `rank` has met in the memory of its window. */
COLD int fail_gpu_at_target(int result, int rank, const char *window);

static inline int memory_use_check(const struct memory_use *use) {
    struct memory_failure failure = memory_use_failure(use);
    return unlikely(failure.result) ? fail_gpu(failure) : MPI_SUCCESS;
}

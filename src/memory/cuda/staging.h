/* The pinned memory and the streams that Weft has in each of the program's contexts.
 *
 * A copy runs in the context of its allocation, which is pushed for that time and popped again. Its streams
 * are Weft's own and non-blocking, so it neither waits for the program's work nor holds that up.
 *
 * One mutex guards all of this. It is not a lock of the library's, because the progress thread serves windows
 * without those. Its holder waits for nothing but the driver. */
#pragma once

#include "memory/cuda/driver.h"
#include "memory/failure.h"

/* Two blocks take turns, so that the processor fills or empties one while the GPU works on the other. */
enum { STAGING_BLOCKS = 2, STAGING_BLOCK_BYTES = 256 * KIB, STAGING_SCRATCH_BYTES = MIB };

struct staging {
    struct staging *next;
    cuda_context context;
    int ordinal, device;
    int most_pitch;
    char *pinned; /* the blocks, and then the scratch memory */
    cuda_stream streams[STAGING_BLOCKS];

    unsigned long long context_id, pinned_id; /* the driver reuses addresses, but never these */
    bool holds_primary;
    int capture_mode; /* the thread's own, while the context is pushed */
};

void staging_lock(void);
void staging_unlock(void);

/* Whether copies of this allocation may use the staging. */
static inline bool staging_serves(const struct staging *staging, const struct cuda_allocation *allocation) {
    return allocation->context ? allocation->context == staging->context
                               : allocation->ordinal == staging->ordinal;
}

/* These push and pop its context. The first returns NULL after a failure. */
struct staging *staging_enter(const struct cuda_allocation *allocation, struct memory_failure *failure);
void staging_leave(struct staging *staging);

/* For an allocation with no context. It takes the caller's now, since the thread that copies may have none.
 * Takes the mutex itself. */
void staging_prepare(const struct cuda_allocation *allocation);

/* A little heap memory that is held back for when the rest has run out. A rank that cannot allocate must
 * still be able to tell the others so, or they would wait for it for ever. Any thread may use it, without a
 * lock. */
#pragma once

#include "base/base.h"

/* Gives the reserve to malloc. Returns false if it is gone already, so that trying again would be no use. */
bool reserve_release(void);

/* Takes it back, if there is memory for that. */
void reserve_restore(void);

/* malloc and calloc, which draw on the reserve before they fail. */
static inline void *reserve_malloc(size_t bytes) {
    void *memory = malloc(bytes);
    return likely(memory) || !reserve_release() ? memory : malloc(bytes);
}

static inline void *reserve_calloc(size_t bytes) {
    void *memory = calloc(1, bytes);
    return likely(memory) || !reserve_release() ? memory : calloc(1, bytes);
}

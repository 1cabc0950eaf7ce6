/* The layout of one rank's part of a shared buffer. */
#pragma once

#include "coll/shm/buffer.h"

struct shared_slot {
    _Alignas(CACHE_PAIR) _Atomic uint64_t round; /* written last */
    uint64_t label;
    union {
        char data[SLOT_INLINE_BYTES];
        int64_t position; /* from the first area */
    };
};

struct rank_area {
    _Alignas(CACHE_PAIR) _Atomic uint64_t left; /* its owner will read no round before this one */
    _Alignas(CACHE_PAIR) atomic_bool watched;   /* set by a rank that may sleep until this area changes */
    struct shared_slot slots[SHARED_SLOTS];
    char segments[];
};

static inline struct rank_area *area_of(const struct shared_buffer *shared, int rank) {
    return (struct rank_area *)(void *)(shared->areas + rank * shared->area_bytes);
}

static inline struct shared_slot *slot_of(const struct shared_buffer *shared, int rank, uint64_t round) {
    return &area_of(shared, rank)->slots[round % SHARED_SLOTS];
}

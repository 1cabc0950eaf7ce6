/* A cell is the unit that every transport carries: one cache line, and perhaps some lines of data that go
 * with it. The layer above lays out all of the line but its start. */
#pragma once

#include "boot/boot.h"

enum { MOST_CELL_DATA = 64 * KIB };

/* The first kinds of cell are the shared-memory transport's own. */
enum { CELL_RING_OPENED, CELL_RING_CLOSED, CELL_FIRST_FREE_KIND };

enum { NO_SWAP_BUFFER, SWAP_BUFFER_BITS = 10 };

/* One word, so that it is written at once. */
struct cell_label {
    uint32_t kind : 4;
    uint32_t inline_bytes : 6;

    /* The rest matters only in shared memory. */
    uint32_t lines : 11;                     /* of data */
    uint32_t swap_buffer : SWAP_BUFFER_BITS; /* where the data is, if not in the queue */
    uint32_t is_uncached : 1;                /* its lines are in no cache, or have been given up already */
};

struct cell {
    union {
        _Atomic uint32_t sequence; /* in a shared-memory queue: its position plus one, written last */
        uint32_t payload_bytes;    /* anywhere else: how much data comes with it */
    };
    peer_id sender;
    struct cell_label label;
};

/* How the sender means to write a cell's data. */
enum stores {
    STORES_CACHED,
    STORES_NON_TEMPORAL, /* past the cache: faster when the reader shares none, or the data fits in none */
    STORES_RECYCLED,     /* cached, but not to a swap buffer: the message would push those out of the cache */
    STORES_DONE,         /* it has been written already, to the buffer that borrow_buffer gave */
};

/* Room for a cell and its data, between reserving and committing. */
struct slot {
    struct cell *cell;
    char *data;
    uint32_t sequence;
    uint32_t inline_bytes, lines, swap_buffer, stores; /* for the label */
};

static inline uint32_t lines_for(int64_t bytes) {
    return (uint32_t)((uint64_t)(bytes + CACHE_LINE - 1) / CACHE_LINE);
}

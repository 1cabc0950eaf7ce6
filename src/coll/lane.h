/* The layout of one rank's part of a board. */
#pragma once

#include "coll/board.h"

struct note {
    _Alignas(CACHE_PAIR) _Atomic uint64_t round; /* written last */
    uint64_t label;
    union {
        char data[NOTE_INLINE_BYTES];
        int64_t position; /* from the first lane */
    };
};

struct lane {
    _Alignas(CACHE_PAIR) _Atomic uint64_t left; /* its owner will read no round before this one */
    _Alignas(CACHE_PAIR) atomic_bool watched;   /* set by a rank that may sleep until this lane changes */
    struct note notes[BOARD_SLOTS];
    char segments[];
};

static inline struct lane *lane_of(const struct board *board, int rank) {
    return (struct lane *)(void *)(board->lanes + rank * board->lane_bytes);
}

static inline struct note *note_of(const struct board *board, int rank, uint64_t round) {
    return &lane_of(board, rank)->notes[round % BOARD_SLOTS];
}

/* Swap buffers: buffers in shared memory that change owner with the data that they carry.
 *
 * The lines that a core has just read are the cheapest for it to write. In a queue's data ring, each line
 * crosses between the cores twice for every use. In a buffer that the receiver keeps, and fills with its
 * reply or its next message, it crosses once. A process that holds no swap buffer sends through the ring, and
 * one that holds too many leaves them in the node's pool. So they only ever speed things up, and nobody waits
 * for one.
 *
 * Only the lines that this core has just read are cheap for it to write. So a sender reuses a buffer whose
 * last message was about the same size. */
#pragma once

#include "transport/shm/copy.h"
#include "transport/shm/segment.h"

struct held_swap_buffer {
    uint16_t number; /* from 1 */
    uint16_t lines;  /* of the message that it came with */
};

/* The buffers that one VCI holds. */
struct swap {
    char *memory; /* NULL until the pool has been mapped */
    int64_t spacing;
    int held_count, most_held, sends_until_refill;
    struct held_swap_buffer held[MOST_SWAP_BUFFERS]; /* the last was read most lately */
    uint16_t borrowed; /* one more, which is filled before there is a slot for it */
    struct swap_pool *pool;
    const struct segment *segment;
};

/* The pool follows the segment in the node's file. */
int64_t swap_pool_bytes(void);
void swap_start(struct swap *swap, const struct segment *segment);
void swap_finish(struct swap *swap);

COLD void swap_need_pool(struct swap *swap);
COLD bool swap_refill(struct swap *swap);
void swap_return(struct swap *swap, const struct cell *cell);

static inline char *swap_data(struct swap *swap, uint32_t number) {
    if (unlikely(!swap->memory)) swap_need_pool(swap);
    return swap->memory + (number - 1) * swap->spacing;
}

static inline bool swap_has_buffer(struct swap *swap) {
    return swap->held_count > 0 || (--swap->sends_until_refill < 0 && swap_refill(swap));
}

static inline bool lines_are_alike(uint32_t brought, uint32_t wanted) {
    return (uint32_t)abs((int)brought - (int)wanted) <= wanted / 16 + 2;
}

/* Makes the last of the held buffers the best for so many lines. */
void swap_choose(struct swap *swap, uint32_t lines);

static inline uint16_t swap_take(struct swap *swap, uint32_t lines) {
    ASSERT(swap->held_count > 0);
    if (unlikely(!lines_are_alike(swap->held[swap->held_count - 1].lines, lines))) swap_choose(swap, lines);
    return swap->held[--swap->held_count].number;
}

/* Gives a buffer to a slot that has claimed no lines. */
static inline void swap_load(struct swap *swap, struct slot *slot, uint32_t lines) {
    slot->swap_buffer = swap_take(swap, lines);
    slot->lines = lines;
    slot->data = swap_data(swap, slot->swap_buffer);
}

static inline bool swap_is_full(const struct swap *swap) { return swap->held_count == swap->most_held; }

static inline void swap_keep(struct swap *swap, const struct cell *cell) {
    if (!swap_is_full(swap))
        swap->held[swap->held_count++] =
            (struct held_swap_buffer){cell->label.swap_buffer, cell->label.lines};
    else
        swap_return(swap, cell);
}

/* Swap buffers: buffers that change owner with the data that they carry.
 *
 * Lines that a core has just read are the cheapest for it to write. In a queue's data ring each line crosses
 * between the cores twice for every use; in a swap buffer that goes back with the reply, or on with the next
 * message, it crosses once. A process that holds none sends through the ring, and one that holds too many
 * leaves them in the job's pool. So swap buffers only ever speed things up: nobody waits for one.
 *
 * The gain is only for the lines that were read, so a piece takes a swap buffer that brought about as many.
 */
#pragma once

#include "transport/shm/segment.h"

struct held_swap_buffer {
    uint16_t number; /* from 1 */
    uint16_t lines;  /* that it brought */
};

struct swap_buffers {
    char *memory;
    int64_t spacing;
    int held_count, sends_until_refill;
    struct held_swap_buffer held[MOST_SWAP_BUFFERS]; /* the last was read most lately */
    uint16_t reserved; /* one more, which may be filled before there is a slot for it */
};

extern INTERNAL struct swap_buffers swap_buffers;

int64_t swap_pool_bytes(void);
void swap_unmap_pool(void);
COLD void swap_need_pool(void);
COLD bool swap_refill(void);
void swap_return(const struct cell *cell);

static inline char *swap_data(uint32_t swap_buffer) {
    if (unlikely(!swap_buffers.memory)) swap_need_pool();
    return swap_buffers.memory + (swap_buffer - 1) * swap_buffers.spacing;
}

static inline bool swap_can_carry(peer_id to, int64_t bytes) {
    if (bytes > own_segment.geometry->swap_bytes || !node_has(&boot.node, to)) return false;
    return swap_buffers.held_count > 0 || (--swap_buffers.sends_until_refill < 0 && swap_refill());
}

static inline bool lines_are_alike(uint32_t brought, uint32_t wanted) {
    return (uint32_t)abs((int)brought - (int)wanted) <= wanted / 16 + 2;
}

/* Makes the last of the held swap buffers the best for so many lines. */
void swap_choose(uint32_t lines);

static inline uint16_t swap_take(uint32_t lines) {
    if (unlikely(!lines_are_alike(swap_buffers.held[swap_buffers.held_count - 1].lines, lines)))
        swap_choose(lines);
    return swap_buffers.held[--swap_buffers.held_count].number;
}

/* Gives a swap buffer to a slot that has claimed no lines. */
static inline void swap_load(struct slot *slot, uint32_t lines) {
    slot->swap_buffer = swap_take(lines);
    slot->lines = lines;
    slot->data = swap_data(slot->swap_buffer);
}

/* Only if swap_can_carry. Gives the data of the reserved swap buffer, whatever it held before. */
static inline char *swap_reserve(uint32_t lines) {
    if (!swap_buffers.reserved) swap_buffers.reserved = swap_take(lines);
    return swap_data(swap_buffers.reserved);
}

static inline void swap_load_reserved(struct slot *slot, uint32_t lines) {
    slot->swap_buffer = swap_buffers.reserved;
    slot->lines = lines;
    swap_buffers.reserved = NO_SWAP_BUFFER;
}

static inline void swap_keep(const struct cell *cell) {
    if (swap_buffers.held_count < own_segment.geometry->swap_buffers)
        swap_buffers.held[swap_buffers.held_count++] =
            (struct held_swap_buffer){cell->label.swap_buffer, cell->label.lines};
    else
        swap_return(cell);
}

/* For data that has been read, and that another core will write next. AMD's cores hand over a line that they
 * have written several times faster than one that they have only read. */
static inline void lines_give_up(char *data, uint32_t lines) {
    if (!cpu_migrates_written_lines()) return;
    for (uint32_t line = 0; line < lines; line++) ((volatile char *)data)[(size_t)line * CACHE_LINE] = 0;
}

/* For a buffer that brought more lines than it will take back. Those that stayed in this cache would hold up
 * whoever next fills it further. */
static inline void lines_give_up_beyond(char *data, uint32_t wanted, uint32_t brought) {
    if (brought > wanted) lines_give_up(data + (size_t)wanted * CACHE_LINE, brought - wanted);
}

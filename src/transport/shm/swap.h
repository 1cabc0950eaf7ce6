/* Shuttles: buffers that change owner with the data that they carry.
 *
 * Lines that a core has just read are the cheapest for it to write. In a queue's data ring each line crosses
 * between the cores twice for every use; in a shuttle that goes back with the reply, or on with the next
 * message, it crosses once. A process that holds none sends through the ring, and one that holds too many
 * leaves them in the job's pool. So shuttles only ever speed things up: nobody waits for one.
 *
 * The gain is only for the lines that were read, so a piece takes a shuttle that brought about as many. */
#pragma once

#include "transport/shm/segment.h"

struct held_shuttle {
    uint16_t number; /* from 1 */
    uint16_t lines;  /* that it brought */
};

struct shuttles {
    char *memory;
    int64_t spacing;
    int held_count, sends_until_refill;
    struct held_shuttle held[MOST_SHUTTLES]; /* the last was read most lately */
    uint16_t reserved;                       /* one more, which may be filled before there is a slot for it */
};

extern INTERNAL struct shuttles shuttles;

int64_t shuttle_pool_bytes(void);
void shuttle_unmap_pool(void);
COLD void shuttle_need_pool(void);
COLD bool shuttle_refill(void);
void shuttle_return(const struct cell *cell);

static inline char *shuttle_data(uint32_t shuttle) {
    if (unlikely(!shuttles.memory)) shuttle_need_pool();
    return shuttles.memory + (shuttle - 1) * shuttles.spacing;
}

static inline bool shuttle_can_carry(peer_id to, int64_t bytes) {
    if (bytes > own_segment.geometry->shuttle_bytes || !node_has(&boot.node, to)) return false;
    return shuttles.held_count > 0 || (--shuttles.sends_until_refill < 0 && shuttle_refill());
}

static inline bool lines_are_alike(uint32_t brought, uint32_t wanted) {
    return (uint32_t)abs((int)brought - (int)wanted) <= wanted / 16 + 2;
}

/* Makes the last of the held shuttles the best for so many lines. */
void shuttle_choose(uint32_t lines);

static inline uint16_t shuttle_take(uint32_t lines) {
    if (unlikely(!lines_are_alike(shuttles.held[shuttles.held_count - 1].lines, lines)))
        shuttle_choose(lines);
    return shuttles.held[--shuttles.held_count].number;
}

/* Gives a shuttle to a slot that has claimed no lines. */
static inline void shuttle_load(struct slot *slot, uint32_t lines) {
    slot->shuttle = shuttle_take(lines);
    slot->lines = lines;
    slot->data = shuttle_data(slot->shuttle);
}

/* Only if shuttle_can_carry. Gives the data of the reserved shuttle, whatever it held before. */
static inline char *shuttle_reserve(uint32_t lines) {
    if (!shuttles.reserved) shuttles.reserved = shuttle_take(lines);
    return shuttle_data(shuttles.reserved);
}

static inline void shuttle_load_reserved(struct slot *slot, uint32_t lines) {
    slot->shuttle = shuttles.reserved;
    slot->lines = lines;
    shuttles.reserved = NO_SHUTTLE;
}

static inline void shuttle_keep(const struct cell *cell) {
    if (shuttles.held_count < own_segment.geometry->shuttles)
        shuttles.held[shuttles.held_count++] = (struct held_shuttle){cell->label.shuttle, cell->label.lines};
    else
        shuttle_return(cell);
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

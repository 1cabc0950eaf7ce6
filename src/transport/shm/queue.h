/* A queue in shared memory, with one reader: a ring of cells, and a ring of data lines that cells may claim.
 *
 * A cell is one cache line, so a small message costs one transfer of a line. It is there once its sequence
 * number is its position plus one. Data never lies where cells do, so nothing stale can pass for a cell, and
 * zeroed memory is an empty queue. The reader tells the writers what it has taken only now and then, and a
 * writer looks only when it seems to be out of room. */
#pragma once

#include "transport/cell.h"

/* How many cells and data lines have passed. Both wrap around. */
struct position {
    uint32_t cell, line;
};

struct queue {
    _Alignas(CACHE_PAIR) _Atomic uint64_t claimed; /* a position; only where writers compete */
    _Alignas(CACHE_PAIR) _Atomic uint64_t taken;   /* a position; written by the reader */
    atomic_bool released;                          /* the reader has stopped watching this queue */
    _Alignas(CACHE_PAIR) char cells[];
};

/* Both are powers of two. One cell may claim at most a quarter of the lines. */
struct queue_size {
    uint32_t cells, lines;
};

/* A reader's or a writer's own view of a queue. */
struct queue_end {
    struct queue *queue;
    struct queue_size size;
    struct position at;
    struct position taken; /* as last told by the reader */
};

static inline int64_t queue_bytes(struct queue_size size) {
    return (int64_t)sizeof(struct queue) + ((int64_t)size.cells + size.lines) * CACHE_LINE;
}

static inline uint64_t position_word(struct position at) { return (uint64_t)at.line << 32 | at.cell; }
static inline struct position position_of(uint64_t word) {
    return (struct position){(uint32_t)word, word >> 32};
}

static inline struct cell *queue_cell(const struct queue_end *end, uint32_t cell) {
    return (struct cell *)(void *)(end->queue->cells + (size_t)(cell & (end->size.cells - 1)) * CACHE_LINE);
}

/* The position after a cell that claims `lines`. Data does not wrap: it skips the end of the ring instead. */
static inline struct position queue_after(const struct queue_end *end, struct position at, uint32_t lines) {
    uint32_t before_end = end->size.lines - (at.line & (end->size.lines - 1));
    return (struct position){at.cell + 1, at.line + lines + (lines > before_end ? before_end : 0)};
}

/* Data goes down through the ring. A processor prefetches upwards, and so leaves the next claim's lines
 * alone. */
static inline char *queue_data(const struct queue_end *end, struct position after) {
    return end->queue->cells + (size_t)(end->size.cells + (-after.line & (end->size.lines - 1))) * CACHE_LINE;
}

/* ---- Writing ---- */

static inline bool queue_reaches(const struct queue_end *writer, struct position after) {
    return after.cell - writer->taken.cell <= writer->size.cells &&
           after.line - writer->taken.line <= writer->size.lines;
}

static inline bool queue_reaches_now(struct queue_end *writer, struct position after) {
    writer->taken = position_of(atomic_load_explicit(&writer->queue->taken, memory_order_acquire));
    return queue_reaches(writer, after);
}

static ALWAYS_INLINE void queue_slot(const struct queue_end *writer, struct position after, uint32_t lines,
                                     struct slot *slot) {
    ASSERT(lines <= writer->size.lines / 4 && queue_reaches(writer, after));
    slot->cell = queue_cell(writer, after.cell - 1);
    slot->data = queue_data(writer, after);
    slot->sequence = after.cell;
    slot->lines = lines;
    slot->swap_buffer = slot->stores = slot->inline_bytes = 0;
}

/* For a queue's only writer. */
static ALWAYS_INLINE bool queue_claim(struct queue_end *writer, uint32_t lines, struct slot *slot) {
    struct position after = queue_after(writer, writer->at, lines);
    if (unlikely(!queue_reaches(writer, after)) && !queue_reaches_now(writer, after)) return false;
    writer->at = after;
    queue_slot(writer, after, lines, slot);
    return true;
}

/* For one of several. Its own idea of `taken` could be whole wrap-arounds old, so it always looks. */
static inline bool queue_claim_shared(struct queue_end *writer, uint32_t lines, struct slot *slot) {
    for (;;) {
        uint64_t at = atomic_load(&writer->queue->claimed);
        struct position after = queue_after(writer, position_of(at), lines);
        if (!queue_reaches_now(writer, after)) {
            if (at == atomic_load(&writer->queue->claimed)) return false;
        } else if (atomic_compare_exchange_weak(&writer->queue->claimed, &at, position_word(after))) {
            queue_slot(writer, after, lines, slot);
            return true;
        }
    }
}

static ALWAYS_INLINE void queue_publish(struct cell *cell, uint32_t sequence) {
    atomic_store_explicit(&cell->sequence, sequence, memory_order_release);
}

/* ---- Reading ---- */

static inline const struct cell *queue_peek(const struct queue_end *reader) {
    struct cell *cell = queue_cell(reader, reader->at.cell);
    return atomic_load_explicit(&cell->sequence, memory_order_acquire) == reader->at.cell + 1 ? cell : NULL;
}

static inline struct position queue_past(const struct queue_end *reader, const struct cell *cell) {
    return queue_after(reader, reader->at, cell->label.swap_buffer ? 0 : cell->label.lines);
}

static inline char *queue_peek_data(const struct queue_end *reader, const struct cell *cell) {
    return queue_data(reader, queue_past(reader, cell));
}

/* Returns whether it is time to tell the writers. Less than an eighth of the queue ever goes untold, so a
 * queue that has been emptied has room for any claim. */
static inline bool queue_advance(struct queue_end *reader, const struct cell *cell) {
    reader->at = queue_past(reader, cell);
    return reader->at.cell - reader->taken.cell >= reader->size.cells / 8 ||
           reader->at.line - reader->taken.line >= reader->size.lines / 8;
}

static inline void queue_tell_writers(struct queue_end *reader) {
    reader->taken = reader->at;
    atomic_store_explicit(&reader->queue->taken, position_word(reader->at), memory_order_release);
}

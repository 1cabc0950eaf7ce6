/* The layout of a rank's shared memory for collectives. Only its owner writes it, but for `watched`, so its
 * pages come to lie on the owner's NUMA node. */
#pragma once

#include "coll/shm/buffer.h"

/* Beside the label, these say where a slot's data is. */
enum { SLOT_IS_STAGED = 1, SLOT_IS_FOR_TRADE = 2, SLOT_FLAGS = 3 };

struct shared_slot {
    _Alignas(CACHE_PAIR) _Atomic uint64_t round; /* written last */
    uint64_t label;
    union {
        char data[SLOT_INLINE_BYTES];
        int64_t position; /* see staging_position */
    };
};

struct rank_area {
    _Alignas(CACHE_PAIR) _Atomic uint64_t left; /* its owner will read no round before this one */
    _Alignas(CACHE_PAIR) atomic_bool watched;   /* set by a rank that may sleep until this area changes */
    struct shared_slot slots[SHARED_SLOTS];
};

/* Every VCI has one of these for each rank. The areas are used only in the main VCI's, and serve them all. */
struct rank_memory {
    char segments[POOL_SEGMENTS][SEGMENT_BYTES];
    struct rank_area areas[SHARED_AREAS];
    struct region_address overflow; /* written before any slot that points there */
};

_Static_assert(sizeof(struct rank_memory) <= COLLECTIVE_MEMORY_BYTES, "the segment has room for it");

static inline struct rank_memory *rank_memory_of(const struct vci *vci, peer_id peer) {
    return segment_collective_memory(vci->shm.segment, peer);
}

static inline struct rank_area *area_of(const struct shared_buffer *shared, int rank) {
    return shared->members[rank].area;
}

static inline struct shared_slot *slot_of(const struct shared_buffer *shared, int rank, uint64_t round) {
    return &area_of(shared, rank)->slots[round % SHARED_SLOTS];
}

/* ---- slots.c, for the other steps ---- Rounds are absolute here. */

/* Whether all ranks have left the rounds before `round`. If not, the schedule waits for one that has not. */
bool slots_are_left(struct schedule *schedule, uint64_t round);

/* Gives the schedule a `draft` of so many bytes, unless it has to wait. `largest` is the most that a slot of
 * this collective holds. */
bool slot_open(struct schedule *schedule, uint64_t round, int64_t bytes, int64_t largest, bool is_for_trade);
void slot_write(const struct schedule *schedule, int64_t at, const struct buffer *data, int64_t offset,
                int64_t bytes);
void slot_publish(struct schedule *schedule, uint64_t round, int64_t whole);
void slots_leave(struct schedule *schedule, uint64_t next);

bool slot_await(struct schedule *schedule, int rank, uint64_t round);
COLD void slot_fail_label(struct schedule *schedule, int rank, uint64_t label, int64_t expected);

static inline uint64_t label_for(const struct schedule *schedule, int64_t whole) {
    return schedule->label | ((uint64_t)whole << LABEL_FLAG_BITS & (((uint64_t)1 << LABEL_CALL_SHIFT) - 1));
}

/* Whether the slot has been published. One of the wrong collective or size fails the schedule. */
static inline bool slot_has_come(struct schedule *schedule, int rank, uint64_t round, int64_t whole) {
    struct shared_slot *slot = slot_of(schedule->shared, rank, round);
    if (atomic_load_explicit(&slot->round, memory_order_acquire) != round &&
        !slot_await(schedule, rank, round))
        return false;
    if (unlikely((slot->label ^ label_for(schedule, whole)) > SLOT_FLAGS))
        slot_fail_label(schedule, rank, slot->label, whole);
    return true;
}

/* Copies out part of a slot's data. */
void slot_read(const struct schedule *schedule, const struct buffer *data, int64_t offset, int64_t bytes,
               const char *from);

/* ---- staging.c ---- */

/* Room in a segment, or NULL if the schedule has to wait or has been abandoned. */
char *staging_allocate(struct schedule *schedule, uint64_t round, int64_t bytes, int64_t largest,
                       bool is_for_trade);

/* Where the segment in use has `data`, for another process: from the start of the VCI's memory or, as a
 * negative number, in the writer's overflow. */
int64_t staging_position(const struct shared_buffer *shared, const char *data);
COLD const char *staging_find_overflow(const struct shared_buffer *shared, int rank, int64_t position);

static inline const char *slot_data(const struct shared_buffer *shared, int rank, uint64_t round) {
    const struct shared_slot *slot = slot_of(shared, rank, round);
    if (!(slot->label & SLOT_IS_STAGED)) return slot->data;
    if (unlikely(slot->position < 0)) return staging_find_overflow(shared, rank, slot->position);
    return shared->vci->shm.segment->memory + slot->position;
}

bool staging_is_tradable(const struct shared_buffer *shared);
void staging_trade(struct shared_buffer *shared, uint64_t round);
bool staging_bypasses_caches(const struct shared_buffer *shared);

/* Takes back the segments of a buffer that nobody reads any more. */
void staging_release(struct shared_buffer *shared);

/* ---- buffer.c ---- */

/* As slots_are_left, for a buffer that nothing is waiting on. The dead have left. */
bool shared_buffer_is_drained(struct shared_buffer *shared, uint64_t round);

/* ---- domains.c ---- */

void domains_survey(struct shared_buffer *shared);

void domains_count_crossing(const struct shared_buffer *shared, int rank, int64_t bytes);
static inline void domains_note_read(const struct shared_buffer *shared, int rank, int64_t bytes) {
    if (unlikely(shared->has_levels)) domains_count_crossing(shared, rank, bytes);
}

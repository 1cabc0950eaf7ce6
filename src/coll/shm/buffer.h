/* A team's shared collective buffer: shared memory in which each rank writes its data once, for any number of
 * others to read.
 *
 * Each rank has an area of the buffer, with a ring of slots and a few segments (area.h). Collectives proceed
 * in numbered rounds, the same on all ranks, and a rank publishes at most one slot in a round. Only an area's
 * owner writes its slots, so nothing needs an atomic read-modify-write. Small data lies in the slot itself,
 * in the same cache line as the round number, which is the flag that readers watch. Larger data lies in one
 * of the segments, which are used in rotation, and the slot points to it.
 *
 * Each rank also publishes which rounds it has finished reading, and a writer looks at that only before it
 * reuses memory. So a rank can run SHARED_SLOTS rounds, or SHARED_SEGMENTS full segments, ahead of the
 * slowest.
 *
 * A rank runs its collectives on the buffer one at a time, in the order of their calls. Persistent
 * collectives may be started in different orders on different ranks, so they cannot use it. */
#pragma once

#include "coll/sched/schedule.h"
#include "transport/shm/region.h"
#include "transport/shm/shm.h"

enum {
    SHARED_SLOTS = 32,
    SHARED_SEGMENTS = 4,
    SLOT_INLINE_BYTES = CACHE_PAIR - 2 * sizeof(uint64_t),
    SHARED_LARGEST_ELEMENT = 256, /* of a reduction */
};

struct shared_segment {
    char *start;
    uint64_t free_at; /* the value of all_left that frees it */
    uint32_t lines;   /* of its last data, if it was traded; see trade_segments */
};

/* This process's view. */
struct shared_buffer {
    char *areas;
    int64_t area_bytes;
    int segment_bytes;   /* the most data that one slot can point to */
    bool oversubscribed; /* the ranks outnumber the cores */
    struct team *team;

    uint64_t next_round; /* that no collective has been given yet */
    uint64_t all_left;   /* every rank is known to have left the rounds before this one */
    int segment, segment_used;
    struct shared_segment segments[SHARED_SEGMENTS];
    bool is_populated;
    struct list queue; /* unfinished nonblocking collectives */

    bool is_non_temporal, doubts; /* for large data; the last trial said otherwise */
    int segments_to_trial;

    struct region_address address;
    void *memory;
};

/* Collective over `team`, and blocking. `readers` is the team itself, or its level on this node. Gives NULL
 * on every rank unless all of them can have the memory. */
int shared_buffer_create(struct team *team, struct team *readers, bool insists,
                         struct shared_buffer **result);
void shared_buffer_destroy(struct shared_buffer *shared);

/* Takes the segments' page faults in one go, for the first slot that needs one. */
void shared_buffer_populate(struct shared_buffer *shared);

static inline bool shared_buffer_is_turn_of(const struct stored_schedule *stored) {
    return stored->schedule.shared->queue.next == &stored->turn;
}

/* Takes a finished collective out of the queue, and lets the next one run. */
void shared_buffer_pass_turn(struct stored_schedule *stored);

/* A slot is labelled with its collective and the size of the data that it is part of, so that a reader
 * notices a mismatch. */
enum { LABEL_SIZE_BITS = 44, LABEL_KIND_BITS = 5 };
static inline uint64_t shared_label(uint32_t call_number, unsigned kind) {
    return ((uint64_t)call_number << LABEL_KIND_BITS | kind) << LABEL_SIZE_BITS;
}

static inline unsigned label_kind(uint64_t label) {
    return (label >> LABEL_SIZE_BITS) % (1 << LABEL_KIND_BITS);
}

step_action step_await_turn, step_open, step_put, step_publish, step_take, step_combine, step_leave,
    step_keep_uncached;

/* If ranks share a core, a result of this size is evicted from its cache before the program can use it. */
enum { EVICTED_BYTES = 512 * KIB };

/* Whether a block of results is best written past the caches. In an exchange, each of a pair goes through as
 * many as four blocks. */
static inline bool shared_result_is_uncached(const struct schedule *schedule, int64_t bytes) {
    return bytes >= (schedule->shared->oversubscribed ? EVICTED_BYTES
                                                      : BEYOND_ALL_CACHES / (schedule->trades ? 4 : 1));
}

/* Begins a collective of so many rounds, whose slots hold at most `slot_bytes`. Returns its first round. In
 * one with no root, all ranks write and read in every round, and leave the rounds one by one. */
static inline uint64_t plan_rounds(struct schedule *schedule, int64_t rounds, int64_t slot_bytes) {
    struct shared_buffer *shared = schedule->shared;
    bool queued = !list_is_empty(&shared->queue);
    schedule->slot_bytes = (int)slot_bytes;
    schedule->trades = shared->team->size == 2 && schedule->root == NO_ROOT && slot_bytes > SLOT_INLINE_BYTES;
    if (schedule->mode != COLL_BLOCKING) list_append(&shared->queue, &schedule_stored(schedule)->turn);
    if (queued) schedule_add(schedule, step_await_turn, &(struct step){0});
    shared->next_round += (uint64_t)rounds;
    return shared->next_round - (uint64_t)rounds;
}

/* A slot is opened for about so many packed bytes, filled, and published as part of `whole` bytes. */
static inline void plan_open(struct schedule *schedule, uint64_t round, int64_t bytes) {
    schedule_add(schedule, step_open, &(struct step){.round = round, .bytes = max64(bytes, 0)});
}

static inline void plan_put(struct schedule *schedule, int64_t at, const struct buffer *data, int64_t offset,
                            int64_t bytes) {
    if (bytes <= 0) return;
    schedule_add(schedule, step_put,
                 &(struct step){.data = *data, .offset = offset, .bytes = bytes, .at = (int)at});
}

static inline void plan_publish(struct schedule *schedule, uint64_t round, int64_t whole) {
    schedule_add(schedule, step_publish, &(struct step){.round = round, .bytes = whole});
}

/* Waits for a slot that is part of as many bytes as `data` has, and unpacks a piece of it. */
static inline void plan_take(struct schedule *schedule, uint64_t round, int rank, int64_t at,
                             const struct buffer *data, int64_t offset, int64_t bytes) {
    schedule_add(
        schedule, step_take,
        &(struct step){
            .data = *data, .round = round, .rank = rank, .at = (int)at, .offset = offset, .bytes = bytes});
}

/* step_combine reduces `bytes` from the place `at` of several slots of `round`, which are part of
 * `data.count` bytes, into `data.base`. The slots cover `leaves` leaves (order.h) from the leaf `rank` on.
 * With a `span` of 0 each of their ranks has written one; otherwise the lowest rank of every `span` leaves
 * has. `mine` stands in for this rank's own slot. */

/* This rank will read no round before `next`. It knows that all ranks have left those before `all_left`. */
static inline void plan_leave(struct schedule *schedule, uint64_t next, uint64_t all_left) {
    schedule_add(schedule, step_leave, &(struct step){.round = next, .offset = (int64_t)all_left});
}

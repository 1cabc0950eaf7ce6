/* A team's shared collective buffer: shared memory in which each rank writes its data once, for any number of
 * others to read.
 *
 * Each rank has a fixed number of small areas (area.h), and a buffer is the area of one number on every rank
 * of the team. The vote that ends a constructor chooses that number, so a buffer costs no message and no
 * system call. An area is a ring of slots. Collectives proceed in numbered rounds, the same on all ranks, and
 * a rank publishes at most one slot in a round. Only an area's owner writes its slots, so nothing needs an
 * atomic read-modify-write. Small data lies in the slot itself, in the same cache line as the round number,
 * which is the flag that readers watch. Larger data lies in a staging segment, and the slot points to it. A
 * rank's few segments serve all its teams (staging.c).
 *
 * Each rank also publishes which rounds it has finished reading, and a writer looks at that only before it
 * reuses memory. Opening a slot may wait until all ranks have left this rank's slots in all segments but the
 * last. So a rank must have left those by then, and the rounds that it keeps open must fit in one segment. A
 * segment holds at least SLOTS_PER_SEGMENT slots, if those are small enough. An area's rounds only ever grow,
 * from one buffer to the next, so it is never cleared.
 *
 * A rank runs its collectives on a buffer one at a time, in the order of their calls. Persistent collectives
 * may be started in different orders on different ranks, so each has a buffer of its own. */
#pragma once

#include "coll/sched/schedule.h"
#include "transport/shm/region.h"
#include "transport/shm/shm.h"

enum {
    SHARED_AREAS = 128,
    SHARED_SLOTS = 32,
    POOL_SEGMENTS = 4,
    SEGMENT_BYTES = 256 * KIB, /* the most data that one slot can point to */
    SLOTS_PER_SEGMENT = 8,
    SLOT_INLINE_BYTES = CACHE_PAIR - 2 * sizeof(uint64_t),
    SHARED_LARGEST_ELEMENT = 256, /* of a reduction */
    NO_AREA = -1,
    MOST_STAGES = SLOTS_PER_SEGMENT - 1,

    /* A collective whose ranks cannot know how many rounds it needs takes this many. It is odd, so that one
     * after another they go round the ring. */
    VARIED_ROUNDS = (1 << 15) + 1,
};

struct staging_segment {
    char *start;
    struct shared_buffer *user; /* NULL if it is free */
    uint64_t free_at;           /* the value of its user's all_left that frees it */
    uint32_t lines;             /* of its last data, if it was traded; see staging_trade */
    int populated;              /* bytes */
    bool is_for_trade;          /* so the other rank may have taken it */
};

struct shared_member {
    struct rank_area *area;
    peer_id peer;
    int edges; /* 0, but while varied.c counts them */
};

/* This process's view. */
struct shared_buffer {
    struct vci *vci;
    struct coll_counters *counters;
    int rank, size;
    bool oversubscribed; /* the node's ranks outnumber its cores */
    bool has_levels;     /* the ranks are many, and in several caches; see domains.c */

    uint64_t next_round; /* that no collective has been given yet */
    uint64_t all_left;   /* every rank is known to have left the rounds before this one */
    struct list queue;   /* unfinished nonblocking collectives */

    struct staging_segment *segment; /* the last one written, which another buffer may have taken since */
    int segment_used;
    struct staging_segment overflow[2];

    /* A reduction joins groups of spans[0] leaves, then of spans[1], and so on up to all of them. */
    int stages, spans[MOST_STAGES];
    int first_in_domain[DOMAIN_LEVELS], ranks_in_domain[DOMAIN_LEVELS]; /* of this rank's */

    int area;                         /* its number, or NO_AREA */
    const int *ranks;                 /* in the whole team, if this is a level's; else NULL */
    struct list link;                 /* once it has been given up, until it has been drained */
    uint64_t published[SHARED_SLOTS]; /* the round in each of this rank's slots */
    struct shared_member members[];
};

/* `readers` is a team on this node, or a level of one. Gives NULL when memory has run out. */
struct shared_buffer *shared_buffer_create(const struct team *readers, const int *ranks);
void shared_buffer_bind(struct shared_buffer *shared, struct area_claim claim);

/* Gives up the buffer and its area. They are reused once all ranks have read what this one has published. */
void shared_buffer_destroy(struct shared_buffer *shared);

/* The same for an area that has had no buffer. */
void area_release(struct area_claim claim);

/* Frees what this process has on the heap, and its mappings. */
void shared_buffers_finish(void);
void staging_finish(void);

static inline bool shared_buffer_is_turn_of(const struct stored_schedule *stored) {
    return stored->schedule.shared->queue.next == &stored->turn;
}

/* Takes a finished collective out of the queue, and lets the next one run. */
void shared_buffer_pass_turn(struct stored_schedule *stored);

/* The rank from which this one gets a broadcast, and whether others get it from this one in turn. */
int domains_source(const struct shared_buffer *shared, int root, bool *relays);

/* A slot is labelled with its collective and the size of the data that it is part of, so that a reader
 * notices a mismatch. */
enum { LABEL_FLAG_BITS = 2, LABEL_CALL_SHIFT = 44, LABEL_KIND_BITS = 5 };
static inline uint64_t shared_label(uint32_t call_number, unsigned kind) {
    return ((uint64_t)call_number << LABEL_KIND_BITS | kind) << LABEL_CALL_SHIFT;
}

static inline unsigned label_kind(uint64_t label) {
    return (label >> LABEL_CALL_SHIFT) % (1 << LABEL_KIND_BITS);
}

step_action step_await_turn, step_open, step_put, step_publish, step_take, step_combine, step_leave,
    step_keep_uncached;

/* If ranks share a core, a result of this size is evicted from its cache before the program can use it. */
enum { EVICTED_BYTES = 512 * KIB };

/* Whether a block of results is best written past the caches. In an exchange, each of a pair goes through as
 * many as four blocks. */
static inline bool shared_result_is_uncached(const struct shared_buffer *shared, int64_t bytes) {
    return bytes >=
           (shared->oversubscribed ? EVICTED_BYTES : BEYOND_ALL_CACHES / (shared->size == 2 ? 4 : 1));
}

/* How much of `bytes` to move in each round, if a slot can take `most`. Ranks that share cores do not overlap
 * their work, and each round may cost them a trip through the scheduler. */
static inline int64_t piece_for(const struct shared_buffer *shared, int64_t bytes, int64_t most) {
    if (!shared->oversubscribed)
        most = min64(most, min64(max64(round_up(bytes / 4, KIB), 16 * KIB), 64 * KIB));
    return max64(min64(bytes, most), 1);
}

static inline int64_t rounds_for(int64_t bytes, int64_t piece) {
    return bytes <= piece ? 1 : (bytes + piece - 1) / piece;
}

/* A block with a single reader is faster as a message above this size: the two ranks then choose between
 * copying in a pipeline and a single copy. For a pair the limit is lower, since its slots are quick only if
 * they are traded. */
enum { ONE_WAY_BYTES = 64 * KIB, PAIR_BYTES = 2 * KIB - 1 };

/* Begins a collective, or a level's part of one, of so many rounds. Its slots hold at most `slot_bytes`.
 * Returns its first round. If a pair `exchanges`, both write and read in every round, and leave the rounds
 * one by one. */
static inline uint64_t plan_rounds(struct schedule *schedule, int64_t rounds, int64_t slot_bytes,
                                   bool exchanges) {
    struct shared_buffer *shared = schedule->shared;
    schedule->slot_bytes = (int)slot_bytes;
    schedule->trades = exchanges && shared->size == 2 && slot_bytes > SLOT_INLINE_BYTES;
    if (!schedule->has_rounds && schedule->mode != COLL_PERSISTENT) {
        bool queued = !list_is_empty(&shared->queue);
        if (schedule->mode == COLL_NONBLOCKING) list_append(&shared->queue, &schedule_stored(schedule)->turn);
        if (queued) schedule_add(schedule, step_await_turn, &(struct step){0});
    }
    schedule->has_rounds = true;
    shared->next_round += (uint64_t)rounds;
    return shared->next_round - (uint64_t)rounds;
}

/* A slot is opened for at most so many packed bytes, filled, and published as part of `whole` bytes. */
static inline void plan_open(struct schedule *schedule, uint64_t round, int64_t bytes) {
    schedule_add(schedule, step_open,
                 &(struct step){.round = round,
                                .bytes = max64(bytes, 0),
                                .at = schedule->slot_bytes,
                                .trades = schedule->trades});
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

/* All three, for one piece of `data`. */
static inline void plan_post(struct schedule *schedule, uint64_t round, const struct buffer *data,
                             int64_t offset, int64_t bytes, int64_t whole) {
    plan_open(schedule, round, bytes);
    plan_put(schedule, 0, data, offset, bytes);
    plan_publish(schedule, round, whole);
}

/* Waits for a slot that is part of `whole` bytes, and unpacks a piece of `data` from the place `at` in it. */
static inline void plan_take_part(struct schedule *schedule, uint64_t round, int rank, int64_t at,
                                  const struct buffer *data, int64_t offset, int64_t bytes, int64_t whole) {
    schedule_add(schedule, step_take,
                 &(struct step){.data = *data,
                                .round = round,
                                .rank = rank,
                                .at = (int)at,
                                .offset = offset,
                                .bytes = bytes,
                                .whole = whole});
}

static inline void plan_take(struct schedule *schedule, uint64_t round, int rank, int64_t at,
                             const struct buffer *data, int64_t offset, int64_t bytes) {
    plan_take_part(schedule, round, rank, at, data, offset, bytes, buffer_bytes(data));
}

/* step_combine reduces `bytes` from the place `at` of several slots of `round`, which are part of
 * `data.count` bytes, into `data.base`. The slots cover `leaves` leaves (order.h) from the leaf `rank` on.
 * With a `span` of 0 each of their ranks has written one; otherwise the lowest rank of every `span`th leaf
 * has. `mine` stands in for this rank's own slot. */

/* This rank will read no round before `next`. It knows that all ranks have left those before `all_left`,
 * which may be 0. */
static inline void plan_leave(struct schedule *schedule, uint64_t next, uint64_t all_left) {
    schedule_add(schedule, step_leave,
                 &(struct step){.round = next, .offset = (int64_t)all_left, .trades = schedule->trades});
}

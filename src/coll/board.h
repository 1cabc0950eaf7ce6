/* A team's board: shared memory in which each rank posts notes for any number of others to read.
 *
 * Collectives on the board take numbered rounds, the same on all ranks, and a rank writes at most one note in
 * a round. Only the owner of a lane writes notes in it, so nothing needs an atomic read-modify-write. A small
 * note shares a cache line with its round number, which is the flag that readers watch. A larger one lies in
 * one of the lane's segments, which are used in rotation.
 *
 * Each rank says which rounds it has left behind, and a writer looks at that only before it reuses memory. So
 * a rank can run BOARD_SLOTS rounds, or BOARD_SEGMENTS full notes, ahead of the slowest.
 *
 * A rank runs its collectives on the board one at a time, in the order of their calls. Persistent collectives
 * may be started in different orders on different ranks, so they cannot use it. */
#pragma once

#include "coll/schedule.h"
#include "transport/shm/region.h"
#include "transport/shm/shm.h"

enum {
    BOARD_SLOTS = 32,
    BOARD_SEGMENTS = 4,
    NOTE_INLINE_BYTES = CACHE_PAIR - 2 * sizeof(uint64_t),
    BOARD_LARGEST_ELEMENT = 256, /* of a reduction */
};

struct board_segment {
    char *start;
    uint64_t free_at; /* the value of all_left that frees it */
    uint32_t lines;   /* of its last note, if that was traded */
};

/* This process's view. */
struct board {
    char *lanes;
    int64_t lane_bytes;
    int segment_bytes;   /* the largest note */
    bool oversubscribed; /* the ranks outnumber the cores */
    struct team *team;

    uint64_t next_round; /* that no collective has been given yet */
    uint64_t all_left;   /* every rank is known to have left the rounds before this one */
    int segment, segment_used;
    struct board_segment segments[BOARD_SEGMENTS];
    bool is_populated;
    struct list queue; /* unfinished nonblocking collectives */

    bool streams, doubts; /* large notes bypass the cache; the last trial said otherwise */
    int segments_to_trial;

    struct region_address address;
    void *memory;
};

/* Collective over `team`, and blocking. `readers` is the team itself, or its tier on this node. Gives NULL on
 * every rank unless all of them can have the memory. */
int board_create(struct team *team, struct team *readers, bool insists, struct board **result);
void board_destroy(struct board *board);

/* Takes the segments' page faults in one go, for the first note that needs one. */
void board_populate(struct board *board);

static inline bool board_is_turn_of(const struct stored_schedule *stored) {
    return stored->schedule.board->queue.next == &stored->turn;
}

/* Takes a finished collective out of the queue, and lets the next one run. */
void board_pass_turn(struct stored_schedule *stored);

/* A note is labelled with its collective and the size of the data that it is part of, so that a reader
 * notices a mismatch. */
enum { LABEL_SIZE_BITS = 44, LABEL_KIND_BITS = 5 };
static inline uint64_t board_label(uint32_t call_number, unsigned kind) {
    return ((uint64_t)call_number << LABEL_KIND_BITS | kind) << LABEL_SIZE_BITS;
}

step_action step_await_turn, step_open, step_put, step_publish, step_take, step_combine, step_leave,
    step_keep_uncached;

/* Results of this size leave a core's cache before they can be used, if ranks share the core. */
enum { EVICTED_BYTES = 512 * KIB };

/* Whether a block of results is best written past the caches. In an exchange, each of a pair goes through as
 * many as four blocks. */
static inline bool board_result_is_uncached(const struct schedule *schedule, int64_t bytes) {
    return bytes >=
           (schedule->board->oversubscribed ? EVICTED_BYTES : BEYOND_ALL_CACHES / (schedule->trades ? 4 : 1));
}

/* Begins a collective of so many rounds, whose notes hold at most `note_bytes`. Returns its first round. In
 * one with no root, all ranks write and read in every round, and leave the rounds one by one. */
static inline uint64_t plan_rounds(struct schedule *schedule, int64_t rounds, int64_t note_bytes) {
    struct board *board = schedule->board;
    bool queued = !list_is_empty(&board->queue);
    schedule->note_bytes = (int)note_bytes;
    schedule->trades = board->team->size == 2 && schedule->root == NO_ROOT && note_bytes > NOTE_INLINE_BYTES;
    if (schedule->mode != COLL_BLOCKING) list_append(&board->queue, &schedule_stored(schedule)->turn);
    if (queued) schedule_add(schedule, step_await_turn, &(struct step){0});
    board->next_round += (uint64_t)rounds;
    return board->next_round - (uint64_t)rounds;
}

/* A note is opened for about so many packed bytes, filled, and published as part of `whole` bytes. */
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

/* Waits for a note that is part of as many bytes as `data` has, and unpacks a piece of it. */
static inline void plan_take(struct schedule *schedule, uint64_t round, int rank, int64_t at,
                             const struct buffer *data, int64_t offset, int64_t bytes) {
    schedule_add(
        schedule, step_take,
        &(struct step){
            .data = *data, .round = round, .rank = rank, .at = (int)at, .offset = offset, .bytes = bytes});
}

/* step_combine reduces `bytes` from the place `at` of several notes of `round`, which are part of
 * `data.count` bytes, into `data.base`. The notes cover `leaves` leaves (order.h) from the leaf `rank` on.
 * With a `span` of 0 each of their ranks has written one; otherwise the lowest rank of every `span` leaves
 * has. `mine` stands in for this rank's own note. */

/* This rank will read no round before `next`. It knows that all ranks have left those before `all_left`. */
static inline void plan_leave(struct schedule *schedule, uint64_t next, uint64_t all_left) {
    schedule_add(schedule, step_leave, &(struct step){.round = next, .offset = (int64_t)all_left});
}

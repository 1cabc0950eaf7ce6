/* Scans on the shared collective buffer, by recursive doubling as in algo/reduce.c.
 *
 * A piece of the vector takes a round for each doubling. A rank publishes its running value only when that
 * has changed, and works it out straight into the slot. Its readers may then need a slot of an earlier round,
 * so nobody leaves the piece's rounds before the last, and its slots are small enough for that. */
#include "coll/shm/area.h"
#include "coll/shm/reductions.h"

/* Reduces the slot of `rank` with `mine` on its right, or else with this rank's own slot of `at` rounds
 * later. The result goes to `data.base`, or else to the slot that is open. */
static bool step_prefix(struct schedule *schedule, const struct step *step) {
    const struct shared_buffer *shared = schedule->shared;
    uint64_t round = step_round(schedule, step);
    if (!slot_has_come(schedule, step->rank, round, step->data.count)) return false;
    domains_note_read(shared, step->rank, step->bytes);
    if (schedule->error || step->bytes == 0) return true;
    const char *right = step->mine ? step->mine : slot_data(shared, shared->rank, round + step->at);
    reduce_packed(schedule, step->data.base ? step->data.base : schedule->draft,
                  slot_data(shared, step->rank, round), right, step->bytes);
    return true;
}

struct scan {
    struct schedule *schedule;
    struct vector piece;
    int64_t whole;
    uint64_t first;
    bool exclusive;
};

/* The round of the slot that has a rank's value after so many doublings. */
static uint64_t round_of(const struct scan *scan, int rank, int doublings) {
    return scan->first + (uint64_t)min64(doublings, rank ? 32 - __builtin_clz((unsigned)rank) : 0);
}

static void plan_prefix(const struct scan *scan, int doubling, char *out, const char *mine) {
    int source = scan->schedule->team->rank - (1 << doubling);
    uint64_t round = round_of(scan, source, doubling);
    schedule_add(scan->schedule, step_prefix,
                 &(struct step){.data = {.base = out, .count = scan->whole},
                                .bytes = scan->piece.bytes,
                                .rank = source,
                                .at = (int)(scan->first + doubling - round),
                                .round = round,
                                .mine = mine});
}

static void scan_piece(const struct scan *scan) {
    struct schedule *schedule = scan->schedule;
    struct vector piece = scan->piece;
    int rank = schedule->team->rank, after = schedule->team->size - 1 - rank;
    const char *running = piece.in; /* NULL while it is in this rank's latest slot */
    if (after > 0) plan_post(schedule, scan->first, BYTES(running, piece.bytes), 0, piece.bytes, scan->whole);
    for (int doubling = 0, distance = 1; distance <= rank; doubling++, distance *= 2) {
        bool is_wanted = 2 * distance <= after,
             is_result = !scan->exclusive && (!is_wanted || 2 * distance > rank);
        uint64_t next = scan->first + doubling + 1;
        if (is_wanted) plan_open(schedule, next, piece.bytes);
        if (is_wanted || is_result) plan_prefix(scan, doubling, is_result ? piece.out : NULL, running);
        running = is_result ? piece.out : NULL;
        if (is_wanted && is_result) plan_put(schedule, 0, BYTES(running, piece.bytes), 0, piece.bytes);
        if (is_wanted) plan_publish(schedule, next, scan->whole);
        if (scan->exclusive && doubling == 0)
            plan_take_part(schedule, scan->first, rank - 1, 0, BYTES(piece.out, piece.bytes), 0, piece.bytes,
                           scan->whole);
        else if (scan->exclusive)
            plan_prefix(scan, doubling, piece.out, piece.out);
    }
    if (rank == 0 && !scan->exclusive)
        plan_copy(schedule, BYTES(piece.out, piece.bytes), BYTES(piece.in, piece.bytes));
}

bool plan_shared_scan(struct schedule *schedule, struct vector vector, bool exclusive) {
    int size = schedule->team->size;
    if (!chooses_shared(schedule, size > 2 || vector.bytes <= PAIR_BYTES) ||
        schedule->reducer.element_bytes > SHARED_LARGEST_ELEMENT)
        return false;
    int doublings = 32 - __builtin_clz((unsigned)size - 1);
    int64_t piece = reduction_piece(schedule, vector.bytes, doublings + 1), offset = 0;
    LOG_ALGORITHM(schedule, ALGORITHM_SHARED);
    /* A segment holds all the slots of a piece. */
    uint64_t round = plan_rounds(schedule, rounds_for(vector.bytes, piece) * doublings,
                                 piece * divide_up(doublings, SLOTS_PER_SEGMENT), false);
    do {
        scan_piece(&(struct scan){schedule, part_of(vector, offset, piece), vector.bytes, round, exclusive});
        plan_leave(schedule, round += doublings, 0);
    } while ((offset += piece) < vector.bytes);
    return true;
}

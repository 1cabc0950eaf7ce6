/* Large reductions in which each rank reduces one block of the vector, a piece in each round. A rank's slot
 * has a place for every rank: in the others' it puts its operands for them, and in its own the piece it
 * reduced in the round before. */
#include "coll/order.h"
#include "coll/shm/reductions.h"

struct sliced {
    struct vector vector;
    const int64_t *starts; /* of the blocks, and the end; NULL if each is `largest` or ends early */
    int64_t largest, piece;
    uint64_t first;
};

/* Part of the vector; `bytes` is not positive if the block has ended. */
struct slice {
    int64_t offset, bytes;
};

static struct slice slice_of(const struct sliced *work, int rank, int64_t index) {
    int64_t start = work->starts ? work->starts[rank] : rank * work->largest;
    int64_t end = work->starts ? work->starts[rank + 1] : min64(start + work->largest, work->vector.bytes);
    int64_t offset = start + index * work->piece;
    return (struct slice){offset, min64(work->piece, end - offset)};
}

/* Two ranks come here only to reduce and scatter. With one place between them they trade the same lines. */
static int64_t place_of(const struct schedule *schedule, const struct sliced *work, int rank) {
    return schedule->team->size == 2 ? 0 : rank * work->piece;
}

static void put_operands(struct schedule *schedule, const struct sliced *work, int64_t index) {
    const struct team *team = schedule->team;
    for (int distance = 1; distance < team->size; distance++) {
        int rank = rank_after(team, team->rank, distance);
        struct slice slice = slice_of(work, rank, index);
        plan_put(schedule, place_of(schedule, work, rank), BYTES(work->vector.in, work->vector.bytes),
                 slice.offset, slice.bytes);
    }
}

static void combine_slice(struct schedule *schedule, const struct sliced *work, int64_t index, char *out) {
    struct slice slice = slice_of(work, schedule->team->rank, index);
    plan_combine(schedule, work->first + (uint64_t)index, place_of(schedule, work, schedule->team->rank),
                 (struct vector){address_add(work->vector.in, slice.offset), out, slice.bytes},
                 work->vector.bytes, 0, order_of(schedule->team->size).leaves, 0);
}

static void take_results(struct schedule *schedule, const struct sliced *work, int64_t index) {
    const struct team *team = schedule->team;
    for (int distance = 1; distance < team->size; distance++) {
        int rank = rank_after(team, team->rank, -distance);
        struct slice slice = slice_of(work, rank, index);
        plan_take(schedule, work->first + (uint64_t)index + 1, rank, rank * work->piece,
                  BYTES(work->vector.out, work->vector.bytes), slice.offset, slice.bytes);
    }
}

void plan_reduction_in_slices(struct schedule *schedule, struct vector vector, int root) {
    int rank = schedule->team->rank, size = schedule->team->size;
    int64_t largest = round_up(divide_up(vector.bytes, size), reduction_unit(schedule));
    struct sliced work = {vector, NULL, largest, reduction_piece(schedule, largest, size), 0};
    bool receives = root == NO_ROOT || root == rank;
    int64_t pieces = rounds_for(work.largest, work.piece);
    char *spare = receives ? NULL : schedule_scratch(schedule, work.piece);
    LOG_ALGORITHM(schedule, ALGORITHM_SHARED);
    work.first = plan_rounds(schedule, pieces + 1, size * work.piece, false);
    for (int64_t i = 0; i <= pieces; i++) {
        plan_open(schedule, work.first + (uint64_t)i, schedule->slot_bytes);
        if (i < pieces) put_operands(schedule, &work, i);
        if (i > 0) {
            struct slice slice = slice_of(&work, rank, i - 1);
            char *out = receives ? address_add(work.vector.out, slice.offset) : spare;
            combine_slice(schedule, &work, i - 1, out);
            if (root != rank) plan_put(schedule, rank * work.piece, BYTES(out, slice.bytes), 0, slice.bytes);
        }
        plan_publish(schedule, work.first + (uint64_t)i, work.vector.bytes);
        if (i > 1 && receives) take_results(schedule, &work, i - 2);
        if (i > 0) plan_leave(schedule, work.first + (uint64_t)i, work.first + (uint64_t)max64(i - 2, 0));
    }
    if (receives) take_results(schedule, &work, pieces - 1);
    plan_leave(schedule, work.first + (uint64_t)pieces + 1, 0);
}

bool plan_shared_reduce_scatter(struct schedule *schedule, struct vector vector, const int64_t *starts,
                                int64_t largest) {
    int size = schedule->team->size, places = size == 2 ? 1 : size;
    if (!chooses_shared(schedule, true) || schedule->reducer.element_bytes > SHARED_LARGEST_ELEMENT)
        return false;
    int64_t piece = min64(reduction_piece(schedule, largest, places), max64(largest, 1));
    if (piece == 0) return false;
    LOG_ALGORITHM(schedule, ALGORITHM_SHARED);
    int64_t pieces = rounds_for(largest, piece);
    struct sliced work = {vector, starts, largest, piece,
                          plan_rounds(schedule, pieces, places * piece, true)};
    for (int64_t i = 0; i <= pieces; i++) {
        if (i < pieces) {
            plan_open(schedule, work.first + (uint64_t)i,
                      (places - 1) * piece + min64(piece, largest - i * piece));
            put_operands(schedule, &work, i);
            plan_publish(schedule, work.first + (uint64_t)i, vector.bytes);
        }
        if (i == 0) continue;
        combine_slice(schedule, &work, i - 1, address_add(vector.out, (i - 1) * piece));
        plan_leave(schedule, work.first + (uint64_t)i, work.first);
    }
    return true;
}

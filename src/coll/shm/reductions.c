/* Reductions on the shared collective buffer: the choice among them, and those of small vectors and of pairs.
 * They read their operands where those lie. */
#include "coll/shm/reductions.h"
#include "coll/order.h"

enum {
    TREE_BYTES = 2 * KIB,
    OVERSUBSCRIBED_READING = 48 * KIB, /* takes about as long as a round through the scheduler */
};

static inline void post_vector(struct schedule *schedule, uint64_t round, struct vector part, int64_t whole) {
    plan_post(schedule, round, BYTES(part.in, part.bytes), 0, part.bytes, whole);
}

/* ---- Small vectors ---- */

/* Where ranks share cores, reading many slots costs less than waiting for another rank's turn. */
static inline int stages_for(const struct shared_buffer *shared, int64_t bytes) {
    bool is_flat = shared->stages > 1 && shared->oversubscribed && !shared->has_levels &&
                   shared->size * max64(bytes, CACHE_LINE) <= OVERSUBSCRIBED_READING;
    return is_flat ? 1 : shared->stages;
}

/* One rank of each cache combines the last stage, and publishes the result for the others. */
static NOINLINE void finish_in_cache(struct schedule *schedule, uint64_t round, struct vector vector,
                                     int span) {
    const struct shared_buffer *shared = schedule->shared;
    int first = shared->first_in_domain[DOMAIN_CACHE];
    if (first != shared->rank) {
        plan_take(schedule, round + 1, first, 0, BYTES(vector.out, vector.bytes), 0, vector.bytes);
        return;
    }
    plan_combine(schedule, round, 0, vector, vector.bytes, 0, order_of(shared->size).leaves, span);
    if (shared->ranks_in_domain[DOMAIN_CACHE] > 1)
        post_vector(schedule, round + 1, (struct vector){vector.out, NULL, vector.bytes}, vector.bytes);
}

/* All ranks post their vectors. In each stage but the last, the lowest rank of each group posts the group's
 * result. Whoever wants the whole result combines the last stage itself, so there is no way back down. With
 * no bytes this is a barrier. */
static ALWAYS_INLINE void plan_tree(struct schedule *schedule, struct vector vector, int root) {
    const struct shared_buffer *shared = schedule->shared;
    struct reduction_order order = order_of(shared->size);
    int rank = shared->rank, leaf = order_leaf(order, rank), stages = stages_for(shared, vector.bytes),
        span = 0;
    bool goes_down = unlikely(shared->has_levels) && root == NO_ROOT;
    LOG_ALGORITHM(schedule, ALGORITHM_SHARED);
    uint64_t first = plan_rounds(schedule, stages + goes_down, vector.bytes, root == NO_ROOT), round = first;
    post_vector(schedule, round, vector, vector.bytes);
    for (int stage = 0; stage < stages - 1; span = shared->spans[stage++], round++) {
        if (leaf % shared->spans[stage] != 0 || rank != order_rank(order, leaf)) continue;
        if (!vector.out && vector.bytes > 0) vector.out = schedule_scratch(schedule, vector.bytes);
        plan_combine(schedule, round, 0, vector, vector.bytes, leaf, shared->spans[stage], span);
        vector.in = vector.out;
        post_vector(schedule, round + 1, vector, vector.bytes);
    }
    bool receives = root == NO_ROOT || root == rank;
    if (goes_down)
        finish_in_cache(schedule, round++, vector, span);
    else if (receives)
        plan_combine(schedule, round, 0, vector, vector.bytes, 0, order.leaves, span);
    plan_leave(schedule, round + 1, receives ? first : 0);
}

bool plan_shared_barrier(struct schedule *schedule) {
    if (!chooses_shared(schedule, true)) return false;
    plan_tree(schedule, (struct vector){0}, NO_ROOT);
    return true;
}

/* ---- Larger ones ---- */

/* Two ranks have to pass each other a vector's worth of bytes however they share the work. So at any size
 * each simply publishes its whole vector, piece by piece. */
static NOINLINE void reduce_pair(struct schedule *schedule, struct vector vector, int root) {
    int64_t piece = reduction_piece(schedule, vector.bytes, 1), rounds = rounds_for(vector.bytes, piece);
    LOG_ALGORITHM(schedule, ALGORITHM_SHARED);
    uint64_t first = plan_rounds(schedule, rounds, piece, root == NO_ROOT);
    for (int64_t i = 0; i <= rounds; i++) {
        uint64_t round = first + (uint64_t)i;
        if (i < rounds && root != schedule->team->rank)
            post_vector(schedule, round, part_of(vector, i * piece, piece), vector.bytes);
        if (i == 0) continue;
        if (vector.out)
            plan_combine(schedule, round - 1, 0, part_of(vector, (i - 1) * piece, piece), vector.bytes, 0, 2,
                         0);
        plan_leave(schedule, round, vector.out ? first : 0);
    }
}

bool plan_shared_reduction(struct schedule *schedule, const struct vector *given, int root) {
    struct vector vector = {given->in, given->out, given->bytes};
    int size = schedule->team->size;
    if (!chooses_shared(schedule, size > 2 || root == NO_ROOT || vector.bytes <= PAIR_BYTES) ||
        schedule->reducer.element_bytes > SHARED_LARGEST_ELEMENT)
        return false;
    /* In the tree a rank reads whole vectors; slicing reads less, but takes another round. */
    const struct shared_buffer *shared = schedule->shared;
    if (vector.bytes <= TREE_BYTES ||
        (shared->oversubscribed && vector.bytes <= OVERSUBSCRIBED_READING / size))
        plan_tree(schedule, vector, root);
    else if (size == 2)
        reduce_pair(schedule, vector, root);
    else if (shared->has_levels || size > MANY_RANKS)
        plan_reduction_in_stages(schedule, vector, root);
    else
        plan_reduction_in_slices(schedule, vector, root);
    return true;
}

/* Large reductions among many ranks, in the stages of domains.c.
 *
 * A piece of the vector goes up through the stages and down again. On the way up, the members of a group
 * split what they hold, and each reduces one part. On the way down they collect each other's parts. So a rank
 * reads few slots, and only an eighth or less of the data leaves each group. The lowest rank of a leaf acts
 * for it. */
#include "coll/order.h"
#include "coll/shm/reductions.h"

/* Some bytes of the piece. */
struct stage_range {
    int64_t start, bytes;
};

struct climb {
    struct schedule *schedule;
    struct reduction_order order;
    struct vector piece;
    int64_t whole;
    int leaf, root, root_leaf;
    bool acts;
};

/* The leaves that this rank meets in one stage are `step` apart, from `first` on. */
struct stage_group {
    int first, step, count, place;
    int span; /* of the leaves that the stage joins */
};

static struct stage_group group_at(const struct climb *climb, int stage) {
    const int *spans = climb->schedule->shared->spans;
    int step = stage ? spans[stage - 1] : 1, span = spans[stage], place = climb->leaf % span / step;
    return (struct stage_group){climb->leaf - place * step, step, span / step, place, span};
}

static struct stage_range share_of(const struct climb *climb, struct stage_range range,
                                   struct stage_group group, int place) {
    int64_t each = round_up(divide_up(range.bytes, group.count), reduction_unit(climb->schedule));
    int64_t start = min64(place * each, range.bytes);
    return (struct stage_range){range.start + start, min64(each, range.bytes - start)};
}

static void reduce_share(const struct climb *climb, uint64_t round, int stage, struct stage_range range) {
    struct schedule *schedule = climb->schedule;
    struct stage_group group = group_at(climb, stage);
    struct stage_range own =
        climb->acts ? share_of(climb, range, group, group.place) : (struct stage_range){range.start, 0};
    const char *held = stage ? climb->piece.out : climb->piece.in;
    const struct buffer *data = BYTES(held, climb->piece.bytes);
    int64_t before = own.start - range.start, after = before + own.bytes;
    plan_open(schedule, round, range.bytes);
    plan_put(schedule, 0, data, range.start, before);
    plan_put(schedule, after, data, range.start + after, range.bytes - after);
    plan_publish(schedule, round, climb->whole);
    if (climb->acts)
        plan_combine(schedule, round, before,
                     (struct vector){held + own.start, climb->piece.out + own.start, own.bytes}, climb->whole,
                     group.first, group.span, stage ? group.step : 0);
}

/* Whether this rank's leaf is among the same `span` leaves as a rank that gets the result. */
static bool is_towards_root(const struct climb *climb, int span) {
    return climb->root == NO_ROOT || climb->leaf / span == climb->root_leaf / span;
}

static void collect_shares(const struct climb *climb, uint64_t round, int stage, struct stage_range range) {
    struct schedule *schedule = climb->schedule;
    struct stage_group group = group_at(climb, stage);
    const struct buffer *data = BYTES(climb->piece.out, climb->piece.bytes);
    struct stage_range own = share_of(climb, range, group, group.place);
    if (climb->acts && is_towards_root(climb, group.span))
        plan_post(schedule, round, data, own.start, own.bytes, climb->whole);
    bool collects = stage ? climb->acts && is_towards_root(climb, group.step)
                          : climb->root == NO_ROOT || climb->root == schedule->team->rank;
    for (int distance = climb->acts; collects && distance < group.count; distance++) {
        int place = (group.place + distance) % group.count;
        struct stage_range share = share_of(climb, range, group, place);
        plan_take_part(schedule, round, order_rank(climb->order, group.first + place * group.step), 0, data,
                       share.start, share.bytes, climb->whole);
    }
}

/* Does a stage and all above it, and returns the next round. */
static uint64_t climb_from(const struct climb *climb, uint64_t round, int stage, struct stage_range range) {
    if (stage == climb->schedule->shared->stages) return round;
    struct stage_group group = group_at(climb, stage);
    if (climb->acts || stage == 0) reduce_share(climb, round, stage, range);
    plan_leave(climb->schedule, ++round, 0);
    round = climb_from(climb, round, stage + 1, share_of(climb, range, group, group.place));
    collect_shares(climb, round, stage, range);
    plan_leave(climb->schedule, ++round, 0);
    return round;
}

void plan_reduction_in_stages(struct schedule *schedule, struct vector vector, int root) {
    const struct shared_buffer *shared = schedule->shared;
    struct reduction_order order = order_of(shared->size);
    struct climb climb = {.schedule = schedule,
                          .order = order,
                          .whole = vector.bytes,
                          .leaf = order_leaf(order, shared->rank),
                          .root = root,
                          .root_leaf = root == NO_ROOT ? 0 : order_leaf(order, root)};
    climb.acts = order_rank(order, climb.leaf) == shared->rank;
    /* A piece, its slot and its result fit in a core's own cache together. */
    int64_t unit = reduction_unit(schedule), piece = min64(vector.bytes, SEGMENT_BYTES / 2 / unit * unit);
    char *spare = vector.out || !climb.acts ? NULL : schedule_scratch(schedule, piece);
    LOG_ALGORITHM(schedule, ALGORITHM_SHARED);
    uint64_t round =
        plan_rounds(schedule, rounds_for(vector.bytes, piece) * 2 * shared->stages, piece, false);
    for (int64_t offset = 0; offset < vector.bytes; offset += piece) {
        climb.piece = (struct vector){vector.in + offset, vector.out ? vector.out + offset : spare,
                                      min64(piece, vector.bytes - offset)};
        round = climb_from(&climb, round, 0, (struct stage_range){0, climb.piece.bytes});
    }
}

/* Large broadcasts and allreduces between nodes, as pipelines.
 *
 * The data is cut into pieces, each of which goes through the same stages, one turn behind the piece before.
 * In a turn a rank starts its messages to other nodes, does its node's work on other pieces meanwhile, and
 * then waits. Both ends of a message start it in the same turn, so no wait can be circular.
 *
 * The number of pieces depends only on the team. So ranks that disagree about the size still exchange the
 * same messages, and find the mismatch. */
#include "coll/hier/levels.h"
#include "coll/order.h"

enum {
    PIPELINE_BYTES = 512 * KIB, /* below this, the extra messages cost more than the overlap saves */
    MOST_ACTORS = 4,            /* of a node's ranks, in an allreduce */
};

/* Part of the packed data. */
struct stretch {
    int64_t start, bytes;
};

#define STRETCH(base, part) BYTES(address_add(base, (part).start), (part).bytes)

struct pipeline {
    struct schedule *schedule;
    struct levels *levels;
    struct vector vector;
    int nodes, pieces;
    int64_t unit; /* the data is cut at multiples of this */
};

static int floor_log2(int value) { return 31 - __builtin_clz((unsigned)value); }

static bool has_piece(const struct pipeline *pipe, int piece) { return piece >= 0 && piece < pipe->pieces; }

static struct stretch piece_at(const struct pipeline *pipe, int piece) {
    int64_t each = round_up(divide_up(pipe->vector.bytes, pipe->pieces), pipe->unit);
    int64_t start = min64(piece * each, pipe->vector.bytes);
    return (struct stretch){start, min64(each, pipe->vector.bytes - start)};
}

static struct stretch half_of(const struct pipeline *pipe, struct stretch part, bool upper) {
    int64_t lower = divide_up(part.bytes / pipe->unit, 2) * pipe->unit;
    return upper ? (struct stretch){part.start + lower, part.bytes - lower}
                 : (struct stretch){part.start, lower};
}

static void bcast_on_node(const struct pipeline *pipe, int piece, int root) {
    if (!has_piece(pipe, piece) || pipe->levels->node.team.size == 1) return;
    struct stretch part = piece_at(pipe, piece);
    levels_enter(pipe->schedule, pipe->levels, &pipe->levels->node, root);
    plan_bcast(pipe->schedule, &(struct collective){KIND_BCAST, root, part.bytes,
                                                    .receive = STRETCH(pipe->vector.out, part)});
    levels_leave(pipe->schedule, pipe->levels);
}

/* ---- Broadcast ----
 * Two binary trees hang from the root, and each carries one half of every piece. In a tree, the children of
 * place p are 2p and 2p + 1, and the root is at 0. The first tree numbers the nodes upwards from the root's
 * and the second downwards, so a node has children in at most one, and sends no more than it receives. */

static int rank_in_tree(const struct pipeline *pipe, int root, int direction, int place) {
    const struct levels *levels = pipe->levels;
    if (place == 0) return root;
    int node = rank_after(&levels->leaders.team, levels_leader_of(levels, root), direction * place);
    return levels_rank_at(levels, node, 0);
}

/* A node at depth d gets piece i in turn i + d. */
static void start_in_tree(const struct pipeline *pipe, int root, int direction, int turn) {
    const struct levels *levels = pipe->levels;
    int place =
        rank_after(&levels->leaders.team, 0, direction * (levels->own - levels_leader_of(levels, root)));
    int arriving = turn - (place ? floor_log2(place) : -1);
    if (place && has_piece(pipe, arriving)) {
        struct stretch half = half_of(pipe, piece_at(pipe, arriving), direction < 0);
        plan_receive(pipe->schedule, STRETCH(pipe->vector.out, half),
                     rank_in_tree(pipe, root, direction, place / 2));
    }
    if (!has_piece(pipe, arriving - 1)) return;
    struct stretch half = half_of(pipe, piece_at(pipe, arriving - 1), direction < 0);
    for (int child = place ? 2 * place : 1; child <= 2 * place + 1 && child < pipe->nodes; child++)
        plan_send(pipe->schedule, STRETCH(pipe->vector.out, half),
                  rank_in_tree(pipe, root, direction, child));
}

static void bcast(struct pipeline *pipe, const struct buffer *data, int root) {
    struct schedule *schedule = pipe->schedule;
    const struct levels *levels = pipe->levels;
    bool is_root = schedule->team->rank == root;
    int actor = levels_leader_of(levels, root) == levels->own ? levels_place_of(levels, root) : 0;
    int stages = floor_log2(pipe->nodes - 1) + 1;
    pipe->vector.out =
        is_root ? (char *)plan_packed_input(schedule, data) : plan_packed_output(schedule, data);
    for (int turn = 0; turn < pipe->pieces + stages; turn++) {
        if (levels->node.team.rank == actor) {
            start_in_tree(pipe, root, 1, turn);
            start_in_tree(pipe, root, -1, turn);
        }
        bcast_on_node(pipe, turn - stages, actor);
        plan_wait(schedule);
    }
    if (!is_root) plan_delivery(schedule, data, pipe->vector.out);
}

/* ---- Allreduce ----
 * A piece is reduced on each node, then between the nodes by recursive halving and doubling in the order of
 * coll/order.h, and is then broadcast on each node. A few ranks of each node take turns to act for it, and so
 * do the two nodes of a pair for their leaf. So no node sends or receives more than twice the vector. */

static int actor_for(const struct pipeline *pipe, int piece) {
    return piece % (int)min64(pipe->levels->least_ranks, MOST_ACTORS);
}

static int node_for(struct reduction_order order, int leaf, int piece) {
    return order_rank(order, leaf) + (leaf < order.pairs ? piece % 2 : 0);
}

/* What this rank does with another node in one stage. */
struct stage_work {
    int node;
    bool sends, receives;
    struct stretch sent, received;
};

/* The stages are: one within pairs, the halvings, and then all of those backwards. */
static int count_stages(const struct pipeline *pipe) { return 2 * floor_log2(pipe->nodes) + 2; }

static struct stage_work work_at(const struct pipeline *pipe, int piece, int stage) {
    if (!has_piece(pipe, piece) || actor_for(pipe, piece) != pipe->levels->node.team.rank)
        return (struct stage_work){0};
    struct reduction_order order = order_of(pipe->nodes);
    int own = pipe->levels->own, leaf = order_leaf(order, own);
    int halvings = (int)min64(stage, count_stages(pipe) - 1 - stage);
    bool acts = node_for(order, leaf, piece) == own, returns = halvings < stage;
    struct stretch kept = piece_at(pipe, piece), given = kept;
    if (halvings == 0 && leaf < order.pairs)
        return (struct stage_work){own ^ 1, acts == returns, acts != returns, kept, kept};
    if (halvings == 0 || !acts) return (struct stage_work){0};
    for (int bit = 1; bit < 1 << halvings; bit *= 2) {
        given = half_of(pipe, kept, !(leaf & bit));
        kept = half_of(pipe, kept, leaf & bit);
    }
    return (struct stage_work){node_for(order, leaf ^ 1 << (halvings - 1), piece), true, true,
                               returns ? kept : given, returns ? given : kept};
}

/* Piece i is at stage s in turn i + s + 1. The operands that arrive lie in `operands`, one after the other.
 */
static void start_stages(const struct pipeline *pipe, int turn, char *operands) {
    for (int stage = 0; stage < count_stages(pipe); stage++) {
        struct stage_work work = work_at(pipe, turn - stage - 1, stage);
        if (!work.sends && !work.receives) continue;
        int rank = levels_rank_at(pipe->levels, work.node, pipe->levels->node.team.rank);
        if (work.receives && stage < count_stages(pipe) / 2) {
            plan_receive(pipe->schedule, BYTES(operands, work.received.bytes), rank);
            operands = address_add(operands, work.received.bytes);
        } else if (work.receives) {
            plan_receive(pipe->schedule, STRETCH(pipe->vector.out, work.received), rank);
        }
        if (work.sends) plan_send(pipe->schedule, STRETCH(pipe->vector.out, work.sent), rank);
    }
}

static void reduce_operands(const struct pipeline *pipe, int turn, const char *operands) {
    for (int stage = 0; stage < count_stages(pipe) / 2; stage++) {
        struct stage_work work = work_at(pipe, turn - stage - 1, stage);
        if (!work.receives) continue;
        char *mine = address_add(pipe->vector.out, work.received.start);
        bool is_left = pipe->levels->own < work.node;
        plan_reduce(pipe->schedule, mine, is_left ? mine : operands, is_left ? operands : mine,
                    work.received.bytes);
        operands = address_add(operands, work.received.bytes);
    }
}

static void reduce_on_node(const struct pipeline *pipe, int piece) {
    if (!has_piece(pipe, piece)) return;
    struct stretch part = piece_at(pipe, piece);
    int root = actor_for(pipe, piece);
    char *out = root == pipe->levels->node.team.rank ? address_add(pipe->vector.out, part.start) : NULL;
    levels_enter(pipe->schedule, pipe->levels, &pipe->levels->node, root);
    plan_vector_reduction(pipe->schedule,
                          (struct vector){address_add(pipe->vector.in, part.start), out, part.bytes}, root);
    levels_leave(pipe->schedule, pipe->levels);
}

static void allreduce(struct pipeline *pipe, const struct collective *call) {
    struct schedule *schedule = pipe->schedule;
    pipe->unit = schedule->reducer.element_bytes;
    pipe->vector.in = plan_packed_input(schedule, call->send);
    pipe->vector.out = plan_packed_output(schedule, call->receive);
    int stages = count_stages(pipe);
    /* A whole piece, a half, a quarter and so on, each rounded up. */
    int64_t room = 2 * piece_at(pipe, 0).bytes + stages / 2 * pipe->unit;
    char *operands = pipe->levels->node.team.rank < MOST_ACTORS ? schedule_scratch(schedule, room) : NULL;
    for (int turn = 0; turn <= pipe->pieces + stages; turn++) {
        start_stages(pipe, turn, operands);
        reduce_on_node(pipe, turn);
        bcast_on_node(pipe, turn - stages - 1, actor_for(pipe, turn - stages - 1));
        plan_wait(schedule);
        reduce_operands(pipe, turn, operands);
    }
    plan_delivery(schedule, call->receive, pipe->vector.out);
}

bool plan_pipelined(struct schedule *schedule, struct levels *levels, const struct collective *call) {
    if (!chooses(schedule, ALGORITHM_PIPELINED, call->bytes >= PIPELINE_BYTES)) return false;
    int nodes = levels->leaders.team.size;
    /* Between a power of two of lone ranks, plain halving moves as little, and there is nothing to overlap.
     */
    bool reduces = call->kind == KIND_ALLREDUCE && (levels->most_ranks > 1 || order_of(nodes).pairs > 0);
    if (!reduces && call->kind != KIND_BCAST) return false;
    LOG_ALGORITHM(schedule, ALGORITHM_PIPELINED);
    /* More nodes make a longer pipeline, which takes more pieces to fill. Pairs need an even number. */
    struct pipeline pipe = {
        schedule, levels, {.bytes = call->bytes}, nodes, 2 * (int)max64(floor_log2(nodes), 4), .unit = 1};
    if (reduces)
        allreduce(&pipe, call);
    else
        bcast(&pipe, call->receive, call->root);
    return true;
}

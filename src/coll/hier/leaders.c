/* Hierarchical collectives: each node's leader acts for its node, so data that several of its ranks send or
 * receive crosses the network once. Small blocks (aggregate.c) and large vectors (pipeline.c) have their own
 * algorithms. */
#include "coll/hier/levels.h"

enum { LEADER = 0 };

static bool leads(const struct levels *levels) { return levels->node.team.rank == LEADER; }

static void bcast_over(struct schedule *schedule, struct levels *levels, struct level *level,
                       const struct buffer *data, int root) {
    if (level->team.size == 1 || level->team.rank == MPI_UNDEFINED) return;
    levels_enter(schedule, levels, level, root);
    plan_bcast(schedule, &(struct collective){KIND_BCAST, root, buffer_bytes(data), .receive = data});
}

static void bcast(struct schedule *schedule, struct levels *levels, const struct buffer *data, int root) {
    if (root == ROOT_OF_EACH_NODE) {
        bcast_over(schedule, levels, &levels->node, data, LEADER);
        return;
    }
    int first = levels_leader_of(levels, root);
    int giver = first == levels->own ? levels_place_of(levels, root) : LEADER;
    if (giver != LEADER) bcast_over(schedule, levels, &levels->node, data, giver);
    bcast_over(schedule, levels, &levels->leaders, data, first);
    if (giver == LEADER) bcast_over(schedule, levels, &levels->node, data, LEADER);
}

/* ---- Reductions ---- */

/* Leaves the result with one leader, or with all for NO_ROOT. Returns where: in `vector.out`, if any. */
static char *reduce_at_leaders(struct schedule *schedule, struct levels *levels, struct vector vector,
                               int root) {
    char *out = !leads(levels) ? NULL : vector.out ? vector.out : schedule_scratch(schedule, vector.bytes);
    if (levels->node.team.size > 1) {
        levels_enter(schedule, levels, &levels->node, LEADER);
        plan_vector_reduction(schedule, (struct vector){vector.in, out, vector.bytes}, LEADER);
        vector.in = out;
    }
    if (!leads(levels)) return NULL;
    levels_enter(schedule, levels, &levels->leaders, root);
    plan_vector_reduction(schedule, (struct vector){vector.in, out, vector.bytes}, root);
    return out;
}

static void allreduce(struct schedule *schedule, struct levels *levels, struct vector vector) {
    reduce_at_leaders(schedule, levels, vector, NO_ROOT);
    bcast(schedule, levels, BYTES(vector.out, vector.bytes), ROOT_OF_EACH_NODE);
}

static void reduce(struct schedule *schedule, struct levels *levels, struct vector vector, int root) {
    int last = levels_leader_of(levels, root);
    const char *result = reduce_at_leaders(schedule, levels, vector, last);
    int taker = last == levels->own ? levels_place_of(levels, root) : LEADER;
    if (taker == LEADER) return;
    levels_enter(schedule, levels, &levels->node, taker);
    if (leads(levels)) plan_send(schedule, BYTES(result, vector.bytes), taker);
    if (levels->node.team.rank == taker) plan_receive(schedule, BYTES(vector.out, vector.bytes), LEADER);
    plan_wait(schedule);
}

static void reduction(struct schedule *schedule, struct levels *levels, const struct collective *call) {
    bool receives = call->root == NO_ROOT || call->root == schedule->team->rank;
    struct vector vector = {plan_packed_input(schedule, call->send),
                            receives ? plan_packed_output(schedule, call->receive) : NULL, call->bytes};
    if (call->root == NO_ROOT)
        allreduce(schedule, levels, vector);
    else
        reduce(schedule, levels, vector, call->root);
    if (receives) plan_delivery(schedule, call->receive, vector.out);
}

static void reduce_scatter(struct schedule *schedule, struct levels *levels, const struct collective *call) {
    struct vector vector = {plan_packed_input(schedule, call->send), NULL, buffer_bytes(call->send)};
    const char *block = reduce_at_leaders(schedule, levels, vector, NO_ROOT);
    levels_enter(schedule, levels, &levels->node, LEADER);
    if (!leads(levels)) plan_receive(schedule, call->receive, LEADER);
    for (int rank = 0, place = 0; leads(levels) && place < levels->node.team.size; rank++) {
        struct buffer part = *BYTES(block, block_count(call->send_blocks, rank) * schedule->type->size);
        block = address_add(block, part.count);
        if (rank != levels->node.ranks[place]) continue;
        if (place == LEADER)
            plan_copy(schedule, call->receive, &part);
        else
            plan_send(schedule, &part, place);
        place++;
    }
    plan_wait(schedule);
}

/* ---- Allgather ---- */

/* Gives the bytes of each node's blocks and then their offsets, and returns the bytes of all. */
static int64_t measure_nodes(const struct levels *levels, const struct blocks *blocks, int64_t *bytes) {
    int64_t total = 0, nodes = levels->leaders.team.size;
    for (int node = 0; node < nodes; node++) {
        bytes[nodes + node] = total;
        for (int i = levels->starts[node]; i < levels->starts[node + 1]; i++)
            total += block_bytes(blocks, levels->by_node[i]);
        bytes[node] = total - bytes[nodes + node];
    }
    return total;
}

static void gather_on_node(struct schedule *schedule, struct levels *levels, const struct collective *call,
                           char *to) {
    levels_enter(schedule, levels, &levels->node, LEADER);
    if (!leads(levels)) plan_send(schedule, call->send, LEADER);
    for (int place = 0; leads(levels) && place < levels->node.team.size; place++) {
        struct buffer part = *BYTES(to, block_bytes(call->receive_blocks, levels->node.ranks[place]));
        to = address_add(to, part.count);
        if (place != LEADER)
            plan_receive(schedule, &part, place);
        else if (part.base != buffer_start(call->send) || !buffer_is_contiguous_host(call->send))
            plan_copy(schedule, &part, call->send);
    }
    plan_wait(schedule);
}

/* The blocks are packed node by node, which is often how they lie in the program's buffer. */
static void allgather(struct schedule *schedule, struct levels *levels, const struct collective *call) {
    const struct blocks *blocks = call->receive_blocks;
    int nodes = levels->leaders.team.size, size = schedule->team->size;
    int64_t *bytes = (void *)schedule_scratch(schedule, 2 * (int64_t)sizeof *bytes * nodes);
    if (schedule->abandoned) return;
    int64_t total = measure_nodes(levels, blocks, bytes), largest = 0;
    for (int node = 0; node < nodes; node++) largest = max64(largest, bytes[node]);
    bool is_packed = levels->are_runs && !blocks_vary(blocks) && buffer_is_contiguous_host(BLOCK(blocks, 0));
    char *all = is_packed ? buffer_start(BLOCK(blocks, 0)) : schedule_scratch(schedule, total);

    struct integers counts = {bytes, sizeof *bytes}, offsets = {bytes + nodes, sizeof *bytes};
    struct blocks parts = *BLOCKS_V(all, counts, offsets, type_byte);
    struct buffer own = block_at(&parts, levels->own);
    gather_on_node(schedule, levels, call, own.base);
    if (leads(levels)) {
        levels_enter(schedule, levels, &levels->leaders, NO_ROOT);
        plan_allgather(schedule, &(struct collective){KIND_ALLGATHER, NO_ROOT, largest, .send = &own,
                                                      .receive_blocks = &parts});
    }
    bcast(schedule, levels, BYTES(all, total), ROOT_OF_EACH_NODE);
    for (int i = 0; !is_packed && i < size; i++) {
        struct buffer block = block_at(blocks, levels->by_node[i]);
        plan_copy(schedule, &block, BYTES(all, buffer_bytes(&block)));
        all = address_add(all, buffer_bytes(&block));
    }
}

static bool plan_through_leaders(struct schedule *schedule, struct levels *levels,
                                 const struct collective *call) {
    if (levels->most_ranks == 1) return false;
    switch (call->kind) {
    case KIND_BARRIER: /* an allreduce of nothing */
        schedule->reducer = (struct reducer){NULL, 1};
        allreduce(schedule, levels, (struct vector){0});
        break;
    case KIND_BCAST: bcast(schedule, levels, call->receive, call->root); break;
    case KIND_REDUCE:
    case KIND_ALLREDUCE: reduction(schedule, levels, call); break;
    case KIND_REDUCE_SCATTER: reduce_scatter(schedule, levels, call); break;
    case KIND_ALLGATHER: allgather(schedule, levels, call); break;
    default: return plan_aggregated(schedule, levels, call);
    }
    return true;
}

bool plan_hierarchical(struct schedule *schedule, const struct collective *call) {
    struct levels *levels = schedule->team->coll->levels;
    schedule->may_share = false; /* it is only the node's */
    /* Reducing node by node changes the order of the operands, unless each node's are consecutive. */
    if (call->op && !levels->are_runs && !call->op->commutative) return false;
    if (!plan_pipelined(schedule, levels, call) && !plan_through_leaders(schedule, levels, call))
        return false;
    levels_leave(schedule, levels);
    schedule->root = call->root;
    return true;
}

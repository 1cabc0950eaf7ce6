/* Gather, scatter and alltoall of small blocks between nodes. Each block has one reader, so no bytes can be
 * saved, but messages can: all the blocks that go from one node to another travel together. Blocks are packed
 * in the order of `by_node`. */
#include "coll/hier/levels.h"

enum { SMALL_BLOCK_BYTES = KIB };

/* Packs or unpacks the blocks of some ranks, with one step for each run of consecutive ranks. */
static void copy_blocks(struct schedule *schedule, const struct blocks *blocks, const int *ranks, int count,
                        char *packed, int64_t each, bool packs) {
    for (int first = 0, end = 1; first < count; first = end++) {
        while (end < count && ranks[end] == ranks[end - 1] + 1) end++;
        struct buffer run = block_at(blocks, ranks[first]);
        struct buffer part = *BYTES(address_add(packed, first * each), (end - first) * each);
        run.count *= end - first;
        plan_copy(schedule, packs ? &part : &run, packs ? &run : &part);
    }
}

/* ---- Gather and scatter ----
 * The nodes form a binomial tree. The root acts for its own node, and the leaders for the others. */

struct node_tree {
    struct levels *levels;
    struct subtree subtree;
    int root, root_node;
    int actor; /* a place on this node */
    bool acts;
    char *packed; /* the blocks of the subtree, this node's first */
    int64_t each;
};

static int node_after(const struct node_tree *tree, int distance) {
    return rank_after(&tree->levels->leaders.team, tree->levels->own, distance);
}

static int actor_of(const struct node_tree *tree, int distance) {
    int node = node_after(tree, distance);
    return node == tree->root_node ? tree->root : levels_rank_at(tree->levels, node, 0);
}

/* The size of the blocks of so many nodes of the subtree. */
static int64_t bytes_before(const struct node_tree *tree, int distance) {
    const int *starts = tree->levels->starts;
    int nodes = tree->levels->leaders.team.size, own = tree->levels->own;
    int end = own + (int)min64(distance, tree->subtree.ranks);
    return tree->each * ((end > nodes ? starts[nodes] + starts[end - nodes] : starts[end]) - starts[own]);
}

static struct node_tree node_tree_of(struct schedule *schedule, struct levels *levels,
                                     const struct collective *call) {
    struct node_tree tree = {.levels = levels,
                             .root = call->root,
                             .root_node = levels_leader_of(levels, call->root),
                             .each = call->bytes};
    struct team nodes = {.rank = levels->own, .size = levels->leaders.team.size};
    tree.subtree = subtree_of(&nodes, tree.root_node);
    tree.actor = tree.subtree.place == 0 ? levels_place_of(levels, call->root) : 0;
    tree.acts = tree.actor == levels->node.team.rank;
    if (tree.acts) tree.packed = schedule_scratch(schedule, bytes_before(&tree, nodes.size));
    return tree;
}

static void pass_with_children(struct schedule *schedule, const struct node_tree *tree, step_action *pass) {
    for (int child = tree->subtree.reach / 2; child > 0; child /= 2) {
        if (child >= tree->subtree.ranks) continue;
        int64_t start = bytes_before(tree, child), end = bytes_before(tree, 2 * child);
        plan_message(schedule, pass, BYTES(address_add(tree->packed, start), end - start),
                     actor_of(tree, child), NULL);
    }
    plan_wait(schedule);
}

static void pass_with_parent(struct schedule *schedule, const struct node_tree *tree, step_action *pass) {
    plan_message(schedule, pass, BYTES(tree->packed, bytes_before(tree, tree->subtree.ranks)),
                 actor_of(tree, -tree->subtree.reach), NULL);
    plan_wait(schedule);
}

/* The root's blocks are packed from its node to the last, and then from the first. */
static void copy_at_root(struct schedule *schedule, const struct node_tree *tree, const struct blocks *blocks,
                         bool packs) {
    const int *ranks = tree->levels->by_node;
    int earlier = tree->levels->starts[tree->root_node], later = schedule->team->size - earlier;
    copy_blocks(schedule, blocks, ranks + earlier, later, tree->packed, tree->each, packs);
    copy_blocks(schedule, blocks, ranks, earlier, address_add(tree->packed, later * tree->each), tree->each,
                packs);
}

static void gather(struct schedule *schedule, struct levels *levels, const struct collective *call) {
    struct node_tree tree = node_tree_of(schedule, levels, call);
    struct buffer own = call->send ? *call->send : block_at(call->receive_blocks, call->root);
    struct blocks parts = {.base = tree.packed, .count = tree.each, .type = type_byte};
    levels_enter(schedule, levels, &levels->node, tree.actor);
    plan_gather(schedule, &(struct collective){KIND_GATHER, tree.actor, tree.each, .send = &own,
                                               .receive_blocks = tree.acts ? &parts : NULL});
    if (!tree.acts) return;
    levels_leave(schedule, levels);
    pass_with_children(schedule, &tree, step_receive);
    if (call->receive_blocks)
        copy_at_root(schedule, &tree, call->receive_blocks, false);
    else
        pass_with_parent(schedule, &tree, step_send);
}

static void scatter(struct schedule *schedule, struct levels *levels, const struct collective *call) {
    struct node_tree tree = node_tree_of(schedule, levels, call);
    struct blocks parts = {.base = tree.packed, .count = tree.each, .type = type_byte};
    if (call->send_blocks)
        copy_at_root(schedule, &tree, call->send_blocks, true);
    else if (tree.acts)
        pass_with_parent(schedule, &tree, step_receive);
    if (tree.acts) pass_with_children(schedule, &tree, step_send);
    levels_enter(schedule, levels, &levels->node, tree.actor);
    plan_scatter(schedule, &(struct collective){KIND_SCATTER, tree.actor, tree.each, .receive = call->receive,
                                                .send_blocks = tree.acts ? &parts : NULL});
}

/* ---- Alltoall ----
 * A node's ranks divide all the nodes among them, so no rank handles the whole of its node's data. Each
 * collects what its node has for its share, swaps that with one rank of each of those nodes, and hands out
 * what it gets. */

/* Some consecutive nodes, and their ranks' places in `by_node`. */
struct node_share {
    int first_node, nodes;
    int64_t first, ranks;
};

static struct node_share share_of(const struct levels *levels, int place) {
    int64_t nodes = levels->leaders.team.size, places = levels->node.team.size;
    int first = (int)divide_up(place * nodes, places), end = (int)divide_up((place + 1) * nodes, places);
    return (struct node_share){first, end - first, levels->starts[first],
                               levels->starts[end] - levels->starts[first]};
}

static int ranks_on(const struct levels *levels, int node) {
    return levels->starts[node + 1] - levels->starts[node];
}

/* The rank of `node` that has this node in its share. */
static int counterpart_on(const struct levels *levels, int node) {
    int64_t place = (int64_t)levels->own * ranks_on(levels, node) / levels->leaders.team.size;
    return levels_rank_at(levels, node, (int)place);
}

/* Transposes a matrix of `rank` rows and `at` columns, whose entries have `bytes` each. */
static bool step_transpose(struct schedule *schedule, const struct step *step) {
    (void)schedule;
    const char *from = step->left;
    for (int64_t row = 0; row < step->rank; row++)
        for (int64_t column = 0; column < step->at; column++, from += step->bytes)
            memcpy((char *)step->data.base + (column * step->rank + row) * step->bytes, from,
                   (size_t)step->bytes);
    return true;
}

/* `all` has a block for each rank of the team. `rows` has a row for each rank of this node, with a block for
 * each rank of this rank's share. Moves the blocks from the one to the other, or back. */
static void swap_on_node(struct schedule *schedule, struct levels *levels, char *all, char *rows,
                         int64_t each, bool collects) {
    const struct team *node = &levels->node.team;
    struct node_share own = share_of(levels, node->rank);
    levels_enter(schedule, levels, &levels->node, NO_ROOT);
    for (int distance = 0; distance < node->size; distance++) {
        int place = rank_after(node, node->rank, distance);
        struct node_share share = share_of(levels, place);
        struct buffer part = *BYTES(all + share.first * each, share.ranks * each);
        struct buffer row = *BYTES(rows + place * own.ranks * each, own.ranks * each);
        if (distance == 0) plan_copy(schedule, collects ? &row : &part, collects ? &part : &row);
        if (distance > 0 && share.nodes) (collects ? plan_send : plan_receive)(schedule, &part, place);
        if (distance > 0 && own.nodes) (collects ? plan_receive : plan_send)(schedule, &row, place);
    }
    plan_wait(schedule);
    levels_leave(schedule, levels);
}

/* Both buffers have a matrix for each node of the share, with a row for each receiver and a column for each
 * sender. Nodes start at different places, so that they do not all send to the same one first. */
static void swap_between_nodes(struct schedule *schedule, const struct levels *levels, struct node_share own,
                               const char *out, char *in, int64_t each) {
    int64_t column_bytes = levels->node.team.size * each;
    for (int i = 0; i < own.nodes; i++) {
        int node = own.first_node + (levels->own + i) % own.nodes;
        int64_t at = (levels->starts[node] - own.first) * column_bytes;
        int64_t bytes = ranks_on(levels, node) * column_bytes;
        if (node == levels->own) {
            plan_copy(schedule, BYTES(in + at, bytes), BYTES(out + at, bytes));
        } else {
            plan_receive(schedule, BYTES(in + at, bytes), counterpart_on(levels, node));
            plan_send(schedule, BYTES(out + at, bytes), counterpart_on(levels, node));
        }
    }
    plan_wait(schedule);
}

/* Puts the matrices that have arrived side by side. */
static void join_rows(struct schedule *schedule, const struct levels *levels, struct node_share own,
                      char *rows, const char *in, int64_t each) {
    for (int node = own.first_node; node < own.first_node + own.nodes; node++) {
        int64_t column = levels->starts[node] - own.first, bytes = ranks_on(levels, node) * each;
        for (int place = 0; place < levels->node.team.size; place++, in += bytes)
            plan_copy(schedule, BYTES(rows + (place * own.ranks + column) * each, bytes), BYTES(in, bytes));
    }
}

static void alltoall(struct schedule *schedule, struct levels *levels, const struct collective *call) {
    int size = schedule->team->size, places = levels->node.team.size;
    struct node_share own = share_of(levels, levels->node.team.rank);
    int64_t each = call->bytes, handled = places * own.ranks * each;
    char *all = schedule_scratch(schedule, size * each + 2 * handled);
    if (schedule->abandoned) return;
    char *rows = all + size * each, *spare = rows + handled;

    copy_blocks(schedule, call->send_blocks, levels->by_node, size, all, each, true);
    swap_on_node(schedule, levels, all, rows, each, true);
    schedule_add(schedule, step_transpose,
                 &(struct step){
                     .data.base = spare, .left = rows, .bytes = each, .rank = places, .at = (int)own.ranks});
    swap_between_nodes(schedule, levels, own, spare, rows, each);
    join_rows(schedule, levels, own, spare, rows, each);
    swap_on_node(schedule, levels, all, spare, each, false);
    copy_blocks(schedule, call->receive_blocks, levels->by_node, size, all, each, false);
}

/* On a node that has more ranks than there are nodes, a few of them handle all of its data, so the blocks
 * must be smaller. Between many small nodes the messages would still be many and tiny, and Bruck's are fewer.
 */
static bool suits_alltoall(const struct levels *levels, int64_t each) {
    int64_t nodes = levels->leaders.team.size, mean = levels->node.whole->size / nodes;
    return each * divide_up(levels->most_ranks, nodes) <= SMALL_BLOCK_BYTES &&
           (nodes / mean <= MANY_RANKS || mean * mean * each > BRUCK_BLOCK_BYTES);
}

bool plan_aggregated(struct schedule *schedule, struct levels *levels, const struct collective *call) {
    if (!chooses(schedule, ALGORITHM_AGGREGATED,
                 call->bytes != BYTES_DIFFER && call->bytes <= SMALL_BLOCK_BYTES))
        return false;
    bool rooted = call->kind == KIND_GATHER || call->kind == KIND_SCATTER;
    if (!rooted && (call->kind != KIND_ALLTOALL || !suits_alltoall(levels, call->bytes))) return false;
    LOG_ALGORITHM(schedule, ALGORITHM_AGGREGATED);
    (!rooted ? alltoall : call->kind == KIND_GATHER ? gather : scatter)(schedule, levels, call);
    return true;
}

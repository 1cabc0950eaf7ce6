/* Reductions by messages. They work on packed vectors, and all but the scans combine operands in the order
 * that coll/order.h fixes. */
#include "coll/collective.h"
#include "coll/order.h"

const char *plan_packed_input(struct schedule *schedule, const struct buffer *data) {
    if (buffer_is_contiguous_host(data)) return buffer_start(data);
    char *packed = schedule_scratch(schedule, buffer_bytes(data));
    plan_copy(schedule, BYTES(packed, buffer_bytes(data)), data);
    return packed;
}

char *plan_packed_output(struct schedule *schedule, const struct buffer *data) {
    return buffer_is_contiguous_host(data) ? buffer_start(data)
                                           : schedule_scratch(schedule, buffer_bytes(data));
}

void plan_delivery(struct schedule *schedule, const struct buffer *data, const char *packed) {
    if (packed != buffer_start(data)) plan_copy(schedule, data, BYTES(packed, buffer_bytes(data)));
}

/* ---- Reduce and allreduce ---- */

/* One rank's walk through the tree. One rank acts for each leaf: the root if it is in that leaf, or else the
 * lowest. */
struct tree_walk {
    struct schedule *schedule;
    struct vector vector; /* `in` is the value so far */
    struct reduction_order order;
    int root, leaf, root_leaf;
    int mate;    /* the other rank of this leaf, or MPI_PROC_NULL */
    char *spare; /* for plan_receive_reducing */
};

static int speaker(const struct tree_walk *walk, int leaf) {
    return leaf == walk->root_leaf ? walk->root : order_rank(walk->order, leaf);
}

static char *walk_output(struct tree_walk *walk) {
    if (!walk->vector.out) walk->vector.out = schedule_scratch(walk->schedule, walk->vector.bytes);
    return walk->vector.out;
}

static void join_whole(struct tree_walk *walk, int rank) {
    plan_receive_reducing(walk->schedule, walk_output(walk), walk->vector.in, walk->vector.bytes, rank,
                          &walk->spare);
    walk->vector.in = walk->vector.out;
}

static void send_whole(struct tree_walk *walk, int rank) {
    plan_exchange(walk->schedule, BYTES(walk->vector.in, walk->vector.bytes), rank, NULL, MPI_PROC_NULL);
}

/* A binomial tree in the leaves' distance, bit by bit, from the root's. */
static void climb_binomial(struct tree_walk *walk) {
    for (int bit = 1; bit < walk->order.leaves; bit *= 2) {
        if ((walk->leaf ^ walk->root_leaf) & bit) {
            send_whole(walk, speaker(walk, walk->leaf ^ bit));
            return;
        }
        join_whole(walk, speaker(walk, walk->leaf ^ bit));
    }
}

/* Recursive doubling: the two halves of each subtree swap their values, and both work out its value. */
static void climb_butterfly(struct tree_walk *walk) {
    struct vector *vector = &walk->vector;
    char *theirs = schedule_scratch(walk->schedule, vector->bytes);
    for (int bit = 1; bit < walk->order.leaves; bit *= 2) {
        int partner = speaker(walk, walk->leaf ^ bit);
        bool upper = walk->leaf & bit;
        plan_exchange(walk->schedule, BYTES(vector->in, vector->bytes), partner, BYTES(theirs, vector->bytes),
                      partner);
        plan_reduce(walk->schedule, vector->out, upper ? theirs : vector->in, upper ? vector->in : theirs,
                    vector->bytes);
        vector->in = vector->out;
    }
}

/* A reduce-scatter by recursive halving: two ranks split the `bytes` from `start` on, and each reduces one
 * half. On the way back the halves are gathered, by everyone or towards the root. */
static void halve(struct tree_walk *walk, int bit, int64_t start, int64_t bytes) {
    if (bit == walk->order.leaves) return;
    struct schedule *schedule = walk->schedule;
    int64_t unit = schedule->reducer.element_bytes, lower = divide_up(bytes / unit, 2) * unit;
    bool upper = walk->leaf & bit;
    int64_t kept = upper ? start + lower : start, kept_bytes = upper ? bytes - lower : lower;
    int64_t given = upper ? start : start + lower, given_bytes = bytes - kept_bytes;
    int partner = speaker(walk, walk->leaf ^ bit), from_root = walk->leaf ^ walk->root_leaf;
    char *out = walk_output(walk);

    plan_send(schedule, BYTES(address_add(walk->vector.in, given), given_bytes), partner);
    plan_receive_reducing(schedule, address_add(out, kept), address_add(walk->vector.in, kept), kept_bytes,
                          partner, &walk->spare);
    walk->vector.in = out;
    halve(walk, 2 * bit, kept, kept_bytes);

    bool everyone = walk->root == NO_ROOT;
    if (everyone || from_root / bit == 1)
        plan_send(schedule, BYTES(address_add(out, kept), kept_bytes), partner);
    if (everyone || from_root < bit)
        plan_receive(schedule, BYTES(address_add(out, given), given_bytes), partner);
    plan_wait(schedule);
}

static void climb_halving(struct tree_walk *walk) { halve(walk, 1, 0, walk->vector.bytes); }

/* Reduces within each leaf, climbs the tree, and without a root shares the result within each leaf. */
static void walk_tree(struct schedule *schedule, struct vector vector, int root,
                      void (*climb)(struct tree_walk *)) {
    int rank = schedule->team->rank;
    struct reduction_order order = order_of(schedule->team->size);
    struct tree_walk walk = {.schedule = schedule,
                             .vector = vector,
                             .order = order,
                             .root = root,
                             .leaf = order_leaf(order, rank),
                             .root_leaf = root == NO_ROOT ? -1 : order_leaf(order, root),
                             .mate = rank < 2 * order.pairs ? rank ^ 1 : MPI_PROC_NULL};
    int sharer = root == NO_ROOT ? walk.mate : MPI_PROC_NULL;
    if (speaker(&walk, walk.leaf) != rank) {
        send_whole(&walk, walk.mate);
        plan_exchange(schedule, NULL, MPI_PROC_NULL, BYTES(vector.out, vector.bytes), sharer);
    } else if (order.leaves > 1) {
        if (walk.mate != MPI_PROC_NULL) join_whole(&walk, walk.mate);
        climb(&walk);
        send_whole(&walk, sharer);
    } else {
        plan_copy(schedule, BYTES(vector.out, vector.bytes), BYTES(vector.in, vector.bytes));
    }
}

void plan_reduce_binomial(struct schedule *schedule, struct vector vector, int root) {
    LOG_ALGORITHM(schedule, ALGORITHM_BINOMIAL);
    walk_tree(schedule, vector, root, climb_binomial);
}

static NOINLINE void reduce_by_messages(struct schedule *schedule, struct vector vector, int root) {
    bool large =
        vector.bytes > 8 * KIB && vector.bytes / schedule->reducer.element_bytes >= schedule->team->size;
    if (chooses(schedule, ALGORITHM_HALVING, large && (root == NO_ROOT || schedule->team->size > 2))) {
        LOG_ALGORITHM(schedule, ALGORITHM_HALVING);
        walk_tree(schedule, vector, root, climb_halving);
    } else if (root != NO_ROOT) {
        plan_reduce_binomial(schedule, vector, root);
    } else if (chooses(schedule, ALGORITHM_SIMPLE, false)) {
        plan_reduce_binomial(schedule, vector, 0);
        plan_bcast_binomial(schedule, BYTES(vector.out, vector.bytes), 0);
    } else {
        LOG_ALGORITHM(schedule, ALGORITHM_BUTTERFLY);
        walk_tree(schedule, vector, root, climb_butterfly);
    }
}

inline void plan_vector_reduction(struct schedule *schedule, struct vector vector, int root) {
    if (!schedule->may_share || !plan_shared_reduction(schedule, &vector, root))
        reduce_by_messages(schedule, vector, root);
}

void plan_reduction(struct schedule *schedule, const struct collective *call) {
    bool receives = call->root == NO_ROOT || call->root == schedule->team->rank;
    struct vector vector = {plan_packed_input(schedule, call->send),
                            receives ? plan_packed_output(schedule, call->receive) : NULL, call->bytes};
    plan_vector_reduction(schedule, vector, call->root);
    if (receives) plan_delivery(schedule, call->receive, vector.out);
}

/* ---- Reduce-scatter ---- */

void plan_scatter_packed(struct schedule *schedule, const char *all, const struct blocks *blocks,
                         const struct buffer *mine) {
    const struct team *team = schedule->team;
    if (!blocks_vary(blocks)) {
        int64_t each = buffer_bytes(mine);
        struct collective scatter = {KIND_SCATTER, 0, each, .receive = mine,
                                     .send_blocks = team->rank == 0 ? BLOCKS(all, each, type_byte) : NULL};
        plan_scatter(schedule, &scatter);
        return;
    }
    if (team->rank > 0) plan_receive(schedule, mine, 0);
    for (int rank = 0; team->rank == 0 && rank < team->size; rank++) {
        int64_t bytes = block_count(blocks, rank) * blocks->type->size;
        if (rank == 0)
            plan_copy(schedule, mine, BYTES(all, bytes));
        else
            plan_send(schedule, BYTES(all, bytes), rank);
        all = address_add(all, bytes);
    }
    plan_wait(schedule);
}

/* Each rank works through the whole tree for its own block, swapping operands with one leaf at a time. */
struct pairwise {
    struct schedule *schedule;
    const char *in;
    const int64_t *starts; /* of the blocks in `in`, and its end */
    struct reduction_order order;
    int leaf;
    int64_t bytes; /* of this rank's block */
};

static const char *swap_operand(const struct pairwise *work, int rank, char *spare) {
    const char *block = address_add(work->in, work->starts[rank]);
    if (rank == work->schedule->team->rank) return block;
    plan_send(work->schedule, BYTES(block, work->starts[rank + 1] - work->starts[rank]), rank);
    plan_receive(work->schedule, BYTES(spare, work->bytes), rank);
    return spare;
}

/* The value of some leaves. `spare` has room for a block at each level. At every level a rank takes first the
 * half that is on its own side, so any two leaves come to each other at the same time. */
static const char *pairwise_value(const struct pairwise *work, int first, int leaves, char *out,
                                  char *spare) {
    const char *values[2];
    char *next_spare = spare + work->bytes;
    if (leaves == 1) {
        int rank = order_rank(work->order, first);
        values[0] = swap_operand(work, rank, spare);
        values[1] = first < work->order.pairs ? swap_operand(work, rank + 1, next_spare) : NULL;
        plan_wait(work->schedule);
        if (first >= work->order.pairs) return values[0];
    } else {
        int half = leaves / 2, side = (work->leaf & half) != 0;
        values[side] = pairwise_value(work, first + side * half, half, spare, spare);
        values[!side] = pairwise_value(work, first + !side * half, half, next_spare, next_spare);
    }
    plan_reduce(work->schedule, out, values[0], values[1], work->bytes);
    return out;
}

static void reduce_scatter_pairwise(struct schedule *schedule, struct vector vector, const int64_t *starts) {
    LOG_ALGORITHM(schedule, ALGORITHM_PAIRWISE);
    int rank = schedule->team->rank;
    struct reduction_order order = order_of(schedule->team->size);
    struct pairwise work = {
        schedule, vector.in, starts, order, order_leaf(order, rank), starts[rank + 1] - starts[rank]};
    int levels = __builtin_ctz((unsigned)order.leaves) + 1 + (order.pairs > 0);
    const char *value =
        pairwise_value(&work, 0, order.leaves, vector.out, schedule_scratch(schedule, levels * work.bytes));
    plan_copy(schedule, BYTES(vector.out, work.bytes), BYTES(value, work.bytes));
}

void plan_reduce_scatter(struct schedule *schedule, const struct collective *call) {
    int size = schedule->team->size;
    int64_t *starts = (void *)schedule_scratch(schedule, (size + 1) * (int64_t)sizeof *starts);
    if (schedule->abandoned) return;
    starts[0] = 0;
    for (int rank = 0; rank < size; rank++)
        starts[rank + 1] = starts[rank] + block_count(call->send_blocks, rank) * schedule->type->size;

    struct vector vector = {plan_packed_input(schedule, call->send), NULL, starts[size]};
    bool in_place = call->send->base == call->receive->base;
    vector.out = in_place ? schedule_scratch(schedule, buffer_bytes(call->receive))
                          : plan_packed_output(schedule, call->receive);
    if (plan_shared_reduce_scatter(schedule, vector, starts, call->bytes)) {
        plan_delivery(schedule, call->receive, vector.out);
    } else if (chooses(schedule, ALGORITHM_SIMPLE, size > FEW_RANKS && call->bytes <= 256)) {
        vector.out = schedule_scratch(schedule, vector.bytes);
        plan_reduce_binomial(schedule, vector, 0);
        plan_scatter_packed(schedule, vector.out, call->send_blocks, call->receive);
    } else {
        reduce_scatter_pairwise(schedule, vector, starts);
        plan_delivery(schedule, call->receive, vector.out);
    }
}

/* ---- Scans ---- */

/* After round k, a rank's running value covers the 2^k ranks up to itself. */
static void scan_by_messages(struct schedule *schedule, struct vector vector, bool exclusive) {
    LOG_ALGORITHM(schedule, ALGORITHM_BUTTERFLY);
    const struct team *team = schedule->team;
    int64_t bytes = vector.bytes;
    const char *running = vector.in;
    char *theirs = NULL, *next = vector.out;
    if (exclusive && team->rank > 0) next = (theirs = schedule_scratch(schedule, 2 * bytes)) + bytes;
    for (int distance = 1; distance < team->size; distance *= 2) {
        int to = distance < team->size - team->rank ? team->rank + distance : MPI_PROC_NULL;
        int from = distance <= team->rank ? team->rank - distance : MPI_PROC_NULL;
        if (!exclusive && from != MPI_PROC_NULL && (to == MPI_PROC_NULL || running != next)) {
            plan_send(schedule, BYTES(running, bytes), to);
            plan_receive_reducing(schedule, next, running, bytes, from, &theirs);
            running = next;
            continue;
        }
        if (!theirs && from != MPI_PROC_NULL) theirs = schedule_scratch(schedule, bytes);
        plan_exchange(schedule, BYTES(running, bytes), to, BYTES(theirs, bytes), from);
        if (from == MPI_PROC_NULL) continue;
        plan_reduce(schedule, next, theirs, running, bytes);
        running = next;
        if (exclusive && distance == 1) plan_copy(schedule, BYTES(vector.out, bytes), BYTES(theirs, bytes));
        if (exclusive && distance > 1) plan_reduce(schedule, vector.out, theirs, vector.out, bytes);
    }
    if (!exclusive) plan_copy(schedule, BYTES(vector.out, bytes), BYTES(running, bytes));
}

void plan_scan(struct schedule *schedule, const struct collective *call) {
    bool exclusive = call->kind == KIND_EXSCAN, receives = !exclusive || schedule->team->rank > 0;
    struct vector vector = {plan_packed_input(schedule, call->send),
                            receives ? plan_packed_output(schedule, call->receive) : NULL, call->bytes};
    if (!plan_shared_scan(schedule, vector, exclusive)) scan_by_messages(schedule, vector, exclusive);
    if (receives) plan_delivery(schedule, call->receive, vector.out);
}

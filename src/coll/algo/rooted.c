/* Barrier, and the collectives that move data to or from a root, by messages. */
#include "coll/collective.h"

/* In round k each rank hears from the one 2^k before it, and so in the end, indirectly, from all. */
void plan_barrier(struct schedule *schedule, const struct collective *call) {
    (void)call;
    if (plan_shared_barrier(schedule)) return;
    LOG_ALGORITHM(schedule, ALGORITHM_DISSEMINATION);
    const struct team *team = schedule->team;
    for (int distance = 1; distance < team->size; distance *= 2)
        plan_exchange(schedule, BYTES(NULL, 0), rank_after(team, team->rank, distance), BYTES(NULL, 0),
                      rank_after(team, team->rank, -distance));
}

/* ---- Binomial trees ---- */

struct subtree subtree_of(const struct team *team, int root) {
    int place = rank_after(team, team->rank, -root), reach = 1;
    while (reach < team->size && !(place & reach)) reach *= 2;
    return (struct subtree){place, reach, (int)min64(reach, team->size - place),
                            place ? rank_after(team, team->rank, -reach) : MPI_PROC_NULL};
}

void plan_bcast_binomial(struct schedule *schedule, const struct buffer *data, int root) {
    LOG_ALGORITHM(schedule, ALGORITHM_BINOMIAL);
    const struct team *team = schedule->team;
    struct subtree tree = subtree_of(team, root);
    if (tree.place) plan_exchange(schedule, NULL, MPI_PROC_NULL, data, tree.parent);
    for (int child = tree.reach / 2; child > 0; child /= 2)
        if (child < tree.ranks) plan_send(schedule, data, rank_after(team, team->rank, child));
    plan_wait(schedule);
}

/* Packed data in equal pieces, one for each place from this rank's on. It may end early. */
struct pieces {
    char *start;
    int64_t each, bytes;
};

static struct buffer pieces_from(struct pieces pieces, int first, int count) {
    int64_t start = min64(first * pieces.each, pieces.bytes);
    return *BYTES(address_add(pieces.start, start), min64(count * pieces.each, pieces.bytes - start));
}
#define PIECES(pieces, first, count) ((struct buffer[]){pieces_from(pieces, first, count)})

/* Each rank gets the pieces of its subtree from its parent, and passes on those of its children. */
static void scatter_pieces(struct schedule *schedule, struct subtree tree, struct pieces pieces) {
    const struct team *team = schedule->team;
    if (tree.place) plan_exchange(schedule, NULL, MPI_PROC_NULL, PIECES(pieces, 0, tree.ranks), tree.parent);
    for (int child = tree.reach / 2; child > 0; child /= 2)
        if (child < tree.ranks)
            plan_send(schedule, PIECES(pieces, child, child), rank_after(team, team->rank, child));
    plan_wait(schedule);
}

/* ---- Broadcast ---- */

/* Scatters the data and passes the pieces round a ring, so that no rank sends more than twice its size. */
static void bcast_ring(struct schedule *schedule, const struct buffer *data, int root) {
    LOG_ALGORITHM(schedule, ALGORITHM_RING);
    const struct team *team = schedule->team;
    struct subtree tree = subtree_of(team, root);
    char *packed =
        tree.place ? plan_packed_output(schedule, data) : (char *)plan_packed_input(schedule, data);
    int64_t bytes = buffer_bytes(data), each = divide_up(bytes, team->size),
            mine = min64(tree.place * each, bytes);
    scatter_pieces(schedule, tree, (struct pieces){address_add(packed, mine), each, bytes - mine});

    struct pieces all = {packed, each, bytes};
    int next = tree.place == team->size - 1 ? MPI_PROC_NULL : rank_after(team, team->rank, 1);
    int previous = tree.place == 0 ? MPI_PROC_NULL : rank_after(team, team->rank, -1);
    for (int turn = 0; turn < team->size - 1; turn++)
        plan_exchange(schedule, PIECES(all, rank_after(team, tree.place, -turn), 1), next,
                      PIECES(all, rank_after(team, tree.place, -turn - 1), 1), previous);
    if (tree.place) plan_delivery(schedule, data, packed);
}

static void bcast_linear(struct schedule *schedule, const struct buffer *data, int root) {
    LOG_ALGORITHM(schedule, ALGORITHM_LINEAR);
    const struct team *team = schedule->team;
    if (team->rank != root) plan_receive(schedule, data, root);
    for (int distance = 1; team->rank == root && distance < team->size; distance++)
        plan_send(schedule, data, rank_after(team, root, distance));
    plan_wait(schedule);
}

void plan_bcast(struct schedule *schedule, const struct collective *call) {
    int size = schedule->team->size;
    if (plan_shared_bcast(schedule, call->receive, call->root)) return;
    if (chooses(schedule, ALGORITHM_LINEAR, size <= FEW_RANKS && call->bytes <= 8 * KIB))
        bcast_linear(schedule, call->receive, call->root);
    else if (chooses(schedule, ALGORITHM_RING, size > FEW_RANKS && call->bytes / size >= 32 * KIB))
        bcast_ring(schedule, call->receive, call->root);
    else
        plan_bcast_binomial(schedule, call->receive, call->root);
}

/* ---- Gather and scatter ---- */

typedef void message_planner(struct schedule *schedule, const struct buffer *data, int rank);

static void plan_each_block(struct schedule *schedule, message_planner *plan, const struct blocks *blocks,
                            int root) {
    for (int rank = 0; rank < schedule->team->size; rank++) {
        struct buffer block = block_at(blocks, rank);
        if (rank != root && block_travels(schedule, &block)) plan(schedule, &block, rank);
    }
}

/* These two serve intercommunicators as well. */
void plan_gather_linear(struct schedule *schedule, const struct collective *call) {
    LOG_ALGORITHM(schedule, ALGORITHM_LINEAR);
    if (call->receive_blocks) {
        plan_each_block(schedule, plan_receive, call->receive_blocks, call->root);
        if (call->send) plan_copy(schedule, BLOCK(call->receive_blocks, call->root), call->send);
    } else if (block_travels(schedule, call->send)) {
        plan_send(schedule, call->send, call->root);
    }
    plan_wait(schedule);
}

void plan_scatter_linear(struct schedule *schedule, const struct collective *call) {
    LOG_ALGORITHM(schedule, ALGORITHM_LINEAR);
    if (call->send_blocks) {
        plan_each_block(schedule, plan_send, call->send_blocks, call->root);
        if (call->receive) plan_copy(schedule, call->receive, BLOCK(call->send_blocks, call->root));
    } else if (block_travels(schedule, call->receive)) {
        plan_receive(schedule, call->receive, call->root);
    }
    plan_wait(schedule);
}

static struct pieces pieces_of_subtree(struct schedule *schedule, struct subtree tree, int64_t each) {
    return (struct pieces){schedule_scratch(schedule, tree.ranks * each), each, tree.ranks * each};
}

static void gather_binomial(struct schedule *schedule, const struct collective *call) {
    LOG_ALGORITHM(schedule, ALGORITHM_BINOMIAL);
    const struct team *team = schedule->team;
    struct subtree tree = subtree_of(team, call->root);
    struct pieces pieces = pieces_of_subtree(schedule, tree, call->bytes);
    for (int child = 1; child < tree.ranks; child *= 2)
        plan_receive(schedule, PIECES(pieces, child, child), rank_after(team, team->rank, child));
    if (call->send) plan_copy(schedule, PIECES(pieces, 0, 1), call->send);
    plan_wait(schedule);
    plan_exchange(schedule, PIECES(pieces, 0, tree.ranks), tree.parent, NULL, MPI_PROC_NULL);
    for (int place = !call->send; call->receive_blocks && place < team->size; place++)
        plan_copy(schedule, BLOCK(call->receive_blocks, rank_after(team, call->root, place)),
                  PIECES(pieces, place, 1));
}

static void scatter_binomial(struct schedule *schedule, const struct collective *call) {
    LOG_ALGORITHM(schedule, ALGORITHM_BINOMIAL);
    const struct team *team = schedule->team;
    struct subtree tree = subtree_of(team, call->root);
    struct pieces pieces = pieces_of_subtree(schedule, tree, call->bytes);
    for (int place = 0; call->send_blocks && place < team->size; place++)
        plan_copy(schedule, PIECES(pieces, place, 1),
                  BLOCK(call->send_blocks, rank_after(team, call->root, place)));
    scatter_pieces(schedule, tree, pieces);
    if (call->receive) plan_copy(schedule, call->receive, PIECES(pieces, 0, 1));
}

/* A tree saves the root messages, but copies the data again at each level. */
static bool chooses_tree(const struct schedule *schedule, const struct collective *call) {
    return chooses(schedule, ALGORITHM_BINOMIAL, schedule->team->size > MANY_RANKS && call->bytes <= KIB);
}

void plan_gather(struct schedule *schedule, const struct collective *call) {
    if (plan_shared_moves(schedule, call)) return;
    (chooses_tree(schedule, call) ? gather_binomial : plan_gather_linear)(schedule, call);
}

void plan_scatter(struct schedule *schedule, const struct collective *call) {
    if (plan_shared_moves(schedule, call)) return;
    (chooses_tree(schedule, call) ? scatter_binomial : plan_scatter_linear)(schedule, call);
}

void plan_gatherv(struct schedule *schedule, const struct collective *call) {
    if (!plan_shared_varied(schedule, call)) plan_gather_linear(schedule, call);
}

void plan_scatterv(struct schedule *schedule, const struct collective *call) {
    if (!plan_shared_varied(schedule, call)) plan_scatter_linear(schedule, call);
}

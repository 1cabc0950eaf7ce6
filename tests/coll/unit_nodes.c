/* Counts the messages and bytes that collectives pass between nodes, for up to 1,024 nodes of 128 ranks. The
 * schedules are stored but never run, over a job that exists only as a map. */
#include "base/settings.h"
#include "coll/collective.h"
#include "p2p/p2p.h"
#include "support/expect.h"
#include "support/random.h"

enum { NODES = 1024, WIDTH = 128, RANKS = NODES * WIDTH, BLOCK_BYTES = 8, LARGE_BYTES = 40 * MIB };
static char *const in = (char *)(1ull << 40), *const out = (char *)(1ull << 44);

static int32_t node_of[RANKS];
static int size, root;

static void map_job(int nodes) {
    struct job_plan plan = {{.ranks = size, .replicas = 1, .nodes = nodes, .first_peer = JOB_MAX_RANKS},
                            .nodes = node_of};
    free(boot.map);
    boot.map = calloc(1, (size_t)map_bytes(&plan.shape));
    EXPECT(boot.map);
    map_build(boot.map, &plan);
    boot.node.size = WIDTH;
    root = size / 3;
}

static void map_even_job(int nodes, int width) {
    size = nodes * width;
    for (int rank = 0; rank < size; rank++) node_of[rank] = rank / width;
    map_job(nodes);
}

/* Of one rank or, added up, of several. Messages and bytes count only what leaves or enters the node. */
struct tally {
    int64_t sends, receives, sent, received;
    int64_t rounds;     /* the most waits for other nodes on one rank */
    int64_t overlaps;   /* messages within the node that start while some between nodes are under way */
    int64_t steps;      /* the most on one rank */
    uint64_t signature; /* cancels out over all ranks if every send has its receive */
};

static uint64_t mix(int from, int to, int64_t bytes) {
    return random_bits(&(struct random){(uint64_t)from << 46 ^ (uint64_t)to << 28 ^ (uint64_t)bytes});
}

static void count_steps(const struct stored_schedule *stored, int rank, struct tally *tally) {
    int64_t rounds = 0;
    bool crossing = false;
    for (const struct step *step = stored->steps; step < stored->steps + stored->count; step++) {
        if (step->run == step_wait) rounds += crossing, crossing = false;
        if (step->run != step_send && step->run != step_receive) continue;
        bool sends = step->run == step_send;
        int64_t bytes = buffer_bytes(&step->data);
        tally->signature += sends ? mix(rank, step->rank, bytes) : -mix(step->rank, rank, bytes);
        if (node_of[step->rank] == node_of[rank]) {
            tally->overlaps += crossing;
            continue;
        }
        crossing = true;
        *(sends ? &tally->sends : &tally->receives) += 1;
        *(sends ? &tally->sent : &tally->received) += bytes;
    }
    tally->rounds = max64(tally->rounds, rounds);
    tally->steps = max64(tally->steps, stored->count);
}

static int plan(enum collective_kind kind, int64_t bytes, struct team *team, const struct coll_form *form) {
    struct type *type = type_of(MPI_INT64_T);
    int64_t count = bytes / type->size;
    switch (kind) {
    case KIND_BCAST: return coll_bcast(BUFFER(out, count, type), root, team, form);
    case KIND_GATHER: return coll_gather(BUFFER(in, count, type), BLOCKS(out, count, type), root, team, form);
    case KIND_SCATTER:
        return coll_scatter(BLOCKS(in, count, type), BUFFER(out, count, type), root, team, form);
    case KIND_ALLTOALL: return coll_alltoall(BLOCKS(in, count, type), BLOCKS(out, count, type), team, form);
    default: return coll_allreduce(in, BUFFER(out, count, type), op_sum, team, form);
    }
}

static struct tally tally_of_node(enum collective_kind kind, int64_t bytes, int node) {
    struct tally tally = {0};
    for (int rank = 0; rank < size; rank++) {
        if (node_of[rank] != node) continue;
        struct team team = {.vci = MAIN_VCI, .rank = rank, .size = size, .peers.table = map_peers(boot.map)};
        struct request *request;
        EXPECT_EQ(coll_state_create(&team), 0);
        team.coll->is_settled = true; /* without a shared buffer */
        EXPECT_EQ(plan(kind, bytes, &team, &(struct coll_form){COLL_PERSISTENT, &request, NULL}), 0);
        count_steps(request->state, rank, &tally);
        object_release(request);
        coll_retire(&team);
    }
    return tally;
}

/* The root is on node 341, and is not its leader. */
static void check_small_blocks(void) {
    const int64_t node_bytes = (int64_t)WIDTH * BLOCK_BYTES;
    struct tally gather = tally_of_node(KIND_GATHER, BLOCK_BYTES, node_of[root]);
    EXPECT(gather.receives == 10 && gather.sends == 0 && gather.rounds == 1);
    EXPECT_EQ(gather.received, (NODES - 1) * node_bytes);
    gather = tally_of_node(KIND_GATHER, BLOCK_BYTES, 0);
    EXPECT(gather.sends == 1 && gather.sent == node_bytes && gather.receives == 0);

    struct tally scatter = tally_of_node(KIND_SCATTER, BLOCK_BYTES, node_of[root]);
    EXPECT(scatter.sends == 10 && scatter.receives == 0 && scatter.rounds == 1);
    EXPECT_EQ(scatter.sent, (NODES - 1) * node_bytes);

    /* From rank to rank, a node would send 16,760,832 messages. */
    struct tally alltoall = tally_of_node(KIND_ALLTOALL, BLOCK_BYTES, 700);
    EXPECT(alltoall.sends == NODES - 1 && alltoall.receives == NODES - 1 && alltoall.rounds == 1);
    EXPECT_EQ(alltoall.sent, (NODES - 1) * (WIDTH * node_bytes));
    EXPECT_EQ(alltoall.received, alltoall.sent);
    EXPECT(alltoall.steps <= NODES + 5 * WIDTH);
}

/* Twenty pieces go down trees of height 10, or through 10 halvings and 10 doublings. */
static void check_large_vectors(void) {
    struct tally bcast = tally_of_node(KIND_BCAST, LARGE_BYTES, node_of[root]);
    EXPECT(bcast.sent == LARGE_BYTES && bcast.received == 0 && bcast.sends == 40 && bcast.rounds == 20);
    bcast = tally_of_node(KIND_BCAST, LARGE_BYTES, node_of[root] + 1);
    EXPECT(bcast.sent == LARGE_BYTES && bcast.received == LARGE_BYTES && bcast.sends == 40);
    EXPECT(bcast.rounds <= 20 + 10 && bcast.overlaps > 0);

    struct tally allreduce = tally_of_node(KIND_ALLREDUCE, LARGE_BYTES, 700);
    EXPECT_EQ(allreduce.sent, 2 * (int64_t)LARGE_BYTES / NODES * (NODES - 1));
    EXPECT_EQ(allreduce.received, allreduce.sent);
    EXPECT(allreduce.sends == 20 * 20LL && allreduce.rounds <= 20 + 20 && allreduce.overlaps > 0);
}

/* Whatever the placement, every message has its receive, and no node passes more than it must. */
static void check_placement(int nodes) {
    int64_t gather_messages = 0;
    for (enum collective_kind kind = KIND_BCAST; kind <= KIND_ALLREDUCE; kind++) {
        if (kind == KIND_ALLGATHER || kind == KIND_REDUCE) continue;
        bool is_large = kind == KIND_BCAST || kind == KIND_ALLREDUCE;
        uint64_t signature = 0;
        for (int node = 0; node < nodes; node++) {
            struct tally tally = tally_of_node(kind, is_large ? LARGE_BYTES : BLOCK_BYTES, node);
            int64_t most = max64(tally.sent, tally.received);
            signature += tally.signature;
            if (kind == KIND_BCAST) EXPECT(most <= LARGE_BYTES + KIB);
            if (kind == KIND_ALLREDUCE) EXPECT(most <= 2 * LARGE_BYTES + KIB);
            if (kind == KIND_ALLTOALL && size > nodes) EXPECT_EQ(tally.sends, nodes - 1);
            if (kind == KIND_GATHER) gather_messages += tally.sends;
        }
        EXPECT_EQ(signature, 0);
    }
    EXPECT_EQ(gather_messages, nodes - 1);
}

static void check_random_placements(void) {
    struct random random = {1};
    for (int nodes = 2; nodes <= 24; nodes++) {
        size = nodes + random_in(&random, 1, 3 * nodes);
        for (int rank = 0; rank < size; rank++)
            node_of[rank] = rank < nodes ? nodes - 1 - rank : random_in(&random, 0, nodes - 1);
        map_job(nodes);
        check_placement(nodes);
        map_even_job(nodes, 1);
        if (nodes > 4) check_placement(nodes);
    }
}

/* Two lone ranks have nothing to gain, and swap a small vector once and the halves of a large one twice. */
static void check_lone_pair(void) {
    map_even_job(2, 1);
    EXPECT_EQ(tally_of_node(KIND_ALLREDUCE, BLOCK_BYTES, 0).sends, 1);
    EXPECT_EQ(tally_of_node(KIND_ALLREDUCE, MIB, 0).sends, 2);
    EXPECT_EQ(tally_of_node(KIND_BCAST, MIB, 0).sends, 1);
}

int main(void) {
    EXPECT(!settings_load());
    type_prepare();
    op_prepare();
    p2p_prepare();
    locks_acquire_all((struct call){.name = "main"});
    map_even_job(NODES, WIDTH);
    check_small_blocks();
    check_large_vectors();
    check_random_placements();
    check_lone_pair();
    return 0;
}

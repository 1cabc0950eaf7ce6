// What a job of 100,000 ranks costs: a map on each node, and in each process almost nothing for a rank that
// it never talks to.
//
// sanitizers: none, since they replace the allocator that this asks
#include <malloc.h>

#include "comm/group.h"
#include "p2p/transfer.h"
#include "support/expect.h"
#include "transport/net/net.h"

enum { RANKS = 100000, NODES = 1000, PER_NODE = RANKS / NODES, PARTNERS = 1000 };

static int64_t heap_bytes(void) {
    struct mallinfo2 heap = mallinfo2();
    return (int64_t)(heap.uordblks + heap.hblkhd);
}

/* Returns the bytes of the world's group. */
static int64_t build(bool is_dealt_in_turn, struct group **world) {
    static int32_t nodes[RANKS];
    for (int rank = 0; rank < RANKS; rank++) nodes[rank] = is_dealt_in_turn ? rank % NODES : rank / PER_NODE;
    struct job_plan plan = {.shape = {.ranks = RANKS, .replicas = 1, .nodes = NODES}, .nodes = nodes};
    EXPECT(shape_draw(&plan.shape));
    EXPECT(map_bytes(&plan.shape) < 100 * RANKS);
    boot = (struct boot){.map = allocate(map_bytes(&plan.shape), 1), .size = RANKS};
    map_build(boot.map, &plan);

    int64_t before = heap_bytes();
    EXPECT_EQ(group_of_world(world), 0);
    for (int rank = 0; rank < RANKS; rank++) {
        peer_id peer = peer_at(&(*world)->peers, rank);
        EXPECT_EQ(map_process(boot.map, peer)->node, nodes[rank]);
        EXPECT_EQ(group_rank_of(*world, peer), rank);
    }
    return heap_bytes() - before;
}

int main(void) {
    struct group *world;
    object_prepare();
    group_prepare();
    int64_t dealt = build(true, &world), in_blocks = build(false, &world);
    EXPECT(dealt < 16 * RANKS);
    EXPECT(in_blocks < 16 * KIB);

    p2p_prepare();
    MAIN_VCI->remote = net_transport;
    int64_t before = heap_bytes();
    for (int i = 1; i <= PARTNERS; i++)
        EXPECT(peer_of(MAIN_VCI, peer_at(&world->peers, 97 * i))->endpoint.state);
    int64_t each = (heap_bytes() - before) / PARTNERS;
    EXPECT(each < 640);
    printf(
        "bytes: %.1f a rank in a node's map; %.1f a rank in a process if ranks are dealt in turn, else %.3f; "
        "%d a peer\n",
        (double)map_bytes(&boot.map->shape) / RANKS, (double)dealt / RANKS, (double)in_blocks / RANKS,
        (int)each);
}

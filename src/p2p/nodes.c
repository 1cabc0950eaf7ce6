/* MPI_Finalize's barrier between nodes. It uses ordinary empty messages, in a team of all peers. */
#include <stdio.h>

#include "p2p/match/unexpected.h"
#include "p2p/quiesce.h"

static struct object nobody = {.references = 1};
static struct team everybody;

#define NOTHING BYTES(NULL, 0)

static int tell(peer_id peer) {
    return send_blocking(NOTHING, (int)peer, TAG_FINALIZE, &everybody, SEND_STANDARD);
}
static int hear(peer_id peer) { return recv_blocking(NOTHING, (int)peer, TAG_FINALIZE, &everybody, NULL); }

static peer_id node_leader(int node) { return map_node(boot.map, node)->first_peer; }
static peer_id rank_itself(int rank) { return map_peer_of_rank(boot.map, rank); }

/* After the round with distance d, each has heard at first or second hand from the 2d - 1 before it. */
static int disseminate(int own, int count, peer_id (*member)(int index)) {
    for (int distance = 1; distance < count; distance *= 2) {
        int to = (int)member((own + distance) % count), from = (int)member((own + count - distance) % count);
        TRY(sendrecv_blocking(NOTHING, to, TAG_FINALIZE, NOTHING, from, TAG_FINALIZE, &everybody, NULL));
    }
    return MPI_SUCCESS;
}

static int await_through_leaders(void) {
    if (boot.place > 0) return hear(boot.node.first_peer);
    TRY(disseminate(boot.map->node, boot.map->shape.nodes, node_leader));
    for (int place = 1; place < boot.node.size; place++) TRY(tell(boot.node.first_peer + (peer_id)place));
    return MPI_SUCCESS;
}

static void describe_awaited(const void *subject, char *text, size_t room) {
    snprintf(text, room, "waiting for ");
    describe_peer(*(const peer_id *)subject, text, room);
}

static bool is_alive_elsewhere(peer_id peer) {
    return !node_has(&boot.node, peer) && !map_process(boot.map, peer)->is_dead;
}

static int hear_unless_dead(peer_id peer) {
    struct wait wait = WAIT(describe_awaited, &peer);
    while (is_alive_elsewhere(peer) && !unexpected_find(&everybody, (int)peer, TAG_FINALIZE))
        TRY(progress_wait(MAIN_VCI, &wait));
    return is_alive_elsewhere(peer) ? hear(peer) : MPI_SUCCESS;
}

/* Any process that passes news on may die with it, after those it had it from have left. So none does. */
static int await_each_survivor(void) {
    peer_id first = boot.map->shape.first_peer, count = (peer_id)boot.size;
    int error = MPI_SUCCESS;
    for (peer_id step = 1; step < count; step++) {
        peer_id peer = first + (boot.process - first + step) % count;
        struct request *send;
        if (!is_alive_elsewhere(peer)) continue;
        if (send_start(NOTHING, (int)peer, TAG_FINALIZE, &everybody, SEND_STANDARD, &send) == MPI_SUCCESS)
            request_release(send);
    }
    for (peer_id peer = first; peer < first + count && !error; peer++) {
        error = hear_unless_dead(peer);
        if (!is_alive_elsewhere(peer)) error = MPI_SUCCESS;
    }
    return error;
}

int nodes_await_all(void) {
    const struct job_shape *shape = &boot.map->shape;
    everybody = team_of_all_peers(CONTEXT_NODES, &nobody);
    /* Replicas hide deaths from ranks. */
    if (shape->replicas > 1) return disseminate(boot.rank, boot.size, rank_itself);
    if (shape->nodes == 1) return MPI_SUCCESS;
    return shape->survives_deaths ? await_each_survivor() : await_through_leaders();
}

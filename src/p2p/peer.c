/* This node's peers are in an array, for speed. The others are in a hash table, so that a peer which is never
 * talked to costs nothing. */
#include "p2p/proto/protocols.h"

struct peer *peer_find(struct vci *vci, peer_id id) {
    if (node_has(&boot.node, id)) return (struct peer *)vci->shm.endpoints[id - boot.node.first_peer];
    return table_find(&vci->peers, id);
}

struct peer *peer_meet(struct vci *vci, peer_id id) {
    struct peer *peer = peer_find(vci, id);
    if (peer) return peer;
    struct transport *transport = vci->remote && !peer_shares_memory(id) ? vci->remote : &vci->shm.transport;
    peer = (struct peer *)endpoint_open(transport, id, sizeof *peer);
    if (!node_has(&boot.node, id) && !table_add(&vci->peers, id, peer))
        boot_abort(EXIT_FAILURE, "no memory is left for the table of peers");
    peer->vci = vci;
    list_init(&peer->backlog);
    list_init(&peer->streams);
    list_init(&peer->blocked);
    limits_choose(peer);
    return peer;
}

static void destroy(struct peer *peer) {
    endpoint_close(&peer->endpoint);
    table_clear(&peer->unexpected);
    table_clear(&peer->dropped);
    free(peer->tuners);
    free(peer);
}

void peer_forget(struct peer *peer) {
    table_remove(&peer->vci->peers, peer->endpoint.peer);
    destroy(peer);
}

void peers_finish(struct vci *vci) {
    struct peer *peer;
    for (uint32_t i = 0; (peer = table_next(&vci->peers, &i));) destroy(peer);
    table_clear(&vci->peers);
    for (int place = 0; place < boot.node.size; place++)
        if (vci->shm.endpoints[place]) destroy((struct peer *)vci->shm.endpoints[place]);
}

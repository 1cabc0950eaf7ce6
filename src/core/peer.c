/* The peers that this process has talked to. Those that share memory with it are kept by their segment. The
 * others are in a hash table, so that a peer which is never talked to costs nothing. */
#include "base/table.h"
#include "p2p/proto/validate.h"

static struct table carried;

struct peer *peer_find(peer_id id) {
    const struct segment *segment = segment_of(id);
    if (segment) return (struct peer *)segment->links[id - segment->node.first_peer];
    return table_find(&carried, id);
}

struct peer *peer_meet(peer_id id) {
    struct peer *peer = peer_find(id);
    if (peer) return peer;
    bool is_carried = engine.carrier && !peer_shares_memory(id);
    peer = (struct peer *)(is_carried ? link_create_carried(id, sizeof *peer, engine.carrier)
                                      : link_create(id, sizeof *peer));
    if (is_carried && !table_add(&carried, id, peer))
        boot_abort(EXIT_FAILURE, "no memory is left for the table of peers");
    list_init(&peer->backlog);
    list_init(&peer->streams);
    list_init(&peer->blocked);
    /* Half a ring, but never so little that programs which count on some buffering get stuck. */
    peer->eager_limit = max64(2 * (int64_t)peer->link.ordered_limit, 16 * KIB);
    if (is_carried && !progress_is_replicated) peer->eager_limit = CARRIED_EAGER_LIMIT;
    peer->at_once_limit = auditor || overseer ? -1 : peer->eager_limit;
    return peer;
}

bool peer_shares_memory(peer_id id) { return segment_of(id); }

bool team_shares_memory(const struct team *team) {
    for (int rank = 0; engine.carrier && rank < team->size; rank++)
        if (!peer_shares_memory(peer_at(&team->peers, rank))) return false;
    return true;
}

void peer_clear(struct peer *peer) {
    table_clear(&peer->unexpected);
    table_clear(&peer->dropped);
    free(peer->methods);
}

void peers_finish(void) {
    for (const struct segment *segment = &own_segment; segment; segment = segment->next)
        for (int place = 0; place < segment->node.size; place++)
            if (segment->links[place]) peer_clear((struct peer *)segment->links[place]);
    struct peer *peer;
    for (uint32_t i = 0; (peer = table_next(&carried, &i)); free(peer)) peer_clear(peer);
    table_clear(&carried);
}

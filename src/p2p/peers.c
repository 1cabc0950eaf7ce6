/* The peers that this process has talked to. Those that share memory with it are kept by their segment. The
 * others are in a hash table, so that a peer which is never talked to costs nothing. */
#include "p2p/engine.h"

static struct {
    struct peer **slots; /* a power of two of them, at most half in use */
    uint32_t room, count;
} carried;

static struct peer **carried_slot(peer_id id) {
    uint32_t index = id * 2654435761u >> 8;
    for (;; index++) {
        struct peer **slot = &carried.slots[index & (carried.room - 1)];
        if (!*slot || (*slot)->link.peer == id) return slot;
    }
}

static void carried_add(struct peer *peer) {
    if (2 * ++carried.count > carried.room) {
        struct peer **old = carried.slots;
        uint32_t old_room = carried.room;
        carried.room = old_room ? 2 * old_room : 16;
        carried.slots = calloc(carried.room, sizeof(struct peer *));
        if (!carried.slots) boot_abort(1, "no memory is left for the table of peers");
        for (uint32_t i = 0; i < old_room; i++)
            if (old[i]) *carried_slot(old[i]->link.peer) = old[i];
        free(old);
    }
    *carried_slot(peer->link.peer) = peer;
}

struct peer *peer_find(peer_id id) {
    const struct segment *segment = segment_of(id);
    if (segment) return (struct peer *)segment->links[id - segment->node.first_peer];
    return carried.count ? *carried_slot(id) : NULL;
}

struct peer *peer_meet(peer_id id) {
    struct peer *peer = peer_find(id);
    if (peer) return peer;
    bool is_carried = engine.carrier && !peer_shares_memory(id);
    peer = (struct peer *)(is_carried ? link_create_carried(id, sizeof *peer, engine.carrier)
                                      : link_create(id, sizeof *peer));
    if (is_carried) carried_add(peer);
    list_init(&peer->backlog);
    list_init(&peer->streams);
    list_init(&peer->blocked);
    /* Half a ring, but never so little that programs which count on some buffering get stuck. */
    peer->eager_limit = max64(2 * (int64_t)peer->link.ordered_limit, 16 * KIB);
    peer->at_once_limit = auditor ? -1 : peer->eager_limit;
    return peer;
}

bool peer_shares_memory(peer_id id) { return segment_of(id); }

bool team_shares_memory(const struct team *team) {
    for (int rank = 0; engine.carrier && rank < team->size; rank++)
        if (!peer_shares_memory(peer_at(&team->peers, rank))) return false;
    return true;
}

void peers_finish(void) {
    for (const struct segment *segment = &own_segment; segment; segment = segment->next)
        for (int place = 0; place < segment->node.size; place++)
            if (segment->links[place]) free(((struct peer *)segment->links[place])->methods);
    for (uint32_t i = 0; i < carried.room; i++) {
        if (carried.slots[i]) free(carried.slots[i]->methods);
        free(carried.slots[i]);
    }
    free(carried.slots);
    memset(&carried, 0, sizeof carried);
}

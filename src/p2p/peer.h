/* What a VCI knows of a process that it has talked to. */
#pragma once

#include "core/request.h"

struct peer {
    struct endpoint endpoint;
    struct list backlog;   /* requests whose packets found no room, in order */
    int64_t at_once_limit; /* of sends that need no request; -1 while each must be checked by a hook */
    struct vci *vci;
    struct list streams; /* sends that have been asked for data */
    struct list blocked; /* in the VCI's list while either of those has entries */

    /* What proto/limits.c has made of the transport's capabilities. */
    int64_t eager_limit;
    bool overlaps_pieces, encloses_synchronous, tunes, may_zero_copy, may_read, copies_to_self;

    /* Where MORE packets go: to one of these. */
    struct request *incoming;
    struct unexpected *incoming_unexpected;

    /* For cancelling, both by serial: those of its unexpected messages that have been indexed, and those that
     * have been dropped with their communicator. */
    struct table unexpected, dropped;

    struct tuners *tuners;
    bool asked_for_copy; /* its last CTS named PROTOCOL_COPY */
};

/* The first gives NULL for a peer that has not been met, and the second opens an endpoint then. */
struct peer *peer_find(struct vci *vci, peer_id id);
struct peer *peer_meet(struct vci *vci, peer_id id);

static inline struct peer *peer_of(struct vci *vci, peer_id id) {
    peer_id place = id - boot.node.first_peer;
    struct endpoint *endpoint = likely(place < (peer_id)boot.node.size) ? vci->shm.endpoints[place] : NULL;
    return likely(endpoint) ? (struct peer *)endpoint : peer_meet(vci, id);
}

static inline struct peer *team_peer(const struct team *team, int rank) {
    return peer_of(team->vci, peer_at(&team->peers, rank));
}

/* For a process of another job, once nothing of it is left. */
void peer_forget(struct peer *peer);
void peers_finish(struct vci *vci);

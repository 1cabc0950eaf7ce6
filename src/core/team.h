/* A team is all that messaging knows of a communicator: numbered peers, and a context that keeps their
 * messages apart from all others, and the VCI that carries them. */
#pragma once

#include "core/reserved.h"
#include "core/vci.h"
#include "object/object.h"

/* Maps ranks to peers by a table or, without one, by a stride. */
struct peer_map {
    const peer_id *table;
    peer_id first;
    int32_t stride;
};

/* An area of shared memory that a vote has set aside for a team's collectives; see coll/shm/buffer.h. */
struct area_claim {
    uint64_t first_round; /* 0 if there is none */
    int area;
};

struct team {
    uint64_t context;
    struct vci *vci;
    int rank; /* the source that this process's messages carry */
    int size; /* of `peers`, which for an intercommunicator is the remote group */
    struct peer_map peers;
    struct object *owner; /* holds this team; a request keeps it alive, and errors go to its handler */

    /* The owner's transfers that cannot end without this process: those in a backlog, and those that the
     * other end knows by an id. NULL if nobody will ask. */
    struct list *under_way;

    struct team *local;      /* of an intercommunicator, its own group in another context; else NULL */
    struct coll_state *coll; /* src/coll's, or NULL */
    struct area_claim area;  /* until its first collective */
    struct send_buffer *send_buffer;          /* attached for buffered sends, or NULL */
    struct send_buffer **session_send_buffer; /* where its session keeps one; NULL outside a session */
};

/* The size of a team whose ranks are the peers themselves. New communicators' members meet in one. */
enum { ALL_PEERS = 1 << PEER_BITS };

static inline struct team team_of_all_peers(uint64_t context, struct object *owner) {
    return (struct team){.context = context,
                         .vci = MAIN_VCI,
                         .rank = (int)boot.self,
                         .size = ALL_PEERS,
                         .peers.stride = 1,
                         .owner = owner};
}

static inline peer_id peer_at(const struct peer_map *map, int rank) {
    return map->table ? map->table[rank] : map->first + (peer_id)(rank * map->stride);
}

/* Whether regions can be used with a peer, or with all of `peers`. For a team that is no intercommunicator's,
 * every member gets the same answer. Under replicas no two ranks share memory. */
bool peer_shares_memory(peer_id id);
bool team_shares_memory(const struct team *team);

/* `count` consecutive contexts that are not reserved, and that no other call in any process returns: this
 * peer, and a counter. */
int context_create(int count, uint64_t *first);

/* The same for a communicator of the program's. Once contexts_spread has been called, such contexts name the
 * VCIs in turn. A context that has lost that name again is still unique. */
int context_create_for_comm(uint64_t *first);
void contexts_spread(void);
uint64_t context_on_main_vci(uint64_t context);

/* Also gives the team and its `local` their VCI. Needs all the locks. */
void team_set_context(struct team *team, uint64_t context);

/* For messages. */
static inline const char *team_label(const struct team *team) {
    return team->owner->name && *team->owner->name ? team->owner->name : "the communicator";
}

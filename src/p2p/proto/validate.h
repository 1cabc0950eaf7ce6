/* What src/p2p does only for peers that share no memory with this process. */
#pragma once

#include "p2p/engine.h"

enum { CARRIED_EAGER_LIMIT = 128 * KIB };

/* A cargo cannot be called back, so it is not for jobs whose transfers may fail. */
static inline bool carried_may_ship(const struct link *link) {
    return link->carrier->ship && !boot.map->shape.survives_deaths;
}

/* Whether a packet that a carrier has brought may be acted on: its kind, lengths, ids and ranges fit what
 * came with it and what is under way with its sender. */
bool carried_is_sound(const struct packet *packet);

/* Ends the job, unless deaths may explain the packet. */
void carried_reject(const struct packet *packet);

/* Sends a queued message as the cargo of its only packet, if that is the best way and the carrier agrees. */
bool carried_tow(struct request *request);

/* For a packet whose data is still on its way: lets that go straight to its receive, if there is one. */
void carried_steer(const struct packet *packet);

/* ---- nodes.c ---- */

/* Returns once every node's processes are all in MPI_Finalize or dead, given that this node's are. */
int nodes_await_all(void);

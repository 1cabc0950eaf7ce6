/* What the files of the shared-memory transport offer each other. */
#pragma once

#include "transport/shm/shm.h"

/* The `state` of an endpoint. */
struct shm_endpoint {
    struct queue_end ring_back; /* the ring that the peer has lent to this process */
    struct queue_end inbox;     /* the peer's */
    struct endpoint *endpoint;
    struct segment *segment;
    struct mailbox *mailbox;
    uint32_t cells_without_ring;
    enum { ACCESS_UNTRIED, ACCESS_WORKS, ACCESS_FAILS } access;
};

static inline struct shm *shm_of(const struct endpoint *endpoint) {
    return (struct shm *)endpoint->transport;
}
static inline struct shm_endpoint *shm_state(const struct endpoint *endpoint) { return endpoint->state; }

/* ---- shm.c ---- */

bool shm_claim_in_inbox(struct endpoint *endpoint, uint32_t lines, struct slot *slot);

/* ---- rings.c ---- */

/* Lends the peer a ring if one is free, and otherwise works towards freeing one. */
COLD void rings_offer(struct endpoint *endpoint);

/* Acts on a cell of this transport's own kinds. Returns false if it must stay until the peer's ring is empty.
 */
bool rings_change(struct endpoint *endpoint, const struct cell *cell);

/* For a peer that has exited: takes back the ring lent to it, and stops looking at its own. */
void rings_withdraw(struct endpoint *endpoint);

/* ---- death.c ---- */

/* Claims a cell of the peer's inbox in such a way that this process may die before it has published it. */
bool shm_claim_openly(struct endpoint *endpoint, uint32_t lines, struct slot *slot);

/* ---- single_copy.c ---- */

void shm_allow_access(struct shm *shm);
bool shm_can_access(struct endpoint *endpoint);
bool shm_get(struct endpoint *endpoint, void *to, const void *remote, int64_t bytes);
bool shm_put(struct endpoint *endpoint, void *remote, const void *from, int64_t bytes);
uint64_t shm_issue_token(struct endpoint *endpoint);
bool shm_take_token(struct endpoint *endpoint, uint64_t token, bool is_own);
void shm_retire_token(struct endpoint *endpoint, uint64_t token);

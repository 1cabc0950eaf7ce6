/* Windows under replicas. A rank reaches its own part directly, and all others by active messages, which the
 * replica transport orders like any others. So all that is left is to keep real time out of the locks. */
#pragma once

#include "rma/rma.h"
#include "transport/replica/replica.h"

/* A delay then lasts a few polls. */
enum { LOCK_NS_PER_POLL = FIRST_DELAY_NS / 4 };

/* The time, as window locks have it. With `is_ticket`, replicas never get the same one twice. */
static inline int64_t lock_clock(bool is_ticket) {
    return job_has_replicas() ? replica_logical_time(is_ticket) * LOCK_NS_PER_POLL : clock_now();
}

static inline bool rma_is_local(peer_id peer) { return peer == boot.self || peer_shares_memory(peer); }

static inline struct doorbell *local_doorbell(const struct win *win, int rank) {
    return rank == win->team.rank ? waiting.doorbell : peer_doorbell(peer_at(&win->team.peers, rank));
}

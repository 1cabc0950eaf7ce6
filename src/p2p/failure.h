/* Ending operations that can no longer succeed, because a process has died or a communicator is revoked.
 *
 * This is only the means. Which operations are hopeless is for the fault hooks (core/hooks.h) to say, which
 * src/fault sets at the first sign of trouble. No inline path tests for them: a receive is checked after it
 * has been posted, and a send when it cannot leave at once, which for some peers is made to be always. */
#pragma once

#include "core/request.h"

static inline int team_fault(const struct team *team, int rank, int tag) {
    return unlikely(hooks.fault) ? hooks.fault->error_for(team, rank, tag) : MPI_SUCCESS;
}

/* Has every send to this peer checked, for as long as that is needed. */
void failure_watch_sends(struct vci *vci, peer_id id);

/* Fails all that is under way with a peer from which nothing more will be taken. */
void failure_drop_peer(struct vci *vci, peer_id id);

/* Checks all operations that wait, or only the receives that have been posted since the last call. Returns
 * whether any has ended. Messages that have been matched by a living peer run to their end, since that peer
 * may be using the buffer. */
bool failure_review(struct vci *vci, bool all);

/* The same for all that waits in one communicator. */
void failure_review_team(const struct team *team);

/* Drops the messages of a context that have arrived, and from now on those that arrive. */
void context_close(struct vci *vci, uint64_t context);
bool context_is_closed(const struct vci *vci, uint64_t context);

/* ---- For the rest of src/p2p, once there are fault hooks ---- */

/* Checks a send that is about to start. Returns true if it has completed it, with an error. */
bool failure_refuses_send(struct request *request);

/* The error for a probe that has found nothing, or 0. */
int failure_of_probe(const struct team *team, int source, int tag);

/* MPIX_ERR_PROC_FAILED_PENDING for the program's wildcard receive, while a death is not acknowledged. */
int failure_hindrance(const struct request *request);

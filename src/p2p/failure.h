/* Ending operations that can no longer succeed, because a process has died or a communicator is revoked.
 *
 * This is only the means. Which operations are hopeless is for an overseer to say, which src/fault appoints
 * at the first sign of trouble. No fast path tests for it: a receive is judged after it has been posted, and
 * a send when it cannot leave at once, which for some peers is made to be always. */
#pragma once

#include "core/request.h"

struct overseer {
    /* For an operation that would have to wait: the error that ends it, or 0. The rank may be
     * MPI_ANY_SOURCE, or MPI_PROC_NULL for no rank in particular. */
    int (*judge)(const struct team *team, int rank, int tag);

    /* The error that every further collective of the team gets, or 0. */
    int (*judge_collectives)(const struct team *team);

    bool (*is_dead)(peer_id peer);
    bool has_revoked; /* a communicator is revoked, so its members must be sent nothing unjudged */
};

/* NULL until there is trouble. */
extern INTERNAL const struct overseer *overseer;

static inline int team_judge(const struct team *team, int rank, int tag) {
    return unlikely(overseer) ? overseer->judge(team, rank, tag) : MPI_SUCCESS;
}

static inline bool error_is_fault(int error) {
    return error == MPIX_ERR_PROC_FAILED || error == MPIX_ERR_REVOKED;
}

/* Makes every send to this peer go before the judge, for as long as that is needed. */
void failure_watch_sends(peer_id id);

/* Fails all that is under way with a peer from which nothing more will be taken. */
void failure_drop_peer(peer_id id);

/* Judges all operations that wait, or only the receives that have been posted since the last call. Returns
 * whether any has ended. Messages that have been matched by a living peer run to their end, since that peer
 * may be using the buffer. */
bool failure_review(bool all);

/* The same for all that waits in one communicator. */
void failure_review_team(const struct team *team);

/* Drops the messages of a context that have arrived, and from now on those that arrive. */
void context_close(uint64_t context);
bool context_is_closed(uint64_t context);

/* ---- For the rest of src/p2p, once there is an overseer ---- */

/* Judges a send that is about to start. Returns true if it has completed it, with an error. */
bool failure_refuses_send(struct request *request);

/* The error for a probe that has found nothing, or 0. */
int failure_judge_probe(const struct team *team, int source, int tag);

/* MPIX_ERR_PROC_FAILED_PENDING for the program's wildcard receive, while a death is not acknowledged. */
int failure_hindrance(const struct request *request);

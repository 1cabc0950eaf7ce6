/* A lock does not know its readers. So once any rank of a window has died, a request for a lock that cannot
 * be granted at once fails. All other waits know whom they wait for, and fail only if that one is dead. */
#include "transport/deaths.h"
#include "rma/rma.h"

bool rma_process_is_dead(peer_id process) { return deaths_include(process); }

bool win_has_lost_ranks(const struct win *win) {
    for (int i = deaths_count() - 1; i >= 0; i--)
        if (group_rank_of(win->comm->group, death_at(i)) != MPI_UNDEFINED) return true;
    return false;
}

int win_check_alive(const struct win *win, int rank) {
    if (likely(deaths_count() == 0) || !rma_process_is_dead(peer_at(&win->team.peers, rank)))
        return MPI_SUCCESS;
    return fail(MPIX_ERR_PROC_FAILED, "rank %d of %s has died", rank, win_label(win));
}

int fail_holder_dead(const struct win *win, int rank) {
    return fail(
        MPIX_ERR_PROC_FAILED,
        "a rank of %s has died, and may have held a lock on rank %d; make a new window among the survivors",
        win_label(win), rank);
}

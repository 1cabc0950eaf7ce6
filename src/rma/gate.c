/* Waiting for words of shared memory. A gate keeps no list of its waiters: once one of them is past spinning,
 * the next change rings the doorbell of every near rank. */
#include <stdio.h>

#include "rma/rma.h"

void awaited_describe(const void *subject, char *text, size_t room) {
    const struct awaited *awaited = subject;
    snprintf(text, room, "%s of rank %d on %s", awaited->what, awaited->rank, win_label(awaited->win));
}

/* The flag goes up before the caller's last look, so that any later change finds it. */
int gate_wait(struct gate *gate, struct wait *wait) {
    TRY(progress_wait(wait));
    if (wait->doorbell_state) atomic_store(&gate->watched, true);
    return MPI_SUCCESS;
}

void gate_wake(const struct win *win, struct gate *gate) {
    atomic_store(&gate->watched, false);
    for (int i = 0; i < win->near.count; i++)
        doorbell_ring(peer_doorbell(peer_at(&win->team.peers, win->near.ranks[i])));
}

/* The second look is for a holder that let go and then died. */
bool guard_is_orphaned(struct exposure *exposure) {
    peer_id holder = atomic_load(&exposure->guard.state);
    return boot.map->death_count > 0 && process_is_dead(holder) &&
           atomic_load(&exposure->guard.state) == holder;
}

int guard_acquire(const struct win *win, int rank) {
    struct exposure *exposure = win->targets[rank].exposure;
    struct awaited awaited = {win, rank, "atomic access to the memory"};
    struct wait wait = WAIT(awaited_describe, &awaited);
    while (!guard_try(exposure)) {
        do {
            if (guard_is_orphaned(exposure)) return fail_holder_dead(win, rank);
            TRY(gate_wait(&exposure->guard, &wait));
        } while (atomic_load(&exposure->guard.state));
    }
    return MPI_SUCCESS;
}

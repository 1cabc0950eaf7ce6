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
    TRY(progress_wait(MAIN_VCI, wait));
    if (wait->is_armed) atomic_store(&gate->watched, true);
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

bool guard_inherit(const struct win *win, struct exposure *exposure) {
    peer_id heir = atomic_load(&exposure->guard_heir);
    bool may_keep = heir == boot.process || process_is_dead(heir);
    if (may_keep)
        atomic_store(&exposure->guard_heir, 0);
    else
        guard_release(win, exposure);
    return may_keep;
}

/* Holders are brief, so a guard goes to whoever is quickest. But a process that has gone to sleep is never
 * quicker than one that takes the guard in a loop. */
void guard_claim(struct exposure *exposure, int64_t *since) {
    int64_t now = clock_now();
    if (!*since) *since = now;
    if (now - *since > FIRST_DELAY_NS)
        atomic_compare_exchange_strong(&exposure->guard_heir, &(peer_id){0}, boot.process);
}

static bool guard_is_available(struct exposure *exposure) {
    peer_id heir = atomic_load(&exposure->guard_heir);
    return !atomic_load(&exposure->guard.state) && (!heir || heir == boot.process || process_is_dead(heir));
}

int guard_acquire(const struct win *win, int rank) {
    struct exposure *exposure = win->targets[rank].exposure;
    struct awaited awaited = {win, rank, "atomic access to the memory"};
    struct wait wait = WAIT(awaited_describe, &awaited);
    for (int64_t since = 0; !guard_try(win, exposure);) {
        do {
            if (guard_is_orphaned(exposure)) return fail_holder_dead(win, rank);
            if (!wait_is_spinning(&wait)) guard_claim(exposure, &since);
            TRY(gate_wait(&exposure->guard, &wait));
        } while (!guard_is_available(exposure));
    }
    return MPI_SUCCESS;
}

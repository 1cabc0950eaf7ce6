/* Waiting for a word of shared memory to change, and the slow path of the accumulate lock. A wait word keeps
 * no list of its waiters: once one of them has stopped spinning, the next change rings the doorbell of every
 * local rank. */
#include <stdio.h>

#include "rma/replicas.h"
#include "transport/deaths.h"

void awaited_describe(const void *subject, char *text, size_t room) {
    const struct awaited *awaited = subject;
    snprintf(text, room, "%s of rank %d on %s", awaited->what, awaited->rank, win_label(awaited->win));
}

/* The flag goes up before the caller's last look, so that any later change finds it. */
int wait_word_wait(struct wait_word *word, struct wait *wait) {
    TRY(progress_wait(MAIN_VCI, wait));
    if (wait->is_armed) atomic_store(&word->watched, true);
    return MPI_SUCCESS;
}

void wait_word_wake(const struct win *win, struct wait_word *word) {
    atomic_store(&word->watched, false);
    for (int i = 0; i < win->local.count; i++) doorbell_ring(local_doorbell(win, win->local.ranks[i]));
}

/* The second look is for a holder that let go and then died. */
bool accumulate_lock_is_orphaned(struct exposure *exposure) {
    peer_id holder = atomic_load(&exposure->accumulate_lock.state);
    return deaths_count() > 0 && rma_process_is_dead(holder) &&
           atomic_load(&exposure->accumulate_lock.state) == holder;
}

bool accumulate_lock_inherit(const struct win *win, struct exposure *exposure) {
    peer_id next = atomic_load(&exposure->accumulate_lock_next);
    bool may_keep = next == boot.process || rma_process_is_dead(next);
    if (may_keep)
        atomic_store(&exposure->accumulate_lock_next, 0);
    else
        accumulate_lock_release(win, exposure);
    return may_keep;
}

/* The accumulate lock is held only briefly, so it goes to whoever is quickest. But a process that has gone to
 * sleep is never quicker than one that takes the lock in a loop, so after a while it is promised the lock
 * next. */
void accumulate_lock_claim(struct exposure *exposure, int64_t *since) {
    int64_t now = clock_now();
    if (!*since) *since = now;
    if (now - *since > FIRST_DELAY_NS)
        atomic_compare_exchange_strong(&exposure->accumulate_lock_next, &(peer_id){0}, boot.process);
}

static bool accumulate_lock_is_available(struct exposure *exposure) {
    peer_id next = atomic_load(&exposure->accumulate_lock_next);
    return !atomic_load(&exposure->accumulate_lock.state) &&
           (!next || next == boot.process || rma_process_is_dead(next));
}

int accumulate_lock_acquire(const struct win *win, int rank) {
    struct exposure *exposure = win->targets[rank].exposure;
    struct awaited awaited = {win, rank, "atomic access to the memory"};
    struct wait wait = WAIT(awaited_describe, &awaited);
    for (int64_t since = 0; !accumulate_lock_try(win, exposure);) {
        do {
            if (accumulate_lock_is_orphaned(exposure)) return fail_holder_dead(win, rank);
            if (!wait_is_spinning(&wait)) accumulate_lock_claim(exposure, &since);
            TRY(wait_word_wait(&exposure->accumulate_lock, &wait));
        } while (!accumulate_lock_is_available(exposure));
    }
    return MPI_SUCCESS;
}

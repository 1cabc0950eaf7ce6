/* Summoning another rank's progress thread.
 *
 * A rank that has started an operation may compute for a long time without calling MPI. Its progress thread
 * does not watch for that, which would cost every program. Instead the ranks that are kept waiting wake it.
 * Each VCI shows in shared memory whether it has work under way, and whether the program is polling it. A
 * waiter that has found nothing to do looks at those, ever more rarely.
 *
 * A posted receive is not shown, since that would slow down small messages. So a sender that has had no
 * answer guesses that there is one, and the owner asks for longer pauses between guesses while they are
 * wrong. */
#pragma once

#include "core/vci.h"

enum {
    FIRST_LOOK_NS = 25 * MICROSECOND,

    /* A summons takes the rank's core for 10 to 15 µs besides the work, which is under 2% of this. */
    SUMMONS_PERIOD_NS = MILLISECOND,
    LONGEST_GUESS_PERIOD_NS = 32 * MILLISECOND,
};

enum summons {
    SUMMONS_FOR_WORK = 1,
    SUMMONS_ON_GUESS = 2,
    SUMMONS_FOR_ANSWER = 4, /* to a question that needs no operation of the owner's, as in cancelling */
};

/* Call these when a VCI's work may have begun or ended, and when the program polls it. */
static inline void summons_show_work(struct vci *vci) {
    bool has_work = vci->transfers.count || vci->schedules || !list_is_empty(&vci->blocked) ||
                    !list_is_empty(&vci->tasks);
    atomic_store_explicit(&vci->activity->has_work, has_work, memory_order_relaxed);
}

static inline void summons_show_poll(struct vci *vci) {
    atomic_store_explicit(&vci->activity->is_polled, true, memory_order_relaxed);
}

/* For a waiter, which holds this VCI's lock. */
void summons_look(struct vci *home, int64_t now);

/* Summons one peer's thread, if it shares memory, has left the VCI alone for a while, and may be disturbed.
 */
void summons_send(const struct vci *vci, peer_id peer, enum summons reason, int64_t now);

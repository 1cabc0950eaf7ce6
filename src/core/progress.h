/* Progress: taking in what has arrived, sending what had to wait, and running tasks.
 *
 *     struct wait wait = WAIT(describe, subject);
 *     while (!done()) TRY(progress_wait(vci, &wait));
 *
 * The caller holds the lock of the VCI, or all the locks. MPI requires any call that waits or tests to move
 * all operations, so these also visit the other VCIs, unless other threads are polling those. They may all
 * release the locks, so hold a reference to any object that is needed afterwards. */
#pragma once

#include "core/vci.h"

/* Both return whether anything happened. A poll takes the same time however many peers are idle, and so may
 * need several turns to notice one of them, or another VCI. A sweep looks at all. */
bool progress_poll(struct vci *vci);
bool progress_sweep(struct vci *vci);

/* Sweeps every VCI, attended or not. Needs all the locks. */
bool progress_sweep_all(void);

/* For the progress thread, which runs only the tasks that suit any thread. */
bool progress_sweep_in_background(struct vci *vci);

/* Whether any operation is under way, if only a posted receive. */
bool progress_has_work(const struct vci *vci);

int progress_wait(struct vci *vci, struct wait *wait);

/* For calls that have succeeded without waiting. A program may make no others for ever, as the slowest rank
 * in a loop of collectives does, while its peers wait for its other messages. */
void progress_in_passing(struct vci *vci);

void progress_after_failed_tests(struct vci *vci);

/* One turn for a program that polls. If nothing happens, other ranks and threads get their chance. */
static inline void progress_test(struct vci *vci) {
    if (progress_poll(vci)) return;
    if (unlikely(++vci->failed_tests % FAILED_TESTS_PER_HOOK == 0)) progress_after_failed_tests(vci);
    wait_after_failed_poll(vci->lock);
}

/* Polls the pollers, and perhaps the remote transport, for a caller that watches shared memory by itself. It
 * keeps the lock. Returns whether anything happened. */
bool progress_poll_sources(struct vci *vci, bool with_remote);

/* For such a caller, now and then: shows that the VCI is attended, and says whether a real poll is due. */
static inline bool progress_is_due(struct vci *vci) {
    enum { TURNS_PER_POLL = 16 };
    atomic_store_explicit(&vci->poller, thread_self(), memory_order_relaxed);
    return (vci->remote || !list_is_empty(&vci->pollers) || locks_are_several()) &&
           ++vci->calls_passed % TURNS_PER_POLL == 0;
}

/* ---- Tasks ---- */

/* The next step of an operation that goes on in the background, such as a nonblocking collective. A task runs
 * once each time that it is scheduled. It may release the locks, but never waits. */
struct task {
    bool (*run)(struct task *task); /* returns whether it got any further; may free the task */
    int awaited;                    /* requests that have yet to complete; see task_await */

    /* It does not call the program's code, so the progress thread may run it. */
    bool suits_any_thread;
    struct list link;
};

/* The task must not be scheduled already. */
static inline void task_schedule(struct vci *vci, struct task *task) {
    vci_assert_held(vci);
    list_append(&vci->tasks, &task->link);
    atomic_store_explicit(&vci->activity->has_work, true, memory_order_relaxed); /* see summons.h */
}

/* ---- Pollers ---- */

/* A source of work other than a transport, such as a mailbox of one-sided requests. It is looked at on every
 * poll, by any thread. Unlike a task it does not mean that work is pending, so the inline receive does not
 * stop for it. */
struct poller {
    /* Returns whether anything happened. It keeps the lock, and may remove this poller but no other. */
    bool (*poll)(struct poller *poller);
    struct list link; /* next is NULL while it is in no VCI */
};

/* Each does nothing if that is so already. */
void poller_add(struct vci *vci, struct poller *poller);
void poller_remove(struct poller *poller);

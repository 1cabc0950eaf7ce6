/* Progress: taking in what has arrived, sending what had to wait, and running tasks.
 *
 *     struct wait wait = WAIT(describe, subject);
 *     while (!done()) TRY(progress_wait(&wait));
 *
 * Both calls may release the lock, so hold a reference to any object that is needed afterwards. */
#pragma once

#include "base/list.h"
#include "base/sync/wait.h"

/* Both return whether anything happened. A poll takes the same time however many peers are idle, and so may
 * need several turns to notice one of them; a sweep looks at all. */
bool progress_poll(void);
bool progress_sweep(void);

extern INTERNAL bool progress_is_replicated;
int progress_wait_replicated(struct wait *wait);

/* A sweep that runs only the tasks that suit any thread. */
bool progress_sweep_in_background(void);

static inline int progress_wait(struct wait *wait) {
    if (unlikely(progress_is_replicated)) return progress_wait_replicated(wait);
    if (!(wait_is_spinning(wait) ? progress_poll() : progress_sweep())) return wait_step(wait);
    wait_restart(wait);
    return 0;
}

/* Work that goes on in the background, such as a nonblocking collective. A task runs once each time that it
 * is scheduled; one that watches shared memory schedules itself again. It may release the lock, but never
 * waits. */
struct task {
    bool (*run)(struct task *task); /* returns whether it got any further; may free the task */
    int awaited;                    /* requests that have yet to complete; see task_await */
    bool suits_any_thread;          /* it never calls the program's code; see steward.h */
    struct list link;
};

/* The task must not be scheduled already. */
void task_schedule(struct task *task);

/* For calls that have succeeded without waiting. A program may make no others for ever, as the slowest rank
 * in a loop of collectives does, while its peers wait for its other messages. May release the lock. */
void progress_in_passing(void);

/* One turn for a program that polls. If nothing happens, other ranks and threads get their chance. */
static inline void progress_test(void) {
    if (!progress_poll()) wait_after_failed_poll();
}

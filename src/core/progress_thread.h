/* The progress thread, which works while the program computes or sleeps.
 *
 * It sleeps until it is needed. It runs services, which need none of the library's locks. It makes progress
 * in a VCI when another rank summons it there (summons.h), and in the main VCI while it is held. It takes a
 * VCI's lock only once the program has stopped polling, and never waits for it, so no service is held up by a
 * call of the program's. It never runs the program's code, and spins only for a moment within a transfer,
 * since its core is the program's. It is no part of a deadlock report: whatever it could do, a stalled
 * thread's own poll does too, and no deadlock is proved while it is in the middle of a task. */
#pragma once

#include "core/progress.h"

enum { SERVICE_NO_LIMIT = -1 };

struct service {
    /* Runs whenever the thread wakes. Returns for how long it can be left alone, unless the thread is
     * summoned (doorbell.h) or `fd`, which starts as -1, becomes readable. It must not block. */
    int64_t (*run)(int *fd);
    bool has_descriptor;           /* it may set `fd` */
    enum neglect (*neglect)(void); /* only a network's has this; as its last run has found things */
    struct list link;
};

/* All of these need the main lock. A service that has been removed is no longer running. */
int progress_thread_add(struct service *service);
void progress_thread_remove(struct service *service);

/* The thread moves messages, and runs the tasks that suit any thread, while it has been held more often than
 * released. */
int progress_thread_hold(void);
void progress_thread_release(void);

/* The thread answers summonses between these two calls. The second ends it, unless it has a service left. */
void progress_thread_go_on_call(void);
void progress_thread_rest(void);

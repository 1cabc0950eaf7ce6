/* The progress thread, which is the library's only one. It works while the program computes or sleeps.
 *
 * It starts on first need. It runs services, which need none of the library's locks, and while it is held it
 * also makes progress in the main VCI. It takes that VCI's lock only once the program has stopped polling,
 * and never waits for it, so no service is held up by a call of the program's. It never runs the program's
 * code, and never spins, since its core is the program's. It is no part of a deadlock report: whatever it
 * could do, a stalled thread's own poll does too. */
#pragma once

#include "core/progress.h"

enum { SERVICE_NO_LIMIT = -1 };

struct service {
    /* Runs whenever the thread wakes. Returns for how long it can be left alone, unless the thread is
     * summoned (doorbell.h) or `fd`, which starts as -1, becomes readable. It must not block. */
    int64_t (*run)(int *fd);
    bool has_descriptor; /* it may set `fd` */
    struct list link;
};

/* All of these need the main lock. A service that has been removed is no longer running. */
int progress_thread_add(struct service *service);
void progress_thread_remove(struct service *service);

/* The thread moves messages, and runs the tasks that suit any thread, while it has been held more often than
 * released. */
int progress_thread_hold(void);
void progress_thread_release(void);

/* Ends the thread unless it has a service left. */
void progress_thread_rest(void);

/* The MPI call that this thread is in. It is kept in the lock that the thread holds, which costs the fast
 * paths less than thread-local storage would. */
#pragma once

#include "base/sync/lock.h"

static inline struct call current_call(void) {
    const struct lock *lock = lock_held();
    return lock ? lock->call : (struct call){.name = ""};
}

struct paused_call {
    struct call call;
    struct lock *lock; /* NULL for all of them */
};

/* These bracket the program's own code, or a sleep. Other calls may run meanwhile, and change any state. */
static inline struct paused_call call_pause(void) {
    struct lock *lock = lock_held();
    ASSERT(lock);
    struct paused_call paused = {lock->call, lock->is_with_all ? NULL : lock};
    if (paused.lock)
        lock_release(lock);
    else
        locks_release_all();
    return paused;
}

static inline void call_resume(struct paused_call paused) {
    if (paused.lock)
        lock_acquire(paused.lock, paused.call);
    else
        locks_acquire_all(paused.call);
}

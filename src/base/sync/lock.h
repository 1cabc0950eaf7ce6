/* The one lock that guards all of the library's state.
 *
 * Most programs call MPI from a single thread, whatever level they ask for, so the lock is biased: the first
 * thread to take it needs only plain stores. When a second thread arrives it ends the bias for good, using
 * membarrier(2) in place of the fence that the first thread leaves out, and from then on this is a mutex. */
#pragma once

#include "base/base.h"

struct lock {
    _Atomic(void *) favourite;    /* the thread that may enter without the mutex, or NULL */
    atomic_bool favourite_inside; /* written by that thread only */
    bool by_mutex;                /* how the present holder came in */
    _Atomic uint32_t mutex;       /* free, held, or held and wanted */
    atomic_int contenders;        /* threads that are waiting to come in */
    _Atomic(void *) own_thread;   /* the library's, if it has one that takes the lock */
    bool has_one_caller; /* no other thread of the program has come, whatever has become of the bias */
};

extern INTERNAL struct lock library_lock;

void lock_acquire_mutex(void);
void lock_release_mutex(void);

static inline void lock_acquire(void) {
    void *self = __builtin_thread_pointer();
    if (likely(atomic_load_explicit(&library_lock.favourite, memory_order_relaxed) == self)) {
        atomic_store_explicit(&library_lock.favourite_inside, true, memory_order_relaxed);
        atomic_signal_fence(memory_order_seq_cst);
        if (likely(atomic_load_explicit(&library_lock.favourite, memory_order_acquire) == self)) return;
        atomic_store_explicit(&library_lock.favourite_inside, false, memory_order_release);
    }
    lock_acquire_mutex();
}

static inline void lock_release(void) {
    if (unlikely(library_lock.by_mutex))
        lock_release_mutex();
    else
        atomic_store_explicit(&library_lock.favourite_inside, false, memory_order_release);
}

/* Whether the holder should step aside rather than go on spinning. */
static inline bool lock_is_wanted(void) {
    return atomic_load_explicit(&library_lock.contenders, memory_order_relaxed) > 0;
}

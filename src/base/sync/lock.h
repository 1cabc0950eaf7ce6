/* The library's locks: one for each VCI (core/vci.h).
 *
 * The first is the main lock. It guards the main VCI, and also all state that belongs to no VCI, such as
 * windows and files. A thread holds either one lock or all of them, and takes all in order, the main one
 * first. So it never waits for a lock while it holds any but those before it. What is changed only under all
 * the locks may be read under any one.
 *
 * A lock is mostly used by one thread, so it is biased: its favourite thread enters with plain stores.
 * Another thread takes the mutex and then revokes the bias, using membarrier(2) in place of the fence that
 * the favourite leaves out. A thread that has had the mutex to itself for a long run becomes the favourite.
 */
#pragma once

#include "base/debug.h"
#include "base/list.h"

enum { MOST_LOCKS = 8, MOST_FAVOURITES = 16 };

/* An MPI call. Reports take its name and place from here. */
struct call {
    const char *name; /* "MPI_Send" */
    const void *site; /* the return address in the program */
};

/* Each thread that has ever been the favourite keeps a record of its own. One that has lost the bias without
 * noticing may still write `is_inside`, and must not disturb its successor. */
struct favourite {
    _Atomic(void *) thread;
    atomic_bool is_inside;
};

struct lock {
    /* Seldom written, so other threads can read this line cheaply. */
    _Alignas(CACHE_PAIR) _Atomic(struct favourite *) bias; /* a record with no thread while there is none */
    _Atomic(struct favourite *) biased_holder;             /* who may be inside without the mutex, or NULL */
    _Atomic(void *) favourite_thread;                      /* as `bias` has it; only a hint */

    _Alignas(CACHE_PAIR) struct call call; /* of the holder, or else of the last one */
    atomic_int contenders;
    _Atomic uint32_t mutex;
    _Atomic(void *) mutex_holder;
    struct list sleepers; /* see wait.h */
    bool is_with_all;     /* its holder has all the locks */
    void *last_holder;    /* of the mutex, who is `run_left` uses short of the bias */
    int run_left;
    struct favourite favourites[MOST_FAVOURITES];
};

extern INTERNAL struct lock locks[MOST_LOCKS];
#define MAIN_LOCK (&locks[0])

/* A bit for each lock that has been added. It changes under all of them. */
extern INTERNAL _Atomic unsigned locks_in_use;

static inline bool locks_are_several(void) {
    return unlikely(atomic_load_explicit(&locks_in_use, memory_order_relaxed) != 1);
}

/* The caller holds all the locks, and then holds this one too. */
void lock_add(int index);

/* ---- One lock ---- */

static inline void *thread_self(void) { return __builtin_thread_pointer(); }

void lock_acquire_mutex(struct lock *lock);
void lock_release_mutex(struct lock *lock);

static ALWAYS_INLINE bool lock_acquire_biased(struct lock *lock) {
    struct favourite *favourite = atomic_load_explicit(&lock->bias, memory_order_relaxed);
    if (unlikely(atomic_load_explicit(&favourite->thread, memory_order_relaxed) != thread_self()))
        return false;
    atomic_store_explicit(&favourite->is_inside, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    if (likely(atomic_load_explicit(&lock->bias, memory_order_acquire) == favourite)) return true;
    atomic_store_explicit(&favourite->is_inside, false, memory_order_release);
    return false;
}

static ALWAYS_INLINE void lock_acquire(struct lock *lock, struct call call) {
    if (!lock_acquire_biased(lock)) lock_acquire_mutex(lock);
    lock->call = call;
}

/* Never waits for the holder. */
bool lock_try_acquire(struct lock *lock, struct call call);

static ALWAYS_INLINE void lock_release(struct lock *lock) {
    struct favourite *holder = atomic_load_explicit(&lock->biased_holder, memory_order_relaxed);
    if (likely(holder))
        atomic_store_explicit(&holder->is_inside, false, memory_order_release);
    else
        lock_release_mutex(lock);
}

/* Whether the holder should step aside rather than go on spinning. */
static inline bool lock_is_wanted(const struct lock *lock) {
    return atomic_load_explicit(&lock->contenders, memory_order_relaxed) > 0;
}

/* By this thread. */
bool lock_is_held(const struct lock *lock);

/* The first lock that this thread holds, or NULL. */
struct lock *lock_held(void);

/* For a call that any lock will do for: one that is biased to this thread, or else the main one. */
struct lock *lock_cheapest(void);

/* ---- All of them ---- */

void locks_acquire_all(struct call call);
void locks_release_all(void);

bool locks_any_is_wanted(void);

/* As lock_is_wanted, for a holder of `lock` that may have all the others too. */
static inline bool locks_held_are_wanted(const struct lock *lock) {
    return unlikely(lock->is_with_all) ? locks_any_is_wanted() : lock_is_wanted(lock);
}

/* These bracket work that needs all the locks, in a thread that may hold only one. Unless that is the main
 * lock it is released first, so other calls may run meanwhile. */
struct lock *locks_widen(void);
void locks_narrow(struct lock *widened);

/* ---- Threads ---- */

/* Whether only one of the program's threads has ever taken a lock. The library's own thread says which it is.
 */
bool locks_have_one_caller(void);
void locks_note_own_thread(void *thread);
bool locks_is_own_thread(void);

/* The first revocation of a bias needs this, which takes some 20 ms unless the process has a single thread.
 * It is best done beforehand, with no lock held. */
void locks_prepare_revocation(void);

/* In a child of fork(), frees the locks that were held or wanted by threads that the child does not have. */
void locks_reset_after_fork(void);

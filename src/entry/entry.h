/* What the generated entry points are made of. Each one enters, checks its arguments, makes one call into the
 * core, and leaves. One flag, `entry_is_slow`, sends them down the slow path. */
#pragma once

#include "diagnose/diagnose.h"
#include "entry/check.h"

#define ENTRY_HOT __attribute__((hot))
#define ENTRY_COMPACT __attribute__((cold))

/* Set while MPI is not running, while src/diagnose wants to see calls, and in a child of fork(). */
extern INTERNAL atomic_bool entry_is_slow;

void entry_take_slow_path(void);

/* ---- Which lock a call takes ----
 * The spec names one of these for each function. They run before any argument has been checked, and with no
 * lock. */

#define ALL_LOCKS ((struct lock *)NULL)

static ALWAYS_INLINE struct lock *entry_any_lock(void) {
    return locks_are_several() ? lock_cheapest() : MAIN_LOCK;
}

/* A bad handle is reported under the main lock. */
static ALWAYS_INLINE struct lock *entry_lock_of(enum handle_kind kind, uint32_t handle) {
    const struct object *object = locks_are_several() ? handle_find(kind, handle) : NULL;
    return object ? &locks[object->lock] : MAIN_LOCK;
}

struct lock *entry_lock_shared_by(int count, const MPI_Request *requests);

/* ALL_LOCKS for requests of several VCIs. */
static ALWAYS_INLINE struct lock *entry_lock_of_requests(int count, const MPI_Request *requests) {
    return locks_are_several() ? entry_lock_shared_by(count, requests) : MAIN_LOCK;
}

/* ---- Entering and leaving ---- */

void entry_acquire_all(struct call call);

/* Returns whether the entry point must call entry_enter_slowly. */
static ALWAYS_INLINE bool entry_enter(struct lock *lock, const char *name, const void *site) {
    if (lock == ALL_LOCKS)
        entry_acquire_all((struct call){name, site});
    else
        lock_acquire(lock, (struct call){name, site});
    return atomic_load_explicit(&entry_is_slow, memory_order_relaxed);
}

/* Unless it returns NULL, the entry point fills in the facts and calls diagnose_enter. */
struct call_facts *entry_enter_slowly(unsigned traits);
COLD void entry_leave_slowly(int error);

/* For a program built with mpicc --check, before a call. It takes no lock after the first time. */
void *entry_declare_buffer(const char *call, const void *buffer, MPI_Aint size, int c_type);

static ALWAYS_INLINE int entry_leave_returning(struct lock *lock, int error) {
    if (unlikely(atomic_load_explicit(&entry_is_slow, memory_order_relaxed))) entry_leave_slowly(error);
    if (lock == ALL_LOCKS)
        locks_release_all();
    else
        lock_release(lock);
    return error;
}

static ALWAYS_INLINE int entry_leave(struct lock *lock, int error, struct object *owner) {
    if (unlikely(error)) error = error_raise(error, owner);
    return entry_leave_returning(lock, error);
}

/* A result that does not fit the function's int. */
static inline int narrow_count(int64_t value) { return value == (int)value ? (int)value : MPI_UNDEFINED; }

/* What the generated entry points are made of. Each one enters, checks its arguments, makes one call into the
 * core, and leaves. One flag, `entry_detour`, takes them off the short path. */
#pragma once

#include "diagnose/diagnose.h"
#include "entry/check.h"

#define ENTRY_HOT __attribute__((hot))
#define ENTRY_COMPACT __attribute__((cold))

/* Set while MPI is not running, while src/diagnose wants to see calls, and in a child of fork(). */
extern INTERNAL bool entry_detour;

void entry_take_detour(void);

/* Returns whether the entry point must call entry_enter_by_detour. */
static ALWAYS_INLINE bool entry_enter(const char *name, const void *site) {
    lock_acquire();
    current_call = (struct call){name, site};
    return entry_detour;
}

COLD void entry_enter_by_detour(unsigned traits, const void *buffer, int64_t count, uint32_t type,
                                const void *result, enum handle_kind result_kind);
COLD int entry_leave_by_detour(int error);

static inline int entry_leave_returning(int error) {
    if (unlikely(entry_detour)) return entry_leave_by_detour(error);
    lock_release();
    return error;
}

static inline int entry_leave(int error, struct object *owner) {
    if (unlikely(error)) error = error_raise(error, owner);
    return entry_leave_returning(error);
}

/* A result that does not fit the function's int. */
static inline int narrow_count(int64_t value) { return value == (int)value ? (int)value : MPI_UNDEFINED; }

/* What the generated entry points are made of. Each one enters, checks its arguments, makes one call into the
 * core, and leaves. One flag, `entry_detour`, takes them off the short path. */
#pragma once

#include "entry/check.h"

#define ENTRY_HOT __attribute__((hot))
#define ENTRY_COMPACT __attribute__((cold))

/* Set while MPI is not running. */
extern bool entry_detour;

COLD void entry_enter_by_detour(bool anytime);

static ALWAYS_INLINE void entry_begin(const char *name, const void *site, bool anytime) {
    lock_acquire();
    current_call = (struct call){name, site};
    if (unlikely(entry_detour)) entry_enter_by_detour(anytime);
}

static inline void entry_enter(const char *name, const void *site) { entry_begin(name, site, false); }
static inline void entry_enter_anytime(const char *name, const void *site) { entry_begin(name, site, true); }

static inline int entry_leave_returning(int error) {
    lock_release();
    return error;
}

static inline int entry_leave(int error, struct object *owner) {
    if (unlikely(error)) error = error_raise(error, owner);
    return entry_leave_returning(error);
}

/* A result that does not fit the function's int. */
static inline int narrow_count(int64_t value) { return value == (int)value ? (int)value : MPI_UNDEFINED; }

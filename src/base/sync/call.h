/* The MPI call that holds the library's lock. Reports take the call's name and place from here. */
#pragma once

#include "base/sync/lock.h"

struct call {
    const char *name; /* "MPI_Send" */
    const void *site; /* the return address in the program */
};

extern INTERNAL struct call current_call;

/* Brackets the program's own code, or a sleep: other calls may run meanwhile, and change any state. */
static inline struct call call_pause(void) {
    struct call paused = current_call;
    lock_release();
    return paused;
}

static inline void call_resume(struct call paused) {
    lock_acquire();
    current_call = paused;
}

/* The library that mpiexec preloads into replicas, for what seccomp cannot see: clocks, which a process reads
 * without a system call, and which thread is which. Files do not depend on it.
 *
 * It replaces functions of the C library, and asks the proxy (see ../protocol.h) for the values that all
 * replicas get. It does so only for the program. Weft, the network's libraries and language runtimes read
 * clocks for timeouts of their own, a different number of times in each replica. */
#pragma once

#include <dlfcn.h>

#include "base/base.h"
#include "base/preload.h"

#define PER_THREAD _Thread_local __attribute__((tls_model("initial-exec")))
#define CALLER __builtin_return_address(0)

/* Declares replaced_NAME, which programs get in place of the C library's NAME. */
#define REPLACE(name) EXPORT __typeof__(name) replaced_##name __asm__(#name)

/* The C library's own. */
#define NEXT(name)                                                                                           \
    __extension__({                                                                                          \
        static void *_Atomic found;                                                                          \
        if (!found) found = next_function(#name);                                                            \
        (__typeof__(&(name)))found;                                                                          \
    })

void *next_function(const char *name);

/* Returns 0 or an errno value, and leaves errno alone. */
int ask_proxy(enum preload_kind kind, uint64_t name, const void *address, int64_t number);

extern struct preloaded weft_preloaded;
extern PER_THREAD uint64_t thread_name; /* 0 if nothing is to agree in this thread */

static inline uint64_t name_mix(uint64_t name, uint64_t value) {
    name = (name ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return (name ^ name >> 31) | 1;
}

/* ---- callers.c ---- */

enum caller_kind {
    CALLER_PROGRAM,
    CALLER_RUNTIME, /* its clocks are its own, but its threads run the program */
    CALLER_JVM,     /* the same, but for the clocks that Java code reads through it */
    CALLER_LIBRARY, /* MPI and what it uses. Nothing that they do agrees. */
};

enum caller_kind caller_kind(const void *address);
const char *caller_file(const void *address);

/* Names the place in the program that has called from `address`, the same in all replicas. Gives 0 if that
 * call is not to agree. */
uint64_t caller_place(const void *address);

/* ---- clocks.c ---- */

int64_t agreed_monotonic_clock(void);

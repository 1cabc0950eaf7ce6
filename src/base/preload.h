/* What the library that mpiexec preloads into replicas (launcher/replica/preload) says to its proxy, and what
 * it offers to Weft itself. */
#pragma once

#include <stdint.h>

/* Each is ioctl(PRELOAD_FD, kind, &question), which fails with EBADF where there is no proxy. */
enum { PRELOAD_FD = -1, PRELOAD_MOST_BYTES = 512 };
enum preload_kind {
    PRELOAD_NAME_THREAD = 0x57460000, /* `name` is the same in all replicas */
    PRELOAD_NAME_PROCESS,             /* in a child of fork */
    PRELOAD_EXEMPT,                   /* the thread's next system call is its own */
    PRELOAD_CHANGE_FOLDER,            /* to the path at `address`, or else to descriptor `number` */
    PRELOAD_CLOCK,                    /* stores clock `number` at `address`, as int64_t nanoseconds */
    PRELOAD_VALUE,                    /* replaces `number` bytes at `address` by the first replica's */
};

struct preload_question {
    uint64_t name, address; /* for a clock or value, `name` stands for the place in the program that asks */
    int64_t number;
};

struct preloaded {
    /* The same in all replicas. It is 0 if there is no proxy, or the program has not started this thread. */
    uint64_t (*thread_name)(void);

    /* The monotonic clock, as this thread reads it in all replicas. */
    int64_t (*clock)(void);

    /* What the program has used that replicas do not agree on. */
    const char *_Atomic pid_user; /* the file whose code last asked for the process id, or NULL */
    _Atomic int threads;          /* that it has started */
};

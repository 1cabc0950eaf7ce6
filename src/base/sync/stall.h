/* A wait in which nothing has happened for a long time is a stall. src/diagnose looks into those. */
#pragma once

#include "base/sync/wait.h"

enum { STALL_NS = 100 * MILLISECOND };

/* If set, it takes the place of each sleep of a stalled wait. It may call wait_sleep, or return at once. */
extern void (*stall_handler)(struct wait *wait, int64_t nanoseconds);

/* Releases the lock, and sleeps until the doorbell rings or the time is up. */
void wait_sleep(struct wait *wait, int64_t nanoseconds);

/* How many threads have released the lock in order to yield or sleep. */
extern int wait_resting_threads;

/* The library's own threads. The program's signals never go to them, and a stalled rank does not take them
 * for threads that may yet call MPI. */
#pragma once

#include <pthread.h>
#include <signal.h>

#include "base/base.h"

/* `name` is "weft-" and at most ten more letters. Returns 0 or an errno value. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

/* Counts the rest of this process's threads, up to `most`, but for those that are parked. Returns -1 if it
 * cannot.
 *
 * A thread is parked if it sleeps with no time limit, and only another thread of the process can wake it, as
 * an idle worker of OpenMP or OpenBLAS does. Threads are looked at one by one, so they are known to have been
 * parked all at once only if two calls add the same to `switches`. */
int thread_count_unparked(int most, uint32_t *switches);

/* These bracket a call of another library that may start threads, which inherit the mask. */
sigset_t signals_block(void);
void signals_restore(const sigset_t *before);

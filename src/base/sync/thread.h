/* The library's own threads. The program's signals never go to them, and a stalled rank does not take them
 * for threads that may yet call MPI. */
#pragma once

#include <pthread.h>
#include <signal.h>

#include "base/base.h"

/* `name` is "weft-" and at most ten more letters. Returns 0 or an errno value. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

/* Counts the rest of this process's threads, up to `most`. Returns -1 if it cannot. */
int thread_count_programs(int most);

/* These bracket a call of another library that may start threads, which inherit the full mask. */
sigset_t signals_block(void);
void signals_restore(const sigset_t *before);

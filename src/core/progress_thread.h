/* The progress thread is a thread that makes progress while the program computes, for those who serve other
 * nodes.
 *
 * It takes the library's lock like any other thread, moves messages, and runs the tasks that are marked
 * `suits_any_thread`. The other tasks may call the program's code, so they wait for the program. */
#pragma once

#include "base/sync/thread.h"
#include "core/progress.h"

/* The progress thread works while it has been hired more often than dismissed. The first call starts it. */
int progress_thread_hold(void);
void progress_thread_release(void);

/* Ends the thread, and releases the lock meanwhile. */
void progress_thread_finish(void);

/* As thread_start, with an error for the program. */
int server_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

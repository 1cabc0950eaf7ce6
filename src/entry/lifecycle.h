/* Starting and stopping, in three nested stages.
 *
 * The library is prepared by the first call of any kind: that predefines objects and touches nothing outside
 * the process. The runtime is the connection to the other ranks, and runs while it has users. The world
 * model, from MPI_Init to MPI_Finalize, is one such user, and adds MPI_COMM_WORLD and MPI_COMM_SELF. */
#pragma once

#include "abi/abi.h"

/* Does nothing after the first time. */
void library_prepare(void);

int runtime_acquire(void);
int runtime_release(void);

/* Ends the job, with a report on the present call, unless the runtime is running. */
void runtime_require(void);

enum world_phase { WORLD_UNBORN, WORLD_RUNNING, WORLD_FINALIZING, WORLD_FINALIZED };

struct world {
    enum world_phase phase;
    int thread_level;
    void *main_thread;
};

extern struct world world;

/* `provided` may be NULL. */
int world_init(int thread_level, int *provided);
int world_finalize(void);
int world_abort(int code);

static inline bool world_is_main_thread(void) { return world.main_thread == __builtin_thread_pointer(); }

/* "MPI_THREAD_SINGLE" and so on, or NULL for what is no level. */
const char *thread_level_name(int level);

/* Starting and stopping, in three nested stages.
 *
 * The library is prepared by the first call of any kind: that predefines objects and touches nothing outside
 * the process. The runtime is the connection to the other ranks, and starts with its first user. The users
 * are the sessions, and the world model, which lasts from MPI_Init to MPI_Finalize and adds MPI_COMM_WORLD
 * and MPI_COMM_SELF.
 *
 * A new session may start at any time, even after MPI_Finalize, and a quicker rank's messages for it may be
 * here already. So a runtime without users only rests: it counts as finalised, and is freed when the process
 * exits. */
#pragma once

#include "comm/session.h"

/* Does nothing after the first time. */
void library_prepare(void);

/* Ends the job, with a report on the present call, unless the runtime has a user. */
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

/* `info` may be NULL. */
int session_init(const struct info *info, struct errhandler *errhandler, struct session **session);
int session_finalize(struct session **session);

/* The MPIR process acquisition interface, through which parallel debuggers find a job's processes.
 *
 * A debugger looks at the process that the user started, but the supervisor is the one that learns of the
 * ranks. So the table is in memory that the two share, and the supervisor says with SIGCHLD, at which no
 * debugger stops, that it is complete. */
#pragma once

#include "launcher/cli/options.h"

/* Before guard_fork. If a debugger has started mpiexec, the ranks are made to wait in MPI_Init. */
void debugger_setup(struct options *options, int processes);

/* In the supervisor. `host` is NULL for this machine. A later call for the same process replaces the pid. */
void debugger_note_process(int number, int pid, const char *host);

/* In the user's process, on each SIGCHLD. Returns true once a debugger has seen the table, and the ranks are
 * to go on. */
bool debugger_publish(void);

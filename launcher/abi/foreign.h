/* Ends a job whose program uses an MPI library that cannot join it. */
#pragma once

#include "launcher/node/node.h"

/* Before the ranks start: prepares to hear from Open MPI, and sets the variables that make it speak. */
void foreign_watch(struct job *job);
void foreign_environment(struct job *job, struct environment *environment);

/* These end the job if the program uses another MPI. The first returns whether a later look may yet show
 * that. */
bool foreign_check_running(struct job *job);
void foreign_check_ended(struct job *job);

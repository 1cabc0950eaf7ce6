/* The allocation of the batch system that mpiexec runs under: Slurm, PBS, LSF or Grid Engine. */
#pragma once

#include "launcher/cli/hostlist.h"

/* How a host's agent is started. */
enum launch_method {
    LAUNCH_DIRECTLY,
    LAUNCH_BY_AGENT, /* the user's launch agent, or else the remote shell */
    LAUNCH_BY_SRUN,  /* this and the rest are batch systems' starters */
    LAUNCH_BY_TMRSH,
    LAUNCH_BY_PBSDSH,
    LAUNCH_BY_BLAUNCH,
    LAUNCH_BY_QRSH,
};

/* The secret that PBS gives to each of a job's processes, on every host. */
#define PBS_COOKIE_VARIABLE "PBS_JOBCOOKIE"

struct allocation {
    struct hostlist hosts; /* empty outside a batch job */
    enum launch_method method;
    const char *starter; /* the program of that method; NULL if it is LAUNCH_BY_AGENT */
};

/* Exits if the batch system's list is malformed. */
struct allocation batch_allocation(void);

/* A rank, or one of several tasks that a batch system has started, has its place already. An mpiexec that it
 * starts stays there. */
bool batch_is_placed_already(void);

/* The value of an environment variable, or NULL if it is unset or empty. */
const char *variable(const char *name);

/* Decides on which host each process runs. */
#pragma once

#include "boot/job.h"
#include "launcher/cli/options.h"

/* How a host's agent is started. */
enum route { ROUTE_DIRECT, ROUTE_LAUNCH_AGENT, ROUTE_SRUN };

struct layout {
    struct job_plan plan;
    enum route *routes; /* of the nodes; NULL if the job needs no agents */
};

/* Also gives each program that has no -n its number of ranks. Exits if the job does not fit. */
struct layout layout_choose(struct options *options);

/* Decides on which host each process runs. */
#pragma once

#include "boot/job.h"
#include "launcher/cli/batch.h"
#include "launcher/cli/options.h"

struct job_layout {
    struct job_plan plan;
    enum launch_method *methods; /* of the nodes; NULL if the job needs no agents */
    const char *starter;         /* the batch system's program, if a method needs it */
};

/* Also gives each program that has no -n its number of ranks. Exits if the job does not fit. */
struct job_layout layout_choose(struct options *options);

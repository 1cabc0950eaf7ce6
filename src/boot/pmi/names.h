/* A job's published names under another launcher, which keeps them in its own name service. */
#pragma once

#include "boot/job.h"

/* Answers as Weft's mpiexec would. If the launcher has no name service, publishing succeeds, and nothing is
 * found. Returns NULL, or why the launcher cannot be asked. */
const char *names_ask_external(struct name_request *request);

/* Runs on Weft a program that was built against another MPI library.
 *
 * A search path cannot do that, since an RPATH comes before it; nor can a preloaded library, which dlopen
 * gets round. So the ranks get a module (audit/audit.c) that the dynamic loader asks about every library's
 * name. */
#pragma once

#include "launcher/node/node.h"

/* Exits if the ABI that the user asked for is not installed. These do nothing if `abi` is NULL. */
void redirect_check(const char *abi);

void redirect_environment(const char *abi, struct environment *environment);

/* Ends a job that was to be redirected. `library` is NULL if the rank has none that can be named. */
void redirect_fail(const struct rank *rank, const char *library);

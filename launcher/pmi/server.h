/* Serves PMI-1 (base/pmi_wire.h), so that a program which is not redirected runs as one job on its own MPI
 * library.
 *
 * The server keeps such a rank's state in the control block up to date, so its exit is treated like any other
 * rank's. A rank that uses Weft never touches its socket. */
#pragma once

#include "launcher/node/node.h"

/* Names a new socket in the rank's environment, and returns the end that it inherits; or -1 and errno. */
int pmi_open(struct rank *rank, struct environment *environment);

/* Acts on what a rank sent just before it ended. */
void pmi_drain(const struct rank *rank);

/* Fails a job in which some ranks use Weft and others do not, since they would never meet. */
void pmi_check_mixture(const struct job *job);

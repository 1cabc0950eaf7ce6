/* The parts of the machine that a process is confined to, and splitting communicators by them.
 *
 * The parts have hwloc's names, which is what programs pass, but come straight from Linux and only on
 * request. */
#pragma once

#include "comm/comm.h"

/* An unguided split notes in `info` which kind of part it has split by. */
int comm_split_type(struct comm *comm, int type, int key, struct info *info, struct comm **part);

/* For each kind of part, whether this process is confined to one. */
int hardware_describe(struct info **info);

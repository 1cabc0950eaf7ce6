/* What the launcher of a spawned job and the rank that has started it both know. */
#pragma once

/* The port that the new job is to connect to. */
#define PARENT_VARIABLE "WEFT_JOB_PARENT"

/* Under ULFM: the status of a spawned job all of whose ranks have died, which is no failure of its parents.
 * A shell gives the same for SIGKILL. */
enum { JOB_STATUS_LOST = 137 };

/* Reading and writing another process's private memory, whatever that process is doing.
 *
 * The kernel copies long runs where it is allowed to. The rest is done by the target's helper thread, which
 * sleeps until an origin leaves an order on its desk in shared memory. The helper only copies: it touches none of
 * the library's state and takes no lock. So an origin waits for it as for a system call, keeping the library's
 * lock, and is never taken for a rank that cannot continue. */
#pragma once

#include "rma/rma.h"

/* Starts this process's helper unless it is running, and gives the address of its desk. */
int helper_start(struct region_address *desk);

enum remote_action { REMOTE_READ, REMOTE_WRITE };

/* Moves the packed bytes [offset, offset + bytes) of `there`, whose base is an address in the target. */
int remote_move(struct win *win, int rank, const struct buffer *there, int64_t offset, int64_t bytes,
                char *packed, enum remote_action action);

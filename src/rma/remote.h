/* Reading and changing another process's private memory, whatever that process is doing.
 *
 * There are two ways: a copy by the kernel, where that is allowed, and an order on the owner's desk. The
 * kernel is better for long runs, and for a few short ones while the owner computes. Nothing here releases
 * the lock. */
#pragma once

#include "rma/access.h"
#include "rma/desk.h"

/* Reads or writes the packed bytes [offset, offset + bytes) of `there`, whose base is an address in the
 * target. */
int remote_move(struct win *win, int rank, const struct buffer *there, int64_t offset, int64_t bytes,
                char *packed, enum order_action action);

/* Does the start of a long operation that fetches nothing, with both processes at work: this one fills one
 * half of the desk while the owner empties the other. Stops when the owner does not keep up, or at once if
 * another way is faster, and gives the number of packed bytes in `done`. */
int remote_stream(const struct access *access, int64_t *done);

enum { SHORTEST_STREAM = 16 * KIB, LARGEST_UPDATE = DESK_BYTES / 2 };

/* Has the target do the update, unless reading and writing back would be faster; `done` says which. The
 * caller holds the target's guard. */
int remote_update(struct win *win, int rank, const struct update *update, bool *done);

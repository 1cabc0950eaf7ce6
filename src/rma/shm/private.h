/* Reading and changing the private memory of another process on this node, whatever that process is doing.
 * There are two ways: a single copy by the kernel, where that is allowed, and a request in the owner's
 * mailbox. The kernel is better for long runs, and for a few short ones while the owner computes. Nothing
 * here releases the main lock. */
#pragma once

#include "rma/access.h"
#include "rma/shm/mailbox.h"

/* Reads or writes the packed bytes [offset, offset + bytes) of `there`, whose base is an address in the
 * target. */
int private_move(struct win *win, int rank, const struct buffer *there, int64_t offset, int64_t bytes,
                 char *packed, enum mailbox_action action);

/* Writes runs whose offsets are addresses in the target. They and their data must fit in a mailbox. */
int private_scatter(struct win *win, int rank, const struct series *runs, int count, char *packed, int bytes);

/* Does the start of a long operation that fetches nothing, with both processes at work: this one fills one
 * half of the mailbox while the owner empties the other. Stops when the owner does not keep up, or at once if
 * another way is faster, and gives the number of packed bytes in `done`. */
int private_pipeline(const struct access *access, int64_t *done);

enum { SHORTEST_PIPELINE = 16 * KIB, LARGEST_UPDATE = MAILBOX_BYTES / 2 };

/* Has the target do the update, unless reading and writing back would be faster; `done` says which. The
 * caller holds the target's accumulate lock. */
int private_update(struct win *win, int rank, const struct update *update, bool *done);

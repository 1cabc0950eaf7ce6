/* Puts and gets by RDMA, for contiguous data in windows that are not dynamic. All else, and whatever the
 * transport refuses, goes in batches (am/remote.h). So accumulations and locks stay with the target, and a
 * window has one atomic domain.
 *
 * An access by RDMA takes the place of a batch in its channel, so flushes and requests wait for it as for any
 * other. It keeps no order with batches, which needs two rules. It starts only while the channel has no other
 * kind of batch, since one might be asking for the lock. And the step that ends an epoch waits for it. */
#pragma once

#include "rma/am/remote.h"

/* Collective, for a window whose ranks all have RDMA. A rank that cannot expose its memory gets batches. */
int direct_expose(struct win *win, struct team *team);
void direct_conceal(struct win_remote *remote);

/* Sets `is_started` unless the put or get must go in batches. */
int direct_try(struct rma_channel *channel, const struct access *access, int64_t bytes, bool *is_started);

/* Small puts to another process's private memory take a round trip through its mailbox each. In an epoch of a
 * fence or of MPI_Win_start nobody may look before the epoch ends, so a burst of them is collected for each
 * target, and goes as one request. */
#pragma once

#include "rma/access.h"

/* For a put that has been checked and located. `is_deferred` says whether it has been taken. If not, all that
 * was deferred for that target has been done. */
int deferred_offer(const struct access *access, bool *is_deferred);

/* The fast path for a plain put that continues a burst. Returns false, having done nothing, for any other. */
bool deferred_join(const struct buffer *origin, const struct place *place);

int deferred_finish_all(struct win *win);
static inline int deferred_finish(struct win *win) {
    win->small_puts = 0;
    return likely(list_is_empty(&win->deferred)) ? MPI_SUCCESS : deferred_finish_all(win);
}

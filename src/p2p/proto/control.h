/* Notices: short messages between the libraries of two processes, which need no receive and no communicator.
 * A peer's notices arrive in order, and flow control never holds them back. */
#pragma once

#include "boot/boot.h"

/* Gets each notice, in memory that it must free. It may send, but never waits or polls. */
extern void (*notice_handler)(peer_id from, void *notice, size_t bytes);

/* Copies the notice. Returns whether it will arrive even if this process dies now. */
bool notice_send(peer_id to, const void *notice, size_t bytes);

/* Frees the notices that have arrived only in part. */
void notices_finish(void);

/* Control messages: short messages between the libraries of two processes, which need no receive and no
 * communicator. A peer's control messages arrive in order, and flow control never holds them back. They use
 * the main VCI, and each is given to hooks.control_message. */
#pragma once

#include "boot/boot.h"

/* Copies the control message. Returns whether it will arrive even if this process dies now. */
bool control_send(peer_id to, const void *message, size_t bytes);

/* Frees the control messages that have arrived only in part. */
void control_finish(void);

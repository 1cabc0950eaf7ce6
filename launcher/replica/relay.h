/* Carries a proxy's connection to the server in frames, through its agent's channel. A connection has one
 * request or reply under way, so nothing piles up. An empty frame ends it. */
#pragma once

#include "launcher/cluster/frame.h"

/* Gives the socket for this side's thread. Returns NULL, with errno set, if it cannot. */
struct relay *relay_open(int number, void (*send)(struct agent_frame frame), int *socket);

/* Returns false if the other side has sent more than it may. */
bool relay_take(struct relay *relay, const struct agent_frame *frame);

/* PBS's starters carry neither stdin nor stdout. An agent that they start connects to the root over TCP
 * instead, and the connection then takes the place of both pipes.
 *
 * The agent first sends the job's cookie, which PBS puts in the environment of the job's processes and on no
 * command line. The root says nothing to a caller that does not know it. */
#pragma once

#include "launcher/buffer.h"
#include "launcher/loop.h"

struct callback {
    struct watch listener, caller;
    struct byte_queue heard;
    int pipes[2]; /* the descriptors that the connection is to replace; the root sets them */
};

/* Listens on `address`, or with NULL on all of this machine's. Returns the port, or -1 and errno. */
int callback_listen(struct callback *callback, const char *address);

/* Stops listening, if it has begun. */
void callback_cancel(struct callback *callback);

/* In an agent: makes the connection its stdin and stdout, or exits. */
void callback_connect(const char *host, const char *port);

/* A gate is a port that other hosts can reach: a TCP socket, whose name is "weft-gate:HOST:NUMBER/KEY".
 *
 * Whoever has been given the name belongs. The caller shows the first half of the key and the owner then the
 * second, before anything else is said. So the key must never be printed or put on a command line. */
#pragma once

#include "dynamic/socket.h"

enum { PORT_NAME_ROOM = 256 };

bool gate_is_named(const char *name);

/* How much of any port's name a message may show. */
int port_shown_length(const char *name);

/* Listens on the interface that the network uses or, if that has not been started, on the best one with an IP
 * address. */
int gate_open(char name[PORT_NAME_ROOM], int *listener);

/* As socket_accept, with EACCES for a caller that does not show the key promptly. */
int gate_accept(const char *name, int listener);

/* Returns once the owner has accepted. Gives 0 or an errno value: EINVAL for a malformed name, ENXIO for an
 * unknown host, and EHOSTUNREACH for a silent one. */
int gate_call(const char *name, int64_t deadline, int *fd);

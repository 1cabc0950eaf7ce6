/* Meetings, and the ports that lead to them. */
#pragma once

#include "dynamic/dynamic.h"
#include "dynamic/gate.h"

/* Collective over `comm`, and over the group at the other end of the root's socket. The root brings either
 * the socket, which is closed here, or the `error` that kept it from getting one. Any failure is everybody's,
 * and has `error_class`. */
int meet_by_socket(struct comm *comm, int root, int fd, int error, int error_class, struct comm **joined);

/* Opens a gate, which starts the network, or else a port for this machine alone. */
int port_create(bool is_gate, char name[PORT_NAME_ROOM]);

/* Asked now and then during a wait for a caller; an error ends the wait. */
typedef int port_doubt(void *subject);

/* Both give a socket whose other end is about to come to the meeting too. `doubt` may be NULL. */
int port_take_call(const char *name, port_doubt *doubt, void *subject, int *fd);
int port_call(const char *name, int64_t deadline, int *fd);

/* Sessions and their process sets.
 *
 * A session is only a user of the one runtime (entry/lifecycle.h), with a handler and a send buffer of its
 * own. Groups remember the session that they derive from, and so do the communicators over them. */
#pragma once

#include "base/list.h"
#include "comm/group.h"
#include "object/info.h"

struct session {
    struct object object;
    struct send_buffer *send_buffer;
    struct list comms;
    const char *thread_level; /* its name */
};

/* A call that has no object yet raises its errors on the handler that it is given, if that is of any use. */
struct object *handler_for_new(enum handle_kind kind, MPI_Errhandler handle);

int session_create(const char *thread_level, struct errhandler *errhandler, struct session **session);

/* Waits until the session's messages need this process no more, and frees the handle. It waits for no other
 * process to do the same. The failure of a buffered message is returned after all that. */
int session_free(struct session **session);

int session_get_hints(const struct session *session, struct info **info);

/* mpi://WORLD and mpi://SELF. */
enum { PSET_WORLD, PSET_SELF, PSET_COUNT };

int pset_get_name(int n, int *room, char *name);
int pset_describe(const char *name, struct info **info);
int pset_get_group(struct session *session, const char *name, struct group **group);

/* For a split: the same number in all processes of the set that this one knows by the name, and in no others.
 * MPI_UNDEFINED if it knows none. */
int64_t pset_colour(const char *name);

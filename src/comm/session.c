#include "comm/session.h"

#include <strings.h>

#include "comm/comm.h"
#include "object/error.h"
#include "p2p/calls.h"
#include "p2p/quiesce.h"

static void session_destroy(struct object *object) { free(object); }

static const struct object_class session_class = {HANDLE_SESSION, session_destroy};

struct object *handler_for_new(enum handle_kind kind, MPI_Errhandler handle) {
    void *errhandler = handle_find(HANDLE_ERRHANDLER, handle_decode_errhandler(handle));
    return errhandler && check_errhandler("errhandler", errhandler, kind) == MPI_SUCCESS ? errhandler : NULL;
}

int session_create(const char *thread_level, struct errhandler *errhandler, struct session **session) {
    *session = object_create(&session_class, sizeof **session);
    if (!*session) return fail_no_memory("a session");
    (*session)->thread_level = thread_level;
    list_init(&(*session)->comms);
    (*session)->object.errhandler = object_retain(errhandler);
    return MPI_SUCCESS;
}

/* A communicator that the program has freed is still there if it has anything under way. */
static int settle_communicators(struct session *session) {
    while (!list_is_empty(&session->comms)) {
        struct comm *comm = object_retain(CONTAINER_OF(session->comms.next, struct comm, in_session));
        list_remove(&comm->in_session);
        list_init(&comm->in_session);
        int error = p2p_quiesce(&comm->team);
        object_release(comm);
        TRY(error);
    }
    return MPI_SUCCESS;
}

int session_free(struct session **session) {
    void *address;
    int64_t size;
    int error = buffered_detach(&(*session)->send_buffer, &address, &size);
    if ((*session)->send_buffer) return error;
    TRY(settle_communicators(*session));
    object_free(&(*session)->object);
    *session = NULL;
    return error;
}

int session_get_hints(const struct session *session, struct info **info) {
    TRY(info_create(info));
    int error = info_set(*info, "thread_level", session->thread_level);
    if (!error) error = info_set_memory_kinds(*info);
    return object_release_on(error, info);
}

/* ---- Process sets ---- */

static const char *const pset_names[PSET_COUNT] = {[PSET_WORLD] = "mpi://WORLD", [PSET_SELF] = "mpi://SELF"};

static int pset_find(const char *name, bool *is_world) {
    *is_world = strcasecmp(name, pset_names[PSET_WORLD]) == 0;
    if (*is_world || strcasecmp(name, pset_names[PSET_SELF]) == 0) return MPI_SUCCESS;
    return fail(MPI_ERR_ARG, "there is no process set \"%.80s\", only %s and %s", name,
                pset_names[PSET_WORLD], pset_names[PSET_SELF]);
}

int pset_get_name(int n, int *room, char *name) {
    if (n < 0 || n >= PSET_COUNT)
        return fail(MPI_ERR_ARG, "n is %d, but the process sets are 0 to %d", n, PSET_COUNT - 1);
    if (*room > 0 && !name)
        return fail(MPI_ERR_ARG, "pset_name is a null pointer, but pset_len is %d", *room);
    if (*room > 0) text_copy(name, (size_t)*room, pset_names[n]);
    *room = (int)strlen(pset_names[n]) + 1;
    return MPI_SUCCESS;
}

int pset_describe(const char *name, struct info **info) {
    bool is_world;
    TRY(pset_find(name, &is_world));
    TRY(info_create(info));
    return object_release_on(info_set_number(*info, "mpi_size", is_world ? boot.size : 1), info);
}

int pset_get_group(struct session *session, const char *name, struct group **group) {
    bool is_world;
    TRY(pset_find(name, &is_world));
    TRY(is_world ? group_of_world(group) : group_of_stride(boot.self, 1, 1, group));
    (*group)->session = object_retain(session);
    return MPI_SUCCESS;
}

/* Each job has its own mpi://WORLD. */
int64_t pset_colour(const char *name) {
    bool is_world;
    if (pset_find(name, &is_world)) return MPI_UNDEFINED;
    return 2 * (int64_t)(is_world ? map_peer_of_rank(boot.map, 0) : boot.self) + is_world;
}

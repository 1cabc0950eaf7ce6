/* Contexts for communicators that all members of a parent create together, and duplication.
 *
 * A broadcast brings twice as many contexts as the one before. All members take from them in the same order,
 * so a duplicate usually needs no message at all. */
#include <stdio.h>

#include "comm/topology.h"
#include "object/attribute.h"

enum { FIRST_BATCH = 4, LARGEST_BATCH = 1024 };

/* Draws contexts for `count` communicators and tells all members. That takes one broadcast or, where the
 * drawer has two groups to tell, two. */
static int contexts_share(struct comm *comm, int count, uint64_t *first, const struct coll_form *form,
                          const struct coll_form *second_form) {
    const struct buffer *data = BYTES(first, sizeof *first);
    if (comm->remote && group_peer(comm->remote, 0) < group_peer(comm->group, 0))
        return coll_bcast(data, 0, &comm->team, form);
    bool draws = comm->team.rank == 0;
    if (draws) TRY(context_create(count * COMM_CONTEXTS, first));
    TRY(coll_bcast(data, 0, comm_local_team(comm), form));
    return comm->remote ? coll_bcast(data, draws ? MPI_ROOT : MPI_PROC_NULL, &comm->team, second_form)
                        : MPI_SUCCESS;
}

int comm_next_context(struct comm *comm, uint64_t *context) {
    if (unlikely(comm->spare.left == 0)) {
        int batch = (int)min64(max64(2 * (int64_t)comm->spare.batch, FIRST_BATCH), LARGEST_BATCH);
        TRY(contexts_share(comm, batch, &comm->spare.next, COLL_NOW, COLL_NOW));
        comm->spare.left = comm->spare.batch = batch;
    }
    *context = comm->spare.next;
    comm->spare.next += COMM_CONTEXTS;
    comm->spare.left--;
    return MPI_SUCCESS;
}

int comm_dup_bare(struct comm *comm, struct comm **copy) {
    uint64_t context;
    TRY(comm_next_context(comm, &context));
    return comm_assemble(comm->group, comm->remote, context, copy);
}

/* Hints are not inherited: since MPI 4.0 a duplicate has only those that its own call gives. */
static int comm_copy(struct comm *comm, const struct info *info, uint64_t context, struct comm **copy) {
    TRY(comm_derive(comm, comm->group, comm->remote, context, copy));
    (*copy)->topology = comm->topology;
    if (comm->topology) comm->topology->references++;
    if (!info && !comm->object.attributes) return MPI_SUCCESS;
    int error = comm_set_hints(*copy, info);
    if (!error) error = attribute_copy_all(&comm->object, &(*copy)->object);
    return object_release_on(error, copy);
}

int comm_dup(struct comm *comm, const struct info *info, struct comm **copy) {
    uint64_t context;
    object_retain((void *)info);
    int error = comm_next_context(comm, &context);
    if (!error) error = comm_copy(comm, info, context, copy);
    object_release((void *)info);
    return error;
}

/* ---- MPI_Comm_idup ----
 * The copy is made at once, and gets its context when that arrives. */

struct pending_dup {
    struct task task;
    struct request *request, *broadcasts[2];
    struct comm *copy; /* a reference, or NULL if the call has failed */
    uint64_t context;
};

static void pending_dup_describe(const void *subject, char *text, size_t room) {
    snprintf(text, room, "MPI_Comm_idup");
}

static bool pending_dup_finish(struct task *task) {
    struct pending_dup *pending = CONTAINER_OF(task, struct pending_dup, task);
    int error = MPI_SUCCESS;
    for (size_t i = 0; i < LENGTH(pending->broadcasts); i++) {
        int outcome = pending->broadcasts[i] ? request_wait(pending->broadcasts[i], NULL) : MPI_SUCCESS;
        if (outcome) error = outcome;
    }
    struct comm *copy = pending->copy;
    if (copy && !error) comm_regroup(copy, copy->group, copy->remote, pending->context);
    object_release(copy);
    request_complete(pending->request, error);
    free(pending);
    return true;
}

/* With other duplicates perhaps under way, this cannot refill the spare contexts. */
static int pending_dup_start(struct comm *comm, struct pending_dup *pending) {
    if (comm->spare.left > 0) return comm_next_context(comm, &pending->context);
    return contexts_share(comm, 1, &pending->context, COLL_LATER(&pending->broadcasts[0]),
                          COLL_LATER(&pending->broadcasts[1]));
}

int comm_idup(struct comm *comm, const struct info *info, struct comm **copy, struct request **request) {
    static const struct request_class class = {.describe = pending_dup_describe};
    struct pending_dup *pending = calloc(1, sizeof *pending);
    int error = pending ? request_create(&class, &comm->object, NULL, request) : fail_no_memory("a request");
    if (error || !pending) {
        free(pending);
        return error;
    }
    pending->request = *request;
    pending->task.run = pending_dup_finish;
    error = pending_dup_start(comm, pending);
    if (!error) error = comm_copy(comm, info, CONTEXT_NONE, copy);
    if (!error) pending->copy = object_retain(*copy);
    for (size_t i = 0; i < LENGTH(pending->broadcasts); i++)
        if (pending->broadcasts[i]) task_await(&pending->task, pending->broadcasts[i]);
    if (pending->task.awaited == 0) pending_dup_finish(&pending->task);
    return object_release_on(error, request);
}

/* Duplicating communicators. */
#include <stdio.h>

#include "comm/topo/topology.h"
#include "object/attribute.h"

/* Hints are not inherited: since MPI 4.0 a duplicate has only those that its own call gives. */
static int comm_copy(struct comm *comm, const struct info *info, struct comm **copy) {
    *copy = NULL;
    TRY(comm_derive(comm, comm->group, comm->remote, CONTEXT_NONE, copy));
    (*copy)->topology = comm->topology;
    if (comm->topology) comm->topology->references++;
    if (!info && !comm->object.attributes) return MPI_SUCCESS;
    int error = comm_set_hints(*copy, info);
    if (!error) error = attribute_copy_all(&comm->object, &(*copy)->object);
    return object_release_on(error, copy);
}

int comm_dup(struct comm *comm, const struct info *info, struct comm **copy) {
    object_retain(comm);
    int error = comm_conclude(comm, comm_copy(comm, info, copy), copy);
    object_release(comm);
    return error;
}

/* ---- MPI_Comm_idup ----
 * The copy is made at once, and gets its context when the votes have been counted. A rank that has failed
 * returns its error at once, and its vote goes on in the background. */

struct pending_dup {
    struct task task;
    struct request *request, *counts[2]; /* the second is for the local group of an intercommunicator */
    struct vote mine, votes[2];
    struct area_offer offer;
    struct comm *copy; /* a reference, or NULL if the call has failed */
};

static void pending_dup_describe(const void *subject, char *text, size_t room) {
    snprintf(text, room, "MPI_Comm_idup");
}

static bool pending_dup_finish(struct task *task) {
    struct pending_dup *pending = CONTAINER_OF(task, struct pending_dup, task);
    struct lock *widened = locks_widen();
    int error = MPI_SUCCESS;
    for (size_t i = 0; i < LENGTH(pending->counts) && pending->counts[i]; i++) {
        int outcome = coll_vital(request_wait(pending->counts[i], NULL));
        if (outcome) error = outcome;
        vote_merge(&pending->mine, &pending->votes[i]);
    }
    error = vote_outcome(&pending->mine, error);
    if (pending->copy && !error) comm_set_context(pending->copy, (uint64_t)pending->mine.values[0]);
    comm_claim_area(error ? NULL : pending->copy, pending->offer, &pending->mine);
    object_release(pending->copy);
    if (pending->request) request_complete(pending->request, error);
    free(pending);
    locks_narrow(widened);
    return true;
}

static int pending_dup_start(struct team *team, struct pending_dup *pending) {
    for (int i = 0; team; i++, team = team->local) {
        TRY(coll_count_votes(team, &pending->mine, &pending->votes[i], COLL_LATER(&pending->counts[i])));
        task_await(&pending->task, pending->counts[i]);
    }
    return MPI_SUCCESS;
}

int comm_idup(struct comm *comm, const struct info *info, struct comm **copy, struct request **request) {
    static const struct request_class class = {.describe = pending_dup_describe};
    struct pending_dup *pending = coll_allocate_vital(sizeof *pending, "a request");
    int error = request_create(&class, &comm->object, NULL, request);
    pending->request = *request;
    *copy = NULL;
    if (!error) error = comm_copy(comm, info, copy);
    pending->mine = comm_cast_vote(comm->team.rank == 0, &error);
    pending->offer = coll_offer_areas(&pending->mine, coll_turn(&comm->team), true);
    /* Starting a count makes progress, which must not finish the task before the other has started. */
    pending->task = (struct task){.run = pending_dup_finish, .awaited = 1};
    int problem = pending_dup_start(&comm->team, pending);
    error = object_release_on(error ? error : problem, copy);
    pending->copy = object_retain(*copy);
    if (--pending->task.awaited == 0) pending_dup_finish(&pending->task);
    return object_release_on(error, request);
}

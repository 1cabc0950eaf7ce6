/* The dossiers of contexts, and the program's view of who has failed. */
#include <search.h>

#include "fault/parts.h"

static void *dossiers; /* a tree, by context */

static int compare_contexts(const void *a, const void *b) {
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static struct dossier *dossier_find(uint64_t context) {
    struct dossier **found = tfind(&context, &dossiers, compare_contexts);
    return found ? *found : NULL;
}

static void release_groups(struct dossier *dossier) {
    for (size_t i = 0; i < LENGTH(dossier->groups); i++) {
        object_release(dossier->groups[i]);
        dossier->groups[i] = NULL;
    }
}

static void dossier_destroy(void *memory) {
    struct dossier *dossier = memory;
    if (dossier->comm) dossier->comm->dossier = NULL;
    if (dossier->vigilant.next) list_remove(&dossier->vigilant);
    agreements_discard(dossier);
    release_groups(dossier);
    free(dossier->failed);
    free(dossier);
}

/* ---- Records and communicators ---- */

static void attach(struct dossier *dossier, struct comm *comm) {
    const struct group *remote = comm->remote;
    bool is_second = remote && remote->size > 0 && group_peer(remote, 0) < group_peer(comm->group, 0);
    dossier->comm = comm;
    dossier->groups[is_second] = object_retain(comm->group);
    dossier->groups[!is_second] = object_retain(comm->remote);
    comm->dossier = dossier;
    if (dossier->is_revoked) revocation_apply(dossier);
}

static void comm_has_begun(struct comm *comm) {
    struct dossier *dossier = dossier_find(comm->team.context);
    if (dossier && !dossier->comm) attach(dossier, comm);
}

static void comm_is_ending(struct comm *comm) {
    struct dossier *dossier = comm->dossier;
    if (!dossier) return;
    dossier->comm = NULL;
    comm->dossier = NULL;
    comm->team.context = dossier->context;
    if (dossier->is_revoked) patrol_count_revoked(-1);
    for (int side = 0; side < COMM_CONTEXTS && (dossier->is_revoked || dossier->failed_count); side++)
        failure_discard_context(dossier->context + (uint64_t)side);
    if (dossier->vigilant.next) return;
    release_groups(dossier);
    if (!list_is_empty(&dossier->agreements)) return;
    tdelete(dossier, &dossiers, compare_contexts);
    dossier_destroy(dossier);
}

static struct dossier *dossier_create(uint64_t context) {
    static const struct comm_observer observer = {comm_has_begun, comm_is_ending};
    comm_observer = &observer;
    struct dossier *dossier = fault_allocate(NULL, sizeof *dossier);
    *dossier = (struct dossier){.context = context};
    list_init(&dossier->agreements);
    if (!tsearch(dossier, &dossiers, compare_contexts))
        boot_abort(EXIT_FAILURE, "no memory is left to handle a failure");
    return dossier;
}

struct dossier *dossier_of_context(uint64_t context) {
    struct dossier *dossier = dossier_find(context);
    if (dossier) return dossier;
    dossier = dossier_create(context);
    struct comm *comm = comm_with_context(context);
    if (comm) attach(dossier, comm);
    return dossier;
}

static void note_failure(struct dossier *dossier, peer_id peer) {
    if (dossier->failed_count == 0) dossier->first_death = dossier->deaths_seen;
    dossier->failed = fault_allocate(dossier->failed, (size_t)(dossier->failed_count + 1) * sizeof peer);
    dossier->failed[dossier->failed_count++] = peer;
}

struct dossier *dossier_of(struct comm *comm) {
    if (!comm->dossier) {
        struct dossier *early = dossier_find(comm->team.context);
        attach(early ? early : dossier_create(comm->team.context), comm);
    }
    struct dossier *dossier = comm->dossier;
    for (; dossier->deaths_seen < deaths_known(); dossier->deaths_seen++) {
        peer_id peer = map_deaths(boot.map)[dossier->deaths_seen];
        if (member_number(dossier, peer) != MPI_UNDEFINED) note_failure(dossier, peer);
    }
    return dossier;
}

void dossiers_finish(void) {
    comm_observer = NULL;
    tdestroy(dossiers, dossier_destroy);
    dossiers = NULL;
}

/* ---- Members ---- */

int member_count(const struct dossier *dossier) {
    return dossier->groups[0]->size + (dossier->groups[1] ? dossier->groups[1]->size : 0);
}

peer_id member_peer(const struct dossier *dossier, int member) {
    int first_size = dossier->groups[0]->size;
    return member < first_size ? group_peer(dossier->groups[0], member)
                               : group_peer(dossier->groups[1], member - first_size);
}

int member_number(const struct dossier *dossier, peer_id peer) {
    int rank = group_rank_of(dossier->groups[0], peer);
    if (rank != MPI_UNDEFINED || !dossier->groups[1]) return rank;
    rank = group_rank_of(dossier->groups[1], peer);
    return rank == MPI_UNDEFINED ? rank : dossier->groups[0]->size + rank;
}

bool dossier_broadcast(const struct dossier *dossier, const struct notice *notice) {
    bool is_safe = false;
    for (int member = 0; member < member_count(dossier); member++) {
        peer_id peer = member_peer(dossier, member);
        if (peer != boot.self && !death_is_known(peer))
            is_safe |= notice_send(peer, notice, notice_bytes(notice));
    }
    return is_safe;
}

/* ---- The program's view ---- */

static int group_of_failed(const struct dossier *dossier, int count, struct group **failed) {
    TRY(group_of_peers(dossier->failed, count, failed));
    group_inherit(*failed, dossier->comm->group);
    return MPI_SUCCESS;
}

/* A program may do nothing but ask, until it hears of a death. */
int fault_get_failed(struct comm *comm, struct group **failed) {
    progress_test();
    const struct dossier *dossier = dossier_of(comm);
    return group_of_failed(dossier, dossier->failed_count, failed);
}

int fault_get_acknowledged(struct comm *comm, struct group **failed) {
    const struct dossier *dossier = dossier_of(comm);
    return group_of_failed(dossier, dossier->acknowledged, failed);
}

int fault_acknowledge(struct comm *comm, int most, int *count) {
    struct dossier *dossier = dossier_of(comm);
    dossier->acknowledged = (int)max64(dossier->acknowledged, min64(most, dossier->failed_count));
    if (count) *count = dossier->acknowledged;
    return MPI_SUCCESS;
}

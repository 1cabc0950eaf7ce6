/* The dossiers of contexts, and the program's view of who has failed. */
#include "fault/parts.h"

/* Both are by context. Communicators are listed only once there is a dossier. */
static struct table dossiers, comms;

/* CONTEXT_NONE is 0, which is no key. */
static uint64_t key_of(uint64_t context) { return ~context; }

static void remember(struct table *table, uint64_t context, void *item) {
    if (!table_add(table, key_of(context), item))
        boot_abort(EXIT_FAILURE, "no memory is left to handle a failure");
}

struct dossier *dossier_find(uint64_t context) {
    return table_find(&dossiers, key_of(context));
}

static void release_groups(struct dossier *dossier) {
    for (size_t i = 0; i < LENGTH(dossier->groups); i++) {
        object_release(dossier->groups[i]);
        dossier->groups[i] = NULL;
    }
}

static void dossier_destroy(struct dossier *dossier) {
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

/* A context that is closed before its communicator exists has been revoked. */
static void comm_has_begun(struct comm *comm) {
    uint64_t context = comm->team.context;
    if (context == CONTEXT_NONE) return;
    remember(&comms, context, comm);
    struct dossier *dossier = dossier_find(context);
    if (dossier && !dossier->comm)
        attach(dossier, comm);
    else if (!dossier && context_is_closed(context))
        revocation_note(dossier_of_context(context), boot.self);
}

void dossier_close_contexts(const struct dossier *dossier) {
    for (int side = 0; side < COMM_CONTEXTS; side++) context_close(dossier->context + (uint64_t)side);
}

void dossier_drop_if_unused(struct dossier *dossier) {
    if (dossier->comm || dossier->vigilant.next) return;
    release_groups(dossier);
    if (dossier->agreements.count) return;
    table_remove(&dossiers, key_of(dossier->context));
    dossier_destroy(dossier);
}

static void comm_is_ending(struct comm *comm) {
    struct dossier *dossier = comm->dossier;
    if (dossier) comm->team.context = dossier->context;
    table_remove(&comms, key_of(comm->team.context));
    if (!dossier) return;
    dossier->comm = NULL;
    comm->dossier = NULL;
    list_remove(&dossier->alerted);
    list_init(&dossier->alerted);
    if (dossier->is_revoked) patrol_count_revoked(-1);
    if (dossier->failed_count) dossier_close_contexts(dossier);
    dossier_drop_if_unused(dossier);
}

static struct dossier *dossier_create(uint64_t context) {
    static const struct comm_observer observer = {comm_has_begun, comm_is_ending};
    if (!dossiers.room) comm_observe(&observer);
    struct dossier *dossier = fault_allocate(NULL, sizeof *dossier);
    *dossier = (struct dossier){.context = context};
    list_init(&dossier->calls);
    list_init(&dossier->alerted);
    remember(&dossiers, context, dossier);
    return dossier;
}

struct dossier *dossier_of_context(uint64_t context) {
    struct dossier *dossier = dossier_find(context);
    if (dossier) return dossier;
    dossier = dossier_create(context);
    struct comm *comm = table_find(&comms, key_of(context));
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
    comm_observe(NULL);
    struct dossier *dossier;
    for (uint32_t i = 0; (dossier = table_next(&dossiers, &i));) dossier_destroy(dossier);
    table_clear(&dossiers);
    table_clear(&comms);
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

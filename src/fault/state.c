/* The fault states of contexts, and the program's view of who has failed. */
#include "fault/parts.h"

/* Both are by context. Communicators are listed only once there is a fault state. */
static struct table states, comms;

/* CONTEXT_NONE is 0, which is no key. */
static uint64_t key_of(uint64_t context) { return ~context; }

static void remember(struct table *table, uint64_t context, void *item) {
    if (!table_add(table, key_of(context), item))
        boot_abort(EXIT_FAILURE, "no memory is left to handle a failure");
}

struct fault_state *fault_state_find(uint64_t context) {
    return table_find(&states, key_of(context));
}

static void release_groups(struct fault_state *state) {
    for (size_t i = 0; i < LENGTH(state->groups); i++) {
        object_release(state->groups[i]);
        state->groups[i] = NULL;
    }
}

static void fault_state_destroy(struct fault_state *state) {
    if (state->comm) state->comm->fault_state = NULL;
    if (state->vigilant.next) list_remove(&state->vigilant);
    agreements_discard(state);
    release_groups(state);
    free(state->failed);
    free(state);
}

/* ---- Records and communicators ---- */

static void attach(struct fault_state *state, struct comm *comm) {
    const struct group *remote = comm->remote;
    bool is_second = remote && remote->size > 0 && group_peer(remote, 0) < group_peer(comm->group, 0);
    state->comm = comm;
    state->groups[is_second] = object_retain(comm->group);
    state->groups[!is_second] = object_retain(comm->remote);
    comm->fault_state = state;
    if (state->is_revoked) revocation_apply(state);
}

/* A context that is closed before its communicator exists has been revoked. */
static void comm_has_begun(struct comm *comm) {
    uint64_t context = comm->team.context;
    if (context == CONTEXT_NONE) return;
    remember(&comms, context, comm);
    struct fault_state *state = fault_state_find(context);
    if (state && !state->comm)
        attach(state, comm);
    else if (!state && context_is_closed(MAIN_VCI, context))
        revocation_note(fault_state_of_context(context), boot.self);
}

void fault_state_close_contexts(const struct fault_state *state) {
    FOR_EACH_VCI (vci)
        for (int side = 0; side < COMM_CONTEXTS; side++) context_close(vci, state->context + (uint64_t)side);
}

void fault_state_drop_if_unused(struct fault_state *state) {
    if (state->comm || state->vigilant.next) return;
    release_groups(state);
    if (state->agreements.count) return;
    table_remove(&states, key_of(state->context));
    fault_state_destroy(state);
}

static void comm_is_ending(struct comm *comm) {
    struct fault_state *state = comm->fault_state;
    if (state) comm->team.context = state->context;
    table_remove(&comms, key_of(comm->team.context));
    if (!state) return;
    state->comm = NULL;
    comm->fault_state = NULL;
    list_remove(&state->alerted);
    list_init(&state->alerted);
    if (state->is_revoked) failure_monitor_count_revoked(-1);
    if (state->failed_count) fault_state_close_contexts(state);
    fault_state_drop_if_unused(state);
}

static struct fault_state *fault_state_create(uint64_t context) {
    if (!hooks.comm_begun) {
        hooks.comm_begun = comm_has_begun;
        hooks.comm_ending = comm_is_ending;
        comms_visit(comm_has_begun);
    }
    struct fault_state *state = fault_allocate(NULL, sizeof *state);
    *state = (struct fault_state){.context = context};
    list_init(&state->calls);
    list_init(&state->alerted);
    remember(&states, context, state);
    return state;
}

struct fault_state *fault_state_of_context(uint64_t context) {
    struct fault_state *state = fault_state_find(context);
    if (state) return state;
    state = fault_state_create(context);
    struct comm *comm = table_find(&comms, key_of(context));
    if (comm) attach(state, comm);
    return state;
}

static void note_failure(struct fault_state *state, peer_id peer) {
    if (state->failed_count == 0) state->first_death = state->deaths_seen;
    state->failed = fault_allocate(state->failed, (size_t)(state->failed_count + 1) * sizeof peer);
    state->failed[state->failed_count++] = peer;
}

struct fault_state *fault_state_of(struct comm *comm) {
    if (!comm->fault_state) {
        struct fault_state *early = fault_state_find(comm->team.context);
        attach(early ? early : fault_state_create(comm->team.context), comm);
    }
    struct fault_state *state = comm->fault_state;
    for (; state->deaths_seen < deaths_known(); state->deaths_seen++) {
        peer_id peer = death_at(state->deaths_seen);
        if (fault_member_number(state, peer) != MPI_UNDEFINED) note_failure(state, peer);
    }
    return state;
}

void fault_states_finish(void) {
    hooks.comm_begun = hooks.comm_ending = NULL;
    struct fault_state *state;
    for (uint32_t i = 0; (state = table_next(&states, &i));) fault_state_destroy(state);
    table_clear(&states);
    table_clear(&comms);
}

/* ---- Members ---- */

int fault_member_count(const struct fault_state *state) {
    return state->groups[0]->size + (state->groups[1] ? state->groups[1]->size : 0);
}

peer_id fault_member_peer(const struct fault_state *state, int member) {
    int first_size = state->groups[0]->size;
    return member < first_size ? group_peer(state->groups[0], member)
                               : group_peer(state->groups[1], member - first_size);
}

int fault_member_number(const struct fault_state *state, peer_id peer) {
    int rank = group_rank_of(state->groups[0], peer);
    if (rank != MPI_UNDEFINED || !state->groups[1]) return rank;
    rank = group_rank_of(state->groups[1], peer);
    return rank == MPI_UNDEFINED ? rank : state->groups[0]->size + rank;
}

bool fault_state_broadcast(const struct fault_state *state, const struct fault_message *message) {
    bool is_safe = false;
    for (int member = 0; member < fault_member_count(state); member++) {
        peer_id peer = fault_member_peer(state, member);
        if (peer != boot.self && !death_is_known(peer))
            is_safe |= control_send(peer, message, message_bytes(message));
    }
    return is_safe;
}

/* ---- The program's view ---- */

static int group_of_failed(const struct fault_state *state, int count, struct group **failed) {
    TRY(group_of_peers(state->failed, count, failed));
    group_inherit(*failed, state->comm->group);
    return MPI_SUCCESS;
}

/* A program may do nothing but ask, until it hears of a death. */
int fault_get_failed(struct comm *comm, struct group **failed) {
    progress_test(MAIN_VCI);
    const struct fault_state *state = fault_state_of(comm);
    return group_of_failed(state, state->failed_count, failed);
}

int fault_get_acknowledged(struct comm *comm, struct group **failed) {
    const struct fault_state *state = fault_state_of(comm);
    return group_of_failed(state, state->acknowledged, failed);
}

int fault_acknowledge(struct comm *comm, int most, int *count) {
    struct fault_state *state = fault_state_of(comm);
    state->acknowledged = (int)max64(state->acknowledged, min64(most, state->failed_count));
    if (count) *count = state->acknowledged;
    return MPI_SUCCESS;
}

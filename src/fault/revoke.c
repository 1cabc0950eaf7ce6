/* Revoking a communicator.
 *
 * The revoker tells every member itself. Each member remembers who told it and, should that process ever die,
 * tells all the others again. So if one survivor has heard, all will. */
#include <stdio.h>

#include "fault/parts.h"

/* How long a revoker waits to learn that its control message has left the node. */
enum { HEARING_NS = SECOND };

static struct list vigilant = LIST_EMPTY(vigilant);

static bool tell_members(struct fault_state *state, bool wants_answer) {
    state->revoker = boot.self;
    struct fault_message message = {
        .context = state->context, .kind = MESSAGE_REVOKED, .flags = {wants_answer}};
    return fault_state_broadcast(state, &message);
}

/* In a context to which nobody sends, no receive or probe finds a message, and so each is checked for
 * faults. */
void revocation_apply(struct fault_state *state) {
    struct comm *comm = state->comm;
    comm->team.context = CONTEXT_REVOKED;
    for (int member = 0; member < fault_member_count(state); member++)
        failure_watch_sends(comm->team.vci, fault_member_peer(state, member));
    fault_state_close_contexts(state);
    failure_monitor_count_revoked(1);
    failure_monitor_alert(state);
    if (!job_shows_deaths() || state->revoker == boot.self) return;
    if (death_is_known(state->revoker))
        tell_members(state, false);
    else
        list_append(&vigilant, &state->vigilant);
}

void revocation_note(struct fault_state *state, peer_id revoker) {
    state->is_revoked = true;
    state->revoker = revoker;
    if (state->comm)
        revocation_apply(state);
    else
        fault_state_close_contexts(state);
}

/* The communicator may be gone here, or yet to come. Where nobody dies, its closed context tells enough. */
void revocation_arrived(peer_id from, const struct fault_message *message) {
    struct fault_state *state = fault_state_find(message->context);
    if (message->kind == MESSAGE_HEARD) {
        if (state) state->is_heard = true;
        vci_notify(MAIN_VCI);
        return;
    }
    struct fault_message answer = {.context = message->context, .kind = MESSAGE_HEARD};
    if (message->flags[0]) control_send(from, &answer, sizeof answer);
    if (context_is_closed(MAIN_VCI, message->context)) return;
    state = fault_state_of_context(message->context);
    revocation_note(state, from);
    if (!job_shows_deaths()) fault_state_drop_if_unused(state);
}

void revocations_note_deaths(void) {
    for (struct list *link = vigilant.next, *next; link != &vigilant; link = next) {
        struct fault_state *state = CONTAINER_OF(link, struct fault_state, vigilant);
        next = link->next;
        if (!death_is_known(state->revoker)) continue;
        list_remove(link);
        link->next = NULL;
        tell_members(state, false);
        fault_state_drop_if_unused(state);
    }
}

static void describe_revocation(const void *subject, char *text, size_t room) {
    snprintf(text, room, "%s", team_label(subject));
}

/* What waits for the network dies with its sender, and a program may well revoke and then die. */
static int await_hearing(struct comm *comm) {
    struct wait wait = WAIT(describe_revocation, &comm->team);
    int64_t until = clock_now() + HEARING_NS;
    const struct fault_state *state = comm->fault_state;
    int error = MPI_SUCCESS;
    object_retain(comm);
    while (!error && !state->is_heard && fault_state_of(comm)->failed_count < fault_member_count(state) - 1 &&
           clock_now() < until)
        error = progress_wait(MAIN_VCI, &wait);
    object_release(comm);
    return error;
}

int fault_revoke(struct comm *comm) {
    /* Replicas would hear of it at different points of their program. */
    if (job_has_replicas())
        return fail(MPI_ERR_UNSUPPORTED_OPERATION,
                    "a communicator cannot be revoked in a job with replicas; run it with --with-ft ulfm");
    struct fault_state *state = fault_state_of(comm);
    if (state->is_revoked) return MPI_SUCCESS;
    state->is_revoked = true;
    bool is_safe = tell_members(state, job_shows_deaths());
    revocation_apply(state);
    return is_safe || !job_shows_deaths() ? MPI_SUCCESS : await_hearing(comm);
}

int fault_is_revoked(struct comm *comm, int *flag) {
    progress_test(MAIN_VCI);
    *flag = comm->fault_state && comm->fault_state->is_revoked;
    return MPI_SUCCESS;
}

/* Agreement among the survivors of a communicator, and shrinking, which is an agreement on who they are.
 *
 * The coordinator is the first member that is not known to be dead. All members send it their votes. When it
 * has one from each that it does not know to be dead, it decides, and tells them all. If it dies, those that
 * have no decision vote again. The next coordinator also queries everyone, and a member that has a decision
 * answers with that, even after its call has returned. The coordinator adopts the first that it gets.
 *
 * A member votes again only when nothing more can come from the earlier coordinators. So a second decision is
 * made only if no survivor has the first, or ever will. A decision is kept until a later one shows that all
 * voters have finished with it. */
#include <stdio.h>

#include "fault/parts.h"

/* A vote or a query, which waits for a decision. */
struct pending_vote {
    struct pending_vote *next;
    peer_id from;
    struct fault_message *message;
};

/* This process's call, until it completes. */
struct call_state {
    struct list link; /* in `calls` */
    struct list in_state;
    struct fault_state *state;
    struct agreement *agreement;
    struct request *request;
    struct fault_message *vote;
    int *flag;           /* of an agreement */
    struct comm *shrunk; /* of a shrinking: a reference */
    int coordinator;     /* a member's number; -1 before the first vote */
    int awaited;         /* at the coordinator: all members before this one have voted or died */
    bool has_voted[];
};

struct agreement {
    uint32_t number;
    struct pending_vote *pending_votes;
    struct fault_message *decision;
    struct call_state *call;
};

static struct list calls = LIST_EMPTY(calls);

static int member_named(const struct fault_state *state, peer_id peer) {
    int member = fault_member_number(state, peer);
    if (member == MPI_UNDEFINED) fault_message_reject();
    return member;
}

static void post(peer_id to, const struct fault_message *message) {
    if (to != boot.self && !death_is_known(to)) control_send(to, message, message_bytes(message));
}

/* ---- Keeping and forgetting ---- */

static uint64_t key_of(uint32_t number) { return (uint64_t)number + 1; }

static struct agreement *agreement_numbered(struct fault_state *state, uint32_t number) {
    struct agreement *agreement = table_find(&state->agreements, key_of(number));
    if (agreement) return agreement;
    agreement = fault_allocate(NULL, sizeof *agreement);
    *agreement = (struct agreement){.number = number};
    if (!table_add(&state->agreements, key_of(number), agreement))
        boot_abort(EXIT_FAILURE, "no memory is left for an agreement");
    return agreement;
}

static void keep_vote(struct agreement *agreement, peer_id from, struct fault_message *message) {
    struct pending_vote *pending = fault_allocate(NULL, sizeof *pending);
    *pending = (struct pending_vote){agreement->pending_votes, from, message};
    agreement->pending_votes = pending;
}

static void drop_votes(struct agreement *agreement) {
    for (struct pending_vote *pending; (pending = agreement->pending_votes);) {
        agreement->pending_votes = pending->next;
        free(pending->message);
        free(pending);
    }
}

static void agreement_destroy(struct agreement *agreement) {
    drop_votes(agreement);
    free(agreement->decision);
    free(agreement);
}

static void forget(struct fault_state *state, uint32_t number) {
    struct agreement *agreement = table_remove(&state->agreements, key_of(number));
    if (agreement) agreement_destroy(agreement);
}

static void forget_before(struct fault_state *state, uint32_t number) {
    while (count_is_before(state->agreements_forgotten, number)) forget(state, state->agreements_forgotten++);
}

void agreements_discard(struct fault_state *state) {
    struct agreement *agreement;
    for (uint32_t i = 0; (agreement = table_next(&state->agreements, &i));) agreement_destroy(agreement);
    table_clear(&state->agreements);
}

/* ---- Deciding ---- */

/* A member has failed if it has not voted, or if any vote names it. */
static struct fault_message *count_votes(const struct call_state *call) {
    const struct fault_state *state = call->state;
    int members = fault_member_count(state), voters = 0;
    size_t bytes = (size_t)members * sizeof(int);
    int *mentions = memset(fault_allocate(NULL, bytes), 0, bytes);
    struct fault_message *decision = fault_allocate(NULL, sizeof *decision + bytes);
    *decision = (struct fault_message){state->context, MESSAGE_DECISION, call->vote->number,
                                       call->vote->unfinished, .flags = {~0, ~0}};
    for (const struct pending_vote *pending = call->agreement->pending_votes; pending;
         pending = pending->next) {
        const struct fault_message *vote = pending->message;
        if (vote->kind != MESSAGE_VOTE) continue;
        voters++;
        decision->flags[member_named(state, pending->from) >= state->groups[0]->size] &= vote->flags[0];
        if (count_is_before(vote->unfinished, decision->unfinished)) decision->unfinished = vote->unfinished;
        for (uint32_t i = 0; i < vote->failed_count; i++) mentions[member_named(state, vote->failed[i])]++;
    }
    for (int member = 0; member < members; member++) {
        if (call->has_voted[member] && !mentions[member]) continue;
        decision->failed[decision->failed_count++] = fault_member_peer(state, member);
        if (mentions[member] < voters) decision->has_unacknowledged = true;
    }
    free(mentions);
    if (call->shrunk && context_create_for_comm(&decision->new_context))
        boot_abort(EXIT_FAILURE, error_detail(MPI_ERR_OTHER));
    return fault_allocate(decision, message_bytes(decision));
}

static bool is_coordinator(const struct call_state *call) {
    return fault_member_peer(call->state, call->coordinator) == boot.self;
}

static void adopt(struct call_state *call, struct fault_message *decision) {
    struct agreement *agreement = call->agreement;
    agreement->decision = decision;
    if (is_coordinator(call))
        fault_state_broadcast(call->state, decision);
    else
        for (const struct pending_vote *pending = agreement->pending_votes; pending; pending = pending->next)
            post(pending->from, decision);
    drop_votes(agreement);
    forget_before(call->state, decision->unfinished);
}

static void vote_if_needed(struct call_state *call) {
    int coordinator = (int)max64(call->coordinator, 0);
    while (death_is_known(fault_member_peer(call->state, coordinator))) coordinator++;
    if (coordinator == call->coordinator) return;
    call->coordinator = coordinator;
    post(fault_member_peer(call->state, coordinator), call->vote);
    if (coordinator > 0 && is_coordinator(call))
        fault_state_broadcast(call->state, &(struct fault_message){call->state->context, MESSAGE_QUERY,
                                                                   .number = call->vote->number});
}

static bool have_all_voted(struct call_state *call) {
    for (; call->awaited < fault_member_count(call->state); call->awaited++)
        if (!call->has_voted[call->awaited] && !death_is_known(fault_member_peer(call->state, call->awaited)))
            return false;
    return true;
}

/* ---- Completing ---- */

static int conclude_agreement(const struct call_state *call, const struct fault_message *decision) {
    const struct comm *comm = call->state->comm;
    *call->flag = decision->flags[comm->remote && comm->remote == call->state->groups[1]];
    if (!decision->has_unacknowledged || !decision->failed_count) return MPI_SUCCESS;
    return fail(MPIX_ERR_PROC_FAILED,
                "%s has lost members (%d, such as %s), and not all ranks have acknowledged that "
                "with MPIX_Comm_ack_failed",
                team_label(&comm->team), (int)decision->failed_count,
                process_title(decision->failed[0]).text);
}

static int conclude_shrinking(const struct call_state *call, const struct fault_message *decision) {
    const struct comm *comm = call->state->comm;
    struct group *failed = NULL, *group = NULL, *remote = NULL;
    int error = group_of_peers(decision->failed, decision->failed_count, &failed);
    if (!error) error = group_difference(comm->group, failed, &group);
    if (!error && comm->remote) error = group_difference(comm->remote, failed, &remote);
    if (!error) comm_regroup(call->shrunk, group, remote, decision->new_context);
    if (!error && remote && remote->size == 0) {
        fault_state_of(call->shrunk)->is_broken = true;
        failure_monitor_alert(call->shrunk->fault_state);
    }
    object_release(failed);
    object_release(group);
    object_release(remote);
    return error;
}

/* Afterwards the program must find all who have failed in MPIX_Comm_get_failed. */
static bool are_failures_known(const struct fault_message *decision) {
    for (uint32_t i = 0; i < decision->failed_count; i++)
        if (job_shows_deaths() && !death_is_known(decision->failed[i])) return false;
    return true;
}

static void complete(struct call_state *call) {
    struct agreement *agreement = call->agreement;
    int error = (call->shrunk ? conclude_shrinking : conclude_agreement)(call, agreement->decision);
    agreement->call = NULL;
    /* Where nobody dies, nobody asks again. */
    if (!job_shows_deaths()) forget(call->state, agreement->number);
    list_remove(&call->link);
    list_remove(&call->in_state);
    object_release(call->shrunk);
    call->request->state = NULL;
    request_complete(call->request, error);
    free(call);
}

static void advance(struct call_state *call) {
    if (!call->agreement->decision) {
        vote_if_needed(call);
        if (!is_coordinator(call) || !have_all_voted(call)) return;
        adopt(call, count_votes(call));
    }
    if (are_failures_known(call->agreement->decision)) complete(call);
}

void agreement_arrived(struct fault_state *state, peer_id from, struct fault_message *message) {
    bool is_forgotten = count_is_before(message->number, state->agreements_forgotten);
    struct agreement *agreement = is_forgotten ? NULL : agreement_numbered(state, message->number);
    if (!agreement || agreement->decision) {
        if (agreement && message->kind != MESSAGE_DECISION) post(from, agreement->decision);
        free(message);
        return;
    }
    struct call_state *call = agreement->call;
    /* No decision is made without this process's vote. */
    if (call && message->kind == MESSAGE_DECISION) {
        adopt(call, message);
    } else {
        keep_vote(agreement, from, message);
        if (call && message->kind == MESSAGE_VOTE) call->has_voted[member_named(state, from)] = true;
    }
    if (call) advance(call);
}

void agreements_note_deaths(void) {
    for (struct list *link = calls.next, *next; link != &calls; link = next) {
        next = link->next;
        advance((struct call_state *)link);
    }
}

/* ---- Starting ---- */

static uint32_t first_unfinished(const struct fault_state *state) {
    if (list_is_empty(&state->calls)) return state->agreements_started;
    return CONTAINER_OF(state->calls.next, struct call_state, in_state)->agreement->number;
}

/* It names the failures that have been acknowledged or, for shrinking, all that are known. */
static struct fault_message *make_vote(const struct fault_state *state, const int *flag) {
    int named = flag ? state->acknowledged : state->failed_count;
    struct fault_message *vote = fault_allocate(NULL, sizeof *vote + (size_t)named * sizeof *vote->failed);
    *vote = (struct fault_message){state->context,          MESSAGE_VOTE,       state->agreements_started,
                                   first_unfinished(state), {flag ? *flag : 0}, .failed_count = named};
    for (int i = 0; i < named; i++) vote->failed[i] = state->failed[i];
    return vote;
}

static void describe(const void *subject, char *text, size_t room) {
    const struct call_state *call = ((const struct request *)subject)->state;
    if (!call) return;
    const struct fault_state *state = call->state;
    int awaited =
        is_coordinator(call) && call->awaited < fault_member_count(state) ? call->awaited : call->coordinator;
    snprintf(text, room, "an agreement on %s, waiting for %s", team_label(&state->comm->team),
             process_title(fault_member_peer(state, awaited)).text);
}

/* Has either `flag` or `shrunk`. */
static int agreement_start(struct comm *comm, int *flag, struct comm *shrunk, struct request **request) {
    static const struct request_class class = {.describe = describe};
    TRY(request_create(&class, &comm->object, NULL, request));
    struct fault_state *state = fault_state_of(comm);
    size_t bytes = sizeof(struct call_state) + (size_t)fault_member_count(state);
    struct call_state *call = (*request)->state = memset(fault_allocate(NULL, bytes), 0, bytes);
    call->state = state;
    call->request = *request;
    call->vote = make_vote(state, flag);
    call->flag = flag;
    call->shrunk = object_retain(shrunk);
    call->coordinator = -1;
    call->agreement = agreement_numbered(state, state->agreements_started++);
    call->agreement->call = call;
    list_append(&calls, &call->link);
    list_append(&state->calls, &call->in_state);
    keep_vote(call->agreement, boot.self, call->vote);
    for (const struct pending_vote *pending = call->agreement->pending_votes; pending;
         pending = pending->next)
        if (pending->message->kind == MESSAGE_VOTE)
            call->has_voted[member_named(state, pending->from)] = true;
    advance(call);
    return MPI_SUCCESS;
}

static int agreement_run(struct comm *comm, int *flag, struct comm *shrunk, struct request **request) {
    struct request *own = NULL;
    TRY(agreement_start(comm, flag, shrunk, request ? request : &own));
    return request ? MPI_SUCCESS : request_wait(own, NULL);
}

int fault_agree(struct comm *comm, int *flag, struct request **request) {
    return agreement_run(comm, flag, NULL, request);
}

/* The communicator is made at once, since the program gets its handle now, and loses its dead later. */
int fault_shrink(struct comm *comm, struct comm **shrunk, struct request **request) {
    TRY(comm_derive(comm, comm->group, comm->remote, CONTEXT_NONE, shrunk));
    return object_release_on(agreement_run(comm, NULL, *shrunk, request), shrunk);
}

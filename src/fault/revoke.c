/* Revoking a communicator.
 *
 * The revoker tells every member itself. Each member remembers who told it and, should that process ever die,
 * tells all the others again. So if one survivor has heard, all will. */
#include <stdio.h>

#include "fault/parts.h"

/* How long a revoker waits to learn that its notice has left the node. */
enum { HEARING_NS = SECOND };

static struct list vigilant = LIST_EMPTY(vigilant);

static bool tell_members(struct dossier *dossier, bool wants_answer) {
    dossier->revoker = boot.self;
    struct notice notice = {.context = dossier->context, .kind = NOTICE_REVOKED, .flags = {wants_answer}};
    return dossier_broadcast(dossier, &notice);
}

/* In a context to which nobody sends, no receive or probe finds a message, and so each is judged. */
void revocation_apply(struct dossier *dossier) {
    struct comm *comm = dossier->comm;
    comm->team.context = CONTEXT_REVOKED;
    for (int member = 0; member < member_count(dossier); member++)
        failure_watch_sends(member_peer(dossier, member));
    dossier_close_contexts(dossier);
    patrol_count_revoked(1);
    patrol_alert(dossier);
    if (!job_shows_deaths() || dossier->revoker == boot.self) return;
    if (death_is_known(dossier->revoker))
        tell_members(dossier, false);
    else
        list_append(&vigilant, &dossier->vigilant);
}

void revocation_note(struct dossier *dossier, peer_id revoker) {
    dossier->is_revoked = true;
    dossier->revoker = revoker;
    if (dossier->comm)
        revocation_apply(dossier);
    else
        dossier_close_contexts(dossier);
}

/* The communicator may be gone here, or yet to come. Where nobody dies, its closed context tells enough. */
void revocation_arrived(peer_id from, const struct notice *notice) {
    struct dossier *dossier = dossier_find(notice->context);
    if (notice->kind == NOTICE_HEARD) {
        if (dossier) dossier->is_heard = true;
        wait_wake_threads();
        return;
    }
    struct notice answer = {.context = notice->context, .kind = NOTICE_HEARD};
    if (notice->flags[0]) notice_send(from, &answer, sizeof answer);
    if (context_is_closed(notice->context)) return;
    dossier = dossier_of_context(notice->context);
    revocation_note(dossier, from);
    if (!job_shows_deaths()) dossier_drop_if_unused(dossier);
}

void revocations_note_deaths(void) {
    for (struct list *link = vigilant.next, *next; link != &vigilant; link = next) {
        struct dossier *dossier = CONTAINER_OF(link, struct dossier, vigilant);
        next = link->next;
        if (!death_is_known(dossier->revoker)) continue;
        list_remove(link);
        link->next = NULL;
        tell_members(dossier, false);
        dossier_drop_if_unused(dossier);
    }
}

static void describe_revocation(const void *subject, char *text, size_t room) {
    snprintf(text, room, "%s", team_label(subject));
}

/* What waits for the network dies with its sender, and a program may well revoke and then die. */
static int await_hearing(struct comm *comm) {
    struct wait wait = WAIT(describe_revocation, &comm->team);
    int64_t until = clock_now() + HEARING_NS;
    const struct dossier *dossier = comm->dossier;
    int error = MPI_SUCCESS;
    object_retain(comm);
    while (!error && !dossier->is_heard && dossier_of(comm)->failed_count < member_count(dossier) - 1 &&
           clock_now() < until)
        error = progress_wait(&wait);
    object_release(comm);
    return error;
}

int fault_revoke(struct comm *comm) {
    /* Replicas would hear of it at different points of their program. */
    if (job_has_replicas())
        return fail(MPI_ERR_UNSUPPORTED_OPERATION,
                    "a communicator cannot be revoked in a job with replicas; run it with --with-ft ulfm");
    struct dossier *dossier = dossier_of(comm);
    if (dossier->is_revoked) return MPI_SUCCESS;
    dossier->is_revoked = true;
    bool is_safe = tell_members(dossier, job_shows_deaths());
    revocation_apply(dossier);
    return is_safe || !job_shows_deaths() ? MPI_SUCCESS : await_hearing(comm);
}

int fault_is_revoked(struct comm *comm, int *flag) {
    progress_test();
    *flag = comm->dossier && comm->dossier->is_revoked;
    return MPI_SUCCESS;
}

#include "p2p/quiesce.h"

#include <stdio.h>

#include "p2p/proto/validate.h"
#include "transport/ofi/net.h"
#include "transport/replica/replica.h"

static uint64_t list_length(const struct list *list) {
    uint64_t length = 0;
    for (const struct list *link = list->next; link != list; link = link->next) length++;
    return length;
}

struct census p2p_census(void) {
    if (!shm.mailbox) return (struct census){.completions = engine.completions};
    struct census census = {.posted = list_length(&engine.posted.order),
                            .announced = list_length(&engine.announced),
                            .blocked = list_length(&engine.blocked),
                            .congested = unexpected_is_congested(),
                            .completions = engine.completions};
    for (struct list *all = &engine.unexpected.order, *link = all->next; link != all; link = link->next) {
        const struct unexpected *message = (struct unexpected *)match_entry_of(link);
        census.unexpected++;
        if (!message->description.sender_id || message->description.piece || message->fetch)
            census.unexpected_bytes += (uint64_t)message->description.total;
    }
    return census;
}

bool p2p_has_data_under_way(void) {
    const struct request *request;
    for (uint32_t i = 0; (request = table_next(&engine.transfers, &i));)
        if (request->transfer.step != STEP_ANNOUNCED) return true;
    return !list_is_empty(&engine.blocked);
}

/* ---- Settling ---- */

static void describe_nothing(const void *subject, char *text, size_t room) { snprintf(text, room, "%s", ""); }

int p2p_quiesce(const struct team *team) {
    progress_sweep();
    while (!list_is_empty(team->under_way)) {
        struct request *request = CONTAINER_OF(team->under_way->next, struct request, transfer.under_way);
        object_retain(request);
        int error = request_await(request, &(struct wait){0});
        request_release(request);
        TRY(error);
    }
    struct wait wait = WAIT(describe_nothing, NULL);
    while (engine.queued_notes > 0) TRY(progress_wait(&wait));
    /* The tasks that those requests have woken may hold the last references to a team. */
    progress_sweep();
    return MPI_SUCCESS;
}

static bool is_finalizing(const struct shared_node *job) {
    for (int rank = 0; rank < job->size && job->control->finalizing < job->size; rank++) {
        enum rank_state state = job->control->ranks[rank].state;
        if (state != RANK_FINALIZING && state != RANK_FINALIZED) return false;
    }
    return true;
}

static bool are_connected_jobs_finalizing(void) {
    for (const struct segment *other = own_segment.next; other; other = other->next)
        if (other->connections > 0 && !is_finalizing(&other->node)) return false;
    return !engine.carrier || net_are_jobs_finalizing();
}

int p2p_await_everybody(void) {
    struct wait wait = WAIT(describe_nothing, NULL);
    while (!list_is_empty(&engine.blocked)) TRY(progress_wait(&wait));
    boot_announce_finalize();
    while (!job_has_replicas() && !boot_all_finalizing()) TRY(progress_wait(&wait));
    TRY(nodes_await_all());
    if (engine.carrier) net_announce_finalize();
    for (const struct segment *other = own_segment.next; other; other = other->next)
        for (int rank = 0; rank < other->node.size; rank++)
            doorbell_ring(&other->node.control->ranks[rank].doorbell);
    while (!are_connected_jobs_finalizing()) TRY(progress_wait(&wait));
    while (progress_sweep()) continue;
    return MPI_SUCCESS;
}

void p2p_rest(void) {
    if (!engine.carrier || boot.is_forked) return;
    if (job_has_replicas()) {
        replica_rest();
        return;
    }
    net_set_resting(true);
    struct wait wait = WAIT(describe_nothing, NULL);
    /* Time ends this wait if nothing else does, so it is never part of a deadlock. */
    wait_outsiders++;
    while (!net_is_flushed() && progress_wait(&wait) == MPI_SUCCESS) continue;
    wait_outsiders--;
}

void p2p_resume(void) {
    if (!engine.carrier || boot.is_forked) return;
    if (job_has_replicas())
        replica_wake();
    else
        net_set_resting(false);
}

/* ---- Other jobs ---- */

/* Connected jobs compete for the same cores. */
static void note_connection(int change) {
    int processes = boot.node.size;
    for (const struct segment *other = own_segment.next; other; other = other->next)
        if (other->connections > 0) processes += other->node.size;
    waiting.processes = processes;
    wait_outsiders += change;
}

void team_count_connections(const struct team *team, int change) {
    for (int rank = 0; (own_segment.next || engine.carrier) && rank < team->size; rank++) {
        peer_id peer = peer_at(&team->peers, rank);
        struct segment *segment = segment_of(peer);
        if (!segment && boot_rank_of(peer) < 0) wait_outsiders += net_count_connection(peer, change);
        if (!segment || segment == &own_segment) continue;
        int before = atomic_fetch_add(&segment->connections, change);
        if (before == 0 || before + change == 0) note_connection(change);
    }
}

static void peer_forget(struct peer *peer) {
    /* With no team left, the backlog holds only notes. */
    while (!list_is_empty(&peer->backlog)) {
        struct request *note = request_of_queued(peer->backlog.next);
        list_remove(&note->transfer.queued);
        request_release(note);
    }
    list_remove(&peer->blocked);
    unexpected_discard_peer(peer);
    link_close(&peer->link);
    peer_clear(peer);
}

void p2p_forget_job(struct segment *segment) {
    for (int rank = 0; rank < segment->node.size; rank++)
        if (segment->links[rank]) peer_forget((struct peer *)segment->links[rank]);
    segment_detach(segment);
}

#include "p2p/quiesce.h"
#include "core/progress_thread.h"

#include <stdio.h>

#include "p2p/match/unexpected.h"
#include "transport/deaths.h"
#include "transport/net/net.h"
#include "transport/replica/replica.h"

static void count_in(const struct vci *vci, struct census *census) {
    census->completions += vci->completions;
    if (!vci->shm.mailbox) return;
    census->posted += list_length(&vci->posted.order);
    census->unmatched_sends += list_length(&vci->rts_sent);
    census->blocked += list_length(&vci->blocked);
    census->congested |= vci->client.is_congested;
    for (struct list *link = vci->unexpected.order.next; link != &vci->unexpected.order; link = link->next) {
        const struct unexpected *message = (struct unexpected *)match_entry_of(link);
        census->unexpected++;
        if (!message->description.sender_id ||
            (message->description.piece && !message->description.has_key) || message->fetch)
            census->unexpected_bytes += (uint64_t)message->description.total;
    }
}

struct census p2p_census(void) {
    struct net_traffic traffic = net_count_traffic();
    struct census census = {.framed_bytes = traffic.framed_bytes,
                            .rdma_read_bytes = traffic.rdma_read_bytes,
                            .rdma_written_bytes = traffic.rdma_written_bytes,
                            .registrations = traffic.registrations};
    FOR_EACH_VCI (vci) count_in(vci, &census);
    return census;
}

static bool has_backlog(void) {
    FOR_EACH_VCI (vci)
        if (!list_is_empty(&vci->blocked)) return true;
    return false;
}

bool p2p_has_data_under_way(void) {
    const struct request *request;
    FOR_EACH_VCI (vci)
        for (uint32_t i = 0; (request = table_next(&vci->transfers, &i));)
            if (request->transfer.state != TRANSFER_RTS_SENT) return true;
    return has_backlog();
}

/* ---- Bringing it to an end ---- */

static void describe_nothing(const void *subject, char *text, size_t room) { snprintf(text, room, "%s", ""); }

int p2p_quiesce(const struct team *team) {
    progress_sweep(team->vci);
    while (!list_is_empty(team->under_way)) {
        struct request *request = CONTAINER_OF(team->under_way->next, struct request, transfer.under_way);
        object_retain(request);
        int error = request_await(request, &(struct wait){0});
        request_release(request);
        TRY(error);
    }
    struct wait wait = WAIT(describe_nothing, NULL);
    while (team->vci->queued_controls > 0) TRY(progress_wait(team->vci, &wait));
    /* The tasks that those requests have woken may hold the last references to a team. */
    progress_sweep(team->vci);
    return MPI_SUCCESS;
}

static bool is_finalizing(const struct shared_node *job) {
    for (int rank = 0; rank < job->size && job->control->finalizing < job->size; rank++) {
        enum rank_state state = job->control->ranks[rank].state;
        if (state != RANK_FINALIZING && state != RANK_FINALIZED &&
            !deaths_include(job->first_peer + (peer_id)rank))
            return false;
    }
    return true;
}

static bool are_connected_jobs_finalizing(void) {
    for (const struct segment *other = own_segment.next; other; other = other->next)
        if (other->connections > 0 && !is_finalizing(&other->node)) return false;
    return !MAIN_VCI->remote || net_are_jobs_finalizing();
}

int p2p_await_everybody(void) {
    struct wait wait = WAIT(describe_nothing, NULL);
    while (has_backlog()) TRY(progress_wait(MAIN_VCI, &wait));
    boot_announce_finalize();
    while (!job_has_replicas() && !boot_all_finalizing()) TRY(progress_wait(MAIN_VCI, &wait));
    TRY(nodes_await_all());
    if (MAIN_VCI->remote) net_report_finalize();
    for (const struct segment *other = own_segment.next; other; other = other->next)
        for (int rank = 0; rank < other->node.size; rank++)
            doorbell_ring(&other->node.control->ranks[rank].doorbell);
    while (!are_connected_jobs_finalizing()) TRY(progress_wait(MAIN_VCI, &wait));
    while (progress_sweep_all()) continue;
    return MPI_SUCCESS;
}

void p2p_rest(void) {
    if (!MAIN_VCI->remote || boot.is_forked) return;
    if (job_has_replicas()) {
        replica_rest();
        return;
    }
    net_set_resting(true);
    struct wait wait = WAIT(describe_nothing, NULL);
    /* Time ends this wait if nothing else does, so it is never part of a deadlock. */
    wait_outsiders++;
    while (!net_is_flushed() && progress_wait(MAIN_VCI, &wait) == MPI_SUCCESS) continue;
    wait_outsiders--;
}

void p2p_resume(void) {
    if (!job_has_replicas() && !boot.is_forked) progress_thread_go_on_call();
    if (!MAIN_VCI->remote || boot.is_forked) return;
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
    for (int rank = 0; (own_segment.next || MAIN_VCI->remote) && rank < team->size; rank++) {
        peer_id peer = peer_at(&team->peers, rank);
        struct segment *segment = segment_of(peer);
        if (!segment && boot_rank_of(peer) < 0) wait_outsiders += net_count_connection(peer, change);
        if (!segment || segment == &own_segment) continue;
        int before = atomic_fetch_add(&segment->connections, change);
        if (before == 0 || before + change == 0) note_connection(change);
    }
}

static void forget(struct peer *peer) {
    /* With no team left, the backlog holds only control packets. */
    while (!list_is_empty(&peer->backlog)) {
        struct request *control = request_of_queued(peer->backlog.next);
        list_remove(&control->transfer.queued);
        request_release(control);
    }
    list_remove(&peer->blocked);
    unexpected_discard_peer(peer);
    peer_forget(peer);
}

void p2p_forget_job(struct segment *segment) {
    for (peer_id id = segment->node.first_peer; node_has(&segment->node, id); id++)
        if (peer_find(MAIN_VCI, id)) forget(peer_find(MAIN_VCI, id));
    segment_detach(segment);
}

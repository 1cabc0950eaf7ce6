/* Starting and finishing. */
#include "core/progress_thread.h"
#include "p2p/match/unexpected.h"
#include "p2p/proto/protocols.h"
#include "p2p/quiesce.h"
#include "p2p/replicated.h"
#include "transport/net/net.h"

static int64_t drive_network(int *fd) { return net_transport->ops->poll_in_background(net_transport, fd); }

static struct service network_service = {drive_network, .has_descriptor = true, .neglect = net_neglect};

int p2p_start_network(void) {
    if (net_is_started()) return MPI_SUCCESS;
    TRY(net_start());
    if (!MAIN_VCI->remote) {
        MAIN_VCI->remote = net_transport;
        net_transport->client = &MAIN_VCI->client;
    }
    return progress_thread_add(&network_service);
}

void p2p_prepare(void) {
    vci_prepare(&protocol_ops);
    probe_prepare();
}

int p2p_start(void) {
    unexpected_start(MAIN_VCI); /* the settings have been read again */
    TRY(vci_start());
    if (job_has_replicas()) TRY(replicated_start());
    return boot.map->shape.nodes > 1 ? p2p_start_network() : MPI_SUCCESS;
}

/* The buffers of receives that are still posted may be gone by now, so those go first. */
static void end_requests(struct vci *vci) {
    vci->is_fetching = false;
    while (!match_is_empty(&vci->posted))
        cancel_receive(request_of_posted(match_entry_of(vci->posted.order.next)));
    while (progress_sweep(vci)) continue;
    while (!list_is_empty(&vci->rts_sent)) {
        struct request *request = request_of_queued(vci->rts_sent.next);
        list_remove(&request->transfer.queued);
        transfer_forget(request);
        request_complete(request, MPI_SUCCESS);
    }
}

void p2p_finish(void) {
    FOR_EACH_VCI (vci) end_requests(vci);
    while (progress_sweep_all()) continue;
    buffered_finish();
    objects_release_deferred();
    FOR_EACH_VCI (vci) unexpected_discard_all(vci);
    if (job_has_replicas()) replica_finish();
    if (network_service.link.next) progress_thread_remove(&network_service);
    progress_thread_rest();
    FOR_EACH_VCI (vci) peers_finish(vci);
    net_finish();
    /* The main VCI goes last, since the others lie in its memory. */
    FOR_EACH_VCI (vci)
        if (vci != MAIN_VCI) vci_finish(vci);
    vci_finish(MAIN_VCI);
}

void team_retire(struct team *team) {
    unexpected_discard_context(team->vci, team->context);
    if (team->send_buffer) buffered_forget(&team->send_buffer);
}

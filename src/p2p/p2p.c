/* Starting and finishing, and contexts. */
#include "p2p/quiesce.h"
#include "p2p/replicated.h"
#include "transport/ofi/net.h"

struct engine engine;
const struct auditor *auditor;

/* A communicator's partitioned receives have contexts of their own, so receives are told by their object. */
static uint64_t owner_of_receive(const struct match_entry *entry) {
    return (uintptr_t)CONTAINER_OF(entry, struct request, transfer.posted)->owner;
}

static uint64_t owner_of_message(const struct match_entry *entry) { return entry->envelope.context; }

int p2p_start(void) {
    match_init(&engine.posted, owner_of_receive);
    match_init(&engine.unexpected, owner_of_message);
    list_init(&engine.tasks);
    list_init(&engine.blocked);
    list_init(&engine.offers);
    list_init(&engine.announced);
    list_init(&engine.fetchable);
    unexpected_setup();
    probe_prepare();
    TRY(shm_start());
    if (job_has_replicas()) TRY(replicated_start());
    if (boot.map->shape.nodes == 1) return MPI_SUCCESS;

    return p2p_start_network();
}

int p2p_start_network(void) {
    TRY(net_start());
    if (!engine.carrier) engine.carrier = &net_carrier;
    return MPI_SUCCESS;
}

static void abandon(struct request *request) {
    transfer_forget(request);
    request_complete(request, MPI_SUCCESS);
}

/* The buffers of receives that are still posted may be gone by now, so those go first. */
void p2p_finish(void) {
    engine.is_relieving = false;
    while (!match_is_empty(&engine.posted))
        cancel_receive(CONTAINER_OF(engine.posted.order.next, struct request, transfer.posted.order));
    while (progress_sweep()) continue;
    while (!list_is_empty(&engine.announced)) {
        struct request *request = request_of_queued(engine.announced.next);
        list_remove(&request->transfer.queued);
        abandon(request);
    }
    while (progress_sweep()) continue;
    buffered_finish();
    unexpected_discard_all();
    match_destroy(&engine.posted);
    table_clear(&engine.transfers);
    request_free_spares();
    if (job_has_replicas()) replica_finish();
    net_finish();
    peers_finish();
    shm_finish();
}

int context_create(int count, uint64_t *first) {
    enum { COUNTER_BITS = 64 - PEER_BITS };
    static uint64_t next = CONTEXT_FIRST_CREATED;
    if ((next + count) >> COUNTER_BITS)
        return fail(MPI_ERR_OTHER, "one process can create at most 2^%d communicators", COUNTER_BITS);
    *first = (uint64_t)boot.self << COUNTER_BITS | next;
    next += count;
    return MPI_SUCCESS;
}

void team_retire(struct team *team) {
    unexpected_discard_context(team->context);
    if (team->send_buffer) buffered_forget(&team->send_buffer);
}

/* The endpoints to other processes, through shared memory or the network, and who is still there. */
#include "object/object.h"
#include "transport/ofi/net.h"
#include "transport/replica/parts.h"

static struct partner **partners; /* in the order of their peers */
static bool *are_gone;            /* the same */
static int gone_count;

static int process_count(void) { return shape_processes(&boot.map->shape); }
static peer_id index_of(peer_id peer) { return peer - boot.map->shape.first_peer; }
static peer_id peer_of_replica(int rank, int replica) {
    return map_peers(boot.map)[replica * boot.size + rank];
}

static bool has_network(void) { return boot.map->shape.nodes > 1; }

void partners_finish(void) {
    for (int index = 0; index < process_count(); index++) {
        struct partner *partner = partners[index];
        if (!partner) continue;
        endpoint_close(&partner->endpoint);
        letter_free(partner->unfinished);
        free(partner);
    }
    free(partners);
    free(are_gone);
}

static COLD struct partner *meet(peer_id peer) {
    struct transport *transport = node_has(&boot.node, peer) ? &replicas.shm->transport : net_transport;
    struct partner *partner = (struct partner *)endpoint_open(transport, peer, sizeof *partner);
    int number = map_process(boot.map, peer)->number;
    partner->rank = number % boot.size;
    partner->replica = number / boot.size;
    return partners[index_of(peer)] = partner;
}

static struct partner *partner_at(peer_id peer) {
    struct partner *partner = partners[index_of(peer)];
    return partner ? partner : meet(peer);
}

struct partner *partner_of(int rank, int replica) {
    return partner_at(peer_of_replica(rank, replica));
}
bool partner_is_gone(int rank, int replica) { return are_gone[index_of(peer_of_replica(rank, replica))]; }

static enum delivery deliver(struct transport_client *client, const struct arrival *arrival) {
    const struct cell *cell = arrival->cell;
    int64_t bytes = arrival->reader ? (int64_t)cell->label.lines * CACHE_LINE : cell->payload_bytes;
    bool is_of_log = cell->label.kind == CELL_ENTRY || cell->label.kind == CELL_LOG_RECEIPT;
    if (!(is_of_log ? log_take_cell : ways_take_cell)(partner_at(cell->sender), cell, arrival->data, bytes))
        boot_abort(EXIT_FAILURE,
                   "a replica has sent a damaged packet; do all hosts run the same version of Weft?");
    return DELIVERY_TAKEN;
}

static struct endpoint *endpoint_of(struct transport_client *client, peer_id peer) {
    return &partner_at(peer)->endpoint;
}

int partners_start(void) {
    static struct transport_client client = {.deliver = deliver, .endpoint_of = endpoint_of};
    replicas.shm->transport.client = net_transport->client = &client;
    partners = calloc((size_t)process_count(), sizeof(struct partner *));
    are_gone = calloc((size_t)process_count(), sizeof *are_gone);
    return partners && are_gone ? MPI_SUCCESS : fail_no_memory("the table of replicas");
}

static bool note_deaths(void) {
    bool progressed = shm_forget_dead(replicas.shm);
    int forgotten = replicas.shm->deaths.forgotten;
    if (gone_count == forgotten) return progressed;
    while (gone_count < forgotten) are_gone[index_of(map_deaths(boot.map)[gone_count++])] = true;
    streams_note_deaths();
    return true;
}

bool partners_serve(void) {
    struct transport *shm = &replicas.shm->transport;
    bool progressed = shm->ops->poll(shm);
    if (has_network()) progressed |= net_transport->ops->poll(net_transport);
    progressed |= note_deaths();
    progressed |= log_send_receipts();
    progressed |= ways_push();
    return progressed;
}

/* The layers above are in the middle of a step, and the wait is sure to end, so it is no stall. */
void partners_wait(struct wait *wait) {
    if (partners_serve())
        wait_restart(wait);
    else
        wait_step(wait);
}

void partners_set_resting(bool is_resting) {
    if (!has_network()) return;
    net_set_resting(is_resting);
    for (struct wait wait = {0}; is_resting && !net_is_flushed();) partners_wait(&wait);
}

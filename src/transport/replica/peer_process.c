/* The endpoints to other processes, through shared memory or the network, and which of those processes still
 * live. */
#include "object/object.h"
#include "transport/deaths.h"
#include "transport/net/net.h"
#include "transport/replica/parts.h"

static int process_count(void) { return shape_processes(&boot.map->shape); }
static peer_id index_of(peer_id peer) { return peer - boot.map->shape.first_peer; }
static peer_id peer_of_replica(int rank, int replica) {
    return map_peers(boot.map)[replica * boot.size + rank];
}

static bool has_network(void) { return boot.map->shape.nodes > 1; }

void peer_processes_finish(void) {
    for (int index = 0; index < process_count(); index++) {
        struct peer_process *process = replicas.processes[index];
        if (!process) continue;
        endpoint_close(&process->endpoint);
        logged_free(process->unfinished);
        free(process);
    }
    free(replicas.processes);
    free(replicas.are_gone);
}

static COLD struct peer_process *meet(peer_id peer) {
    struct transport *transport = node_has(&boot.node, peer) ? &replicas.shm->transport : net_transport;
    struct peer_process *process = (struct peer_process *)endpoint_open(transport, peer, sizeof *process);
    int number = map_process(boot.map, peer)->number;
    process->rank = number % boot.size;
    process->replica = number / boot.size;
    return replicas.processes[index_of(peer)] = process;
}

static struct peer_process *peer_process_at(peer_id peer) {
    struct peer_process *process = replicas.processes[index_of(peer)];
    return process ? process : meet(peer);
}

struct peer_process *peer_process_of(int rank, int replica) {
    return peer_process_at(peer_of_replica(rank, replica));
}
bool peer_process_is_gone(int rank, int replica) {
    return replicas.are_gone[index_of(peer_of_replica(rank, replica))];
}

static enum delivery deliver(struct transport_client *client, const struct arrival *arrival) {
    const struct cell *cell = arrival->cell;
    int64_t bytes = arrival->reader ? (int64_t)cell->label.lines * CACHE_LINE : cell->payload_bytes;
    bool is_of_log = cell->label.kind == CELL_ENTRY || cell->label.kind == CELL_LOG_ACK;
    if (!(is_of_log ? replica_log_take_cell : channels_take_cell)(peer_process_at(cell->sender), cell,
                                                                  arrival->data, bytes))
        boot_abort(EXIT_FAILURE,
                   "a replica has sent a damaged packet; do all hosts run the same version of Weft?");
    return DELIVERY_TAKEN;
}

static struct endpoint *endpoint_of(struct transport_client *client, peer_id peer) {
    return &peer_process_at(peer)->endpoint;
}

int peer_processes_start(void) {
    replicas.as_client = (struct transport_client){.deliver = deliver, .endpoint_of = endpoint_of};
    replicas.shm->transport.client = net_transport->client = &replicas.as_client;
    replicas.processes = calloc((size_t)process_count(), sizeof(struct peer_process *));
    replicas.are_gone = calloc((size_t)process_count(), sizeof *replicas.are_gone);
    return replicas.processes && replicas.are_gone ? MPI_SUCCESS : fail_no_memory("the table of replicas");
}

static bool note_deaths(void) {
    bool progressed = shm_forget_dead(replicas.shm);
    int forgotten = replicas.shm->deaths.forgotten;
    if (replicas.gone_count == forgotten) return progressed;
    while (replicas.gone_count < forgotten) {
        peer_id dead = death_at(replicas.gone_count++);
        LOG(LOG_NET, "process %u: a replica of rank %d is gone", (unsigned)dead, boot_rank_of(dead));
        replicas.are_gone[index_of(dead)] = true;
    }
    streams_note_deaths();
    return true;
}

bool peer_processes_serve(void) {
    ASSERT(lock_is_held(MAIN_LOCK));
    struct transport *shm = &replicas.shm->transport;
    bool progressed = shm->ops->poll(shm);
    if (has_network()) progressed |= net_transport->ops->poll(net_transport);
    progressed |= note_deaths();
    progressed |= replica_log_send_acks();
    progressed |= channels_push();
    return progressed;
}

/* The layers above are in the middle of a step, and the wait is sure to end, so it is no stall. */
void peer_processes_wait(struct wait *wait) {
    if (peer_processes_serve())
        wait_restart(wait);
    else
        wait_step(wait);
}

void peer_processes_set_resting(bool is_resting) {
    if (!has_network()) return;
    net_set_resting(is_resting);
    for (struct wait wait = {0}; is_resting && !net_is_flushed();) peer_processes_wait(&wait);
}

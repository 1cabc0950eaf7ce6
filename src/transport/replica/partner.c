/* The links to other processes, through shared memory or the network, and who is still there. */
#include "base/sync/stall.h"
#include "object/object.h"
#include "transport/ofi/net.h"
#include "transport/replica/parts.h"

/* Bounds the time in one turn, so that a flood from one process starves no other. */
enum { CELLS_PER_TURN = 64 };

static struct partner **partners; /* in the order of their peers */
static bool *are_gone;            /* the same */
static int gone_count;

static int process_count(void) { return shape_processes(&boot.map->shape); }
static peer_id index_of(peer_id peer) { return peer - boot.map->shape.first_peer; }
static peer_id peer_of_replica(int rank, int replica) {
    return map_peers(boot.map)[replica * boot.size + rank];
}

static bool has_network(void) { return boot.map->shape.nodes > 1; }

int partners_start(void) {
    partners = calloc((size_t)process_count(), sizeof(struct partner *));
    are_gone = calloc((size_t)process_count(), sizeof *are_gone);
    return partners && are_gone ? MPI_SUCCESS : fail_no_memory("the table of replicas");
}

void partners_finish(void) {
    for (int index = 0; index < process_count(); index++) {
        struct partner *partner = partners[index];
        if (!partner) continue;
        if (!partner->link.carrier) own_segment.links[partner->link.peer - boot.node.first_peer] = NULL;
        letter_free(partner->unfinished);
        free(partner);
    }
    free(partners);
    free(are_gone);
}

static COLD struct partner *meet(peer_id peer) {
    size_t size = sizeof(struct partner);
    struct partner *partner =
        (struct partner *)(node_has(&boot.node, peer) ? link_create(peer, size)
                                                      : link_create_carried(peer, size, &net_carrier));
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

static void take_cell(const struct cell *cell, const char *data, int64_t bytes) {
    struct partner *sender = partner_at(cell->sender);
    bool is_of_log = cell->label.kind == CELL_ENTRY || cell->label.kind == CELL_LOG_RECEIPT;
    if (!(is_of_log ? log_take_cell : ways_take_cell)(sender, cell, data, bytes))
        boot_abort(EXIT_FAILURE,
                   "a replica has sent a damaged packet; do all hosts run the same version of Weft?");
}

static void take_carried_cell(const struct cell *cell, const char *data) {
    take_cell(cell, data, cell->stamp);
}

static bool drain(struct queue_end *reader) {
    int taken = 0;
    for (const struct cell *cell; taken < CELLS_PER_TURN && (cell = queue_peek(reader)); taken++) {
        if (cell->label.kind >= CELL_FIRST_FREE_KIND)
            take_cell(cell, shm_data(reader, cell), (int64_t)cell->label.lines * CACHE_LINE);
        else if (!link_change_ring(&partner_at(cell->sender)->link, cell))
            break;
        shm_consume(reader, cell);
    }
    return taken > 0;
}

static bool note_deaths(void) {
    bool progressed = shm_forget_dead();
    if (gone_count == shm.deaths.forgotten) return progressed;
    while (gone_count < shm.deaths.forgotten) are_gone[index_of(map_deaths(boot.map)[gone_count++])] = true;
    streams_note_deaths();
    return true;
}

bool partners_serve(void) {
    bool progressed = false;
    for (int i = 0; i < shm.reader_count; i++) progressed |= drain(shm.readers[i]);
    if (has_network()) progressed |= net_carrier.poll(take_carried_cell);
    progressed |= note_deaths();
    progressed |= log_send_receipts();
    progressed |= ways_push();
    return progressed;
}

/* The layers above are in the middle of a step, and the wait is sure to end, so it is no stall. */
void partners_wait(struct wait *wait) {
    if (partners_serve()) {
        wait_restart(wait);
        return;
    }
    void (*handler)(struct wait *, int64_t) = stall_handler;
    stall_handler = NULL;
    wait_step(wait);
    stall_handler = handler;
}

void partners_set_resting(bool is_resting) {
    if (!has_network()) return;
    net_set_resting(is_resting);
    for (struct wait wait = {0}; is_resting && !net_is_flushed();) partners_wait(&wait);
}

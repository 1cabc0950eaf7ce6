/* The transport's operations, and starting and finishing it. */
#include "base/reserve.h"
#include "object/object.h"
#include "transport/shm/parts.h"
#include "transport/shm/region.h"

enum {
    /* A peer is offered a ring after this many cells, and again as often if none is free. */
    CELLS_BEFORE_RING = 16,
    /* Bounds the time in one poll, so that a flood from one peer starves no other. */
    CELLS_PER_TURN = 64,
};

/* ---- Endpoints ---- */

static void open_endpoint(struct endpoint *endpoint) {
    struct shm *shm = shm_of(endpoint);
    peer_id peer = endpoint->peer;
    bool is_of_own_job = node_has(&boot.node, peer);
    ASSERT(is_of_own_job || shm->vci == 0);
    struct segment *segment = is_of_own_job ? shm->segment : segment_of(peer);
    if (!segment) boot_abort(EXIT_FAILURE, "a message is to or from a job that this one is not connected to");
    struct shm_endpoint *state = endpoint->state = reserve_malloc(sizeof *state);
    if (!state) boot_abort(EXIT_FAILURE, "no memory is left for another peer");
    *state = (struct shm_endpoint){.inbox = segment_inbox(segment, peer),
                                   .endpoint = endpoint,
                                   .segment = segment,
                                   .mailbox = segment_mailbox(segment, peer)};
    endpoint->congested = &state->mailbox->congested;
    endpoint->doorbell = peer_doorbell(peer);
    endpoint->doorbell_bits = doorbell_bits_of(shm->vci);
    endpoint->from = &shm->inbox;
    const struct job_map *map = job_map(segment->node.control);
    if (map->shape.survives_deaths || boot.map->shape.survives_deaths)
        endpoint->is_dead = &map_process(map, peer)->is_dead;
    /* One cell may claim a quarter of a queue's lines. */
    uint32_t inbox_lines = state->inbox.size.lines;
    endpoint->ordered_limit =
        (int32_t)min64(shm->segment->geometry->ring.lines, inbox_lines) / 4 * CACHE_LINE;
    endpoint->bulk_limit = (int32_t)min64((int64_t)inbox_lines / 4 * CACHE_LINE, MOST_CELL_DATA);
    if (!is_of_own_job) return;
    endpoint->swap = &shm->swap;
    endpoint->swap_limit = (int32_t)segment->geometry->swap_bytes;
    shm->endpoints[peer - boot.node.first_peer] = endpoint;
}

static void close_endpoint(struct endpoint *endpoint) {
    if (node_has(&boot.node, endpoint->peer))
        shm_of(endpoint)->endpoints[endpoint->peer - boot.node.first_peer] = NULL;
    else
        rings_withdraw(endpoint);
    free(endpoint->state);
}

/* ---- Sending ---- */

bool shm_claim_in_inbox(struct endpoint *endpoint, uint32_t lines, struct slot *slot) {
    struct shm_endpoint *state = shm_state(endpoint);
    if (unlikely(endpoint->is_dead) ? shm_claim_openly(endpoint, lines, slot)
                                    : queue_claim_shared(&state->inbox, lines, slot))
        return true;
    _Atomic uint64_t *word = &state->mailbox->stalled[boot.process % STALLED_BITS / 64];
    uint64_t bit = (uint64_t)1 << boot.process % 64;
    if (!(atomic_load(word) & bit)) {
        atomic_fetch_or(word, bit);
        atomic_store(&state->mailbox->any_stalled, true);
    }
    return false;
}

static bool reserve(struct endpoint *endpoint, int64_t bytes, struct slot *slot) {
    struct shm_endpoint *state = shm_state(endpoint);
    if (state->cells_without_ring >= CELLS_BEFORE_RING) {
        state->cells_without_ring = 0;
        rings_offer(endpoint);
    }
    if (endpoint->ring.queue) return queue_claim(&endpoint->ring, lines_for(bytes), slot);
    if (!shm_claim_in_inbox(endpoint, lines_for(bytes), slot)) return false;
    state->cells_without_ring++;
    return true;
}

static void commit(struct endpoint *endpoint, struct cell *cell, uint32_t sequence) {
    queue_publish(cell, sequence);
    doorbell_ring_bits(endpoint->doorbell, endpoint->doorbell_bits);
}

static bool can_swap(struct endpoint *endpoint, int64_t bytes) {
    return bytes > 0 && bytes <= endpoint->swap_limit && swap_has_buffer(endpoint->swap);
}

static char *borrow_buffer(struct endpoint *endpoint, int64_t bytes) {
    struct swap *swap = endpoint->swap;
    if (!can_swap(endpoint, bytes)) return NULL;
    if (!swap->borrowed) swap->borrowed = swap_take(swap, lines_for(bytes));
    return swap_data(swap, swap->borrowed);
}

static bool reserve_bulk(struct endpoint *endpoint, int64_t bytes, enum stores stores, struct slot *slot) {
    bool is_swapped = stores == STORES_DONE || (stores == STORES_CACHED && can_swap(endpoint, bytes));
    if (!shm_claim_in_inbox(endpoint, is_swapped ? 0 : lines_for(bytes), slot)) return false;
    slot->stores = stores;
    if (stores == STORES_DONE) {
        ASSERT(endpoint->swap->borrowed);
        slot->swap_buffer = endpoint->swap->borrowed;
        slot->lines = lines_for(bytes);
        endpoint->swap->borrowed = NO_SWAP_BUFFER;
    } else if (is_swapped) {
        swap_load(endpoint->swap, slot, lines_for(bytes));
    }
    return true;
}

/* ---- Receiving ---- */

static void wake_stalled(struct shm *shm) {
    atomic_store(&shm->mailbox->any_stalled, false);
    for (peer_id word = 0; word < STALLED_BITS / 64; word++) {
        if (!atomic_load(&shm->mailbox->stalled[word])) continue;
        for (uint64_t bits = atomic_exchange(&shm->mailbox->stalled[word], 0); bits; bits &= bits - 1) {
            peer_id residue = word * 64 + (peer_id)__builtin_ctzll(bits);
            for (const struct segment *segment = shm->segment; segment; segment = segment->next)
                for (peer_id place = (residue - segment->node.first_peer) % STALLED_BITS;
                     place < (peer_id)segment->node.size; place += STALLED_BITS)
                    doorbell_ring_bits(&segment->node.control->ranks[place].doorbell,
                                       doorbell_bits_of(shm->vci));
        }
    }
}

void shm_return_room(struct shm *shm, struct queue_end *reader) {
    queue_tell_writers(reader);
    if (reader != &shm->inbox) {
        const struct endpoint *writer = CONTAINER_OF(reader, struct shm_endpoint, ring_back)->endpoint;
        doorbell_ring_bits(writer->doorbell, writer->doorbell_bits);
    } else if (atomic_load_explicit(&shm->mailbox->any_stalled, memory_order_relaxed)) {
        wake_stalled(shm);
    }
}

void shm_drain(struct shm *shm, struct queue_end *reader) {
    struct transport_client *client = shm->transport.client;
    enum delivery outcome = DELIVERY_TAKEN;
    int turn = client->deliver_run ? client->deliver_run(client, reader, CELLS_PER_TURN) : 0;
    for (const struct cell *cell;
         outcome == DELIVERY_TAKEN && turn++ < CELLS_PER_TURN && (cell = queue_peek(reader));) {
        if (likely(cell->label.kind >= CELL_FIRST_FREE_KIND))
            outcome = client->deliver(client, &(struct arrival){cell, shm_data(shm, reader, cell), reader});
        else if (!rings_change(client->endpoint_of(client, cell->sender), cell))
            outcome = DELIVERY_LEFT;
        if (outcome != DELIVERY_LEFT) shm_consume(shm, reader, cell);
    }
}

/* A ring is lent and taken back by cells in the inbox. */
bool shm_has_cells_to_self(struct endpoint *self) {
    struct queue_end ahead = shm_of(self)->inbox;
    for (uint32_t end = position_of(ahead.queue->claimed).cell; ahead.at.cell != end; ahead.at.cell++) {
        const struct cell *cell = queue_peek(&ahead);
        if (cell && cell->sender == boot.process) return true;
    }
    return self->ring.queue && self->from->at.cell != self->ring.at.cell;
}

static bool poll_all(struct transport *transport) {
    struct shm *shm = (struct shm *)transport;
    return shm_poll(shm, shm->reader_count);
}

void arrival_copy_out(struct shm *shm, const struct arrival *arrival, char *to, int64_t bytes,
                      int64_t traffic) {
    if (arrival->reader && shm_data_goes_back(shm, arrival->cell) &&
        copy_and_give_up(to, (char *)arrival->data, bytes, traffic))
        ((struct cell *)arrival->cell)->label.is_uncached = true;
    else
        copy_arrived(to, arrival->data, bytes, traffic);
}

bool arrival_has_successor(const struct arrival *arrival) {
    if (!arrival->reader) return false;
    struct queue_end ahead = *arrival->reader;
    ahead.at.cell++;
    return queue_peek(&ahead);
}

/* ---- Starting and finishing ---- */

static const struct transport_ops shm_ops = {
    .name = "shared memory",
    .capabilities = CAPABILITY_CHEAP_CELLS | CAPABILITY_SHARED_BUFFERS | CAPABILITY_OUTLIVES_SENDER,
    .open = open_endpoint,
    .close = close_endpoint,
    .reserve = reserve,
    .commit = commit,
    .poll = poll_all,
    .reserve_bulk = reserve_bulk,
    .borrow_buffer = borrow_buffer,
    .can_access = shm_can_access,
    .get = shm_get,
    .put = shm_put,
    .issue_token = shm_issue_token,
    .take_token = shm_take_token,
    .retire_token = shm_retire_token};

enum { NO_ROOM = -1 };

static _Atomic int64_t *offset_for(int vci) {
    return &segment_mailbox(&own_segment, boot.node.first_peer)->vci_offsets[vci];
}

bool shm_has_room_for(int vci) {
    if (*offset_for(vci)) return *offset_for(vci) != NO_ROOM;
    struct region_address room;
    bool has_room = region_reserve(own_segment.bytes + swap_pool_bytes(), &room) == MPI_SUCCESS;
    if (!atomic_compare_exchange_strong(offset_for(vci), &(int64_t){0}, has_room ? room.offset : NO_ROOM) &&
        has_room)
        region_destroy(&room);
    return *offset_for(vci) != NO_ROOM;
}

int shm_start(struct shm *shm, int vci, struct transport_client *client) {
    struct segment *segment = &own_segment;
    TRY(vci ? segment_map_another(*offset_for(vci), &segment) : segment_attach(&boot.node));
    *shm = (struct shm){.transport = {&shm_ops, client},
                        .endpoints = reserve_calloc((size_t)boot.node.size * sizeof(struct endpoint *)),
                        .readers = reserve_calloc(WATCHED_QUEUES * sizeof(struct queue_end *)),
                        .reader_count = 1,
                        .reader_capacity = WATCHED_QUEUES,
                        .inbox = segment_inbox(segment, boot.process),
                        .vci = vci,
                        .segment = segment,
                        .mailbox = segment_mailbox(segment, boot.process)};
    if (!shm->endpoints || !shm->readers) return fail_no_memory("the table of peers");
    shm->readers[0] = &shm->inbox;
    swap_start(&shm->swap, segment);
    shm_allow_access(shm);
    if (vci == 0) copy_shared_prepare();
    return MPI_SUCCESS;
}

void shm_finish(struct shm *shm) {
    free(shm->endpoints);
    free(shm->readers);
    swap_finish(&shm->swap);
    if (shm->vci)
        segment_unmap(shm->segment);
    else
        segment_detach_all();
    *shm = (struct shm){0};
}

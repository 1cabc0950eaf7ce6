/* The lending of rings, and which of the borrowed ones are watched. */
#include "base/os/system.h"
#include "transport/shm/parts.h"

struct ring_cell {
    struct cell cell;
    int32_t ring;
    struct position start;
};

static struct queue_end own_ring(const struct shm *shm, int number) {
    return segment_ring(shm->segment, boot.process, number);
}

static void populate(const struct queue_end *ring) {
    system_populate(ring->queue, (size_t)ring->size.cells * CACHE_LINE);
}

/* ---- The sender's side ---- */

static bool send_ring_cell(struct endpoint *endpoint, int kind, int ring, struct position start) {
    struct slot slot;
    if (!shm_claim_in_inbox(endpoint, 0, &slot)) return false;
    struct ring_cell *cell = (struct ring_cell *)slot.cell;
    cell->ring = ring;
    cell->start = start;
    endpoint_commit(endpoint, &slot, kind);
    LOG(LOG_SHM, "ring %d of VCI %d is %s peer %u", ring, shm_of(endpoint)->vci,
        kind == CELL_RING_OPENED ? "lent to" : "taken back from", endpoint->peer);
    return true;
}

static void lend(struct shm *shm, struct endpoint *endpoint, int number) {
    struct ring_loan *loan = &shm->loans[number];
    struct queue_end ring = own_ring(shm, number);
    atomic_store_explicit(&ring.queue->released, false, memory_order_relaxed);
    loan->returner = NULL;
    if (!send_ring_cell(endpoint, CELL_RING_OPENED, number, loan->at)) return;
    ring.at = ring.taken = loan->at;
    endpoint->ring = ring;
    loan->borrower = endpoint;
    populate(&ring);
}

/* Takes a ring back if its borrower has been sent nothing since the last look. */
static void recall_if_idle(struct shm *shm, int number) {
    struct ring_loan *loan = &shm->loans[number];
    struct endpoint *borrower = loan->borrower;
    bool idle = borrower->ring.at.cell == loan->at.cell;
    loan->at = borrower->ring.at;
    if (!idle || !send_ring_cell(borrower, CELL_RING_CLOSED, number, loan->at)) return;
    borrower->ring.queue = NULL;
    *loan = (struct ring_loan){.returner = borrower, .at = loan->at};
}

void rings_offer(struct endpoint *endpoint) {
    struct shm *shm = shm_of(endpoint);
    int rings = (int)min64(shm->segment->geometry->rings, boot.node.size);
    ASSERT(!endpoint->ring.queue);
    for (int number = 0; number < rings; number++) {
        const struct ring_loan *loan = &shm->loans[number];
        if (!loan->borrower && (!loan->returner || atomic_load(&own_ring(shm, number).queue->released))) {
            lend(shm, endpoint, number);
            return;
        }
    }
    int number = (int)(shm->next_to_recall++ % (unsigned)rings);
    if (shm->loans[number].borrower) recall_if_idle(shm, number);
}

void rings_withdraw(struct endpoint *endpoint) {
    struct shm *shm = shm_of(endpoint);
    for (int number = 0; number < MAX_RINGS; number++) {
        struct ring_loan *loan = &shm->loans[number];
        if (loan->borrower != endpoint && loan->returner != endpoint) continue;
        *loan = (struct ring_loan){.at = loan->borrower ? endpoint->ring.at : loan->at};
        atomic_store(&own_ring(shm, number).queue->taken, position_word(loan->at));
    }
    for (int reader = 1; reader < shm->reader_count; reader++)
        if (shm->readers[reader] == &shm_state(endpoint)->ring_back)
            shm->readers[reader] = shm->readers[--shm->reader_count];
    endpoint->ring.queue = NULL;
    endpoint->from = &shm->inbox;
}

/* ---- The receiver's side ---- */

static void watch(struct shm *shm, int reader) {
    if (reader < WATCHED_QUEUES) return;
    shm->next_to_replace = shm->next_to_replace % (WATCHED_QUEUES - 1) + 1;
    struct queue_end *replaced = shm->readers[shm->next_to_replace];
    shm->readers[shm->next_to_replace] = shm->readers[reader];
    shm->readers[reader] = replaced;
}

static void borrow(struct shm *shm, struct endpoint *endpoint, const struct ring_cell *opened) {
    struct shm_endpoint *state = shm_state(endpoint);
    ASSERT(endpoint->from == &shm->inbox);
    if (shm->reader_count == shm->reader_capacity) {
        shm->reader_capacity *= 2;
        struct queue_end **readers = realloc(shm->readers, shm->reader_capacity * sizeof(struct queue_end *));
        if (!readers) boot_abort(EXIT_FAILURE, "no memory is left for the list of rings");
        shm->readers = readers;
    }
    state->ring_back = segment_ring(state->segment, endpoint->peer, opened->ring);
    state->ring_back.at = state->ring_back.taken = opened->start;
    endpoint->from = shm->readers[shm->reader_count] = &state->ring_back;
    watch(shm, shm->reader_count++);
    populate(&state->ring_back);
}

bool rings_change(struct endpoint *endpoint, const struct cell *cell) {
    struct shm *shm = shm_of(endpoint);
    struct queue_end *ring = &shm_state(endpoint)->ring_back;
    if (cell->label.kind == CELL_RING_OPENED) {
        borrow(shm, endpoint, (const struct ring_cell *)cell);
        return true;
    }
    ASSERT(endpoint->from == ring);
    int reader = 1;
    while (shm->readers[reader] != ring) reader++;
    if (queue_peek(ring)) {
        watch(shm, reader);
        return false;
    }
    shm->readers[reader] = shm->readers[--shm->reader_count];
    endpoint->from = &shm->inbox;
    queue_tell_writers(ring);
    atomic_store(&ring->queue->released, true);
    return true;
}

void shm_look_further(struct shm *shm, int rings) {
    for (int left = (int)min64(rings, shm->reader_count - WATCHED_QUEUES); left > 0; left--) {
        if (++shm->next_unwatched < WATCHED_QUEUES || shm->next_unwatched >= shm->reader_count)
            shm->next_unwatched = WATCHED_QUEUES;
        if (queue_peek(shm->readers[shm->next_unwatched])) {
            watch(shm, shm->next_unwatched);
            return;
        }
    }
}

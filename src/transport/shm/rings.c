/* Links, and the lending of rings. */

#include "base/os/system.h"
#include "base/reserve.h"
#include "object/object.h"
#include "transport/shm/region.h"
#include "transport/shm/shm.h"

/* A peer earns a ring with this many cells, and asks again as often if none is free. */
enum { CELLS_TO_EARN_RING = 16 };

struct ring_cell {
    struct cell cell;
    int32_t ring;
    struct position start;
};

static struct loan {
    struct link *borrower;
    struct link *returner; /* the last borrower, until the ring is lent again */
    struct position at;    /* where the ring stood when it was last looked at, or closed */
} loans[MAX_RINGS];

struct shm shm;

int shm_start(void) {
    TRY(segment_attach(&boot.node));
    shm = (struct shm){.mailbox = segment_mailbox(&own_segment, boot.process),
                       .inbox = segment_inbox(&own_segment, boot.process),
                       .readers = calloc(WATCHED_QUEUES, sizeof(struct queue_end *)),
                       .reader_count = 1,
                       .reader_capacity = WATCHED_QUEUES};
    if (!shm.readers) return fail_no_memory("the list of rings");
    shm.readers[0] = &shm.inbox;
    direct_prepare();
    copy_shared_prepare();
    return MPI_SUCCESS;
}

void shm_finish(void) {
    free(shm.readers);
    shm = (struct shm){0};
    swap_unmap_pool();
    segment_detach_all();
}

static struct link *link_allocate(size_t size) {
    struct link *link = reserve_calloc(size);
    if (!link) boot_abort(EXIT_FAILURE, "no memory is left for another peer");
    return link;
}

struct link *link_create(peer_id peer, size_t size) {
    struct segment *segment = segment_of(peer);
    if (!segment) boot_abort(EXIT_FAILURE, "a message is to or from a job that this one is not connected to");
    struct link *link = link_allocate(size);
    *link = (struct link){.peer = peer,
                          .mailbox = segment_mailbox(segment, peer),
                          .doorbell = peer_doorbell(peer),
                          .from = &shm.inbox,
                          .inbox = segment_inbox(segment, peer)};
    link->congested = &link->mailbox->congested;
    const struct job_map *map = job_map(segment->node.control);
    if (map->shape.survives_deaths || boot.map->shape.survives_deaths)
        link->is_dead = &map_process(map, peer)->is_dead;
    link->ordered_limit =
        (int32_t)min64(own_segment.geometry->ring.lines, link->inbox.size.lines) / 4 * CACHE_LINE;
    link->bulk_limit = (int32_t)min64((int64_t)link->inbox.size.lines / 4 * CACHE_LINE, MOST_CELL_DATA);
    return segment->links[peer - segment->node.first_peer] = link;
}

struct link *link_create_carried(peer_id peer, size_t size, const struct carrier *carrier) {
    static struct doorbell always_awaited = {1};
    struct link *link = link_allocate(size);
    /* None of the peer's cells is ever in the inbox, so looking for one there does no harm. */
    *link = (struct link){.peer = peer,
                          .congested = &link->is_congested,
                          .doorbell = &always_awaited,
                          .from = &shm.inbox,
                          .direct = DIRECT_FAILS,
                          .carrier = carrier};
    struct map_process *process = map_process(boot.map, peer);
    if (process && job_shows_deaths()) link->is_dead = &process->is_dead;
    carrier->open(link);
    return link;
}

void link_close(struct link *link) {
    for (int number = 0; number < MAX_RINGS; number++) {
        struct loan *loan = &loans[number];
        if (loan->borrower != link && loan->returner != link) continue;
        *loan = (struct loan){.at = loan->borrower ? link->ring.at : loan->at};
        atomic_store(&segment_ring(&own_segment, boot.process, number).queue->taken, position_word(loan->at));
    }
    for (int reader = 1; reader < shm.reader_count; reader++)
        if (shm.readers[reader] == &link->ring_back) shm.readers[reader] = shm.readers[--shm.reader_count];
    link->ring.queue = NULL;
    link->from = &shm.inbox;
}

/* ---- The sender's side ---- */

static bool claim_in_inbox(struct link *link, uint32_t lines, struct slot *slot) {
    if (unlikely(link->is_dead) ? link_claim_openly(link, lines, slot)
                                : queue_claim_shared(&link->inbox, lines, slot))
        return true;
    _Atomic uint64_t *word = &link->mailbox->stalled[boot.process % STALLED_BITS / 64];
    uint64_t bit = (uint64_t)1 << boot.process % 64;
    if (!(atomic_load(word) & bit)) {
        atomic_fetch_or(word, bit);
        atomic_store(&link->mailbox->any_stalled, true);
    }
    return false;
}

static bool claim_carried(struct link *link, int64_t bytes, struct slot *slot) {
    *slot = (struct slot){0};
    return !link_is_dead(link) && link->carrier->claim(link, bytes, slot);
}

void link_alert(struct link *link) {
    if (link->carrier)
        link->carrier->send(link);
    else
        doorbell_wake(link->doorbell);
}

bool link_claim_bulk(struct link *link, int64_t bytes, enum stores stores, struct slot *slot) {
    if (link->carrier) return claim_carried(link, bytes, slot);
    bool by_swap_buffer = bytes > 0 && stores == STORES_CACHED && swap_can_carry(link->peer, bytes);
    if (!claim_in_inbox(link, by_swap_buffer ? 0 : lines_for(bytes), slot)) return false;
    if (by_swap_buffer) swap_load(slot, lines_for(bytes));
    slot->stores = stores;
    return true;
}

static bool send_ring_cell(struct link *link, int kind, int ring, struct position start) {
    struct slot slot;
    if (!claim_in_inbox(link, 0, &slot)) return false;
    struct ring_cell *cell = (struct ring_cell *)slot.cell;
    cell->ring = ring;
    cell->start = start;
    link_send(link, &slot, kind);
    return true;
}

static void populate(const struct queue_end *ring) {
    system_populate(ring->queue, (size_t)ring->size.cells * CACHE_LINE);
}

static void lend_ring(struct link *link, int number) {
    struct loan *loan = &loans[number];
    struct queue_end ring = segment_ring(&own_segment, boot.process, number);
    atomic_store_explicit(&ring.queue->released, false, memory_order_relaxed);
    loan->returner = NULL;
    if (!send_ring_cell(link, CELL_RING_OPENED, number, loan->at)) return;
    ring.at = ring.taken = loan->at;
    link->ring = ring;
    loan->borrower = link;
    populate(&ring);
}

/* Takes a ring back if its borrower has been sent nothing since the last look. */
static void recall_if_idle(int number) {
    struct loan *loan = &loans[number];
    struct link *borrower = loan->borrower;
    bool idle = borrower->ring.at.cell == loan->at.cell;
    loan->at = borrower->ring.at;
    if (!idle || !send_ring_cell(borrower, CELL_RING_CLOSED, number, loan->at)) return;
    borrower->ring.queue = NULL;
    *loan = (struct loan){.returner = borrower, .at = loan->at};
}

static COLD void find_ring(struct link *link) {
    static unsigned next_to_recall;
    int rings = (int)min64(own_segment.geometry->rings, boot.node.size);
    for (int number = 0; number < rings; number++) {
        const struct loan *loan = &loans[number];
        struct queue *ring = segment_ring(&own_segment, boot.process, number).queue;
        if (!loan->borrower && (!loan->returner || atomic_load(&ring->released))) {
            lend_ring(link, number);
            return;
        }
    }
    int number = (int)(next_to_recall++ % (unsigned)rings);
    if (loans[number].borrower) recall_if_idle(number);
}

bool link_claim_without_ring(struct link *link, int64_t bytes, struct slot *slot) {
    if (link->carrier) return claim_carried(link, bytes, slot);
    uint32_t lines = lines_for(bytes);
    if (link->cells_without_ring >= CELLS_TO_EARN_RING) {
        link->cells_without_ring = 0;
        find_ring(link);
        if (link->ring.queue) return queue_claim(&link->ring, lines, slot);
    }
    if (!claim_in_inbox(link, lines, slot)) return false;
    link->cells_without_ring++;
    return true;
}

/* ---- The receiver's side ---- */

static void wake_stalled(void) {
    atomic_store(&shm.mailbox->any_stalled, false);
    for (peer_id word = 0; word < STALLED_BITS / 64; word++) {
        if (!atomic_load(&shm.mailbox->stalled[word])) continue;
        for (uint64_t bits = atomic_exchange(&shm.mailbox->stalled[word], 0); bits; bits &= bits - 1) {
            peer_id residue = word * 64 + (peer_id)__builtin_ctzll(bits);
            for (const struct segment *segment = &own_segment; segment; segment = segment->next)
                for (peer_id rank = (residue - segment->node.first_peer) % STALLED_BITS;
                     rank < (peer_id)segment->node.size; rank += STALLED_BITS)
                    doorbell_ring(peer_doorbell(segment->node.first_peer + rank));
        }
    }
}

void shm_return_room(struct queue_end *reader) {
    queue_tell_writers(reader);
    if (reader != &shm.inbox)
        doorbell_ring(CONTAINER_OF(reader, struct link, ring_back)->doorbell);
    else if (atomic_load_explicit(&shm.mailbox->any_stalled, memory_order_relaxed))
        wake_stalled();
}

static void watch(int reader) {
    if (reader < WATCHED_QUEUES) return;
    shm.next_to_replace = shm.next_to_replace % (WATCHED_QUEUES - 1) + 1;
    struct queue_end *replaced = shm.readers[shm.next_to_replace];
    shm.readers[shm.next_to_replace] = shm.readers[reader];
    shm.readers[reader] = replaced;
}

static void borrow_ring(struct link *link, const struct ring_cell *opened) {
    if (shm.reader_count == shm.reader_capacity) {
        shm.reader_capacity *= 2;
        struct queue_end **readers = realloc(shm.readers, shm.reader_capacity * sizeof(struct queue_end *));
        if (!readers) boot_abort(EXIT_FAILURE, "no memory is left for the list of rings");
        shm.readers = readers;
    }
    link->ring_back = segment_ring(segment_of(link->peer), link->peer, opened->ring);
    link->ring_back.at = link->ring_back.taken = opened->start;
    link->from = shm.readers[shm.reader_count] = &link->ring_back;
    watch(shm.reader_count++);
    populate(&link->ring_back);
}

bool link_change_ring(struct link *link, const struct cell *cell) {
    if (cell->label.kind == CELL_RING_OPENED) {
        borrow_ring(link, (const struct ring_cell *)cell);
        return true;
    }
    int reader = 1;
    while (shm.readers[reader] != &link->ring_back) reader++;
    if (queue_peek(&link->ring_back)) {
        watch(reader);
        return false;
    }
    shm.readers[reader] = shm.readers[--shm.reader_count];
    link->from = &shm.inbox;
    queue_tell_writers(&link->ring_back);
    atomic_store(&link->ring_back.queue->released, true);
    return true;
}

void shm_look_further(int rings) {
    for (int left = (int)min64(rings, shm.reader_count - WATCHED_QUEUES); left > 0; left--) {
        if (++shm.next_unwatched < WATCHED_QUEUES || shm.next_unwatched >= shm.reader_count)
            shm.next_unwatched = WATCHED_QUEUES;
        if (queue_peek(shm.readers[shm.next_unwatched])) {
            watch(shm.next_unwatched);
            return;
        }
    }
}

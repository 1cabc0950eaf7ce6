/* Moving cells to a process on the same node. Links to other nodes look the same; see carrier.h.
 *
 * Every process has an inbox that all may write to, so any two can talk with no preparation. A process also
 * owns a few rings, which it lends to the peers that it sends to most: with a single writer, a ring needs no
 * atomic read-modify-write. The loan starts and ends with a cell in the inbox, so a peer's cells arrive in
 * order whichever way they go. Bulk data needs no order, and always takes the inbox, which is larger. */
#pragma once

#include "transport/shm/swap.h"
#include "transport/transport.h"

/* The first kinds of cell are this layer's own. */
enum { CELL_RING_OPENED, CELL_RING_CLOSED, CELL_FIRST_FREE_KIND };

/* The way to one peer and back. */
struct link {
    struct queue_end ring;        /* to the peer; queue is NULL while it has none */
    const atomic_bool *congested; /* the peer holds too much unreceived data */
    struct doorbell *doorbell;
    struct queue_end *from; /* where the peer's next cell will be: in `ring_back` or in our inbox */
    int32_t ordered_limit, bulk_limit; /* the most data that one cell may carry; multiples of a line */
    struct queue_end ring_back, inbox;
    struct mailbox *mailbox;
    peer_id peer;
    uint32_t cells_without_ring;
    enum { DIRECT_UNTRIED, DIRECT_WORKS, DIRECT_FAILS } direct;
    const atomic_bool *is_dead; /* NULL unless a job at either end survives deaths */

    /* Only of a carried link, which has no mailbox and no queues. */
    const struct carrier *carrier;
    void *route;              /* the carrier's own */
    atomic_bool is_congested; /* what `congested` points to; the carrier keeps it up to date */
};

/* The queues that are looked at on every poll: the inbox, and the rings that were most lately busy. */
enum { WATCHED_QUEUES = 8 };

/* How far this process has got through map_deaths. */
struct shm_deaths {
    int noticed, forgotten;
    uint32_t horizon; /* no cell of the inbox from here on is from one that has been noticed */
};

struct shm {
    struct mailbox *mailbox;
    struct queue_end inbox;
    struct queue_end **readers; /* the inbox, then every ring lent to this process */
    int reader_count, reader_capacity;
    int next_unwatched, next_to_replace;
    struct shm_deaths deaths;
};

extern INTERNAL struct shm shm;

int shm_start(void);
void shm_finish(void);

/* Makes the link to a peer, as the start of `size` zeroed bytes. Ends the job if it cannot. */
struct link *link_create(peer_id peer, size_t size);

/* The same for a peer that shares no memory. The caller keeps the link, and frees it. */
struct link *link_create_carried(peer_id peer, size_t size, const struct carrier *carrier);

/* For a peer that has exited: takes back the ring lent to it, and stops looking at its own. */
void link_close(struct link *link);

/* ---- Sending ---- */

static inline uint32_t lines_for(int64_t bytes) {
    return (uint32_t)((uint64_t)(bytes + CACHE_LINE - 1) / CACHE_LINE);
}

/* These return false if there is no room now; our doorbell rings when there may be. A claim must be sent
 * promptly. */
bool link_claim_without_ring(struct link *link, int64_t bytes, struct slot *slot);
bool link_claim_bulk(struct link *link, int64_t bytes, enum stores stores, struct slot *slot);

static ALWAYS_INLINE bool link_claim_queued(struct link *link, int64_t bytes, struct slot *slot) {
    uint32_t lines = lines_for(bytes);
    if (likely(link->ring.queue)) return queue_claim(&link->ring, lines, slot);
    /* A copy, so that the caller's slot can live in registers. */
    struct slot claimed;
    if (!link_claim_without_ring(link, bytes, &claimed)) return false;
    *slot = (struct slot){.cell = claimed.cell, .data = claimed.data, .stamp = claimed.stamp, .lines = lines};
    return true;
}

static ALWAYS_INLINE bool link_claim(struct link *link, int64_t bytes, struct slot *slot) {
    bool by_swap_buffer = bytes > 0 && swap_can_carry(link->peer, bytes);
    if (unlikely(!link_claim_queued(link, by_swap_buffer ? 0 : bytes, slot))) return false;
    if (by_swap_buffer) swap_load(slot, lines_for(bytes));
    return true;
}

void link_alert(struct link *link);

static ALWAYS_INLINE void link_send(struct link *link, const struct slot *slot, uint8_t kind) {
    queue_publish(slot, kind);
    if (unlikely(doorbell_is_awaited(link->doorbell))) link_alert(link);
}

/* ---- Receiving ---- */

void shm_return_room(struct queue_end *reader);

static inline char *shm_data(const struct queue_end *reader, const struct cell *cell) {
    return cell->label.swap_buffer ? swap_data(cell->label.swap_buffer) : queue_peek_data(reader, cell);
}

/* Whether another core will be the next to write the cell's data, and must first take it from this one's
 * cache. */
static inline bool shm_data_goes_back(const struct cell *cell) {
    return !cell->label.is_uncached &&
           (!cell->label.swap_buffer || swap_buffers.held_count == own_segment.geometry->swap_buffers);
}

/* Whether the cell after the first has come too. */
static inline bool shm_has_second(const struct queue_end *reader) {
    struct queue_end ahead = *reader;
    ahead.at.cell++;
    return queue_peek(&ahead);
}

/* The cell and its data must not be touched afterwards. */
static ALWAYS_INLINE void shm_consume(struct queue_end *reader, const struct cell *cell) {
    if (cell->label.lines) {
        if (shm_data_goes_back(cell)) lines_give_up(shm_data(reader, cell), cell->label.lines);
        if (cell->label.swap_buffer) swap_keep(cell);
    }
    bool is_time_to_tell = queue_advance(reader, cell);
    lines_give_up((char *)cell + CACHE_LINE - 1, 1);
    if (unlikely(is_time_to_tell)) shm_return_room(reader);
}

/* Acts on a cell of this layer's own kinds. Returns false if it must stay until the link's ring is empty. */
bool link_change_ring(struct link *link, const struct cell *cell);

/* Looks at `rings` of the unwatched rings, in turn, and starts to watch the first that holds a cell. */
void shm_look_further(int rings);

/* ---- Deaths, in a job that survives them ---- */

/* Every claim on such a link fails, once it has no ring. */
static inline bool link_is_dead(const struct link *link) { return link->is_dead && *link->is_dead; }

/* Claims a cell of the peer's inbox in such a way that this process may die before it has published it. */
bool link_claim_openly(struct link *link, uint32_t lines, struct slot *slot);

/* Call this between polls of the queues. It steps over what the dead left unfinished in the inbox, and closes
 * their links once all that they did publish has been taken. No cell comes through shared memory any more
 * from the first `shm.deaths.forgotten` of map_deaths. Returns whether anything happened. */
bool shm_forget_dead(void);

/* ---- Copying straight between two address spaces, where the system allows it ---- */

void direct_prepare(void);
bool link_allows_direct(struct link *link);
bool link_read(struct link *link, void *to, const void *from, int64_t bytes);
bool link_write(struct link *link, void *to, const void *from, int64_t bytes);

/* A claim token settles which of two processes does a piece of work: it can be taken once. 0 if none is free.
 */
uint64_t token_issue(void);
bool token_take(struct mailbox *issuer, uint64_t token);
void token_retire(uint64_t token);

/* ---- Copying to and from a slot's data ---- */

/* A message of this size would only push itself out of all caches. */
enum { BEYOND_ALL_CACHES = 16 * MIB };

void copy_shared_prepare(void);
void copy_shared(char *to, const char *from, int64_t bytes, enum stores stores);

/* Into the second-level cache, which can await more lines at once than the first. */
static inline void line_fetch_soon(const char *line) { __builtin_prefetch(line, 0, 2); }

/* Copies out what another process has just written, as part of a message of `total` bytes. It beats memcpy
 * from this size on. */
enum { FETCHED_LEAST_BYTES = 4 * KIB };
void copy_arrived(char *to, const char *from, int64_t bytes, int64_t total);

/* Copies a cell's data and gives up its lines in one pass. Returns false, having done nothing, where that is
 * no gain. */
bool copy_and_give_up(char *to, const struct queue_end *reader, const struct cell *cell, int64_t bytes,
                      int64_t total);

static inline void copy_non_temporal(void *to, const void *from, int64_t bytes) {
    copy_shared(to, from, bytes, STORES_NON_TEMPORAL);
}

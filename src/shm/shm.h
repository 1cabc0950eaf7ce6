/* Moving cells to a process on the same machine.
 *
 * Every process has an inbox that all may write to, so any two can talk with no preparation. A process also
 * owns a few rings, which it lends to the peers that it sends to most: with a single writer, a ring needs no
 * atomic read-modify-write. The loan starts and ends with a cell in the inbox, so a peer's cells arrive in
 * order whichever way they go. Bulk data needs no order, and always takes the inbox, which is larger. */
#pragma once

#include "shm/segment.h"

/* The first kinds of cell are this layer's own. */
enum { CELL_RING_OPENED, CELL_RING_CLOSED, CELL_FIRST_FREE_KIND };

/* The way to one peer and back. */
struct link {
    struct queue_end ring; /* to the peer; queue is NULL while it has none */
    struct mailbox *mailbox;
    struct bell *bell;
    struct queue_end *from; /* where the peer's next cell will be: in `ring_back` or in our inbox */
    struct queue_end ring_back, inbox;
    peer_id peer;
    uint32_t cells_without_ring;
    enum { DIRECT_UNTRIED, DIRECT_WORKS, DIRECT_FAILS } direct;
};

/* The queues that are looked at on every poll: the inbox, and the rings that were most lately busy. */
enum { WATCHED_QUEUES = 8 };

struct shm {
    struct mailbox *mailbox;
    struct queue_end inbox;
    struct queue_end **readers; /* the inbox, then every ring lent to this process */
    int reader_count, reader_capacity;
    int next_unwatched, next_to_replace;
};

extern struct shm shm;

int shm_start(void);
void shm_finish(void);

/* Makes the link to a peer, as the start of `size` zeroed bytes. Ends the job if it cannot. */
struct link *link_create(peer_id peer, size_t size);

/* ---- Sending ---- */

/* The most data that one cell may carry. */
static inline int64_t link_ordered_limit(const struct link *link) {
    return min64(own_segment.geometry->ring.lines, link->inbox.size.lines) / 4 * CACHE_LINE;
}
static inline int64_t link_bulk_limit(const struct link *link) {
    return (int64_t)link->inbox.size.lines / 4 * CACHE_LINE;
}

static inline uint32_t lines_for(int64_t bytes) {
    return (uint32_t)((uint64_t)(bytes + CACHE_LINE - 1) / CACHE_LINE);
}

/* These return false if there is no room now; our bell rings when there may be. A claim must be sent
 * promptly. */
bool link_claim_bulk(struct link *link, int64_t bytes, struct slot *slot);
bool link_claim_without_ring(struct link *link, int64_t bytes, struct slot *slot);

static inline bool link_claim(struct link *link, int64_t bytes, struct slot *slot) {
    if (unlikely(!link->ring.queue)) return link_claim_without_ring(link, bytes, slot);
    return queue_claim(&link->ring, lines_for(bytes), slot);
}

static inline void link_send(struct link *link, const struct slot *slot, uint8_t kind) {
    queue_publish(slot, kind);
    bell_ring(link->bell);
}

/* ---- Receiving ---- */

void shm_return_room(struct queue_end *reader);

/* The cell and its data must not be touched afterwards. */
static inline void shm_consume(struct queue_end *reader, const struct cell *cell) {
    if (unlikely(queue_advance(reader, cell))) shm_return_room(reader);
}

/* Acts on a cell of this layer's own kinds. Returns false if it must stay until the link's ring is empty. */
bool link_change_ring(struct link *link, const struct cell *cell);

/* Looks at `rings` of the unwatched rings, in turn, and starts to watch the first that holds a cell. */
void shm_look_further(int rings);

/* Call on data that has been read and that another core will write next. AMD's cores hand over a line that
 * they have written several times faster than one that they have only read. */
static inline void lines_make_easy_to_take(char *data, uint32_t lines) {
    if (!cpu_migrates_written_lines()) return;
    for (uint32_t line = 0; line < lines; line++) ((volatile char *)data)[(size_t)line * CACHE_LINE] = 0;
}

/* ---- Shuttles (shuttle.c). One carries a whole message, in any number of cells, within a job. ---- */

typedef uint8_t shuttle_id;
enum { NO_SHUTTLE, MOST_SHUTTLES_HELD = 2 };

struct shuttles {
    char *memory;
    shuttle_id held[MOST_SHUTTLES_HELD]; /* the last was read most lately */
    int held_count, sends_until_visit;
};

extern struct shuttles shuttles;

int64_t shuttle_pool_bytes(void);
bool shuttle_map_pool(void);
void shuttle_unmap_pool(void);
shuttle_id shuttle_from_pool(void);
void shuttle_to_pool(shuttle_id shuttle, int64_t used_bytes);

static inline shuttle_id shuttle_take(const struct link *link, int64_t bytes) {
    if (bytes > own_segment.geometry->shuttle_bytes || link->peer - boot.first_peer >= (peer_id)boot.size)
        return NO_SHUTTLE;
    if (shuttles.held_count) return shuttles.held[--shuttles.held_count];
    return --shuttles.sends_until_visit < 0 ? shuttle_from_pool() : NO_SHUTTLE;
}

static inline char *shuttle_data(shuttle_id shuttle) {
    if (unlikely(!shuttles.memory) && !shuttle_map_pool())
        boot_abort(1, "cannot map the shared memory that holds a message");
    return shuttles.memory + (shuttle - 1) * own_segment.geometry->shuttle_bytes;
}

/* For whoever has read the last of a shuttle's message, or has taken one and not used it. */
static inline void shuttle_keep(shuttle_id shuttle, int64_t used_bytes) {
    if (shuttles.held_count < MOST_SHUTTLES_HELD)
        shuttles.held[shuttles.held_count++] = shuttle;
    else
        shuttle_to_pool(shuttle, used_bytes);
}

/* ---- Copying straight between two address spaces, where the system allows it ---- */

void direct_prepare(void);
bool link_allows_direct(struct link *link);
bool link_read(struct link *link, void *to, const void *from, int64_t bytes);
bool link_write(struct link *link, void *to, const void *from, int64_t bytes);

/* A ticket settles which of two processes does a piece of work: it can be taken once. 0 means none is free.
 */
uint64_t ticket_issue(void);
bool ticket_take(struct mailbox *issuer, uint64_t ticket);
void ticket_retire(uint64_t ticket);

/* Copies to a slot's data with stores that bypass the cache, which is faster when the reader shares none. */
void copy_streamed(void *to, const void *from, int64_t bytes);

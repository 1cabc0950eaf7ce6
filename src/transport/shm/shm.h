/* The shared-memory transport, for processes on the same node. Each VCI has an instance of its own.
 *
 * Every process has an inbox that all may write to, so any two can talk with no preparation. A process also
 * owns a few rings, which it lends to the peers that it sends to most: with a single writer, a ring needs no
 * atomic read-modify-write. The loan starts and ends with a cell in the inbox, so a peer's cells arrive in
 * order whichever way they go. Bulk data needs no order, and always takes the inbox, which is larger. */
#pragma once

#include "transport/endpoint.h"

/* The queues that are looked at on every poll: the inbox, and the rings that were most lately busy. */
enum { WATCHED_QUEUES = 8 };

/* How far this process has got through the list of transport/deaths.h. */
struct shm_deaths {
    int noticed, forgotten;
    uint32_t horizon; /* no cell of the inbox from here on is from one that has been noticed */
};

/* One of this process's rings. */
struct ring_loan {
    struct endpoint *borrower;
    struct endpoint *returner; /* the last borrower, until the ring is lent again */
    struct position at;        /* where the ring stood when it was last looked at, or closed */
};

struct shm {
    struct transport transport;
    struct endpoint **endpoints; /* to this node's processes, by their place; NULL until opened */
    struct queue_end **readers;  /* the inbox, then every ring lent to this process */
    int reader_count, reader_capacity;
    struct queue_end inbox;
    struct swap swap;

    int vci;
    struct segment *segment; /* of this node's processes */
    struct mailbox *mailbox; /* this process's */
    int next_unwatched, next_to_replace;
    struct ring_loan loans[MAX_RINGS];
    unsigned next_to_recall;
    uint64_t proof, tokens_in_use, tokens_issued; /* see single_copy.c */
    struct shm_deaths deaths;
};

/* Only the main VCI reaches the connected jobs on this node. For any other, the first process to ask makes
 * room in the node's file. All processes of the node get the same answer to whether there is any. */
bool shm_has_room_for(int vci);
int shm_start(struct shm *shm, int vci, struct transport_client *client);
void shm_finish(struct shm *shm);

static inline void shm_show_congestion(struct shm *shm, bool is_congested) {
    atomic_store_explicit(&shm->mailbox->congested, is_congested, memory_order_relaxed);
}

/* ---- Polling ---- */

void shm_drain(struct shm *shm, struct queue_end *reader);

/* Looks at `rings` of the unwatched rings, in turn, and starts to watch the first that holds a cell. */
void shm_look_further(struct shm *shm, int rings);

/* The transport's `poll` does this for all rings. */
static inline bool shm_poll(struct shm *shm, int unwatched_rings) {
    bool progressed = false;
    if (unlikely(shm->reader_count > WATCHED_QUEUES)) shm_look_further(shm, unwatched_rings);
    for (int i = 0; i < shm->reader_count && i < WATCHED_QUEUES; i++) {
        if (!queue_peek(shm->readers[i])) continue;
        shm_drain(shm, shm->readers[i]);
        progressed = true;
    }
    return progressed;
}

/* Whether all watched queues but `except` are empty. */
static inline bool shm_is_idle(const struct shm *shm, const struct queue_end *except) {
    for (int i = 0; i < shm->reader_count && i < WATCHED_QUEUES; i++)
        if (shm->readers[i] != except && queue_peek(shm->readers[i])) return false;
    return true;
}

/* Whether any cell that this process has sent to itself has yet to be taken. */
bool shm_has_cells_to_self(struct endpoint *self);

/* ---- Taking a cell straight from a queue, as the inline paths of small messages do ---- */

static inline char *shm_data(struct shm *shm, const struct queue_end *reader, const struct cell *cell) {
    return cell->label.swap_buffer ? swap_data(&shm->swap, cell->label.swap_buffer)
                                   : queue_peek_data(reader, cell);
}

/* Whether another core will be the next to write the cell's data, and must first take it from this one's
 * cache. */
static inline bool shm_data_goes_back(const struct shm *shm, const struct cell *cell) {
    return !cell->label.is_uncached && (!cell->label.swap_buffer || swap_is_full(&shm->swap));
}

void shm_return_room(struct shm *shm, struct queue_end *reader);

/* The cell and its data must not be touched afterwards. */
static ALWAYS_INLINE void shm_consume(struct shm *shm, struct queue_end *reader, const struct cell *cell) {
    ASSERT(cell == queue_peek(reader));
    if (cell->label.lines) {
        if (shm_data_goes_back(shm, cell)) lines_give_up(shm_data(shm, reader, cell), cell->label.lines);
        if (cell->label.swap_buffer) swap_keep(&shm->swap, cell);
    }
    bool is_time_to_tell = queue_advance(reader, cell);
    lines_give_up((char *)cell + CACHE_LINE - 1, 1);
    if (unlikely(is_time_to_tell)) shm_return_room(shm, reader);
}

/* ---- Arrivals from any transport ---- */

/* Copies out the data, which must not be read again. `traffic` is how much goes through the caches with it.
 */
void arrival_copy_out(struct shm *shm, const struct arrival *arrival, char *to, int64_t bytes,
                      int64_t traffic);

/* Whether the cell after this one is known to have come too. */
bool arrival_has_successor(const struct arrival *arrival);

/* ---- Deaths, in a job that survives them ---- */

/* Call this between polls of the queues. It steps over what the dead left unfinished in the inbox, and takes
 * their rings away once all that they did publish has been taken. No cell comes through shared memory any
 * more from the first `deaths.forgotten` of the dead. Returns whether anything happened. */
bool shm_forget_dead(struct shm *shm);

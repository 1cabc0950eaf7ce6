/* Replication: each rank runs as several processes that stay in the same state, so any of them may die.
 *
 * Given the same inputs, the program and the layers above this one do the same thing every time. Only a few
 * inputs depend on timing: which cells a poll delivers, when an endpoint has room again, and values such as
 * the time. A rank's first living replica, its leader, decides those and logs them (log.c). The others, its
 * followers, replay the log, and the next in line takes over where it ends. So wildcards, probes, tests and
 * cancelling agree among replicas, with no code of their own for that.
 *
 * All replicas of a rank therefore make the same stream of cells for another rank (stream.c). Each sends it
 * to its counterpart, the other rank's replica of the same number (channel.c), and keeps the cells until all
 * of that rank's replicas have taken them. After a death another replica goes on with the stream, in the
 * middle of a message if need be.
 *
 * The order of threads is in the log too (turns.c). Files, and the clocks and random bytes that the program
 * gets without MPI, are the launcher's matter; see launcher/replica/protocol.h.
 *
 * To the layers above, a peer is a rank, and this is the transport of every endpoint. It is the only user of
 * shared memory and the network, whose peers are processes (peer_process.c). */
#pragma once

#include "base/preload.h"
#include "transport/shm/shm.h"

/* What a replica has sent, in short. Differences in `shape` are fatal; those in `data` may be padding. */
struct fingerprint {
    uint32_t shape, data;
};

/* What this layer needs from the one above. */
struct replica_client {
    /* Leaves out what may differ between processes, such as addresses. `bytes` is the size of `data`. */
    struct fingerprint (*digest)(const struct cell *cell, const char *data, int64_t bytes);
    void (*start_fallback)(void); /* see replica_ask_fallback */
};

/* Its poll is an input, which costs an entry in the log even if nothing has arrived. Its calls wait for
 * replicas that lag, and for room in the queues, but only for what will come without the layers above. */
extern struct transport *const replica_transport;

/* Call after shm_start, and after setting the transport's client. It becomes the client of the other two. */
int replica_start(const struct replica_client *client, struct shm *shm);

/* For when the program stops using MPI: waits until no other process can need this one. A session may then
 * wake it again. */
void replica_rest(void);
void replica_wake(void);

/* Frees everything; call before net_finish. From now on nothing arrives, and no endpoint has room. */
void replica_finish(void);

/* For a wait that cannot go on without a poll: whether to make one now, and if not, whether this layer has
 * had anything to do. Replicas may ask any number of times, so waiting needs no log. */
enum replica_news { REPLICA_POLL_NOW, REPLICA_BUSY, REPLICA_IDLE };
enum replica_news replica_ask_news(const struct wait *wait);

/* To save log entries, the leader may decide in advance that the next few polls find nothing. This cancels
 * that. */
void replica_look_closely(void);

/* Has all replicas of this rank call the client's `start_fallback`, in the same poll. */
void replica_ask_fallback(void);

/* ---- Threads ---- */

/* The library that mpiexec preloads into replicas. In any other process its address is NULL. */
extern struct preloaded weft_preloaded __attribute__((weak, visibility("default")));
static inline bool replica_is_preloaded(void) { return &weft_preloaded != NULL; }

/* Returns whether MPI_THREAD_MULTIPLE can be offered. If so, every call must from now on be bracketed by the
 * two functions below, under the main lock. */
bool replica_allow_threads(void);
bool replica_orders_threads(void);
void replica_enter_call(bool is_query);
void replica_leave_call(void);

/* For a wait that has nothing to do without a poll: lets other threads have their turns, and returns true
 * when this one is to make a poll. Returns false at once if there are no other threads. */
bool replica_await_turn(struct wait *wait, bool has_tasks, void (*idle)(struct wait *wait));

/* ---- Inputs other than cells. Without replicas, or while MPI rests, each is this process's own. ---- */

enum { MOST_AGREED_BYTES = 512 };

/* Replaces a value by the leader's. */
void replica_agree(void *value, size_t bytes);

/* As clock_now. It goes on steadily when a replica on another machine takes over. */
int64_t replica_clock(void);

/* A count of polls and of `steps`, for the library's own timeouts. It costs no entry in the log. */
int64_t replica_logical_time(int steps);

uint32_t digest_bytes(const void *data, int64_t bytes);
static inline uint32_t digest_mix(uint32_t digest, uint64_t value) {
    return (uint32_t)(((value ^ value >> 29) * UINT64_C(0x9e3779b97f4a7c15) + digest) *
                          UINT64_C(0xbf58476d1ce4e5b9) >>
                      32) +
           digest;
}

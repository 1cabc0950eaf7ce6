/* One-sided operations on ranks of other nodes, as active messages.
 *
 * An origin collects the steps for a remote target in a batch, which leaves when it is full, at a
 * synchronisation, or at the next turn of progress. The target carries out each origin's batches in order,
 * and answers each with one reply. So a flush is only a wait for replies, and the only flow control is a
 * limit on unanswered batches.
 *
 * The target acts for a remote origin: it takes its own window lock and accumulate lock in shared memory, as
 * a local origin would. Local and remote origins therefore exclude each other with no second mechanism.
 *
 * Tasks do the serving. They run whenever the program waits, and otherwise in the progress thread. */
#pragma once

#include "p2p/p2p.h"
#include "rma/access.h"
#include "rma/am/wire.h"

/* All that concerns one remote rank. It is made on first use. */
struct rma_channel {
    struct win *win;
    int rank;
    struct list link;      /* in `channels` */
    bool signals[SIGNALS]; /* that have come from it; see active.c */

    /* As its origin. */
    struct list batches;    /* that have not been answered, oldest first */
    struct batch *open;     /* the last of those, if it has not been sent */
    int sent;               /* how many of them have been, not counting those by RDMA */
    uint64_t last_direct;   /* the serial of the latest by RDMA; see rdma/direct.h */
    uint64_t last[FLUSHES]; /* the serial of the latest batch that each kind of flush must wait for */
    struct list locked;     /* in `locked`, or else empty */
    int error;              /* not yet reported */
    char *explanation;

    /* As its target. */
    struct list received_batches;
    struct hold hold;
    bool is_locked_out; /* its request for the lock has failed, and it has not unlocked yet */
};

struct extent {
    int64_t size, unit;
};

struct win_remote {
    struct extent *extents; /* by rank, or only one if all are the same */
    bool is_uniform;
    struct remote_key *keys; /* by rank; NULL unless the window uses RDMA */
    struct exposed_memory *exposed;
    struct list channels;
    int countdown; /* in place of the window's, which stays at 0 so that every flush takes the slow path */

    struct list batches; /* of all channels, by serial */
    int batch_count;
    uint64_t last[FLUSHES];
    int errors;         /* channels that have one */
    bool locks_on_use;  /* under MPI_Win_lock_all */
    struct list locked; /* the channels that have been used since then */

    struct win *win;
    struct task listener;
    struct request *arrival; /* the receive for the next batch */
    char *inbox;
    int received_count, reply_count;
    bool is_listening, is_closing;
};

/* ---- remote.c ---- */

/* Takes over `extents`, which has an entry for each rank. Nothing is served before remote_listen. */
int remote_create(struct win *win, struct extent *extents);

/* Once no rank will send any more: waits until nothing refers to the window's memory. */
int remote_close(struct win *win);
void remote_destroy(struct win_remote *remote);

struct extent remote_extent(const struct win_remote *remote, int rank);

/* Also fills in the target's size and unit. */
int rma_channel_find(struct win *win, int rank, struct rma_channel **channel);

/* The first keeps an error that fail() has just explained, or 0, for the next call that completes operations.
 * The second returns it, once. */
void rma_channel_note(struct rma_channel *channel, int error);
int rma_channel_report(struct rma_channel *channel);

/* The same for all channels. One error stands for all. */
int remote_report(struct win_remote *remote);

/* Sends a step that has no data. */
int remote_signal(struct win *win, int rank, enum step_kind kind);

int remote_lock(struct win *win, int rank, enum step_kind kind);
int remote_unlock(struct win *win, int rank);
int remote_unlock_all(struct win *win);

/* `rank` may be MPI_PROC_NULL, a local rank or ALL_TARGETS. */
int remote_flush(struct win *win, int rank, enum flush flush);

/* ---- batch.c ---- */

/* Waits until the channel's open batch has room for the step. batch_add must follow with no wait between. */
int batch_reserve(struct rma_channel *channel, const struct batch_step *step);

/* Returns where the step's series and data go. If it fetches, those are the packed bytes of `result` from
 * `offset` on. */
char *batch_add(struct rma_channel *channel, const struct batch_step *step, const struct buffer *result,
                int64_t offset);

/* For a bulk step. */
void batch_send_with(struct rma_channel *channel, const struct batch_step *step, const struct buffer *data);

/* For an access by RDMA. The batch may be freed instead of added, and otherwise ends by the third. */
struct batch *batch_create_direct(struct rma_channel *channel);
void batch_add_direct(struct batch *batch, bool needs_buffer);
void batch_end_direct(void *batch);

/* Waits until the window may have another batch, or the channel has an open one. */
int batch_await_room(struct rma_channel *channel);

/* Sends the open batch, now or as soon as a reply makes room. */
void rma_channel_push(struct rma_channel *channel);

/* Waits for the replies to the batches up to `serial`, of one channel or with NULL of all. */
int batches_await(struct win *win, struct rma_channel *channel, uint64_t serial);

/* Completes the request once the operations so far have no more need of the program's buffers. */
void batches_complete(struct rma_channel *channel, struct request *request);

/* Start a message of the protocol, which `task` then awaits. They give NULL if the other end is dead. */
struct request *remote_send(struct rma_channel *channel, const struct buffer *data, int tag,
                            struct task *task);
struct request *remote_receive(struct rma_channel *channel, const struct buffer *data, int tag,
                               struct task *task);

/* ---- steps.c ---- */

/* Sends an operation that has passed the origin's checks. */
int remote_perform(const struct access *access);

/* ---- serve.c ---- */

void remote_listen(struct win *win);

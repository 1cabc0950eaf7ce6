/* What a transport does: it carries cells (cell.h) between this process and its peers.
 *
 * There are three: shared memory (shm/shm.h), the network (net/net.h) and replicas (replica/replica.h). A
 * transport knows nothing of communicators, tags or protocols. It tells what it can do by its capabilities
 * and by which of the optional operations it has, and p2p/proto/limits.c turns that into choices. All of its
 * operations run under the lock of the VCI that it serves, except poll_in_background.
 *
 * The cells that go to one endpoint through `reserve` arrive once each, and in order. */
#pragma once

#include "transport/cell.h"

struct endpoint;
struct queue_end;
struct transport;

/* ---- Upwards: the layer that uses a transport ---- */

/* A cell that has come, and its data. Both last only for the call. */
struct arrival {
    const struct cell *cell;
    const char *data; /* NULL if it is a tagged payload that has yet to be placed; see `place` */

    /* NULL unless the cell lies in a queue in shared memory. Any other has crossed a network or a log, and
     * must be checked against its `payload_bytes` before it is trusted. */
    struct queue_end *reader;
};

/* The last two are only for a cell that has a reader. Both make the transport go on to its other queues. */
enum delivery { DELIVERY_TAKEN, DELIVERY_TAKEN_LAST, DELIVERY_LEFT };

struct transport_client {
    /* It may send, but never waits or polls. */
    enum delivery (*deliver)(struct transport_client *client, const struct arrival *arrival);

    /* May be NULL. Takes up to `most` cells from a queue, for as long as it has a quicker way. Returns how
     * many. */
    int (*deliver_run)(struct transport_client *client, struct queue_end *reader, int most);

    /* Opens the endpoint if there is none yet. */
    struct endpoint *(*endpoint_of)(struct transport_client *client, peer_id peer);

    /* It holds too much unreceived data. Transports pass this on to the senders. */
    atomic_bool is_congested;
};

/* ---- Downwards ---- */

enum capability {
    /* A cell costs little more than a cache miss, so small pieces of a message let its two copies overlap. */
    CAPABILITY_CHEAP_CELLS = 1,
    /* The receiver reads the very memory that the sender has written, so the kind of stores matters. */
    CAPABILITY_SHARED_BUFFERS = 2,
    /* A cell that has been committed arrives even if the sender dies at once. */
    CAPABILITY_OUTLIVES_SENDER = 4,
    /* A round trip costs as much as copying a large message. */
    CAPABILITY_LONG_ROUND_TRIP = 8,
    /* What is sent must not depend on timing, since replicas of the sender must all send the same. */
    CAPABILITY_DETERMINISTIC = 16,
};

/* The program's own contiguous memory, for data that goes without cells. */
struct zero_copy_buffer {
    char *start;
    int64_t bytes;
    struct zero_copy_completion {
        void (*complete)(void *subject); /* called during a poll, once all has arrived or left */
        void *subject;
    } completion;
};

struct zero_copy_operation;

/* What a peer needs to reach some of this process's memory. It may be sent as bytes. */
struct remote_key {
    uint64_t address, key;
    int64_t bytes; /* 0 if nothing is exposed */
};

enum rdma_direction { RDMA_READ, RDMA_WRITE };

/* A write of up to this many bytes has copied them by the time that it has been started. */
enum { RDMA_STAGED_BYTES = 4 * KIB };

struct exposed_memory;

/* Whether the program has stopped polling a network, and then whether anything has happened on it. */
enum neglect { NEGLECT_NONE, NEGLECT_QUIET, NEGLECT_NEWS };

struct transport_ops {
    const char *name;
    unsigned capabilities;

    /* Sets a new endpoint's limits and `state`. Ends the job if it cannot. `close` may be NULL. */
    void (*open)(struct endpoint *endpoint);
    void (*close)(struct endpoint *endpoint);

    /* Gives room for a cell and `bytes` of data. Returns false if there is none now; this process's doorbell
     * then rings when there may be. The caller fills it in and commits it promptly, with no other reservation
     * between. */
    bool (*reserve)(struct endpoint *endpoint, int64_t bytes, struct slot *slot);
    void (*commit)(struct endpoint *endpoint, struct cell *cell, uint32_t sequence);

    /* Delivers some of the cells that have arrived. Returns whether anything happened. */
    bool (*poll)(struct transport *transport);

    /* ---- All that follows is optional, by groups. ---- */

    /* For a transport that moves nothing unless it is called. The progress thread calls it with no lock held.
     * It delivers nothing, but rings the doorbell. Returns for how long it can be left alone, unless `fd`
     * becomes readable or the thread is summoned. */
    int64_t (*poll_in_background)(struct transport *transport, int *fd);

    /* A way for large data that need not keep its order with other cells. `borrow_buffer` gives memory that
     * may be filled before there is room for its cell, or NULL. There is one such buffer at a time. */
    bool (*reserve_bulk)(struct endpoint *endpoint, int64_t bytes, enum stores stores, struct slot *slot);
    char *(*borrow_buffer)(struct endpoint *endpoint, int64_t bytes);

    /* Copying to and from the peer's own memory, which needs nothing of the peer. They have finished when
     * they return. Any may fail, and `can_access` then stays false. */
    bool (*can_access)(struct endpoint *endpoint);
    bool (*get)(struct endpoint *endpoint, void *to, const void *remote, int64_t bytes);
    bool (*put)(struct endpoint *endpoint, void *remote, const void *from, int64_t bytes);

    /* A claim token settles which of the two ends does a piece of work, since it can be taken only once. The
     * end that issues it retires it. `issue_token` gives 0 if none is free. */
    uint64_t (*issue_token)(struct endpoint *endpoint);
    bool (*take_token)(struct endpoint *endpoint, uint64_t token, bool is_own);
    void (*retire_token)(struct endpoint *endpoint, uint64_t token);

    /* Tagged zero-copy. The receiver posts its buffer and passes the tag to the sender, who sends as many
     * bytes. Either may refuse, with NULL or false. If the sender does, the receiver cancels. */
    struct zero_copy_operation *(*post_tagged)(struct endpoint *endpoint,
                                               const struct zero_copy_buffer *buffer, uint64_t *tag);
    bool (*send_tagged)(struct endpoint *endpoint, const struct zero_copy_buffer *buffer, uint64_t tag);
    void (*cancel_tagged)(struct zero_copy_operation *operation);

    /* These two save the round trip for the tag. The first reserves a cell whose data is the buffer, or
     * refuses. The receiver may be shown that cell without its data, and then call `place`. If it does not,
     * or that fails, the cell is delivered again with its data, like any other. */
    bool (*reserve_tagged)(struct endpoint *endpoint, const struct zero_copy_buffer *buffer,
                           struct slot *slot);
    bool (*place)(struct endpoint *endpoint, const struct zero_copy_buffer *buffer);

    /* RDMA, which needs nothing of the peer's program. The others are for use only if `has_rdma` says so.
     * `expose` lets peers read the memory, and write it too if it is a window's, until `conceal`. It may
     * refuse, with NULL and a key of no bytes. `start_rdma` may refuse too. Its range must lie within the
     * key's, it keeps no order with anything else, and a write completes once it is in the peer's memory. */
    bool (*has_rdma)(void);
    struct exposed_memory *(*expose)(void *start, int64_t bytes, bool is_window, struct remote_key *key);
    void (*conceal)(struct exposed_memory *exposed);
    bool (*start_rdma)(struct endpoint *endpoint, enum rdma_direction direction,
                       const struct zero_copy_buffer *buffer, const struct remote_key *key, int64_t offset);
};

/* The start of a transport's own state. */
struct transport {
    const struct transport_ops *ops;
    struct transport_client *client;
};

static inline bool transport_has_rdma(const struct transport *transport) {
    return transport && transport->ops->has_rdma && transport->ops->has_rdma();
}

static inline enum delivery transport_deliver(struct transport *transport, const struct cell *cell,
                                              const char *data) {
    return transport->client->deliver(transport->client, &(struct arrival){cell, data, NULL});
}

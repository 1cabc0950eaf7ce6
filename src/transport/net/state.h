/* The state of the network, and what its files offer each other and the drivers. All of it is under
 * `net.lock`, unless noted. */
#pragma once

#include <pthread.h>

#include "base/list.h"
#include "base/table.h"
#include "transport/net/driver.h"
#include "transport/net/net.h"
#include "transport/net/wire.h"

enum operation_kind { RECEIVE_FRAME, SEND_FRAME, RECEIVE_DATA, SEND_DATA, READ_DATA, WRITE_DATA };

/* Something for the driver to do. It is in one list at a time. */
struct operation {
    struct fi_context2 context; /* the driver's own */
    struct list link;
    enum operation_kind kind;
    struct route *route;
    struct fid_mr *region; /* NULL unless the provider needs memory to be registered */
};

/* A buffer for one frame. */
struct bounce_buffer {
    struct operation operation;
    uint32_t bytes; /* of the frame */
    uint32_t size_class;
    struct zero_copy_operation *payload; /* of an arrived cell whose payload goes to a temporary buffer */
    _Alignas(CACHE_LINE) char padding[CACHE_LINE - sizeof(struct wire_header)];
    struct wire_header header;
    union {
        struct cell cell;
        char line[CACHE_LINE];
    };
    char data[];
};

/* Contiguous data on its way from or to the program's memory, in parts that go one after another. */
struct zero_copy_operation {
    struct operation operation;
    char *start;
    int64_t bytes, moved;
    uint64_t tag;                      /* of the present part */
    struct zero_copy_completion owner; /* none for a temporary buffer, which belongs to a bounce buffer */
    int64_t charged;                   /* to `net.exposed_bytes` */

    /* Only for RDMA. */
    struct remote_key remote;      /* its address is that of the first byte */
    struct bounce_buffer *staging; /* through which a little data goes, or NULL */
};

struct route {
    peer_id peer;
    bool is_resolved; /* the driver has its address, or needs none */
    union {
        fi_addr_t address;             /* libfabric's */
        struct connection *connection; /* TCP's, or NULL */
    };
    struct net_card *card;     /* of a process of another job */
    struct net_job *job;       /* likewise */
    struct endpoint *endpoint; /* NULL until the layer above has one */
    uint64_t cells_sent, cells_handled;

    /* Towards the peer. */
    struct list waiting; /* operations that the provider has not accepted yet, in order */
    struct list stalled; /* in net.stalled while there are any */
    int64_t stalled_since, next_try;
    uint32_t sent, delivered; /* frames; the second as the peer has last told */
    uint32_t awaited;         /* what `delivered` must reach before this process may exit */
    uint32_t credits_used,
        credits_returned;     /* bytes of frames with cells; the second as the peer has last told */
    uint32_t used_at_request; /* when credit was last asked for */
    int64_t held_bytes;       /* in bounce buffers */
    bool wants_answer, was_told_of_congestion;
    bool is_blocked;                   /* the last reservation was refused */
    bool has_heard_peer, is_connected; /* the second once a frame has gone each way */
    int64_t next_handshake;

    /* From the peer. */
    struct list early; /* bounce buffers that have overtaken another, in order */
    struct list held;  /* frames in sequence, the first of which waits for its payload */
    uint32_t received, taken;
    bool is_congested, is_resting, is_finalizing;
    uint32_t traffic_at_parting; /* `credits_used` plus `taken`; see net_has_parted */

    /* For keepalives. */
    bool is_watched; /* it has been heard or has been sent a cell, so silence is a fault */
    bool is_gone;    /* what is sent to it is dropped */
    int error;       /* the driver's, from the first operation that failed */
    int64_t silence; /* since it was last heard, or since that failure */
    bool has_exited; /* as its host says */
    bool was_paused; /* as its host said at the last check */
    int probe_fd;    /* see liveness.c; -1 if there is none */
};

enum { SIZE_CLASSES = 6 };

struct net {
    struct transport transport;
    pthread_mutex_t lock;
    _Atomic(void *) lock_holder; /* for assertions */
    const struct driver *driver; /* NULL unless an offer has been opened, or tried */
    struct driver_traits traits;
    char description[2 * NODE_NAME_ROOM]; /* of that offer */
    char ip[NODE_NAME_ROOM];              /* its address as text, or "" */
    bool has_text_addresses, must_push;
    struct net_card card;
    char address[NET_LONG_ADDRESS_ROOM]; /* the card has only its start */
    atomic_bool is_open;
    bool is_resting, is_finalizing, is_congested;

    struct list arrived; /* bounce buffers whose cells are ready to be handed on, in order */
    struct list landed;  /* zero-copy operations whose owners are yet to be told */
    struct list stalled; /* routes */
    int arrived_count, tagged_count;
    int unplaced; /* frames in `arrived` whose payload has no receive posted yet */
    int64_t unplaced_since;
    bool has_left_payload; /* the first of them has been passed over once */
    int64_t held_bytes;    /* in bounce buffers on their way to peers that are not gone */
    uint32_t credit_limit; /* the most that `credits_used` may be ahead of `credits_returned` */
    int32_t deaths_seen;
    int64_t rest_began;
    pid_t listener;      /* the process that opened the adapter, as against a child of fork() */
    struct table routes; /* by peer */

    struct list *free_buffers[SIZE_CLASSES]; /* stacks, so that the warmest goes first */
    int64_t free_bytes;

    uint64_t next_tag;

    struct list exposed; /* see rdma.c */
    int64_t exposed_bytes;
    int exposed_messages;
    uint64_t rdma_started, rdma_ended;

    struct {
        int64_t timeout; /* 0 for no limit */
        int64_t delay;   /* the silence after which one is sent */
        int64_t age;     /* for how long this process has run */
    } keepalive;

    /* These three are under the main lock instead. */
    struct bounce_buffer *reserved;               /* between `reserve` and `commit` */
    struct zero_copy_operation *reserved_payload; /* that is to follow it, or NULL */
    struct bounce_buffer *shown;                  /* delivered without its payload, until `place` */

    /* The progress thread's own, but for the flags. */
    struct {
        int64_t last_change, last_check;
        atomic_bool is_standing_by, is_deep_asleep;
    } background;

    /* These may be read without the lock. */
    _Atomic int64_t hold_deadline; /* see `gather` in driver.h; 0 if no timer is set */
    atomic_bool has_news;          /* `arrived` or `landed` has entries */
    _Atomic int64_t last_traffic;  /* when a frame or data last came or went */
    _Atomic int64_t last_own_poll; /* when the program last drove the provider, not being about to sleep */
    _Atomic uint64_t framed_bytes, rdma_read_bytes, rdma_written_bytes, registrations;
};

extern INTERNAL struct net net;

static inline void net_assert_locked(void) { ASSERT(net.lock_holder == thread_self()); }

static inline void net_lock(void) {
    pthread_mutex_lock(&net.lock);
    atomic_store_explicit(&net.lock_holder, thread_self(), memory_order_relaxed);
}

static inline void net_unlock(void) {
    net_assert_locked();
    if (net.must_push) net.driver->push();
    atomic_store_explicit(&net.lock_holder, NULL, memory_order_relaxed);
    pthread_mutex_unlock(&net.lock);
}

static inline void note_time(_Atomic int64_t *when, int64_t now) {
    atomic_store_explicit(when, now, memory_order_relaxed);
}

static inline void count_bytes(_Atomic uint64_t *counter, int64_t bytes) {
    atomic_store_explicit(counter, *counter + (uint64_t)bytes, memory_order_relaxed);
}

static inline bool route_has_undelivered(const struct route *route) {
    return !list_is_empty(&route->waiting) || count_is_before(route->delivered, route->awaited);
}

/* Whether this job depends on the peer: it is one of its own, or of a connected job. */
static inline bool route_matters(const struct route *route) {
    return !route->job || route->job->connections > 0;
}

static inline bool route_has_parted(const struct route *route) {
    return !route_matters(route) && route->traffic_at_parting == route->credits_used + route->taken;
}

static inline struct operation *operation_of(struct list *link) {
    return CONTAINER_OF(link, struct operation, link);
}

static inline bool operation_is_rdma(const struct operation *operation) {
    return operation->kind >= READ_DATA;
}

static inline struct bounce_buffer *bounce_of(struct list *link) {
    return (struct bounce_buffer *)operation_of(link);
}

static inline uint32_t bounce_payload_bytes(const struct bounce_buffer *bounce) {
    return bounce->header.flags & WIRE_EAGER_ZERO_COPY ? bounce->cell.payload_bytes : 0;
}

/* The credits that it uses. */
static inline uint32_t bounce_cost(const struct bounce_buffer *bounce) {
    return bounce->bytes + bounce_payload_bytes(bounce);
}

static inline bool bounce_is_unplaced(const struct bounce_buffer *bounce) {
    return (bounce->header.flags & WIRE_EAGER_ZERO_COPY) && !bounce->payload;
}

/* Returns 0 or the driver's error. */
static inline int operation_register(struct operation *operation, void *memory, size_t bytes,
                                     uint64_t access) {
    return net.driver->register_memory ? net.driver->register_memory(operation, memory, bytes, access) : 0;
}

static inline void operation_unregister(struct operation *operation) {
    if (operation->region) net.driver->unregister_memory(operation);
}

/* ---- adapter.c ---- */

/* Sets the driver and its traits, and fills in `net.address` and that of `net.card`. */
int adapter_open(void);

/* The length of the driver's part of a peer's address, or 0 unless it is of the provider and the format that
 * this process uses. */
size_t adapter_read_address(const char *address, size_t bytes);

/* ---- bounce.c ---- */

/* Ends the job if it cannot. */
struct bounce_buffer *bounce_take(int64_t data_bytes);
void bounce_give_back(struct bounce_buffer *bounce);
int64_t bounce_footprint(const struct bounce_buffer *bounce);
void bounce_finish(void);

/* ---- route.c ---- */

/* Makes one if there is none. */
struct route *route_of(peer_id peer);
struct route *route_find(peer_id peer);

/* for (uint32_t i = 0; (route = route_next(&i));), during which no route may be made. */
struct route *route_next(uint32_t *cursor);
void routes_finish(void);

/* Returns false while the peer's address is not known. */
bool route_resolve(struct route *route);
/* The peer's address in the provider's format, or NULL while it is not known. */
const char *route_address(const struct route *route, size_t *bytes);
const uint8_t *route_secret(const struct route *route);

/* Appends "rank 3 on host b". */
void route_describe(const struct route *route, char *text, size_t room);

/* A line of the debug log about a peer. */
#define LOG_ROUTE(route, format, ...)                                                                        \
    LOG(LOG_NET, "process %u: " format, (unsigned)(route)->peer, ##__VA_ARGS__)

/* ---- outgoing.c ---- */

bool outgoing_has_room(const struct route *route, int64_t data_bytes);

/* The header holds only the flags that belong to this frame. */
void outgoing_send_bounce(struct route *route, struct bounce_buffer *bounce);

/* Makes sure that a header is going to leave, with the latest counts and flags. */
void outgoing_signal(struct route *route, bool wants_answer);

/* For a driver that must hear from a peer before it sends to it. It tries again after HANDSHAKE_PERIOD. */
enum { HANDSHAKE_PERIOD = 100 * MILLISECOND };
struct wire_header outgoing_handshake(const struct route *route);

/* Hands an operation to the provider, now or when it can. */
void outgoing_submit(struct operation *operation);
bool outgoing_retry(int64_t now);

/* For an operation that is in no list, and has ended in any way. */
void outgoing_release_bounce(struct bounce_buffer *bounce);
void outgoing_discard(struct route *route);

/* ---- incoming.c ---- */

/* Lets the provider work, and acts on what it has completed. Returns whether anything happened. */
bool incoming_drive(int64_t now, bool in_background);

/* How a driver ends an operation that is in no list. `bytes` is the length of what has been received. The
 * error is 0 if it is no fault of the route's. */
void incoming_complete(struct operation *operation, size_t bytes);
void incoming_fail(struct operation *operation, int error);
void incoming_fail_all(struct list *operations, int error);

/* For a peer that has proved the secret, and then sent what no version of this code would. */
noreturn void incoming_reject(const struct route *route);

/* Once its cell has been handed on. */
void incoming_release_bounce(struct bounce_buffer *bounce);

/* ---- tagged.c ---- */

/* Returns false if the system has no random bytes. */
bool tagged_draw_tags(void);

struct zero_copy_operation *tagged_post_receive(struct endpoint *endpoint,
                                                const struct zero_copy_buffer *buffer, uint64_t *tag);
bool tagged_send(struct endpoint *endpoint, const struct zero_copy_buffer *buffer, uint64_t tag);
void tagged_cancel(struct zero_copy_operation *tagged);

/* Prepares an eager zero-copy send, or gives NULL if this buffer may not go that way. The caller submits it
 * after the frame that describes it. */
struct zero_copy_operation *tagged_prepare_eager(struct route *route, const struct zero_copy_buffer *buffer);
void tagged_describe_eager(struct zero_copy_operation *tagged, struct wire_eager *eager);

/* Post the receive for a frame's payload: the first into the program's buffer, and the others into temporary
 * ones. */
bool tagged_place(const struct bounce_buffer *bounce, const struct zero_copy_buffer *buffer);
void tagged_buffer(struct bounce_buffer *bounce);
void tagged_buffer_all(void);

/* Registers its memory. Returns false if that fails, or would pin more than the provider can spare. */
bool tagged_register(struct zero_copy_operation *tagged, uint64_t access);

/* What is to be moved next, as one tagged message. */
struct tagged_part {
    char *start;
    size_t bytes;
    uint64_t tag;
};

struct tagged_part tagged_part(const struct zero_copy_operation *tagged);
void tagged_advance(struct zero_copy_operation *tagged, size_t bytes);

/* For one that has ended in any way. It stays for as long as a bounce buffer has it. */
void tagged_end(struct zero_copy_operation *tagged);
void tagged_free(struct zero_copy_operation *tagged);

/* ---- rdma.c: the first four are the operations of transport.h, and take the lock ---- */

bool rdma_is_available(void);
struct exposed_memory *rdma_expose(void *start, int64_t bytes, bool is_window, struct remote_key *key);
void rdma_conceal(struct exposed_memory *exposed);
bool rdma_start(struct endpoint *endpoint, enum rdma_direction direction,
                const struct zero_copy_buffer *buffer, const struct remote_key *key, int64_t offset);

/* For a read or a write that has moved all of its data. */
void rdma_land(struct zero_copy_operation *rdma);

/* Closes the regions of what is still exposed. Its owners may yet conceal it. */
void rdma_finish(void);

/* ---- keepalive.c ---- */

int keepalive_setup(void);

/* Call every keepalive_period(), which is at most KEEPALIVE_PERIOD. May end the job. */
enum { KEEPALIVE_PERIOD = 250 * MILLISECOND };
int64_t keepalive_period(void);
void keepalive_check(int64_t elapsed);
void keepalive_note_deaths(void);
void keepalive_note_error(struct route *route, int error);

/* The same for a connection that has ended, which is no fault if the peer was free to exit. */
void keepalive_note_hang_up(struct route *route, int error);
noreturn void net_abort(const char *problem, const struct route *route, const char *detail);

/* ---- liveness.c ---- */

/* What a peer's host says about it; LIVENESS_RUNNING if it says nothing. `is_overdue` means that the peer has
 * not answered a keepalive, which makes it worth asking. */
enum liveness liveness_of(struct route *route, bool is_overdue);
void liveness_stop_asking(struct route *route);

/* ---- background.c: none of these needs the lock ---- */

int64_t background_poll(struct transport *transport, int *fd);

/* The program is about to sleep. */
void background_take_over(void);

/* An operation waits to be tried again, which nothing on the network will prompt. */
void background_hurry(void);

/* ---- transport.c ---- */

extern const struct transport_ops net_ops;

/* ---- memo.c ---- */

void memo_accept(const struct bounce_buffer *bounce);

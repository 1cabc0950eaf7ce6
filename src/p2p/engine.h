/* The state of src/p2p, and what its files offer each other. */
#pragma once

#include "base/table.h"
#include "core/hooks.h"
#include "p2p/failure.h"
#include "p2p/p2p.h"
#include "p2p/proto/packet.h"

enum transfer_step {
    STEP_NONE,
    STEP_POSTED,    /* a receive in engine.posted */
    STEP_QUEUED,    /* a send in its peer's backlog */
    STEP_ANNOUNCED, /* a send in engine.announced */
    STEP_MATCHED,   /* data is on its way */
    STEP_TOWED,     /* a send whose data is on its way, matched or not */
    STEP_NOTE,      /* no transfer: a control packet in a backlog */
};

struct peer {
    struct link link;
    struct list backlog; /* requests whose packets found no room, in order */
    struct list streams; /* sends that have been asked for data */
    struct list blocked; /* in engine.blocked while either of those has entries */
    int64_t eager_limit;
    int64_t at_once_limit; /* the same for sends without a request; -1 under an auditor */

    /* Where MORE packets go: to one of these. */
    struct request *incoming;
    struct unexpected *incoming_unexpected;

    /* For cancelling, both by serial: those of its unexpected messages that have been indexed, and those that
     * have been dropped with their communicator. */
    struct table unexpected, dropped;

    struct method_record *methods;
    bool asks_for_cached; /* for the last message that was announced to it */
};

/* A message that no receive has matched yet. */
struct unexpected {
    struct match_entry entry;
    struct peer *peer;
    uint32_t serial;
    bool is_indexed; /* cancel_asked has passed over it */
    struct description description;
    int64_t arrived;
    struct list fetchable; /* in engine.fetchable, or else empty */
    struct fetch *fetch;   /* see relief.c */
    _Alignas(16) char data[];
};

struct engine {
    struct match_queue posted, unexpected;
    struct list tasks;
    struct list blocked;           /* peers */
    struct list offers;            /* receives whose sender has yet to take its claim token */
    struct list announced;         /* sends that wait to be matched */
    struct list fetchable;         /* unexpected announcements of the program's standard sends */
    const struct carrier *carrier; /* to the peers that share no memory; NULL while there are none */
    struct request *packed_ahead;  /* the send whose first piece is in the reserved swap buffer */
    bool is_relieving;
    struct table transfers; /* by id */
    uint32_t last_id;
    int queued_notes;
    uint64_t completions;
    uint64_t
        troubles; /* grows when a request fails after a death or a revocation, or may have become hindered */
    uint32_t serial;
    struct request *spare_requests;
    int spare_count;
};

extern INTERNAL struct engine engine;

/* Whether a poll would find nothing to do, other than in `except`. */
static inline bool engine_is_idle(const struct queue_end *except) {
    for (int i = 0; i < shm.reader_count && i < WATCHED_QUEUES; i++)
        if (shm.readers[i] != except && queue_peek(shm.readers[i])) return false;
    return list_is_empty(&engine.blocked) && list_is_empty(&engine.tasks) && !engine.carrier;
}

static inline bool engine_is_sending(void) {
    return !list_is_empty(&engine.announced) || !list_is_empty(&engine.blocked);
}

/* ---- peers.c ---- */

/* NULL for a peer that has not been met. */
struct peer *peer_find(peer_id id);
struct peer *peer_meet(peer_id id);
void peer_clear(struct peer *peer); /* frees what it holds */
void peers_finish(void);

static inline struct peer *peer_of(peer_id id) {
    peer_id rank = id - boot.node.first_peer;
    struct link *link = likely(rank < (peer_id)boot.node.size) ? own_segment.links[rank] : NULL;
    return likely(link) ? (struct peer *)link : peer_meet(id);
}

static inline struct peer *team_peer(const struct team *team, int rank) {
    return peer_of(peer_at(&team->peers, rank));
}

/* ---- request.c ---- */

enum { MOST_SPARE_REQUESTS = 8192 };
extern const struct object_class request_object_class;

/* The request is inactive. Returns NULL when memory has run out. */
static inline struct request *request_allocate(const struct request_class *class, struct object *owner) {
    struct request *request = engine.spare_requests;
    if (likely(request)) {
        engine.spare_requests = request->state;
        engine.spare_count--;
    } else if (!(request = object_create(&request_object_class, sizeof *request))) {
        return NULL;
    }
    request->object.references = 1;
    request->class = class;
    request->owner = object_retain(owner);
    request->phase = REQUEST_INACTIVE;
    return request;
}

static inline void request_clear_outcome(struct request *request) {
    request->cancelled = false;
    request->error = MPI_SUCCESS;
    request->source = MPI_ANY_SOURCE;
    request->tag = MPI_ANY_TAG;
    request->bytes = 0;
}

static inline void request_activate(struct request *request) {
    request_clear_outcome(request);
    request->phase = REQUEST_ACTIVE;
    request->object.references++;
}

static inline void request_make_spare(struct request *request) {
    request->object.handle = handle_successor(request->object.handle);
    request->state = engine.spare_requests;
    engine.spare_requests = request;
    engine.spare_count++;
}

/* As object_release, but keeps the memory and the handle's slot for the next request. */
void request_recycle(struct request *request);
static inline void request_release(struct request *request) {
    if (--request->object.references == 0) request_recycle(request);
}

static inline void request_succeed(struct request *request) {
    request->phase = REQUEST_COMPLETE;
    engine.completions++;
    struct task *waiter = request->waiter;
    if (unlikely(waiter)) {
        request->waiter = NULL;
        if (--waiter->awaited == 0) task_schedule(waiter);
    }
    wait_wake_threads();
    request_release(request);
}

/* Sends an error to the handler of the request's owner, and returns it. */
static inline int request_blame(const struct request *request, int error) {
    if (unlikely(error) && request->owner) error_blame(request->owner);
    return error;
}

/* Waits until the request is no longer active, continuing a wait that may have begun earlier. */
int request_await(struct request *request, struct wait *wait);

/* Gives a complete request's status and error. */
int request_report(struct request *request, MPI_Status *status);

static inline void status_fill(MPI_Status *status, int source, int tag, int64_t bytes, bool cancelled) {
    if (!status) return;
    status->MPI_SOURCE = source;
    status->MPI_TAG = tag;
    status_set_outcome(status, bytes, cancelled);
}

void request_free_spares(void);

/* ---- transfer.c: what sends and receives share ---- */

extern const struct request_class send_class, sent_class, recv_class;

static inline struct request *transfer_create(const struct request_class *class, const struct buffer *data,
                                              int rank, int tag, struct team *team) {
    struct request *request = request_allocate(class, team->owner);
    if (unlikely(!request)) return NULL;
    struct transfer *transfer = &request->transfer;
    /* Field by field: see the note on wide loads in cmake/library.cmake. */
    transfer->data.base = data->base;
    transfer->data.count = data->count;
    transfer->data.type = data->type;
    transfer->team = team;
    transfer->rank = rank;
    transfer->tag = tag;
    transfer->step = STEP_NONE;
    transfer->sink = NULL;
    object_retain(data->type);
    return request;
}

static inline struct request *request_of_queued(struct list *queued) {
    return CONTAINER_OF(queued, struct request, transfer.queued);
}

void describe_peer(peer_id peer, char *text, size_t room); /* appends */
void describe_envelope(const char *role, int rank, int tag, const struct team *team, char *text, size_t room);

/* Puts the transfer in its team's list of those under way. An id, for the other end to use, does that too.
 * Both last until transfer_forget. */
void transfer_note_under_way(struct request *request);
uint32_t transfer_id(struct request *request);
void transfer_forget(struct request *request);
static inline struct request *transfer_find(uint32_t id) { return table_find(&engine.transfers, id); }

/* A serial is odd. A send that cannot be cancelled gives 0 in its place. */
static inline uint32_t next_serial(void) { return (engine.serial += 2) | 1; }

/* For at most INLINE_LIMIT bytes, where a call of memcpy would cost more than the copy. */
static inline void copy_few(char *to, const char *from, int64_t bytes) {
    if (bytes >= 16) {
        memcpy(to, from, 16);
        memcpy(to + bytes - 16, from + bytes - 16, 16);
    } else if (bytes >= 8) {
        memcpy(to, from, 8);
        memcpy(to + bytes - 8, from + bytes - 8, 8);
    } else if (bytes >= 4) {
        memcpy(to, from, 4);
        memcpy(to + bytes - 4, from + bytes - 4, 4);
    } else if (bytes > 0) {
        to[0] = from[0];
        to[bytes / 2] = from[bytes / 2];
        to[bytes - 1] = from[bytes - 1];
    }
}

/* Small pieces let the receiver start sooner, but each one costs it a wait for another cache line. The two
 * balance near the geometric mean of the message's size and PIECE_COST. A dense buffer is copied in so much
 * faster than it is copied out that a short one gains nothing from pieces. On a network, each
 * piece costs so much more that the largest are best. */
enum { PIECE_COST = 4 * KIB, SHORT_DENSE_MESSAGE = 32 * KIB };

static inline int64_t piece_size(const struct buffer *data, const struct link *link, int64_t limit) {
    if (unlikely(link->carrier)) return limit;
    int magnitude = 63 - __builtin_clzll((uint64_t)buffer_bytes(data) | PIECE_COST);
    int64_t balanced = (int64_t)1 << (magnitude + __builtin_ctz(PIECE_COST) + data->type->dense) / 2;
    if (data->type->dense) return min64(max64(balanced, SHORT_DENSE_MESSAGE), limit);
    /* Scattered bytes take much longer to pack, so the wait counts for less. */
    if (balanced > PIECE_COST && data->type->true_extent / 8 >= data->type->size) balanced /= 2;
    return min64(round_up(round_up(balanced, buffer_grain(data)), CACHE_LINE), limit);
}

/* Move a range of packed bytes into and out of the transport's memory. */
static inline void piece_pack(const struct buffer *data, int64_t offset, int64_t bytes, char *packed,
                              enum stores stores) {
    if (likely(data->type->dense))
        copy_shared(packed, buffer_start(data) + offset, bytes, stores);
    else
        buffer_pack(data, offset, bytes, packed);
}

static inline void piece_unpack(const struct buffer *data, int64_t offset, int64_t bytes, const char *packed,
                                int64_t total) {
    if (unlikely(!data->type->dense))
        buffer_unpack(data, offset, bytes, packed);
    else if (bytes <= INLINE_LIMIT)
        copy_few(buffer_start(data) + offset, packed, bytes);
    else
        copy_arrived(buffer_start(data) + offset, packed, bytes, total);
}

/* ---- send.c ---- */

/* Starts an active request that transfer_create has made. */
int send_launch(struct request *request);
void send_finish(struct request *request);

/* As send_at_once, for a send that has its peer and its serial. */
bool send_transfer_at_once(struct transfer *send);

/* Sends as many of a queued request's packets as there is room for. Returns whether that was all. */
bool send_push(struct request *request);

/* ---- outbox.c ---- */

void backlog_queue(struct peer *peer, struct list *queue, struct request *request);
void backlog_send_control(struct peer *peer, enum packet_kind kind, const struct control *control);
bool backlog_push(void);

/* ---- recv.c ---- */

void recv_launch(struct request *request);

/* Returns false, having done nothing, if the message is unexpected and `only_if_posted`. */
bool recv_first_packet(const struct packet *packet, const char *data, bool only_if_posted);

/* Takes up to `most` inline messages, for as long as each is for the oldest receive. Returns how many. */
int recv_inline_run(struct queue_end *reader, int most);
void recv_more_packet(const struct packet *packet, const char *data);

/* Gives an unexpected message, which is in no queue, to an active receive. */
void recv_unexpected(struct request *request, struct unexpected *message);

/* For a receive that has been taken from the queue. */
void recv_note_match(struct request *request, const struct envelope *envelope, int64_t total);

/* Stores packed bytes of the message, except those past the end of the buffer. */
void recv_store(struct request *request, int64_t offset, int64_t bytes, const char *packed);
void recv_finish(struct request *request);

/* ---- unexpected.c ---- */

void unexpected_setup(void);
void unexpected_add(const struct packet *packet, const struct description *description, const char *data);
void unexpected_free(struct unexpected *message);
void unexpected_note_fetch(struct unexpected *message, struct fetch *fetch);
bool unexpected_is_congested(void);
void unexpected_raise_limit(void);

static inline void unexpected_remove(struct unexpected *message) {
    match_remove(&engine.unexpected, &message->entry);
    struct table *index = &message->peer->unexpected;
    if (unlikely(message->is_indexed) && table_find(index, message->serial) == message)
        table_remove(index, message->serial);
}

/* Frees a message that has not been matched, and gives its sender's id, or 0. Returns false if there is none.
 */
bool unexpected_cancel(struct peer *peer, uint32_t serial, uint32_t *sender_id);
void unexpected_discard_context(uint64_t context);
void unexpected_discard_peer(struct peer *peer);
void unexpected_discard_all(void);

static inline struct unexpected *unexpected_find(const struct team *team, int source, int tag) {
    return (struct unexpected *)match_message(&engine.unexpected,
                                              &(struct envelope){team->context, source, tag});
}

/* ---- rendezvous.c ---- */

void rendezvous_accept(struct request *request, const struct description *description);
void rendezvous_announced(struct request *request, bool will_be_asked);
void rendezvous_asked(const struct control *question);
/* `reader` is NULL for a packet that a carrier has brought. */
void rendezvous_data(const struct queue_end *reader, const struct packet *packet, const char *data);
void rendezvous_done(const struct control *done);

/* Sends a piece of a stream. Returns false if there is no room. */
bool rendezvous_push(struct request *request);

/* Fetches a message whose sender is not answering, if there is one. */
bool rendezvous_take_over(void);

/* ---- relief.c ---- */

bool fallback_continue(void);
void fallback_hand_over(struct fetch *fetch, struct request *taker);

/* ---- method.c ---- */

/* The first three are for shared memory. The last is a carrier's cargo, whose tag replaces the claim token.
 */
enum method { METHOD_CACHED, METHOD_STREAMED, METHOD_DIRECT, METHODS, METHOD_SHIPPED = METHODS };

/* `choices` is how many of the methods, from the first, can carry this message. */
void method_choose(struct transfer *receive, int64_t bytes, int choices);
void method_observe(struct transfer *receive, int64_t bytes);

/* ---- cancel.c ---- */

int cancel_send(struct request *request);
int cancel_receive(struct request *request);
void cancel_asked(struct peer *peer, const struct control *question);
void cancel_answered(const struct control *answer);

/* ---- buffered.c ---- */

/* Sends a copy of the request's data, charged to the attached buffer. */
int buffered_send(struct request *request);
void buffered_forget(struct send_buffer **place);
void buffered_finish(void);

/* ---- notice.c ---- */

bool control_piece_fits(peer_id from, const struct control *piece);
void control_take_piece(peer_id from, const struct control *piece);

/* ---- probe.c ---- */

void probe_prepare(void);

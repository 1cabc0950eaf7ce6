/* What sends and receives share, as requests. */
#pragma once

#include "p2p/failure.h"
#include "p2p/p2p.h"
#include "p2p/peer.h"

enum transfer_state {
    TRANSFER_IDLE,      /* not started, or over */
    TRANSFER_POSTED,    /* a receive in the VCI's posted queue */
    TRANSFER_QUEUED,    /* a send whose first packet, or a later eager one, has yet to leave */
    TRANSFER_RTS_SENT,  /* a send in the VCI's `rts_sent` */
    TRANSFER_MATCHED,   /* its data is on its way */
    TRANSFER_ZERO_COPY, /* a send whose data is on its way by eager zero-copy, matched or not */
    TRANSFER_CONTROL,   /* no transfer: a control packet in a backlog */
    TRANSFER_STATES
};

bool transfer_may_change(enum transfer_state from, enum transfer_state to);

static inline void transfer_set_state(struct transfer *transfer, enum transfer_state state) {
    ASSERT(transfer_may_change(transfer->state, state));
    transfer->state = (uint8_t)state;
}

/* A request of `sent_class` is for a send that had left before it was made. */
extern const struct request_class send_class, sent_class, recv_class;

static inline struct request *transfer_create(const struct request_class *class, const struct buffer *data,
                                              int rank, int tag, struct team *team) {
    struct request *request = request_allocate(team->vci, class, team->owner);
    if (unlikely(!request)) return NULL;
    struct transfer *transfer = &request->transfer;
    /* Field by field: see the note on wide loads in cmake/library.cmake. */
    transfer->data.base = data->base;
    transfer->data.count = data->count;
    transfer->data.type = data->type;
    transfer->data.kind = data->kind;
    transfer->team = team;
    transfer->rank = rank;
    transfer->tag = tag;
    transfer->state = TRANSFER_IDLE;
    transfer->sink = NULL;
    object_retain(data->type);
    return request;
}

static inline struct request *request_of_queued(struct list *queued) {
    return CONTAINER_OF(queued, struct request, transfer.queued);
}

static inline struct request *request_of_posted(struct match_entry *posted) {
    return CONTAINER_OF(posted, struct request, transfer.posted);
}

void describe_peer(peer_id peer, char *text, size_t room); /* appends */
void describe_envelope(const char *role, int rank, int tag, const struct team *team, char *text, size_t room);

/* Puts the transfer in its team's list of those under way. An id, for the other end to use, does that too.
 * Both last until transfer_forget. */
void transfer_note_under_way(struct request *request);
uint32_t transfer_id(struct request *request);
void transfer_forget(struct request *request);
static inline struct request *transfer_find(const struct vci *vci, uint32_t id) {
    return table_find(&vci->transfers, id);
}

/* A serial is odd. A send that cannot be cancelled gives 0 in its place. */
static inline uint32_t next_serial(struct vci *vci) { return (vci->serial += 2) | 1; }

/* ---- send.c ---- */

/* Starts an active request that transfer_create has made. */
int send_launch(struct request *request);
void send_finish(struct request *request);

/* Sends as many of a queued request's packets as there is room for. Returns whether that was all. */
bool send_push(struct request *request);

/* As send_at_once, for a send that has its peer and its serial. */
bool send_transfer_at_once(struct transfer *send);

/* ---- recv.c ---- */

struct description;
struct unexpected;

void recv_launch(struct request *request);

/* For a receive that has been taken from the queue. */
static inline void recv_note_match(struct request *request, const struct envelope *envelope, int64_t total) {
    request->source = envelope->source;
    request->tag = envelope->tag;
    request->bytes = min64(total, buffer_bytes(&request->transfer.data));
    request->transfer.total = total;
    transfer_set_state(&request->transfer, TRANSFER_MATCHED);
}

/* Goes on with a matched message, of which `arrived` bytes are here. */
void recv_accept(struct request *request, struct peer *peer, const struct description *description,
                 int64_t arrived, const char *data);

/* Gives an unexpected message, which is in no queue, to an active receive. */
void recv_unexpected(struct request *request, struct unexpected *message);

/* Stores packed bytes of the message, except those past the end of the buffer. */
void recv_store(struct request *request, int64_t offset, int64_t bytes, const char *packed);
void recv_finish(struct request *request);

/* Whether a message of this size needs no check: it fills the buffer, or is shorter than one that takes any
 * bytes. */
static inline bool recv_ends_plainly(const struct buffer *data, int64_t bytes) {
    return bytes == buffer_bytes(data) || (bytes < buffer_bytes(data) && buffer_is_contiguous_host(data));
}

/* Whether its bytes can be written straight to buffer_start. */
static inline bool recv_is_contiguous(const struct transfer *receive) {
    return buffer_is_contiguous_host(&receive->data) && !receive->sink;
}

/* ---- cancel.c ---- */

int cancel_send(struct request *request);
int cancel_receive(struct request *request);

/* ---- buffered.c ---- */

/* Sends a copy of the request's data, charged to the attached buffer. */
int buffered_send(struct request *request);
void buffered_forget(struct send_buffer **place);
void buffered_finish(void);

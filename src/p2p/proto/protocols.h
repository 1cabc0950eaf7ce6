/* What the protocols offer each other, and the rest of src/p2p. packet.h shows their packets, and eager.h has
 * the eager one. None of them knows which transport it is on: limits.c reads that from its capabilities. */
#pragma once

#include "p2p/proto/packet.h"
#include "p2p/transfer.h"

/* How the data of a rendezvous travels. The receiver chooses, and names it in its CTS. */
enum protocol {
    PROTOCOL_COPY,         /* pipeline.c, with ordinary stores */
    PROTOCOL_NON_TEMPORAL, /* pipeline.c, with stores that bypass the cache */
    PROTOCOL_SINGLE_COPY,  /* single_copy.c */
    TUNED_PROTOCOLS,
    PROTOCOL_ZERO_COPY = TUNED_PROTOCOLS, /* zero_copy.c */
};

const char *protocol_name(enum protocol protocol);

/* ---- limits.c ---- */

enum { LONG_ROUND_TRIP_EAGER_LIMIT = 128 * KIB };

void limits_choose(struct peer *peer);

/* Small pieces let the receiver start sooner, but each one costs it a wait for another cache line. The two
 * balance near the geometric mean of the message's size and PIECE_COST. A contiguous buffer is copied in so
 * much faster than it is copied out that a short one gains nothing from pieces. Where cells are dear, the
 * largest pieces are best. */
enum { PIECE_COST = 4 * KIB, SHORT_CONTIGUOUS_MESSAGE = 32 * KIB };

static inline int64_t piece_size(const struct buffer *data, const struct peer *peer, int64_t limit) {
    if (unlikely(!peer->overlaps_pieces)) return limit;
    bool is_contiguous = buffer_is_contiguous_host(data);
    int magnitude = 63 - __builtin_clzll((uint64_t)buffer_bytes(data) | PIECE_COST);
    int64_t balanced = (int64_t)1 << (magnitude + __builtin_ctz(PIECE_COST) + is_contiguous) / 2;
    if (is_contiguous) return min64(max64(balanced, SHORT_CONTIGUOUS_MESSAGE), limit);
    /* Scattered bytes take much longer to pack, so the wait counts for less. */
    if (balanced > PIECE_COST && data->type->true_extent / 8 >= data->type->size) balanced /= 2;
    return min64(round_up(round_up(balanced, buffer_grain(data)), CACHE_LINE), limit);
}

/* ---- dispatch.c and validate.c ---- */

extern const struct protocol_ops protocol_ops;

/* Whether a packet that has not come through shared memory may be acted on: its kind, lengths, ids and ranges
 * fit what came with it and what is under way with its sender. */
bool packet_is_valid(struct vci *vci, const struct packet *packet);

/* Ends the job, unless deaths may explain the packet. */
void packet_reject(const struct packet *packet);

/* ---- self.c ---- These return false, having done nothing, unless they can deliver the message now. */

enum { SELF_LEAST_BYTES = 2 * KIB };
bool self_send(struct request *request);
bool self_sendrecv(const struct buffer *out, int send_tag, const struct buffer *in, int receive_tag,
                   struct team *team, MPI_Status *status);

/* ---- backlog.c ---- */

/* `queue` is the peer's backlog or its streams. */
void backlog_queue(struct peer *peer, struct list *queue, struct request *request);
void backlog_send_control(struct peer *peer, enum packet_kind kind, const struct control *control);
bool backlog_push(struct vci *vci);
void backlog_summon(struct vci *vci, int64_t now);

/* ---- eager_zero_copy.c ---- */

/* Sends a queued message as the tagged payload of its only packet, if that is the best way and the transport
 * agrees. */
bool eager_zero_copy_send(struct request *request);

/* For a packet whose payload is still on its way: lets that go straight to its receive, if there is one. */
void eager_zero_copy_place(struct vci *vci, const struct packet *packet);

/* ---- rendezvous.c ---- */

/* Takes the request off its backlog, or returns false if there is no room. */
bool rendezvous_send_rts(struct request *request);
void rendezvous_on_cts(struct vci *vci, const struct control *cts);
void rendezvous_on_fin(struct vci *vci, const struct control *fin);

/* The receiver's steps: the RTS has been matched; a range is asked for; nothing that was asked for is
 * outstanding. */
void rendezvous_accept(struct request *request, const struct description *description, const char *data);
void rendezvous_send_cts(struct request *request, int64_t from, int64_t to, uint64_t token);
void rendezvous_conclude(struct request *request);

/* ---- pipeline.c ---- */

/* For a lone send whose RTS has just left. */
void pipeline_pack_ahead(struct request *request);

/* Sends a piece of a stream. Returns false if there is no room. */
bool pipeline_push(struct request *request);
void pipeline_on_data(struct vci *vci, const struct arrival *arrival);

/* ---- single_copy.c ---- */

/* Asks for a message that the receiver can also get by itself. */
void single_copy_accept(struct request *request);

/* For the sender. Returns false if the receiver has stolen the range. Otherwise it has put the range if the
 * CTS asks for that, or has changed the protocol if it could not. */
bool single_copy_on_cts(struct transfer *send, const struct control *cts);

/* The range that was asked for can no longer be stolen. */
void single_copy_withdraw(struct transfer *receive);

/* Gets some of the bytes that have not been asked for yet. */
void single_copy_get_ahead(struct transfer *receive);

/* Gets the range of a sender that is not answering, if there is one. */
bool single_copy_steal(struct vci *vci);

/* ---- zero_copy.c. The first two return false if the data must go in packets. ---- */

bool zero_copy_accept(struct request *request);
bool zero_copy_on_cts(struct request *request, const struct control *cts);
void zero_copy_withdraw(struct transfer *receive);

/* ---- rdma_read.c ---- */

bool rdma_read_suits(const struct transfer *send);

/* Writes the key that the RTS carries. The send's `exposed` is then NULL if the transport has refused. */
void rdma_read_offer(struct transfer *send, char *key);
void rdma_read_withdraw(struct transfer *send);

/* Returns false if the data must be asked for. */
bool rdma_read_accept(struct request *request, const char *key);

/* ---- select.c ---- */

/* `choices` is how many of the protocols, from the first, can carry this message. */
void protocol_choose(struct transfer *receive, int64_t bytes, int choices);
void protocol_observe(struct transfer *receive, int64_t bytes);

/* ---- ../cancel.c and control.c ---- */

void cancel_on_question(struct peer *peer, const struct control *question);
void cancel_on_answer(struct vci *vci, const struct control *answer);

bool control_piece_fits(peer_id from, const struct control *piece);
void control_take_piece(peer_id from, const struct control *piece);

/* The sender's side of a message, up to its last eager piece or its announcement. */
#include "p2p/proto/validate.h"

static inline bool may_send_unasked(const struct peer *peer, int64_t bytes, int64_t limit) {
    return bytes <= limit && !atomic_load_explicit(peer->link.congested, memory_order_relaxed);
}

static inline struct packet *address_packet(const struct slot *slot, const struct team *team, int tag,
                                            uint32_t serial) {
    struct packet *packet = (struct packet *)slot->cell;
    packet->serial = serial;
    packet->envelope = (struct envelope){team->context, team->rank, tag};
    return packet;
}

static ALWAYS_INLINE bool send_inline(struct peer *peer, const struct buffer *data, int64_t bytes, int tag,
                                      const struct team *team, uint32_t serial) {
    struct slot slot;
    if (unlikely(!link_claim_queued(&peer->link, 0, &slot))) return false;
    if (likely(data->type->dense))
        copy_few(((struct packet *)slot.cell)->payload, buffer_start(data), bytes);
    else
        buffer_pack(data, 0, bytes, ((struct packet *)slot.cell)->payload);
    address_packet(&slot, team, tag, serial);
    slot.inline_bytes = bytes;
    link_send(&peer->link, &slot, PACKET_INLINE);
    return true;
}

/* The cell is written last, in one burst, because the receiver keeps reading its line. */
static bool send_piece(struct peer *peer, const struct buffer *data, int64_t offset, int64_t bytes, int tag,
                       const struct team *team, uint32_t serial, uint32_t stamp) {
    struct slot slot;
    if (unlikely(!link_claim(&peer->link, bytes, &slot))) return false;
    piece_pack(data, offset, bytes, slot.data, STORES_CACHED);
    address_packet(&slot, team, tag, serial)->description =
        (struct description){.total = buffer_bytes(data), .piece = (uint32_t)bytes, .stamp = stamp};
    link_send(&peer->link, &slot, offset > 0 ? PACKET_MORE : stamp ? PACKET_CHECKED : PACKET_EAGER);
    return true;
}

static bool send_pieces(struct transfer *send) {
    int64_t most = piece_size(&send->data, &send->peer->link, send->peer->link.ordered_limit);
    for (int64_t bytes; (bytes = min64(send->total - send->moved, most)) > 0; send->moved += bytes)
        if (!send_piece(send->peer, &send->data, send->moved, bytes, send->tag, send->team, send->serial,
                        send->stamp))
            return false;
    return true;
}

static ALWAYS_INLINE bool send_whole(struct peer *peer, const struct buffer *data, int tag,
                                     const struct team *team, uint32_t serial) {
    int64_t bytes = buffer_bytes(data);
    if (unlikely(!list_is_empty(&peer->backlog) || !may_send_unasked(peer, bytes, peer->at_once_limit)))
        return false;
    if (bytes <= INLINE_LIMIT) return send_inline(peer, data, bytes, tag, team, serial);
    bool is_one_piece =
        bytes <= PIECE_COST || bytes <= piece_size(data, &peer->link, peer->link.ordered_limit);
    return is_one_piece && send_piece(peer, data, 0, bytes, tag, team, serial, 0);
}

static ALWAYS_INLINE bool send_for_good(const struct buffer *data, int dest, int tag, struct team *team) {
    next_serial(); /* deadlock detection takes it for a sign of activity */
    return send_whole(team_peer(team, dest), data, tag, team, 0);
}

bool send_at_once(const struct buffer *data, int dest, int tag, struct team *team) {
    return send_for_good(data, dest, tag, team);
}

bool send_transfer_at_once(struct transfer *send) {
    return send_whole(send->peer, &send->data, send->tag, send->team, send->serial);
}

/* A short synchronous message goes with its announcement, which saves the receiver asking for it. */
static bool is_enclosed(const struct transfer *send) {
    const struct link *link = &send->peer->link;
    return send->mode == SEND_SYNCHRONOUS && !progress_is_replicated &&
           may_send_unasked(send->peer, send->total, piece_size(&send->data, link, link->ordered_limit));
}

static bool announce(struct request *request, int64_t enclosed) {
    struct transfer *send = &request->transfer;
    struct slot slot;
    if (!link_claim(&send->peer->link, enclosed, &slot)) return false;
    if (enclosed) piece_pack(&send->data, 0, enclosed, slot.data, STORES_CACHED);
    struct description description = {.total = send->total,
                                      .piece = (uint32_t)enclosed,
                                      .sender_id = transfer_id(request),
                                      .is_synchronous = send->mode == SEND_SYNCHRONOUS,
                                      .stamp = send->stamp,
                                      .address = send->data.type->dense ? buffer_start(&send->data) : NULL};
    address_packet(&slot, send->team, send->tag, send->serial)->description = description;
    link_send(&send->peer->link, &slot, PACKET_RTS);
    return true;
}

bool send_push(struct request *request) {
    struct transfer *send = &request->transfer;
    if (unlikely(send->peer->link.carrier) && carried_tow(request)) return true;
    if (send->moved == 0 && (send->mode == SEND_SYNCHRONOUS || send->is_unbuffered ||
                             !may_send_unasked(send->peer, send->total, send->peer->eager_limit))) {
        int64_t enclosed = is_enclosed(send) ? send->total : 0;
        if (!announce(request, enclosed)) return false;
        list_remove(&send->queued);
        rendezvous_announced(request, enclosed < send->total);
        return true;
    }
    if (send->total <= INLINE_LIMIT && !send->stamp) {
        if (!send_inline(send->peer, &send->data, send->total, send->tag, send->team, send->serial))
            return false;
    } else if (!send_pieces(send)) {
        return false;
    }
    list_remove(&send->queued);
    send_finish(request);
    return true;
}

void send_finish(struct request *request) {
    request->transfer.step = STEP_NONE;
    if (unlikely(request->being_cancelled)) return;
    transfer_forget(request);
    request_complete(request, MPI_SUCCESS);
}

int send_launch(struct request *request) {
    struct transfer *send = &request->transfer;
    if (unlikely(send->rank == MPI_PROC_NULL)) {
        request_complete(request, MPI_SUCCESS);
        return MPI_SUCCESS;
    }
    send->peer = team_peer(send->team, send->rank);
    send->serial = next_serial();
    if (unlikely(send->mode == SEND_BUFFERED)) return buffered_send(request);
    if (send->mode == SEND_STANDARD && send_transfer_at_once(send)) {
        request_complete(request, MPI_SUCCESS);
        return MPI_SUCCESS;
    }
    if (unlikely(overseer) && failure_refuses_send(request)) return MPI_SUCCESS;
    send->total = buffer_bytes(&send->data);
    send->moved = 0;
    send->step = STEP_QUEUED;
    send->stamp = 0;
    send->is_unbuffered = false;
    if (unlikely(auditor)) auditor->inspect(send);
    list_init(&send->queued);
    if (list_is_empty(&send->peer->backlog) && send_push(request)) return MPI_SUCCESS;
    transfer_note_under_way(request);
    backlog_queue(send->peer, &send->peer->backlog, request);
    return MPI_SUCCESS;
}

static NOINLINE int start_in_general(const struct buffer *data, int dest, int tag, struct team *team,
                                     enum send_mode mode, struct request **request) {
    struct request *send = transfer_create(&send_class, data, dest, tag, team);
    if (unlikely(!send)) return fail_no_memory("a request");
    send->transfer.mode = mode;
    request_activate(send);
    int error = send_launch(send);
    if (unlikely(error)) {
        request_complete(send, MPI_SUCCESS);
        request_release(send);
        return error;
    }
    *request = send;
    return MPI_SUCCESS;
}

/* Most sends leave at once. Their request is born complete, and holds only what cancelling needs. */
int send_start(const struct buffer *data, int dest, int tag, struct team *team, enum send_mode mode,
               struct request **request) {
    if (unlikely(mode != SEND_STANDARD || dest < 0 || !engine.spare_requests))
        return start_in_general(data, dest, tag, team, mode, request);
    struct peer *peer = team_peer(team, dest);
    uint32_t serial = next_serial();
    if (!send_whole(peer, data, tag, team, serial))
        return start_in_general(data, dest, tag, team, mode, request);
    struct request *send = *request = request_allocate(&sent_class, team->owner);
    request_clear_outcome(send);
    send->phase = REQUEST_COMPLETE;
    send->transfer.team = team;
    send->transfer.rank = dest;
    send->transfer.tag = tag;
    send->transfer.step = STEP_NONE;
    send->transfer.peer = peer;
    send->transfer.serial = serial;
    return MPI_SUCCESS;
}

static NOINLINE int send_and_wait(const struct buffer *data, int dest, int tag, struct team *team,
                                  enum send_mode mode) {
    struct request *request = NULL;
    TRY(start_in_general(data, dest, tag, team, mode, &request));
    return request_wait(request, NULL);
}

int send_blocking(const struct buffer *data, int dest, int tag, struct team *team, enum send_mode mode) {
    if (likely(mode == SEND_STANDARD && dest >= 0 && send_for_good(data, dest, tag, team)))
        return MPI_SUCCESS;
    return send_and_wait(data, dest, tag, team, mode);
}

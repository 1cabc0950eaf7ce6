#include "p2p/proto/eager.h"

#include "p2p/match/unexpected.h"

/* The cell is written last, in one burst, because the receiver keeps reading its line. */
static bool send_piece(struct peer *peer, const struct buffer *data, int64_t offset, int64_t bytes, int tag,
                       const struct team *team, uint32_t serial, uint32_t type_hash) {
    struct slot slot;
    if (unlikely(!endpoint_reserve(&peer->endpoint, bytes, &slot))) return false;
    piece_pack(data, offset, bytes, slot.data, STORES_CACHED);
    address_packet(&slot, team, tag, serial)->description =
        (struct description){.total = buffer_bytes(data), .piece = (uint32_t)bytes, .type_hash = type_hash};
    endpoint_commit(&peer->endpoint, &slot,
                    offset > 0  ? PACKET_MORE
                    : type_hash ? PACKET_CHECKED
                                : PACKET_EAGER);
    return true;
}

bool eager_send_one_piece(struct peer *peer, const struct buffer *data, int tag, const struct team *team,
                          uint32_t serial) {
    int64_t bytes = buffer_bytes(data), limit = peer->endpoint.ordered_limit;
    bool is_one_piece = bytes <= min64(PIECE_COST, limit) || bytes <= piece_size(data, peer, limit);
    return is_one_piece && send_piece(peer, data, 0, bytes, tag, team, serial, 0);
}

bool eager_push(struct transfer *send) {
    if (send->total <= INLINE_LIMIT && !send->type_hash)
        return eager_send_inline(send->peer, &send->data, send->total, send->tag, send->team, send->serial);
    if (unlikely(send->total == 0))
        return send_piece(send->peer, &send->data, 0, 0, send->tag, send->team, send->serial,
                          send->type_hash);
    int64_t most = piece_size(&send->data, send->peer, send->peer->endpoint.ordered_limit);
    for (int64_t bytes; (bytes = min64(send->total - send->moved, most)) > 0; send->moved += bytes)
        if (!send_piece(send->peer, &send->data, send->moved, bytes, send->tag, send->team, send->serial,
                        send->type_hash))
            return false;
    return true;
}

/* The rest of a message that has been dropped goes nowhere. */
void eager_on_more(struct vci *vci, const struct packet *packet, const char *data) {
    struct peer *peer = peer_of(vci, packet->cell.sender);
    int64_t piece = packet->description.piece;
    struct unexpected *message = peer->incoming_unexpected;
    struct request *request = peer->incoming;
    if (request) {
        ASSERT(piece <= request->transfer.total - request->transfer.moved);
        recv_store(request, request->transfer.moved, piece, data);
        request->transfer.moved += piece;
        if (request->transfer.moved < request->transfer.total) return;
        peer->incoming = NULL;
        recv_finish(request);
    } else if (message) {
        ASSERT(piece <= message->description.total - message->arrived);
        copy_arrived(message->data + message->arrived, data, piece, message->description.total);
        message->arrived += piece;
        if (message->arrived == message->description.total) peer->incoming_unexpected = NULL;
    }
}

int eager_take_run(struct transport_client *client, struct queue_end *reader, int most) {
    struct vci *vci = CONTAINER_OF(client, struct vci, client);
    const struct packet *packet;
    int taken = 0;
    for (; taken < most && !match_is_empty(&vci->posted) &&
           (packet = (const struct packet *)queue_peek(reader));
         taken++) {
        struct request *request = request_of_posted(match_entry_of(vci->posted.order.next));
        struct transfer *receive = &request->transfer;
        int64_t bytes = packet->cell.label.inline_bytes;
        if (packet->cell.label.kind != PACKET_INLINE ||
            !envelope_matches(&receive->posted.envelope, &packet->envelope) ||
            unlikely(!recv_is_contiguous(receive) || bytes > buffer_bytes(&receive->data)))
            break;
        match_remove(&vci->posted, &receive->posted);
        copy_few(buffer_start(&receive->data), packet->payload, bytes);
        request->source = packet->envelope.source;
        request->tag = packet->envelope.tag;
        request->bytes = bytes;
        transfer_set_state(receive, TRANSFER_IDLE);
        request_succeed(request);
        shm_consume(&vci->shm, reader, &packet->cell);
    }
    return taken;
}

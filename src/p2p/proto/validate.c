/* Checking packets: nothing that has crossed the network is trusted to index memory. */
#include "base/text.h"
#include "p2p/match/unexpected.h"
#include "p2p/proto/protocols.h"
#include "transport/deaths.h"

/* A bool with any other value than these cannot even be read. */
static bool is_truth_value(const bool *value) { return *(const unsigned char *)value <= 1; }

static bool is_valid_start(const struct packet *packet, const struct peer *peer, int64_t bytes) {
    const struct description *message = &packet->description;
    if (peer->incoming || peer->incoming_unexpected) return false;
    if (packet->cell.label.kind == PACKET_INLINE)
        return packet->cell.label.inline_bytes <= INLINE_LIMIT && !bytes;
    if (!is_truth_value(&message->has_key)) return false;
    if (message->piece != bytes || message->total < bytes || !is_truth_value(&message->is_synchronous))
        return false;
    bool is_enclosed = message->is_synchronous && bytes == message->total;
    if (packet->cell.label.kind == PACKET_RTS)
        return message->sender_id &&
               (message->has_key ? bytes == sizeof(struct remote_key) : !bytes || is_enclosed) &&
               message->total <= INT64_MAX / 2;
    return !message->sender_id && !message->has_key &&
           message->total <= max64(LONG_ROUND_TRIP_EAGER_LIMIT, bytes);
}

/* The rest of a message that has been discarded goes nowhere. */
static bool is_valid_sequel(const struct packet *packet, const struct peer *peer, int64_t bytes) {
    const struct transfer *receive = peer->incoming ? &peer->incoming->transfer : NULL;
    const struct unexpected *message = peer->incoming_unexpected;
    int64_t left = receive   ? receive->total - receive->moved
                   : message ? message->description.total - message->arrived
                             : bytes;
    return packet->description.piece == bytes && bytes <= left;
}

static bool is_valid_cts(const struct control *cts, const struct transfer *send) {
    bool has_protocol =
        cts->protocol == PROTOCOL_ZERO_COPY
            ? buffer_is_contiguous_host(&send->data) && endpoint_ops(&send->peer->endpoint)->send_tagged
            : cts->protocol == PROTOCOL_COPY && !cts->token;
    return has_protocol && cts->yes && cts->from == 0 && cts->to > 0 && cts->to <= send->total;
}

static bool is_valid_piece(const struct control *piece, const struct transfer *receive, int64_t bytes) {
    const struct rendezvous *state = &receive->rendezvous;
    return piece->protocol == PROTOCOL_COPY && piece->from == state->from && bytes > 0 &&
           bytes <= state->to - state->from && piece->to == piece->from + bytes;
}

static bool is_valid_control(const struct packet *packet, const struct peer *peer, int64_t bytes) {
    const struct control *control = &packet->control;
    const struct request *request = transfer_find(peer->vci, control->to_id);
    if (!request || request->transfer.peer != peer || !is_truth_value(&control->yes)) return false;
    const struct transfer *transfer = &request->transfer;
    switch (packet->cell.label.kind) {
    case PACKET_CTS: return transfer->state == TRANSFER_RTS_SENT && is_valid_cts(control, transfer);
    case PACKET_FIN: return transfer->state == TRANSFER_RTS_SENT;
    case PACKET_DATA:
        return request->class->cancel == cancel_receive && is_valid_piece(control, transfer, bytes);
    default: return request->being_cancelled;
    }
}

bool packet_is_valid(struct vci *vci, const struct packet *packet) {
    const struct peer *peer = peer_of(vci, packet->cell.sender);
    int64_t bytes = packet->cell.payload_bytes;
    if (peer->endpoint.transport != vci->remote ||
        (unlikely(hooks.fault) && hooks.fault->is_dead(peer->endpoint.peer)))
        return false;
    switch (packet->cell.label.kind) {
    case PACKET_INLINE:
    case PACKET_EAGER:
    case PACKET_CHECKED:
    case PACKET_RTS: return is_valid_start(packet, peer, bytes);
    case PACKET_MORE: return is_valid_sequel(packet, peer, bytes);
    case PACKET_CTS:
    case PACKET_DATA:
    case PACKET_FIN:
    case PACKET_CANCEL_ANSWER: return is_valid_control(packet, peer, bytes);
    case PACKET_CANCEL: return true;
    case PACKET_CONTROL: return control_piece_fits(peer->endpoint.peer, &packet->control);
    default: return false;
    }
}

/* What a process had sent before it died may concern transfers that have failed since. */
void packet_reject(const struct packet *packet) {
    const struct segment *segment = segment_of(packet->cell.sender);
    if (deaths_include(packet->cell.sender) ||
        (segment && map_process(job_map(segment->node.control), packet->cell.sender)->is_dead))
        return;
    char report[256] = "";
    text_append(report, sizeof report, "rank %d has had a damaged message (of kind %d) from ", boot.rank,
                packet->cell.label.kind);
    describe_peer(packet->cell.sender, report, sizeof report);
    text_append(report, sizeof report, "; do all hosts have the same version of Weft?");
    boot_abort(EXIT_FAILURE, report);
}

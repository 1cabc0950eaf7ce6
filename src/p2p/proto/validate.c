#include "p2p/proto/validate.h"

#include "base/text.h"

/* ---- Towing ---- */

static void towed_away(void *request) { send_finish(request); }

bool carried_tow(struct request *request) {
    struct transfer *send = &request->transfer;
    struct link *link = &send->peer->link;
    bool is_free_to_go = send->moved == 0 && send->mode != SEND_SYNCHRONOUS && !send->is_unbuffered &&
                         !send->stamp && !link->is_congested;
    if (!is_free_to_go || send->total <= link->ordered_limit || !send->data.type->dense ||
        !carried_may_ship(link))
        return false;
    struct slot slot;
    if (!link->carrier->tow(
            link, &(struct cargo){buffer_start(&send->data), send->total, {towed_away, request}}, &slot))
        return false;
    struct packet *packet = (struct packet *)slot.cell;
    packet->serial = send->serial;
    packet->envelope = (struct envelope){send->team->context, send->team->rank, send->tag};
    packet->description = (struct description){.total = send->total, .piece = (uint32_t)send->total};
    link_send(link, &slot, PACKET_EAGER);
    list_remove(&send->queued);
    send->step = STEP_TOWED;
    send->rendezvous = (struct rendezvous){.method = METHOD_SHIPPED};
    transfer_id(request);
    return true;
}

static void towed_in(void *request) {
    transfer_forget(request);
    recv_finish(request);
}

void carried_steer(const struct packet *packet) {
    int64_t bytes = packet->description.total;
    bool is_whole = packet->cell.label.kind == PACKET_EAGER && packet->description.piece == bytes;
    struct match_entry *posted = is_whole ? match_receive(&engine.posted, &packet->envelope) : NULL;
    if (!posted) return;
    struct request *request = CONTAINER_OF(posted, struct request, transfer.posted);
    struct transfer *receive = &request->transfer;
    if (!receive->data.type->dense || receive->sink || buffer_bytes(&receive->data) < bytes ||
        !engine.carrier->steer(&(struct cargo){buffer_start(&receive->data), bytes, {towed_in, request}}))
        return;
    match_remove(&engine.posted, posted);
    recv_note_match(request, &packet->envelope, bytes);
    receive->peer = peer_of(packet->cell.sender);
    receive->rendezvous = (struct rendezvous){.method = METHOD_SHIPPED};
    transfer_id(request);
}

/* ---- Checking: nothing that has crossed the network is trusted to index memory ---- */

/* A bool with any other value than these cannot even be read. */
static bool is_truth_value(const bool *value) { return *(const unsigned char *)value <= 1; }

static bool is_sound_start(const struct packet *packet, const struct peer *peer, int64_t bytes) {
    const struct description *message = &packet->description;
    if (peer->incoming || peer->incoming_unexpected) return false;
    if (packet->cell.label.kind == PACKET_INLINE)
        return packet->cell.label.inline_bytes <= INLINE_LIMIT && !bytes;
    if (message->piece != bytes || message->total < bytes || !is_truth_value(&message->is_synchronous))
        return false;
    if (packet->cell.label.kind == PACKET_RTS)
        return message->sender_id && (!bytes || (message->is_synchronous && bytes == message->total)) &&
               message->total <= INT64_MAX / 2;
    return !message->sender_id && message->total <= max64(CARRIED_EAGER_LIMIT, bytes);
}

/* The rest of a message that has been discarded goes nowhere. */
static bool is_sound_sequel(const struct packet *packet, const struct peer *peer, int64_t bytes) {
    const struct transfer *receive = peer->incoming ? &peer->incoming->transfer : NULL;
    const struct unexpected *message = peer->incoming_unexpected;
    int64_t left = receive   ? receive->total - receive->moved
                   : message ? message->description.total - message->arrived
                             : bytes;
    return packet->description.piece == bytes && bytes <= left;
}

static bool is_sound_question(const struct control *question, const struct transfer *send) {
    bool has_method = question->method == METHOD_SHIPPED
                          ? send->data.type->dense && send->peer->link.carrier->ship
                          : question->method == METHOD_CACHED && !question->token;
    return has_method && question->yes && question->from == 0 && question->to > 0 &&
           question->to <= send->total;
}

static bool is_sound_piece(const struct control *piece, const struct transfer *receive, int64_t bytes) {
    const struct rendezvous *state = &receive->rendezvous;
    return piece->method == METHOD_CACHED && piece->from == state->from && bytes > 0 &&
           bytes <= state->to - state->from && piece->to == piece->from + bytes;
}

static bool is_sound_control(const struct packet *packet, const struct peer *peer, int64_t bytes) {
    const struct control *control = &packet->control;
    const struct request *request = transfer_find(control->to_id);
    if (!request || request->transfer.peer != peer || !is_truth_value(&control->yes)) return false;
    const struct transfer *transfer = &request->transfer;
    switch (packet->cell.label.kind) {
    case PACKET_CTS: return transfer->step == STEP_ANNOUNCED && is_sound_question(control, transfer);
    case PACKET_FIN: return transfer->step == STEP_ANNOUNCED;
    case PACKET_DATA:
        return request->class->cancel == cancel_receive && is_sound_piece(control, transfer, bytes);
    default: return request->being_cancelled;
    }
}

bool carried_is_sound(const struct packet *packet) {
    const struct peer *peer = peer_of(packet->cell.sender);
    int64_t bytes = atomic_load_explicit(&packet->cell.stamp, memory_order_relaxed);
    if (!peer->link.carrier || (unlikely(overseer) && overseer->is_dead(peer->link.peer))) return false;
    switch (packet->cell.label.kind) {
    case PACKET_INLINE:
    case PACKET_EAGER:
    case PACKET_CHECKED:
    case PACKET_RTS: return is_sound_start(packet, peer, bytes);
    case PACKET_MORE: return is_sound_sequel(packet, peer, bytes);
    case PACKET_CTS:
    case PACKET_DATA:
    case PACKET_FIN:
    case PACKET_CANCEL_ANSWER: return is_sound_control(packet, peer, bytes);
    case PACKET_CANCEL: return true;
    case PACKET_CONTROL: return control_piece_fits(peer->link.peer, &packet->control);
    default: return false;
    }
}

/* What a process had sent before it died may concern transfers that have failed since. */
void carried_reject(const struct packet *packet) {
    const struct map_process *sender = map_process(boot.map, packet->cell.sender);
    if (sender && sender->is_dead) return;
    char report[256] = "";
    text_append(report, sizeof report, "rank %d has had a damaged message (of kind %d) from ", boot.rank,
                packet->cell.label.kind);
    describe_peer(packet->cell.sender, report, sizeof report);
    text_append(report, sizeof report, "; do all hosts have the same version of Weft?");
    boot_abort(EXIT_FAILURE, report);
}

/* Hands each packet that arrives to its protocol. A message's first packet is matched here. */
#include "p2p/match/unexpected.h"
#include "p2p/proto/eager.h"

/* An unexpected message stays in its queue if this poll has completed something. The call may then be about
 * to return, and the program may post the receive next, which saves a copy. */
static enum delivery match_first_packet(struct vci *vci, const struct arrival *arrival) {
    const struct packet *packet = (const struct packet *)arrival->cell;
    bool is_inline = packet->cell.label.kind == PACKET_INLINE;
    uint32_t inline_bytes = packet->cell.label.inline_bytes;
    struct match_entry *posted = match_receive(&vci->posted, &packet->envelope);
    if (unlikely(!posted)) {
        if (arrival->reader && vci->completions != vci->completions_before_poll) return DELIVERY_LEFT;
        struct description whole = {.total = inline_bytes, .piece = inline_bytes};
        unexpected_add(vci, packet, is_inline ? &whole : &packet->description,
                       is_inline ? packet->payload : arrival->data);
        return DELIVERY_TAKEN;
    }
    struct request *request = request_of_posted(posted);
    match_remove(&vci->posted, posted);
    recv_note_match(request, &packet->envelope, is_inline ? inline_bytes : packet->description.total);
    if (is_inline) {
        recv_store(request, 0, inline_bytes, packet->payload);
        recv_finish(request);
    } else {
        recv_accept(request, peer_of(vci, packet->cell.sender), &packet->description,
                    packet->description.piece, arrival->data);
    }
    return DELIVERY_TAKEN;
}

static enum delivery deliver(struct transport_client *client, const struct arrival *arrival) {
    struct vci *vci = CONTAINER_OF(client, struct vci, client);
    const struct packet *packet = (const struct packet *)arrival->cell;
    vci_assert_held(vci);
    if (!arrival->reader && unlikely(!packet_is_valid(vci, packet))) {
        packet_reject(packet);
        return DELIVERY_TAKEN;
    }
    if (unlikely(!arrival->data) && packet->cell.payload_bytes) {
        eager_zero_copy_place(vci, packet);
        return DELIVERY_TAKEN;
    }
    switch (packet->cell.label.kind) {
    case PACKET_MORE: eager_on_more(vci, packet, arrival->data); break;
    case PACKET_CTS: rendezvous_on_cts(vci, &packet->control); break;
    case PACKET_FIN: rendezvous_on_fin(vci, &packet->control); break;
    case PACKET_CANCEL: cancel_on_question(peer_of(vci, packet->cell.sender), &packet->control); break;
    case PACKET_CANCEL_ANSWER: cancel_on_answer(vci, &packet->control); break;
    case PACKET_CONTROL: control_take_piece(packet->cell.sender, &packet->control); break;
    case PACKET_DATA:
        pipeline_on_data(vci, arrival);
        /* Two processes that exchange large messages must take turns at reading and writing. */
        return arrival->reader && !list_is_empty(&vci->blocked) ? DELIVERY_TAKEN_LAST : DELIVERY_TAKEN;
    default: ASSERT(packet->cell.label.kind <= PACKET_RTS); return match_first_packet(vci, arrival);
    }
    return DELIVERY_TAKEN;
}

static struct endpoint *endpoint_of(struct transport_client *client, peer_id peer) {
    return &peer_of(CONTAINER_OF(client, struct vci, client), peer)->endpoint;
}

/* A communicator's partitioned receives have contexts of their own, so receives are told by their object. */
static uint64_t owner_of_receive(const struct match_entry *entry) {
    return (uintptr_t)request_of_posted((struct match_entry *)entry)->owner;
}

static void start(struct vci *vci) {
    vci->client = (struct transport_client){deliver, eager_take_run, endpoint_of, .is_congested = false};
    match_init(&vci->posted, owner_of_receive);
    unexpected_start(vci);
}

const struct protocol_ops protocol_ops = {start, backlog_push, single_copy_steal, fallback_continue,
                                          backlog_summon};

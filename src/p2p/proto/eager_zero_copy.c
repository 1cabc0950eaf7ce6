/* Eager zero-copy: a contiguous message too large for one cell follows its EAGER packet as a tagged payload,
 * which saves the round trip of a rendezvous. If a matching receive is posted when the packet comes, the
 * payload goes straight to its buffer. Otherwise the transport takes it into a temporary one, and delivers
 * the packet again. */
#include <inttypes.h>

#include "p2p/proto/eager.h"

static void sent(void *request) { send_finish(request); }

bool eager_zero_copy_send(struct request *request) {
    struct transfer *send = &request->transfer;
    struct endpoint *endpoint = &send->peer->endpoint;
    bool is_free_to_go = send->moved == 0 && send->mode != SEND_SYNCHRONOUS && !send->is_unbuffered &&
                         !send->type_hash && !*endpoint->congested;
    if (!is_free_to_go || send->total <= endpoint->ordered_limit || !buffer_is_contiguous_host(&send->data))
        return false;
    struct zero_copy_buffer buffer = {buffer_start(&send->data), send->total, {sent, request}};
    struct slot slot = {0};
    if (!endpoint_ops(endpoint)->reserve_tagged(endpoint, &buffer, &slot)) return false;
    address_packet(&slot, send->team, send->tag, send->serial)->description =
        (struct description){.total = send->total, .piece = (uint32_t)send->total};
    endpoint_commit(endpoint, &slot, PACKET_EAGER);
    list_remove(&send->queued);
    transfer_set_state(send, TRANSFER_ZERO_COPY);
    send->rendezvous = (struct rendezvous){.protocol = PROTOCOL_ZERO_COPY};
    transfer_id(request);
    LOG(LOG_PROTO, "send %u: %" PRId64 " bytes with tag %d go to peer %u by eager zero-copy", send->id,
        send->total, send->tag, endpoint->peer);
    return true;
}

static void received(void *request) {
    transfer_forget(request);
    recv_finish(request);
}

void eager_zero_copy_place(struct vci *vci, const struct packet *packet) {
    int64_t bytes = packet->description.total;
    bool is_whole = packet->cell.label.kind == PACKET_EAGER && packet->description.piece == bytes;
    struct match_entry *posted = is_whole ? match_receive(&vci->posted, &packet->envelope) : NULL;
    if (!posted) return;
    struct request *request = request_of_posted(posted);
    struct transfer *receive = &request->transfer;
    struct peer *peer = peer_of(vci, packet->cell.sender);
    struct zero_copy_buffer buffer = {buffer_start(&receive->data), bytes, {received, request}};
    if (!recv_is_contiguous(receive) || buffer_bytes(&receive->data) < bytes ||
        !endpoint_ops(&peer->endpoint)->place(&peer->endpoint, &buffer))
        return;
    match_remove(&vci->posted, posted);
    recv_note_match(request, &packet->envelope, bytes);
    receive->peer = peer;
    receive->rendezvous = (struct rendezvous){.protocol = PROTOCOL_ZERO_COPY};
    transfer_id(request);
}

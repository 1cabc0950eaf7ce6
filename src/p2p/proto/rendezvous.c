/* The rendezvous: a message whose data waits with its sender until it has been matched.
 *
 * The sender sends an RTS. The receiver, once it has matched that, chooses a protocol for the data and asks
 * for a range of bytes in a CTS. Bytes at the start that it meant to get by itself, and could not, are asked
 * for last. The sender's buffer is in use until the sender has delivered every byte, or else until it has had
 * a FIN. */
#include <inttypes.h>

#include "p2p/proto/eager.h"

const char *protocol_name(enum protocol protocol) {
    static const char *const names[] = {"copy", "non-temporal copy", "single copy", "zero-copy"};
    return names[protocol];
}

/* ---- The sender ---- */

/* A short synchronous message goes with its RTS, which saves the receiver asking for it. */
static bool is_enclosed(const struct transfer *send) {
    const struct peer *peer = send->peer;
    return send->mode == SEND_SYNCHRONOUS && peer->encloses_synchronous &&
           may_send_eagerly(peer, send->total, piece_size(&send->data, peer, peer->endpoint.ordered_limit));
}

bool rendezvous_send_rts(struct request *request) {
    struct transfer *send = &request->transfer;
    struct vci *vci = request->vci;
    int64_t enclosed = is_enclosed(send) ? send->total : 0;
    bool has_key = unlikely(send->peer->may_read) && !enclosed && rdma_read_suits(send);
    int64_t piece = has_key ? (int64_t)sizeof(struct remote_key) : enclosed;
    struct slot slot;
    if (!endpoint_reserve(&send->peer->endpoint, piece, &slot)) return false;
    send->rendezvous.exposed = NULL;
    if (has_key) rdma_read_offer(send, slot.data);
    if (enclosed) piece_pack(&send->data, 0, enclosed, slot.data, STORES_CACHED);
    struct description description = {
        .total = send->total,
        .piece = (uint32_t)piece,
        .has_key = has_key,
        .sender_id = transfer_id(request),
        .is_synchronous = send->mode == SEND_SYNCHRONOUS,
        .type_hash = send->type_hash,
        .address = buffer_is_contiguous_host(&send->data) ? buffer_start(&send->data) : NULL};
    address_packet(&slot, send->team, send->tag, send->serial)->description = description;
    endpoint_commit(&send->peer->endpoint, &slot, PACKET_RTS);
    LOG(LOG_PROTO, "send %u: RTS to peer %u for %" PRId64 " bytes with tag %d%s", send->id,
        send->peer->endpoint.peer, send->total, send->tag, enclosed ? ", data enclosed" : "");

    bool is_alone = !vci_is_sending(vci);
    list_remove(&send->queued);
    list_append(&vci->rts_sent, &send->queued);
    transfer_set_state(send, TRANSFER_RTS_SENT);
    if (vci->packed_ahead == request) vci->packed_ahead = NULL;
    if (is_alone && enclosed < send->total) pipeline_pack_ahead(request);
    return true;
}

static struct request *matched_send(struct vci *vci, uint32_t id) {
    struct request *request = transfer_find(vci, id);
    ASSERT(request);
    if (request->transfer.state == TRANSFER_RTS_SENT) {
        list_remove(&request->transfer.queued);
        if (unlikely(request->transfer.peer->may_read)) rdma_read_withdraw(&request->transfer);
    }
    transfer_set_state(&request->transfer, TRANSFER_MATCHED);
    return request;
}

void rendezvous_on_cts(struct vci *vci, const struct control *cts) {
    struct request *request = matched_send(vci, cts->to_id);
    struct transfer *send = &request->transfer;
    send->peer->asked_for_copy = cts->protocol == PROTOCOL_COPY;
    send->rendezvous = (struct rendezvous){.partner = cts->from_id,
                                           .protocol = cts->protocol,
                                           .covers_all = cts->yes,
                                           .from = cts->from,
                                           .to = cts->to};
    if (cts->protocol == PROTOCOL_ZERO_COPY ? zero_copy_on_cts(request, cts) : !single_copy_on_cts(send, cts))
        return;
    backlog_queue(send->peer, &send->peer->streams, request);
}

void rendezvous_on_fin(struct vci *vci, const struct control *fin) {
    struct request *request = matched_send(vci, fin->to_id);
    LOG(LOG_PROTO, "send %u: FIN has come", fin->to_id);
    request->transfer.peer->asked_for_copy = false;
    send_finish(request);
}

/* ---- The receiver ---- */

void rendezvous_send_cts(struct request *request, int64_t from, int64_t to, uint64_t token) {
    struct transfer *receive = &request->transfer;
    struct rendezvous *state = &receive->rendezvous;
    state->from = from;
    state->to = to;
    struct control cts = {.to_id = state->partner,
                          .from_id = transfer_id(request),
                          .from = from,
                          .to = to,
                          .address =
                              state->protocol == PROTOCOL_SINGLE_COPY ? buffer_start(&receive->data) : NULL,
                          .token = token,
                          .protocol = state->protocol,
                          .yes = state->covers_all};
    LOG(LOG_PROTO, "receive %u: CTS to send %u of peer %u for bytes %" PRId64 " to %" PRId64 ", by %s",
        cts.from_id, cts.to_id, receive->peer->endpoint.peer, from, to, protocol_name(state->protocol));
    backlog_send_control(receive->peer, PACKET_CTS, &cts);
}

void rendezvous_conclude(struct request *request) {
    struct transfer *receive = &request->transfer;
    struct rendezvous *state = &receive->rendezvous;
    if (state->missing) {
        int64_t missing = state->missing;
        state->missing = 0;
        state->covers_all = true;
        if (state->protocol == PROTOCOL_SINGLE_COPY) state->protocol = PROTOCOL_COPY;
        rendezvous_send_cts(request, 0, missing, 0);
        return;
    }
    protocol_observe(receive, request->bytes);
    LOG(LOG_PROTO, "%" PRId64 " bytes have come from send %u of peer %u%s", request->bytes, state->partner,
        receive->peer->endpoint.peer, state->covers_all ? "" : ", which gets a FIN");
    if (!state->covers_all)
        backlog_send_control(receive->peer, PACKET_FIN, &(struct control){.to_id = state->partner});
    transfer_forget(request);
    recv_finish(request);
}

void rendezvous_accept(struct request *request, const struct description *description, const char *data) {
    struct transfer *receive = &request->transfer;
    struct rendezvous *state = &receive->rendezvous;
    struct peer *peer = receive->peer;
    int64_t bytes = request->bytes;
    *state = (struct rendezvous){.partner = description->sender_id, .remote = description->address};
    bool is_here = bytes == 0 || (description->piece > 0 && !description->has_key);
    if (is_here || (peer->endpoint.peer == boot.self && !receive->sink)) {
        if (!is_here)
            buffer_copy(&receive->data, &transfer_find(request->vci, state->partner)->transfer.data, bytes);
        rendezvous_conclude(request);
        return;
    }
    if (unlikely(description->has_key) && rdma_read_accept(request, data)) return;
    bool both_contiguous = state->remote && recv_is_contiguous(receive);
    if (both_contiguous && peer->may_zero_copy && zero_copy_accept(request)) return;
    bool may_get = both_contiguous && endpoint_can_access(&peer->endpoint);
    /* Non-temporal stores are only for a sender that copies, and not for one that packs. */
    int choices = may_get ? TUNED_PROTOCOLS : state->remote ? PROTOCOL_SINGLE_COPY : PROTOCOL_NON_TEMPORAL;
    if (peer->tunes) protocol_choose(receive, bytes, choices);
    state->began = clock_now();
    if (may_get) {
        single_copy_accept(request);
        return;
    }
    state->covers_all = true;
    rendezvous_send_cts(request, 0, bytes, 0);
}

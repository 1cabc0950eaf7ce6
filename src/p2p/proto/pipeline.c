/* A rendezvous whose data goes in DATA packets. The sender packs one piece while the receiver unpacks the one
 * before. It works for any datatype on any transport, so every other protocol falls back on it. */
#include "p2p/proto/protocols.h"
#include "transport/piece.h"

/* A longer message would push its swap buffers out of the cache before they could be used again, unless
 * others keep coming back meanwhile. */
enum { LONGEST_SWAPPED = 2 * MIB };

static int64_t bulk_piece_size(const struct transfer *send) {
    return piece_size(&send->data, send->peer, send->peer->endpoint.bulk_limit);
}

/* ---- The sender ---- */

/* The CTS takes about as long to come as a piece takes to pack, so that is done meanwhile if the piece is
 * likely to be wanted. */
void pipeline_pack_ahead(struct request *request) {
    struct transfer *send = &request->transfer;
    struct endpoint *endpoint = &send->peer->endpoint;
    if (!send->peer->asked_for_copy || send->total > LONGEST_SWAPPED ||
        !endpoint_ops(endpoint)->borrow_buffer)
        return;
    int64_t piece = min64(bulk_piece_size(send), send->total);
    char *buffer = endpoint_ops(endpoint)->borrow_buffer(endpoint, piece);
    if (!buffer) return;
    piece_pack(&send->data, 0, piece, buffer, STORES_CACHED);
    request->vci->packed_ahead = request;
}

static enum stores choose_stores(const struct request *request) {
    const struct transfer *send = &request->transfer;
    const struct rendezvous *state = &send->rendezvous;
    if (request->vci->packed_ahead == request && state->from == 0 && state->protocol == PROTOCOL_COPY)
        return STORES_DONE;
    if (state->protocol == PROTOCOL_NON_TEMPORAL) return STORES_NON_TEMPORAL;
    return send->total <= LONGEST_SWAPPED || request->vci->transfers.count > 1 ? STORES_CACHED
                                                                               : STORES_RECYCLED;
}

bool pipeline_push(struct request *request) {
    struct transfer *send = &request->transfer;
    struct rendezvous *state = &send->rendezvous;
    /* What has been put by single copy needs only a packet that says so. */
    int64_t piece =
        state->protocol == PROTOCOL_SINGLE_COPY ? 0 : min64(bulk_piece_size(send), state->to - state->from);
    enum stores stores = choose_stores(request);
    struct slot slot;
    if (!endpoint_reserve_bulk(&send->peer->endpoint, piece, stores, &slot)) return false;
    if (stores == STORES_DONE)
        request->vci->packed_ahead = NULL;
    else
        piece_pack(&send->data, state->from, piece, slot.data, stores);
    int64_t to = piece ? state->from + piece : state->to;
    ((struct packet *)slot.cell)->control =
        (struct control){.to_id = state->partner, .from = state->from, .to = to, .protocol = state->protocol};
    endpoint_commit(&send->peer->endpoint, &slot, PACKET_DATA);
    state->from = to;
    if (state->from < state->to) return true;
    list_remove(&send->queued);
    if (state->covers_all) send_finish(request);
    return true;
}

/* ---- The receiver ---- */

/* About how much data goes through this core's caches together with a message. */
static int64_t traffic_around(const struct vci *vci, int64_t bytes) {
    if (!vci_is_sending(vci) || bytes >= BEYOND_ALL_CACHES) return bytes;
    return bytes * vci->transfers.count *
           (wait_is_oversubscribed() ? waiting.processes / max64(waiting.cores, 1) : 1);
}

static void store_piece(struct request *request, const struct control *piece, const struct arrival *arrival) {
    struct transfer *receive = &request->transfer;
    if (receive->peer->tunes && recv_is_contiguous(receive))
        arrival_copy_out(&request->vci->shm, arrival, buffer_start(&receive->data) + piece->from,
                         piece->to - piece->from, traffic_around(request->vci, request->bytes));
    else
        recv_store(request, piece->from, piece->to - piece->from, arrival->data);
}

void pipeline_on_data(struct vci *vci, const struct arrival *arrival) {
    const struct control *piece = &((const struct packet *)arrival->cell)->control;
    struct request *request = transfer_find(vci, piece->to_id);
    struct rendezvous *state = &request->transfer.rendezvous;
    ASSERT(piece->from == state->from && piece->to <= state->to);
    single_copy_withdraw(&request->transfer);
    if (unlikely(state->protocol == PROTOCOL_ZERO_COPY)) zero_copy_withdraw(&request->transfer);
    if (piece->protocol != PROTOCOL_SINGLE_COPY) store_piece(request, piece, arrival);
    state->from = piece->to;
    if (state->from == state->to)
        rendezvous_conclude(request);
    else if (state->missing && !arrival_has_successor(arrival) && list_is_empty(&vci->blocked))
        single_copy_get_ahead(&request->transfer);
}

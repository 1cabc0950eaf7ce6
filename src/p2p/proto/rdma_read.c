/* A rendezvous between contiguous buffers, on a transport that has RDMA. The sender exposes its buffer, and
 * its RTS carries the key. The receiver reads the data and sends a FIN, so it needs nothing more of the
 * sender. A receiver that cannot read answers with a CTS, as if there had been no key. Either answer ends the
 * exposure. */
#include <inttypes.h>

#include "core/progress_thread.h"
#include "p2p/proto/protocols.h"

/* Copying less than this costs less than registering it. */
enum { SMALLEST_READ = 16 * KIB };

bool rdma_read_suits(const struct transfer *send) {
    return send->total >= SMALLEST_READ && buffer_is_contiguous_host(&send->data);
}

void rdma_read_offer(struct transfer *send, char *key) {
    struct remote_key made;
    send->rendezvous.exposed =
        endpoint_ops(&send->peer->endpoint)->expose(buffer_start(&send->data), send->total, false, &made);
    memcpy(key, &made, sizeof made);
}

void rdma_read_withdraw(struct transfer *send) {
    if (send->rendezvous.exposed) endpoint_ops(&send->peer->endpoint)->conceal(send->rendezvous.exposed);
    send->rendezvous.exposed = NULL;
}

static void received(void *request) {
    progress_thread_release();
    rendezvous_conclude(request);
}

bool rdma_read_accept(struct request *request, const char *key) {
    struct transfer *receive = &request->transfer;
    struct endpoint *endpoint = &receive->peer->endpoint;
    struct remote_key given;
    memcpy(&given, key, sizeof given);
    if (!receive->peer->may_read || !recv_is_contiguous(receive) || given.bytes < request->bytes)
        return false;
    struct zero_copy_buffer buffer = {buffer_start(&receive->data), request->bytes, {received, request}};
    /* The sender waits for the FIN, which must leave even if this rank has gone back to computing. */
    if (progress_thread_hold()) return false;
    if (!endpoint_ops(endpoint)->start_rdma(endpoint, RDMA_READ, &buffer, &given, 0)) {
        progress_thread_release();
        return false;
    }
    transfer_id(request);
    LOG(LOG_PROTO, "receive %u: %" PRId64 " bytes are read from send %u of peer %u by RDMA", receive->id,
        request->bytes, receive->rendezvous.partner, endpoint->peer);
    return true;
}

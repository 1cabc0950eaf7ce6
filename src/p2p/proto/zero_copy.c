/* A rendezvous between contiguous buffers, on a transport that has tagged zero-copy. The receiver posts its
 * buffer, and its CTS has the tag in the place of a claim token. A sender that cannot use the tag sends DATA
 * packets instead. */
#include "p2p/proto/protocols.h"

/* Copying less than this costs less than preparing not to. */
enum { SMALLEST_ZERO_COPY = 16 * KIB };

static void received(void *request) { rendezvous_conclude(request); }
static void sent(void *request) { send_finish(request); }

bool zero_copy_accept(struct request *request) {
    struct transfer *receive = &request->transfer;
    struct endpoint *endpoint = &receive->peer->endpoint;
    struct zero_copy_buffer buffer = {buffer_start(&receive->data), request->bytes, {received, request}};
    if (buffer.bytes < SMALLEST_ZERO_COPY) return false;
    uint64_t tag;
    struct zero_copy_operation *posted = endpoint_ops(endpoint)->post_tagged(endpoint, &buffer, &tag);
    if (!posted) return false;
    receive->rendezvous.posted = posted;
    receive->rendezvous.protocol = PROTOCOL_ZERO_COPY;
    receive->rendezvous.covers_all = true;
    rendezvous_send_cts(request, 0, buffer.bytes, tag);
    return true;
}

bool zero_copy_on_cts(struct request *request, const struct control *cts) {
    struct transfer *send = &request->transfer;
    struct endpoint *endpoint = &send->peer->endpoint;
    struct zero_copy_buffer buffer = {buffer_start(&send->data), cts->to, {sent, request}};
    if (endpoint_ops(endpoint)->send_tagged(endpoint, &buffer, cts->token)) return true;
    LOG(LOG_PROTO, "send %u: the transport refuses zero-copy, so the data is copied", send->id);
    send->rendezvous.protocol = PROTOCOL_COPY;
    return false;
}

void zero_copy_withdraw(struct transfer *receive) {
    endpoint_ops(&receive->peer->endpoint)->cancel_tagged(receive->rendezvous.posted);
    receive->rendezvous.protocol = PROTOCOL_COPY;
}

/* A rendezvous between contiguous buffers, on a transport that has get and put.
 *
 * With PROTOCOL_SINGLE_COPY, the receiver gets the first half of the message while the sender puts the
 * second.
 *
 * Whatever the protocol, the sender may be computing, far from MPI. So the range in the CTS is stealable: the
 * CTS carries a claim token, and whichever end takes that moves the range. A receiver with nothing else to do
 * gets the data by itself. */
#include <inttypes.h>

#include "p2p/proto/protocols.h"

enum {
    /* How long a receiver gives its sender to take the token. */
    STEAL_AFTER_NS = 100 * MICROSECOND,
    OVERSUBSCRIBED_STEAL_AFTER_NS = MILLISECOND, /* the sender may only be waiting for a core */
};

/* If that fails, all bytes before `to` are asked for later. */
static void get(struct transfer *receive, int64_t from, int64_t to) {
    struct rendezvous *state = &receive->rendezvous;
    struct endpoint *endpoint = &receive->peer->endpoint;
    if (!endpoint_ops(endpoint)->get(endpoint, buffer_start(&receive->data) + from, state->remote + from,
                                     to - from))
        state->missing = to;
}

void single_copy_accept(struct request *request) {
    struct transfer *receive = &request->transfer;
    struct rendezvous *state = &receive->rendezvous;
    struct endpoint *endpoint = &receive->peer->endpoint;
    int64_t bytes = request->bytes;
    int64_t own_share = state->protocol == PROTOCOL_SINGLE_COPY ? bytes / 2 / CACHE_LINE * CACHE_LINE : 0;
    /* In an exchange both cores are busy anyway, and reading is cheaper than writing to another's cache. */
    if (own_share && !list_is_empty(&request->vci->rts_sent)) {
        get(receive, 0, bytes);
        rendezvous_conclude(request);
        return;
    }
    /* One core reads main memory more slowly than another can take the pieces from it. So the start of a huge
     * message is not asked for at first, and the receiver gets some of it whenever it would have to wait. */
    if (!own_share && bytes >= BEYOND_ALL_CACHES) state->missing = round_up(bytes / 4, MOST_CELL_DATA);
    state->covers_all = !own_share && !state->missing;
    state->token = endpoint_ops(endpoint)->issue_token ? endpoint_ops(endpoint)->issue_token(endpoint) : 0;
    if (state->token) list_append(&request->vci->stealable, &receive->queued);
    rendezvous_send_cts(request, own_share + state->missing, bytes, state->token);
    if (own_share) get(receive, 0, own_share);
}

void single_copy_get_ahead(struct transfer *receive) {
    int64_t to = receive->rendezvous.missing;
    receive->rendezvous.missing = max64(to - MOST_CELL_DATA, 0);
    get(receive, receive->rendezvous.missing, to);
}

bool single_copy_on_cts(struct transfer *send, const struct control *cts) {
    struct endpoint *endpoint = &send->peer->endpoint;
    const struct transport_ops *ops = endpoint_ops(endpoint);
    if (cts->token && !ops->take_token(endpoint, cts->token, false)) return false;
    if (cts->protocol == PROTOCOL_SINGLE_COPY &&
        !ops->put(endpoint, cts->address + cts->from, buffer_start(&send->data) + cts->from,
                  cts->to - cts->from))
        send->rendezvous.protocol = PROTOCOL_COPY;
    return true;
}

void single_copy_withdraw(struct transfer *receive) {
    struct endpoint *endpoint = &receive->peer->endpoint;
    if (!receive->rendezvous.token) return;
    endpoint_ops(endpoint)->retire_token(endpoint, receive->rendezvous.token);
    receive->rendezvous.token = 0;
    list_remove(&receive->queued);
}

bool single_copy_steal(struct vci *vci) {
    struct request *oldest = request_of_queued(vci->stealable.next);
    struct transfer *receive = &oldest->transfer;
    struct rendezvous *state = &receive->rendezvous;
    struct endpoint *endpoint = &receive->peer->endpoint;
    if (state->protocol != PROTOCOL_SINGLE_COPY) {
        if (clock_now() - state->began <
            (wait_is_oversubscribed() ? OVERSUBSCRIBED_STEAL_AFTER_NS : STEAL_AFTER_NS))
            return false;
        state->began = 0;
    }
    bool is_stolen = endpoint_ops(endpoint)->take_token(endpoint, state->token, true);
    single_copy_withdraw(receive);
    if (!is_stolen) return true;
    int64_t from = state->missing ? 0 : state->from;
    LOG(LOG_PROTO, "receive %u: bytes %" PRId64 " to %" PRId64 " are stolen from the sender", receive->id,
        from, state->to);
    state->covers_all = false;
    state->missing = 0;
    get(receive, from, state->to);
    rendezvous_conclude(oldest);
    return true;
}

/* Receiving frames, and the end of all operations. */
#include "transport/net/state.h"

enum {
    /* Once more than this many frames wait, a small one is copied to a bounce buffer of its own size. */
    MOST_ROOMY_BUFFERS = 32,
    /* The credits never allow more frames than this. */
    FURTHEST_AHEAD = 1 << 16,
};

static bool is_roomy(const struct bounce_buffer *bounce) {
    return bounce->size_class == SIZE_CLASSES - 1 && bounce->bytes < WIRE_LARGEST_FRAME / 4;
}

static struct bounce_buffer *shrink(struct bounce_buffer *bounce) {
    if (!is_roomy(bounce)) return bounce;
    struct bounce_buffer *copy = bounce_take((int64_t)bounce->bytes - WIRE_CELL_FRAME);
    memcpy((char *)copy + offsetof(struct bounce_buffer, header), &bounce->header, bounce->bytes);
    copy->bytes = bounce->bytes;
    copy->operation.kind = RECEIVE_FRAME;
    copy->operation.route = bounce->operation.route;
    bounce_give_back(bounce);
    return copy;
}

/* ---- Frames ---- */

noreturn void incoming_reject(const struct route *route) {
    net_abort("has had a damaged message from", route, "do all hosts have the same version of Weft?");
}

static void read_header(struct route *route, const struct wire_header *header) {
    if (header->received - route->delivered > route->sent - route->delivered ||
        header->taken - route->credits_returned > route->credits_used - route->credits_returned)
        incoming_reject(route);
    route->received++;
    /* Only frames that arrive in sequence end a silence. Otherwise, after a lost frame, two peers would go on
     * answering each other's keepalives for ever. */
    if (!route->error) route->silence = 0;
    route->delivered = header->received;
    route->credits_returned = header->taken;
    route->is_resting = header->flags & WIRE_RESTING;
    route->is_finalizing = header->flags & WIRE_FINALIZING;
    route->is_congested = header->flags & WIRE_CONGESTED;
    if (route->endpoint)
        atomic_store_explicit(&route->endpoint->is_congested, route->is_congested, memory_order_relaxed);
    if (header->flags & WIRE_WANTS_ANSWER) outgoing_signal(route, false);
}

static void accept_frame(struct route *route, struct bounce_buffer *bounce) {
    read_header(route, &bounce->header);
    if (bounce->bytes < WIRE_CELL_FRAME) {
        bounce_give_back(bounce);
        return;
    }
    if (unlikely(bounce->header.flags & WIRE_MEMO)) {
        memo_accept(bounce);
        net.arrived_count++;
        incoming_release_bounce(bounce);
        return;
    }
    if (++net.arrived_count > MOST_ROOMY_BUFFERS) bounce = shrink(bounce);
    if (bounce_is_unplaced(bounce) && net.unplaced++ == 0) net.unplaced_since = clock_now();
    list_append(&net.arrived, &bounce->operation.link);
    atomic_store_explicit(&net.has_news, true, memory_order_relaxed);
}

static COLD void keep_early(struct route *route, struct bounce_buffer *bounce) {
    uint32_t sequence = bounce->header.sequence;
    struct list *before = route->early.prev;
    while (before != &route->early && count_is_before(sequence, bounce_of(before)->header.sequence))
        before = before->prev;
    if (sequence - route->received > FURTHEST_AHEAD ||
        (before != &route->early && bounce_of(before)->header.sequence == sequence))
        incoming_reject(route);
    list_append(before->next, &shrink(bounce)->operation.link);
}

static COLD void note_first_frames(struct route *route, const struct wire_header *header) {
    route->has_heard_peer = true;
    route->is_connected = !(header->flags & WIRE_HANDSHAKE) || header->received;
    route->next_try = route->next_handshake = 0;
    LOG_ROUTE(route, "%s", route->is_connected ? "connected" : "handshake received");
}

static void take_frame(struct bounce_buffer *bounce, size_t bytes) {
    struct wire_header header;
    enum wire_verdict verdict = wire_parse(&bounce->header, bytes, net.card.secret, boot.process, &header);
    if (verdict == WIRE_FOREIGN) {
        bounce_give_back(bounce);
        return;
    }
    if (verdict == WIRE_MALFORMED) incoming_reject(route_find(header.sender));
    struct route *route = bounce->operation.route = route_of(header.sender);
    if (unlikely(!route->is_connected)) note_first_frames(route, &header);
    if (unlikely(header.flags & WIRE_HANDSHAKE)) {
        bounce_give_back(bounce);
        outgoing_signal(route, false);
        return;
    }
    bounce->bytes = (uint32_t)bytes;
    route->is_watched = true;
    if (unlikely(header.sequence != route->received)) {
        keep_early(route, bounce);
        return;
    }
    accept_frame(route, bounce);
    while (!list_is_empty(&route->early) &&
           bounce_of(route->early.next)->header.sequence == route->received) {
        bounce = bounce_of(route->early.next);
        list_remove(&bounce->operation.link);
        accept_frame(route, bounce);
    }
}

void incoming_release_bounce(struct bounce_buffer *bounce) {
    struct route *route = bounce->operation.route;
    bool wants_credit = bounce->header.flags & WIRE_WANTS_CREDIT;
    route->taken += bounce_cost(bounce);
    ASSERT(net.arrived_count > 0);
    net.arrived_count--;
    bounce_give_back(bounce);
    if (wants_credit) outgoing_signal(route, false);
}

/* ---- Completions ---- */

void incoming_complete(struct operation *operation, size_t bytes) {
    if (operation->kind == RECEIVE_FRAME)
        take_frame((struct bounce_buffer *)operation, bytes);
    else if (operation->kind == SEND_FRAME)
        outgoing_release_bounce((struct bounce_buffer *)operation);
    else
        tagged_advance((struct zero_copy_operation *)operation, bytes);
}

/* Anybody can make the receive of a frame fail, by sending too much or hanging up. If it was a peer's frame,
 * the peer notices that it has not been delivered. */
void incoming_fail(struct operation *operation, int error) {
    if (error && operation->kind != RECEIVE_FRAME && operation->route)
        keepalive_note_error(operation->route, error);
    if (operation->kind == RECEIVE_FRAME)
        bounce_give_back((struct bounce_buffer *)operation);
    else if (operation->kind == SEND_FRAME)
        outgoing_release_bounce((struct bounce_buffer *)operation);
    else
        tagged_end((struct zero_copy_operation *)operation);
}

void incoming_fail_all(struct list *operations, int error) {
    while (!list_is_empty(operations)) {
        struct operation *operation = operation_of(operations->next);
        list_remove(&operation->link);
        incoming_fail(operation, error);
    }
}

bool incoming_drive(int64_t now, bool in_background) {
    net_assert_locked();
    if (unlikely(net.deaths_seen != boot.map->death_count)) keepalive_note_deaths();
    bool progressed = net.driver->poll(now, in_background);
    if (!list_is_empty(&net.stalled)) progressed |= outgoing_retry(now);
    if (net.must_push) net.driver->push();
    if (progressed) note_time(&net.last_traffic, now);
    return progressed;
}

/* Sending. An operation that the provider cannot take at once, as while a connection forms, waits in its
 * route.
 *
 * A header is filled in only as its frame leaves, so any waiting frame will carry the latest acknowledgement
 * and credits, and no separate answer is needed. */
#include <errno.h>

#include "transport/net/state.h"

enum {
    /* Past this, only routes that hold no bounce buffer may take one, so that a slow peer holds up no
     * other. */
    MOST_HELD_BYTES = 16 * MIB,
    LONGEST_RETRY = 100 * MILLISECOND,
};

bool outgoing_has_room(const struct route *route, int64_t data_bytes) {
    return route->is_gone || (route->credits_used - route->credits_returned + WIRE_CELL_FRAME + data_bytes <=
                                  net.credit_limit &&
                              (net.held_bytes < MOST_HELD_BYTES || route->held_bytes == 0));
}

void outgoing_release_bounce(struct bounce_buffer *bounce) {
    struct route *route = bounce->operation.route;
    route->held_bytes -= bounce_footprint(bounce);
    if (!route->is_gone) net.held_bytes -= bounce_footprint(bounce);
    ASSERT(route->held_bytes >= 0 && net.held_bytes >= 0);
    bounce_give_back(bounce);
}

static void fill_header(const struct route *route, struct wire_header *header) {
    memcpy(header->secret, route_secret(route), sizeof header->secret);
    header->sender = boot.process;
    header->receiver = route->peer;
    header->sequence = route->sent;
    header->received = route->received;
    header->taken = route->taken;
    header->flags = (header->flags & (WIRE_WANTS_CREDIT | WIRE_EAGER_ZERO_COPY | WIRE_MEMO)) |
                    (route->wants_answer ? WIRE_WANTS_ANSWER : 0) | (net.is_congested ? WIRE_CONGESTED : 0) |
                    (net.is_resting ? WIRE_RESTING : 0) | (net.is_finalizing ? WIRE_FINALIZING : 0);
}

struct wire_header outgoing_handshake(const struct route *route) {
    struct wire_header header = {0};
    fill_header(route, &header);
    header.flags = WIRE_HANDSHAKE;
    header.received = route->has_heard_peer;
    return header;
}

static int post_frame(struct bounce_buffer *bounce) {
    struct route *route = bounce->operation.route;
    bool has_cell = bounce->bytes >= WIRE_CELL_FRAME;
    fill_header(route, &bounce->header);
    TRY(net.driver->post(&bounce->operation));
    route->sent++;
    if (has_cell || (route->wants_answer && net.is_resting)) route->awaited = route->sent;
    route->wants_answer = false;
    route->was_told_of_congestion = net.is_congested;
    return 0;
}

/* Returns false if the operation must be tried again. Nothing follows a failure, which would leave a gap. */
static bool try_post(struct operation *operation) {
    struct route *route = operation->route;
    if (route->error) return false;
    if (operation->kind != RECEIVE_DATA &&
        (!route_resolve(route) || (unlikely(!route->is_connected) && !net.driver->connect(route))))
        return false;
    int result = operation->kind == SEND_FRAME ? post_frame((struct bounce_buffer *)operation)
                                               : net.driver->post(operation);
    if (result && result != -EAGAIN) keepalive_note_error(route, -result);
    return result == 0;
}

/* A receive never waits for a send, which may itself be waiting for the peer's receive. */
void outgoing_submit(struct operation *operation) {
    net_assert_locked();
    struct route *route = operation->route;
    bool is_first = list_is_empty(&route->waiting), jumps_queue = operation->kind == RECEIVE_DATA;
    if ((is_first || jumps_queue) && likely(try_post(operation))) return;
    list_append(jumps_queue ? route->waiting.next : &route->waiting, &operation->link);
    if (!is_first) return;
    list_append(&net.stalled, &route->stalled);
    route->next_try = route->stalled_since = clock_now();
    note_time(&net.last_traffic, route->next_try);
    background_hurry();
}

static void end_stall(struct route *route) {
    list_remove(&route->stalled);
    list_init(&route->stalled);
}

/* A try may start a connection that is refused at once, so tries grow rarer. */
static bool retry_route(struct route *route, int64_t now) {
    bool progressed = false;
    for (; !list_is_empty(&route->waiting); progressed = true) {
        struct list *first = route->waiting.next, *second = first->next;
        list_remove(first);
        if (try_post(operation_of(first))) continue;
        list_append(second, first);
        if (progressed) route->stalled_since = now;
        route->next_try = now + min64((now - route->stalled_since) / 8, LONGEST_RETRY);
        return progressed;
    }
    end_stall(route);
    return true;
}

bool outgoing_retry(int64_t now) {
    bool progressed = false;
    for (struct list *link = net.stalled.next, *next; link != &net.stalled; link = next) {
        struct route *route = CONTAINER_OF(link, struct route, stalled);
        next = link->next;
        if (now >= route->next_try) progressed |= retry_route(route, now);
    }
    return progressed;
}

void outgoing_discard(struct route *route) {
    incoming_fail_all(&route->waiting, 0);
    end_stall(route);
}

static void submit_bounce(struct route *route, struct bounce_buffer *bounce) {
    bounce->operation.kind = SEND_FRAME;
    bounce->operation.route = route;
    route->held_bytes += bounce_footprint(bounce);
    net.held_bytes += bounce_footprint(bounce);
    outgoing_submit(&bounce->operation);
}

/* A sender asks for credits after using half of them. The other half has room for any frame, so a sender that
 * runs out has always asked. Every frame from the peer returns credits too, so two-way traffic needs no
 * requests. */
void outgoing_send_bounce(struct route *route, struct bounce_buffer *bounce) {
    route->is_watched = true;
    count_bytes(&net.framed_bytes, bounce->bytes);
    route->credits_used += bounce_cost(bounce);
    ASSERT(route->is_gone || route->credits_used - route->credits_returned <= net.credit_limit);
    if (count_is_before(route->used_at_request, route->credits_returned))
        route->used_at_request = route->credits_returned;
    if (route->credits_used - route->used_at_request >= net.credit_limit / 2) {
        route->used_at_request = route->credits_used;
        bounce->header.flags |= WIRE_WANTS_CREDIT;
    }
    submit_bounce(route, bounce);
}

void outgoing_signal(struct route *route, bool wants_answer) {
    net_assert_locked();
    route->wants_answer |= wants_answer;
    if (route->is_gone ||
        (!list_is_empty(&route->waiting) && operation_of(route->waiting.prev)->kind == SEND_FRAME))
        return;
    struct bounce_buffer *bounce = bounce_take(0);
    bounce->bytes = sizeof bounce->header;
    bounce->header.flags = 0;
    submit_bounce(route, bounce);
}

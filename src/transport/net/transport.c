/* The operations of transport/transport.h. They run under the main lock. They also take this transport's
 * lock, but release it around each call of the layer above. */
#include <inttypes.h>

#include "transport/net/state.h"

enum {
    /* Asking a provider may cost a system call, which would slow the messages within the node. So once the
     * network has been quiet for a while, it is asked only now and then. */
    STAYS_BUSY = 200 * MICROSECOND,
    QUIET_POLL_PERIOD = 10 * MICROSECOND,
    /* A provider that takes this long is moving data, even if nothing completes. */
    LONG_DRIVE = 10 * MICROSECOND,
    /* With all headers, a piece of a stream should fit the largest packet that TCP hands down at once. */
    LONGEST_PIECE = 63 * KIB,
};

struct net_counts net_count_cells(void) {
    net_lock();
    struct net_counts counts = {net.rdma_started + net.rdma_ended,
                                (int64_t)(net.rdma_started - net.rdma_ended)};
    const struct route *route;
    for (uint32_t i = 0; (route = route_next(&i));) {
        const struct map_process *process = map_process(boot.map, route->peer);
        if (process) counts.moved += route->cells_sent + route->cells_handled;
        if (process && !process->is_dead)
            counts.balance += (int64_t)(route->cells_sent - route->cells_handled);
    }
    net_unlock();
    return counts;
}

struct net_traffic net_count_traffic(void) {
    return (struct net_traffic){net.framed_bytes, net.rdma_read_bytes, net.rdma_written_bytes,
                                net.registrations};
}

static int32_t cell_data_limit(void) {
    return (int32_t)min64((net.traits.longest_frame - WIRE_CELL_FRAME) / CACHE_LINE * CACHE_LINE,
                          MOST_CELL_DATA);
}

static void open_endpoint(struct endpoint *endpoint) {
    net_lock();
    struct route *route = endpoint->state = route_of(endpoint->peer);
    route->endpoint = endpoint;
    endpoint->is_congested = route->is_congested;
    endpoint->ordered_limit = net.is_open ? cell_data_limit() : MOST_CELL_DATA;
    endpoint->bulk_limit = (int32_t)min64(endpoint->ordered_limit, LONGEST_PIECE);
    net_unlock();
}

static void close_endpoint(struct endpoint *endpoint) {
    net_lock();
    ((struct route *)endpoint->state)->endpoint = NULL;
    net_unlock();
}

static void offer_reserved(int64_t bytes, int64_t stated_bytes, uint32_t flags, struct slot *slot) {
    net.reserved->bytes = (uint32_t)(WIRE_CELL_FRAME + bytes);
    net.reserved->header.flags = flags;
    memset(net.reserved->line, 0, sizeof net.reserved->line);
    net.reserved->cell.payload_bytes = (uint32_t)stated_bytes;
    *slot = (struct slot){.cell = &net.reserved->cell, .data = net.reserved->data};
}

static bool reserve(struct endpoint *endpoint, int64_t bytes, struct slot *slot) {
    struct route *route = endpoint->state;
    ASSERT(!net.reserved);
    if (endpoint_is_dead(endpoint)) return false;
    net_lock();
    if (unlikely(net.deaths_seen != boot.map->death_count) && net.is_open) keepalive_note_deaths();
    net.reserved = net.is_open && outgoing_has_room(route, bytes) ? bounce_take(bytes) : NULL;
    if (!net.reserved && !route->is_blocked)
        LOG_ROUTE(route, "sends wait: %u of %u credits used, %" PRId64 " bytes held for all peers",
                  route->credits_used - route->credits_returned, net.credit_limit, net.held_bytes);
    route->is_blocked = !net.reserved;
    net_unlock();
    if (net.reserved) offer_reserved(bytes, bytes, 0, slot);
    return net.reserved;
}

static bool reserve_tagged(struct endpoint *endpoint, const struct zero_copy_buffer *buffer,
                           struct slot *slot) {
    ASSERT(!net.reserved);
    net_lock();
    net.reserved_payload = tagged_prepare_eager(endpoint->state, buffer);
    if (net.reserved_payload) net.reserved = bounce_take(sizeof(struct wire_eager));
    net_unlock();
    if (!net.reserved_payload) return false;
    tagged_describe_eager(net.reserved_payload, (void *)net.reserved->data);
    offer_reserved(sizeof(struct wire_eager), buffer->bytes, WIRE_EAGER_ZERO_COPY, slot);
    return true;
}

static void commit(struct endpoint *endpoint, struct cell *cell, uint32_t sequence) {
    struct route *route = endpoint->state;
    int64_t now = clock_now();
    ASSERT(net.reserved && cell == &net.reserved->cell);
    net_lock();
    if (net.is_open && (net.reserved_payload || !route->is_gone)) {
        outgoing_send_bounce(route, net.reserved);
        if (net.reserved_payload) outgoing_submit(&net.reserved_payload->operation);
        route->cells_sent++;
        /* Where processes may die, what a call has sent should have left when it returns. */
        if (net.driver->gather && !boot.map->shape.survives_deaths) net.driver->gather(route, now);
    } else {
        bounce_give_back(net.reserved);
    }
    net.reserved = NULL;
    net.reserved_payload = NULL;
    note_time(&net.last_traffic, now);
    net_unlock();
}

/* A sender learns of congestion from the next frame that it gets, which it needs before its credits run out.
 * The end of congestion is sent at once. */
static void update_congestion(void) {
    bool is_congested = atomic_load_explicit(&net.transport.client->is_congested, memory_order_relaxed);
    if (likely(is_congested == net.is_congested)) return;
    net.is_congested = is_congested;
    struct route *route;
    for (uint32_t i = 0; !is_congested && (route = route_next(&i));)
        if (route->was_told_of_congestion) outgoing_signal(route, false);
}

static bool place(struct endpoint *endpoint, const struct zero_copy_buffer *buffer) {
    ASSERT(net.shown);
    net_lock();
    if (tagged_place(net.shown, buffer)) net.shown = NULL;
    net_unlock();
    return !net.shown;
}

static void call_handler(const struct bounce_buffer *bounce, const char *data) {
    net_unlock();
    transport_deliver(&net.transport, &bounce->cell, data);
    net_lock();
}

/* Returns false if the cell must wait for its data, or for that of one before it. */
static bool hand_over(struct bounce_buffer *bounce) {
    bool is_in_turn = list_is_empty(&bounce->operation.route->held);
    if (bounce_is_unplaced(bounce)) {
        ASSERT(net.unplaced > 0);
        net.unplaced--;
        net.shown = bounce;
        if (is_in_turn) call_handler(bounce, NULL);
        if (net.shown && net.is_open) tagged_buffer(bounce);
        return !net.shown;
    }
    const struct zero_copy_operation *payload = bounce->payload;
    if (!is_in_turn || (payload && payload->moved < payload->bytes)) return false;
    call_handler(bounce, payload ? payload->start : bounce->data);
    return true;
}

/* If this poll may complete something, the program may be about to post the receive for a payload, which
 * saves two copies. So that payload is left for the next poll. */
static bool must_wait_a_turn(const struct bounce_buffer *bounce, bool has_delivered) {
    if (!bounce_is_unplaced(bounce)) return false;
    net.has_left_payload = !net.has_left_payload && (has_delivered || !list_is_empty(&net.landed));
    return net.has_left_payload;
}

/* The thread may add to the list meanwhile, so the turns are counted. */
static void hand_over_cells(void) {
    bool has_delivered = false;
    for (int left = net.arrived_count; left > 0 && !list_is_empty(&net.arrived); left--) {
        struct bounce_buffer *bounce = bounce_of(net.arrived.next);
        if (must_wait_a_turn(bounce, has_delivered)) return;
        list_remove(&bounce->operation.link);
        bool is_taken = has_delivered = hand_over(bounce);
        if (!net.is_open) return;
        if (!is_taken) {
            list_append(&bounce->operation.route->held, &bounce->operation.link);
            continue;
        }
        bounce->operation.route->cells_handled++;
        update_congestion();
        incoming_release_bounce(bounce);
    }
}

static void hand_over_completions(void) {
    while (!list_is_empty(&net.landed)) {
        struct zero_copy_operation *tagged = (struct zero_copy_operation *)operation_of(net.landed.next);
        struct zero_copy_completion owner = tagged->owner;
        list_remove(&tagged->operation.link);
        tagged_free(tagged);
        net_unlock();
        owner.complete(owner.subject);
        net_lock();
    }
}

static bool is_time_to_ask(int64_t now) {
    return boot.node.size == 1 || now - net.last_own_poll >= QUIET_POLL_PERIOD ||
           now - net.last_traffic < STAYS_BUSY;
}

static bool poll_network(struct transport *transport) {
    int64_t now = clock_now();
    bool may_sleep = doorbell_is_armed(waiting.doorbell, DOORBELL_MAIN), is_moving = false;
    if (!may_sleep && !net.has_news && !is_time_to_ask(now)) return false;
    net_lock();
    if (net.is_open) {
        update_congestion();
        if (!may_sleep) note_time(&net.last_own_poll, now);
        bool progressed = incoming_drive(now, false);
        is_moving = net.tagged_count && !may_sleep && (progressed || clock_now() - now >= LONG_DRIVE);
    }
    bool has_news = net.has_news;
    if (has_news) {
        hand_over_cells();
        hand_over_completions();
        if (net.is_open && net.driver->end_burst) net.driver->end_burst();
        atomic_store_explicit(&net.has_news, !list_is_empty(&net.arrived), memory_order_relaxed);
    }
    /* Nothing would wake a sleeper for such input. */
    bool has_input = net.is_open && net.driver->has_input && net.driver->has_input();
    net_unlock();
    if (has_input) background_hurry();
    if (is_moving) note_time(&net.last_traffic, now);
    if (may_sleep && !has_news) background_take_over();
    return has_news || is_moving || has_input;
}

const struct transport_ops net_ops = {.name = "the network",
                                      .capabilities = CAPABILITY_LONG_ROUND_TRIP,
                                      .open = open_endpoint,
                                      .close = close_endpoint,
                                      .reserve = reserve,
                                      .commit = commit,
                                      .poll = poll_network,
                                      .poll_in_background = background_poll,
                                      .post_tagged = tagged_post_receive,
                                      .send_tagged = tagged_send,
                                      .cancel_tagged = tagged_cancel,
                                      .reserve_tagged = reserve_tagged,
                                      .place = place,
                                      .has_rdma = rdma_is_available,
                                      .expose = rdma_expose,
                                      .conceal = rdma_conceal,
                                      .start_rdma = rdma_start};

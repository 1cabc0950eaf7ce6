/* The network as the program's threads see it. These functions run under the main lock, and take the
 * network's own for all but the calls of the layer above. */
#include "transport/ofi/state.h"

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

static struct parcel *claimed;
static struct zero_copy_operation *hitched; /* to the claimed parcel, or NULL */
static struct parcel *shown; /* to the handler without its data; NULL once that has been steered */

struct net_counts net_count_cells(void) {
    struct net_counts counts = {0};
    net_lock();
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

/* A provider that injects much has buffers of that size, and a slower protocol for whatever is longer. */
static int32_t cell_data_limit(void) {
    int64_t frame = net.adapter.max_inject >= 8 * KIB ? net.adapter.max_inject : net.adapter.max_message;
    return (int32_t)min64((frame - WIRE_CELL_FRAME) / CACHE_LINE * CACHE_LINE, MOST_CELL_DATA);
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

static void offer_claimed(int64_t bytes, int64_t stated_bytes, uint32_t flags, struct slot *slot) {
    claimed->bytes = (uint32_t)(WIRE_CELL_FRAME + bytes);
    claimed->header.flags = flags;
    memset(claimed->line, 0, sizeof claimed->line);
    claimed->cell.payload_bytes = (uint32_t)stated_bytes;
    *slot = (struct slot){.cell = &claimed->cell, .data = claimed->data};
}

static bool reserve(struct endpoint *endpoint, int64_t bytes, struct slot *slot) {
    if (endpoint_is_dead(endpoint)) return false;
    net_lock();
    if (unlikely(net.deaths_seen != boot.map->death_count) && net.is_open) health_note_deaths();
    claimed = net.is_open && outgoing_has_room(endpoint->state, bytes) ? parcel_take(bytes) : NULL;
    net_unlock();
    if (claimed) offer_claimed(bytes, bytes, 0, slot);
    return claimed;
}

static bool reserve_tagged(struct endpoint *endpoint, const struct zero_copy_buffer *cargo,
                           struct slot *slot) {
    net_lock();
    hitched = shipment_hitch(endpoint->state, cargo);
    if (hitched) claimed = parcel_take(sizeof(struct wire_tow));
    net_unlock();
    if (!hitched) return false;
    shipment_describe_tow(hitched, (void *)claimed->data);
    offer_claimed(sizeof(struct wire_tow), cargo->bytes, WIRE_TOWS, slot);
    return true;
}

static void commit(struct endpoint *endpoint, struct cell *cell, uint32_t sequence) {
    struct route *route = endpoint->state;
    ASSERT(cell == &claimed->cell);
    net_lock();
    if (net.is_open && (hitched || !route->is_gone)) {
        outgoing_send_parcel(route, claimed);
        if (hitched) outgoing_submit(&hitched->operation);
        route->cells_sent++;
    } else {
        parcel_give_back(claimed);
    }
    hitched = NULL;
    note_time(&net.last_traffic, clock_now());
    net_unlock();
}

/* Congestion is told with the next answer, which a sender needs within a window. Its end is told at once. */
static void update_congestion(void) {
    bool is_congested = atomic_load_explicit(&net.transport.client->is_congested, memory_order_relaxed);
    if (likely(is_congested == net.is_congested)) return;
    net.is_congested = is_congested;
    struct route *route;
    for (uint32_t i = 0; !is_congested && (route = route_next(&i));)
        if (route->was_told_of_congestion) outgoing_signal(route, false);
}

static bool place(struct endpoint *endpoint, const struct zero_copy_buffer *cargo) {
    net_lock();
    if (shipment_steer(shown, cargo)) shown = NULL;
    net_unlock();
    return !shown;
}

static void call_handler(const struct parcel *parcel, const char *data) {
    net_unlock();
    transport_deliver(&net.transport, &parcel->cell, data);
    net_lock();
}

/* Returns false if the cell must wait for its data, or for that of one before it. */
static bool hand_over(struct parcel *parcel) {
    bool is_in_turn = list_is_empty(&parcel->operation.route->held);
    if (parcel_is_adrift(parcel)) {
        net.adrift--;
        shown = parcel;
        if (is_in_turn) call_handler(parcel, NULL);
        if (shown && net.is_open) shipment_moor(parcel);
        return !shown;
    }
    const struct zero_copy_operation *towed = parcel->towed;
    if (!is_in_turn || (towed && towed->moved < towed->bytes)) return false;
    call_handler(parcel, towed ? towed->start : parcel->data);
    return true;
}

/* The thread may add to the list meanwhile, so the turns are counted. */
static void hand_over_cells(void) {
    for (int left = net.arrived_count; left > 0 && !list_is_empty(&net.arrived); left--) {
        struct parcel *parcel = parcel_of(net.arrived.next);
        list_remove(&parcel->operation.link);
        bool is_taken = hand_over(parcel);
        if (!net.is_open) return;
        if (!is_taken) {
            list_append(&parcel->operation.route->held, &parcel->operation.link);
            continue;
        }
        parcel->operation.route->cells_handled++;
        update_congestion();
        incoming_release_parcel(parcel);
    }
}

static void hand_over_shipments(void) {
    while (!list_is_empty(&net.landed)) {
        struct zero_copy_operation *shipment = (struct zero_copy_operation *)operation_of(net.landed.next);
        struct zero_copy_completion owner = shipment->owner;
        list_remove(&shipment->operation.link);
        shipment_free(shipment);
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
        if (!incoming_drive(now) && net.shipments && !may_sleep) is_moving = clock_now() - now >= LONG_DRIVE;
    }
    bool has_news = net.has_news;
    if (has_news) {
        hand_over_cells();
        hand_over_shipments();
        atomic_store_explicit(&net.has_news, !list_is_empty(&net.arrived), memory_order_relaxed);
    }
    net_unlock();
    if (is_moving) note_time(&net.last_traffic, now);
    if (may_sleep && !has_news) background_take_over();
    return has_news || is_moving;
}

const struct transport_ops net_ops = {.name = "libfabric",
                                      .capabilities = CAPABILITY_LONG_ROUND_TRIP,
                                      .open = open_endpoint,
                                      .close = close_endpoint,
                                      .reserve = reserve,
                                      .commit = commit,
                                      .poll = poll_network,
                                      .poll_in_background = background_poll,
                                      .post_tagged = shipment_expect,
                                      .send_tagged = shipment_send,
                                      .cancel_tagged = shipment_withdraw,
                                      .reserve_tagged = reserve_tagged,
                                      .place = place};

/* The network as the program's threads see it. These functions run under the library's lock, and take the
 * network's own for all but the calls of the layer above. */
#include "net/state.h"

enum {
    /* Asking a provider may cost a system call, which would slow the messages within the node. So once the
     * network has been quiet for a while, it is asked only now and then. */
    STAYS_BUSY = 200 * MICROSECOND,
    QUIET_POLL_PERIOD = 10 * MICROSECOND,
    /* A provider that takes this long is moving data, even if nothing completes. */
    LONG_DRIVE = 10 * MICROSECOND,
};

static struct parcel *claimed;
static struct net_counts counts;

struct net_counts net_count_cells(void) {
    return counts;
}

static void open_link(struct link *link) {
    net_lock();
    struct route *route = link->route = route_of(link->peer);
    route->link = link;
    link->is_congested = route->is_congested;
    size_t room = net.is_open ? net.endpoint.offer->ep_attr->max_msg_size - WIRE_CELL_FRAME : MOST_CELL_DATA;
    link->ordered_limit = link->bulk_limit =
        room < MOST_CELL_DATA ? (int32_t)room / CACHE_LINE * CACHE_LINE : MOST_CELL_DATA;
    net_unlock();
}

static bool claim(struct link *link, int64_t bytes, struct slot *slot) {
    net_lock();
    if (unlikely(net.deaths_seen != boot.map->death_count) && net.is_open) health_note_deaths();
    claimed = net.is_open && outgoing_has_room(link->route, bytes) ? parcel_take(bytes) : NULL;
    net_unlock();
    if (!claimed) return false;
    claimed->bytes = (uint32_t)(WIRE_CELL_FRAME + bytes);
    memset(claimed->line, 0, sizeof claimed->line);
    slot->cell = &claimed->cell;
    slot->data = claimed->data;
    slot->stamp = (uint32_t)bytes;
    return true;
}

static void send_claimed(struct link *link) {
    struct route *route = link->route;
    atomic_store_explicit(&claimed->cell.stamp, claimed->bytes - WIRE_CELL_FRAME, memory_order_relaxed);
    claimed->cell.sender = boot.process;
    net_lock();
    if (net.is_open && !route->is_gone) {
        outgoing_send_parcel(route, claimed);
        counts.sent++;
    } else {
        parcel_give_back(claimed);
    }
    note_time(&net.last_traffic, clock_now());
    net_unlock();
}

/* Congestion is told with the next answer, which a sender needs within a window. Its end is told at once. */
static void update_congestion(void) {
    bool is_congested = atomic_load_explicit(&shm.mailbox->congested, memory_order_relaxed);
    if (likely(is_congested == net.is_congested)) return;
    net.is_congested = is_congested;
    struct route *route;
    for (uint32_t i = 0; !is_congested && (route = route_next(&i));)
        if (route->was_told_of_congestion) outgoing_signal(route, false);
}

/* Each returns with the lock, having released it for every call. */
static void hand_over_cells(cell_handler *handle) {
    for (int left = net.arrived_count; left > 0 && net.is_open; left--) {
        struct parcel *parcel = parcel_of(net.arrived.next);
        list_remove(&parcel->operation.link);
        net_unlock();
        counts.handled++;
        handle(&parcel->cell, parcel->data);
        net_lock();
        if (!net.is_open) return;
        update_congestion();
        incoming_release_parcel(parcel);
    }
}

static void hand_over_shipments(void) {
    while (!list_is_empty(&net.landed)) {
        struct shipment *shipment = (struct shipment *)operation_of(net.landed.next);
        struct cargo_owner owner = shipment->owner;
        list_remove(&shipment->operation.link);
        shipment_free(shipment);
        net_unlock();
        owner.landed(owner.subject);
        net_lock();
    }
}

static bool is_time_to_ask(int64_t now) {
    return boot.node.size == 1 || now - net.last_own_poll >= QUIET_POLL_PERIOD ||
           now - net.last_traffic < STAYS_BUSY;
}

static bool poll_network(cell_handler *handle) {
    int64_t now = clock_now();
    bool may_sleep = bell_is_awaited(waiting.bell), is_moving = false;
    if (!may_sleep && !net.has_news && !is_time_to_ask(now)) return false;
    net_lock();
    if (net.is_open) {
        update_congestion();
        if (!may_sleep) note_time(&net.last_own_poll, now);
        if (!incoming_drive(now) && net.shipments && !may_sleep) is_moving = clock_now() - now >= LONG_DRIVE;
    }
    bool has_news = net.has_news;
    if (has_news) {
        hand_over_cells(handle);
        hand_over_shipments();
        atomic_store_explicit(&net.has_news, !list_is_empty(&net.arrived), memory_order_relaxed);
    }
    net_unlock();
    if (is_moving) note_time(&net.last_traffic, now);
    if (may_sleep && !has_news) watch_take_over();
    return has_news || is_moving;
}

const struct carrier net_carrier = {.open = open_link,
                                    .claim = claim,
                                    .send = send_claimed,
                                    .poll = poll_network,
                                    .expect = shipment_expect,
                                    .ship = shipment_send,
                                    .withdraw = shipment_withdraw};

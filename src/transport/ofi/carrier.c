/* The network as the program's threads see it. These functions run under the library's lock, and take the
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
static struct shipment *hitched; /* to the claimed parcel, or NULL */
static struct parcel *shown;     /* to the handler without its data; NULL once that has been steered */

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
    int64_t frame = net.endpoint.max_inject >= 8 * KIB ? net.endpoint.max_inject : net.endpoint.max_message;
    return (int32_t)min64((frame - WIRE_CELL_FRAME) / CACHE_LINE * CACHE_LINE, MOST_CELL_DATA);
}

static void open_link(struct link *link) {
    net_lock();
    struct route *route = link->route = route_of(link->peer);
    route->link = link;
    link->is_congested = route->is_congested;
    link->ordered_limit = net.is_open ? cell_data_limit() : MOST_CELL_DATA;
    link->bulk_limit = (int32_t)min64(link->ordered_limit, LONGEST_PIECE);
    net_unlock();
}

static void offer_claimed(int64_t bytes, int64_t stated_bytes, uint32_t flags, struct slot *slot) {
    claimed->bytes = (uint32_t)(WIRE_CELL_FRAME + bytes);
    claimed->header.flags = flags;
    memset(claimed->line, 0, sizeof claimed->line);
    *slot = (struct slot){.cell = &claimed->cell, .data = claimed->data, .stamp = (uint32_t)stated_bytes};
}

static bool claim(struct link *link, int64_t bytes, struct slot *slot) {
    net_lock();
    if (unlikely(net.deaths_seen != boot.map->death_count) && net.is_open) health_note_deaths();
    claimed = net.is_open && outgoing_has_room(link->route, bytes) ? parcel_take(bytes) : NULL;
    net_unlock();
    if (claimed) offer_claimed(bytes, bytes, 0, slot);
    return claimed;
}

static bool tow(struct link *link, const struct cargo *cargo, struct slot *slot) {
    net_lock();
    hitched = shipment_hitch(link->route, cargo);
    if (hitched) claimed = parcel_take(sizeof(struct wire_tow));
    net_unlock();
    if (!hitched) return false;
    shipment_describe_tow(hitched, (void *)claimed->data);
    offer_claimed(sizeof(struct wire_tow), cargo->bytes, WIRE_TOWS, slot);
    return true;
}

static void send_claimed(struct link *link) {
    struct route *route = link->route;
    if (!hitched)
        atomic_store_explicit(&claimed->cell.stamp, claimed->bytes - WIRE_CELL_FRAME, memory_order_relaxed);
    claimed->cell.sender = boot.process;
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
    bool is_congested = atomic_load_explicit(&shm.mailbox->congested, memory_order_relaxed);
    if (likely(is_congested == net.is_congested)) return;
    net.is_congested = is_congested;
    struct route *route;
    for (uint32_t i = 0; !is_congested && (route = route_next(&i));)
        if (route->was_told_of_congestion) outgoing_signal(route, false);
}

static bool steer(const struct cargo *cargo) {
    net_lock();
    if (shipment_steer(shown, cargo)) shown = NULL;
    net_unlock();
    return !shown;
}

static void call_handler(cell_handler *handle, const struct parcel *parcel, const char *data) {
    net_unlock();
    handle(&parcel->cell, data);
    net_lock();
}

/* Returns false if the cell must wait for its data, or for that of one before it. */
static bool hand_over(struct parcel *parcel, cell_handler *handle) {
    bool is_in_turn = list_is_empty(&parcel->operation.route->held);
    if (parcel_is_adrift(parcel)) {
        net.adrift--;
        shown = parcel;
        if (is_in_turn) call_handler(handle, parcel, NULL);
        if (shown && net.is_open) shipment_moor(parcel);
        return !shown;
    }
    const struct shipment *towed = parcel->towed;
    if (!is_in_turn || (towed && towed->moved < towed->bytes)) return false;
    call_handler(handle, parcel, towed ? towed->start : parcel->data);
    return true;
}

/* The thread may add to the list meanwhile, so the turns are counted. */
static void hand_over_cells(cell_handler *handle) {
    for (int left = net.arrived_count; left > 0 && !list_is_empty(&net.arrived); left--) {
        struct parcel *parcel = parcel_of(net.arrived.next);
        list_remove(&parcel->operation.link);
        bool is_taken = hand_over(parcel, handle);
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
    bool may_sleep = doorbell_is_awaited(waiting.doorbell), is_moving = false;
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
                                    .withdraw = shipment_withdraw,
                                    .tow = tow,
                                    .steer = steer};

/* Dense data, as tagged messages between the program's own buffers, under tags that a stranger cannot guess.
 *
 * Usually the receiver posts first, and tells the sender the tag. A towed cargo instead follows the frame
 * that tells its tag. If no receive of the program's awaits it then, it is moored in memory of the network's
 * own. */
#include <rdma/fi_tagged.h>
#include <sys/random.h>

#include "transport/ofi/state.h"

/* Frames pass between the parts, so that a slow link does not look like a silent peer. */
enum { LARGEST_PART = 16 * MIB };

static uint64_t next_tag, tag_mask;
static int64_t part_limit;
static int most_expected; /* 0 if all data must go in frames */

bool shipments_draw_tags(void) { return getrandom(&next_tag, sizeof next_tag, 0) == sizeof next_tag; }

/* Frames may take half of the provider's receive queue, and one slot is kept for towed data. With short tags,
 * a tag would come round again while it is still in use. */
void shipments_set_limits(void) {
    enum { FEWEST_TAG_BITS = 32 };
    uint64_t format = net.adapter.offer->ep_attr->mem_tag_format;
    part_limit = min64(net.adapter.max_message, LARGEST_PART);
    tag_mask = format ? UINT64_MAX >> __builtin_clzll(format) : UINT64_MAX;
    most_expected = tag_mask >> (FEWEST_TAG_BITS - 1) ? (net.adapter.receive_slots - 1) / 2 : 0;
}

static size_t part_bytes(const struct zero_copy_operation *shipment) {
    return (size_t)min64(shipment->bytes - shipment->moved, part_limit);
}

ssize_t shipment_post(struct zero_copy_operation *shipment) {
    struct operation *operation = &shipment->operation;
    char *part = shipment->start + shipment->moved;
    void *descriptor = operation_descriptor(operation);
    uint64_t tag = shipment->tag & tag_mask;
    ssize_t result = operation->kind == SEND_DATA
                         ? fi_tsend(net.adapter.port, part, part_bytes(shipment), descriptor,
                                    operation->route->address, tag, operation)
                         : fi_trecv(net.adapter.port, part, part_bytes(shipment), descriptor, FI_ADDR_UNSPEC,
                                    tag, 0, operation);
    if (result == 0) list_append(&net.posted, &operation->link);
    return result;
}

void shipment_free(struct zero_copy_operation *shipment) {
    adapter_unregister(&shipment->operation);
    if (shipment->owner.complete)
        net.shipments--;
    else
        free(shipment->start);
    free(shipment);
}

void shipment_end(struct zero_copy_operation *shipment) {
    if (shipment->owner.complete)
        shipment_free(shipment);
    else
        adapter_unregister(&shipment->operation);
}

/* The parcels that have waited go back before any of their route's that have come since. */
static void release_held(struct route *route) {
    while (!list_is_empty(&route->held)) {
        struct list *last = route->held.prev;
        list_remove(last);
        list_append(net.arrived.next, last);
    }
}

void shipment_advance(struct zero_copy_operation *shipment, size_t bytes) {
    struct route *route = shipment->operation.route;
    bool is_receive = shipment->operation.kind == RECEIVE_DATA;
    if (route && is_receive && bytes != part_bytes(shipment)) health_note_error(route, FI_ETRUNC);
    if (!route || route->error || route->is_gone) {
        shipment_end(shipment);
        return;
    }
    if (is_receive) route->silence = 0;
    shipment->moved += (int64_t)part_bytes(shipment);
    shipment->tag++;
    if (shipment->moved < shipment->bytes) {
        outgoing_submit(&shipment->operation);
        return;
    }
    adapter_unregister(&shipment->operation);
    if (shipment->owner.complete)
        list_append(&net.landed, &shipment->operation.link);
    else
        release_held(route);
    atomic_store_explicit(&net.has_news, true, memory_order_relaxed);
}

static struct zero_copy_operation *shipment_create(enum operation_kind kind, struct route *route,
                                                   const struct zero_copy_buffer *cargo, uint64_t tag) {
    struct zero_copy_operation *shipment = net.is_open ? malloc(sizeof *shipment) : NULL;
    if (!shipment) return NULL;
    *shipment = (struct zero_copy_operation){.operation = {.kind = kind, .route = route},
                                             .start = cargo->start,
                                             .bytes = cargo->bytes,
                                             .tag = tag,
                                             .owner = cargo->completion};
    if (cargo->completion.complete) net.shipments++;
    uint64_t access = kind == SEND_DATA ? FI_SEND : FI_RECV;
    if (adapter_register(&shipment->operation, cargo->start, (size_t)cargo->bytes, access) == 0)
        return shipment;
    shipment_free(shipment);
    return NULL;
}

struct zero_copy_operation *shipment_expect(struct endpoint *endpoint, const struct zero_copy_buffer *cargo,
                                            uint64_t *tag) {
    net_lock();
    bool has_room = net.is_open && net.shipments < most_expected;
    struct zero_copy_operation *shipment =
        has_room ? shipment_create(RECEIVE_DATA, endpoint->state, cargo, next_tag) : NULL;
    if (shipment && shipment_post(shipment) != 0) {
        shipment_free(shipment);
        shipment = NULL;
    }
    *tag = next_tag;
    if (shipment) next_tag += (uint64_t)(cargo->bytes / part_limit + 1);
    net_unlock();
    return shipment;
}

bool shipment_send(struct endpoint *endpoint, const struct zero_copy_buffer *cargo, uint64_t tag) {
    net_lock();
    struct route *route = endpoint->state;
    struct zero_copy_operation *shipment =
        route->is_gone ? NULL : shipment_create(SEND_DATA, route, cargo, tag);
    if (shipment) outgoing_submit(&shipment->operation);
    net_unlock();
    return shipment;
}

/* Without a route, it is freed when the provider gives it back. */
void shipment_withdraw(struct zero_copy_operation *shipment) {
    net_lock();
    if (net.is_open) {
        shipment->operation.route = NULL;
        fi_cancel(&net.adapter.port->fid, shipment);
    }
    net_unlock();
}

/* ---- Towing ---- */

/* Both ends draw tags, so there must be too many for two to meet. While other shipments are under way, a
 * round trip costs nothing, and spares the provider from holding data that it cannot place yet. */
struct zero_copy_operation *shipment_hitch(struct route *route, const struct zero_copy_buffer *cargo) {
    enum { FEWEST_TAG_BITS = 48, MOST_UNDER_WAY = 4 };
    if (cargo->bytes <= MOST_CELL_DATA || cargo->bytes > min64(part_limit, WIRE_LARGEST_TOWED) ||
        !(tag_mask >> (FEWEST_TAG_BITS - 1)) || net.shipments >= min64(MOST_UNDER_WAY, most_expected) ||
        route->is_gone || !outgoing_has_room(route, cargo->bytes + (int64_t)sizeof(struct wire_tow)))
        return NULL;
    return shipment_create(SEND_DATA, route, cargo, next_tag++);
}

void shipment_describe_tow(struct zero_copy_operation *shipment, struct wire_tow *tow) {
    tow->tag = shipment->tag;
    memcpy(tow->head, shipment->start, sizeof tow->head);
    shipment->moved = sizeof tow->head;
}

static struct zero_copy_operation *receive_towed(const struct parcel *parcel,
                                                 const struct zero_copy_buffer *cargo) {
    const struct wire_tow *tow = (const void *)parcel->data;
    struct zero_copy_operation *shipment =
        shipment_create(RECEIVE_DATA, parcel->operation.route, cargo, tow->tag);
    if (!shipment) return NULL;
    memcpy(shipment->start, tow->head, sizeof tow->head);
    shipment->moved = sizeof tow->head;
    outgoing_submit(&shipment->operation);
    return shipment;
}

bool shipment_steer(const struct parcel *parcel, const struct zero_copy_buffer *cargo) {
    return receive_towed(parcel, cargo);
}

void shipment_moor(struct parcel *parcel) {
    struct zero_copy_buffer cargo = {.start = malloc(parcel_towed_bytes(parcel)),
                                     .bytes = parcel_towed_bytes(parcel)};
    if (!cargo.start || !(parcel->towed = receive_towed(parcel, &cargo)))
        health_abort("cannot hold a message from", parcel->operation.route,
                     "no memory is left, or none can be registered");
}

void shipments_moor_all(void) {
    for (struct list *link = net.arrived.prev; net.adrift > 0; link = link->prev) {
        if (!parcel_is_adrift(parcel_of(link))) continue;
        shipment_moor(parcel_of(link));
        net.adrift--;
    }
}

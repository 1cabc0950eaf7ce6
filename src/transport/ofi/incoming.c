/* Receiving, and all other completions. Buffers are always posted, so that answers get through however many
 * cells wait for the program. */
#include "transport/ofi/state.h"

enum {
    COMPLETIONS_PER_TURN = 16,
    /* A frame that is one of more than this many that wait moves to a parcel of its own size. */
    MOST_ROOMY_PARCELS = 32,
    /* No window holds more frames than this. */
    FURTHEST_AHEAD = 1 << 16,
};

static bool is_roomy(const struct parcel *parcel) { return parcel->bytes < WIRE_LARGEST_FRAME / 4; }

static struct parcel *shrink(struct parcel *parcel) {
    if (!is_roomy(parcel)) return parcel;
    struct parcel *copy = parcel_take((int64_t)parcel->bytes - WIRE_CELL_FRAME);
    memcpy((char *)copy + offsetof(struct parcel, header), &parcel->header, parcel->bytes);
    copy->bytes = parcel->bytes;
    copy->operation.route = parcel->operation.route;
    parcel_give_back(parcel);
    return copy;
}

static void post_receives(void) {
    size_t room = (size_t)min64(WIRE_LARGEST_FRAME, net.adapter.max_message);
    for (; net.receives_posted < net.receives_wanted; net.receives_posted++) {
        struct parcel *parcel = parcel_take(MOST_CELL_DATA);
        struct operation *operation = &parcel->operation;
        operation->kind = RECEIVE_FRAME;
        ssize_t result = fi_recv(net.adapter.port, &parcel->header, room, operation_descriptor(operation),
                                 FI_ADDR_UNSPEC, operation);
        if (result) {
            parcel_give_back(parcel);
            if (result == -FI_EAGAIN) return;
            health_abort("cannot receive from the network", NULL, libfabric.strerror((int)-result));
        }
        list_append(&net.posted, &operation->link);
    }
}

/* ---- Frames ---- */

static noreturn void reject(const struct route *route) {
    health_abort("has had a damaged message from", route, "do all hosts have the same version of Weft?");
}

static void read_header(struct route *route, const struct wire_header *header) {
    if (header->received - route->delivered > route->sent - route->delivered ||
        header->taken - route->repaid > route->spent - route->repaid)
        reject(route);
    route->received++;
    /* Frames behind a gap do not count, or two peers would reassure each other for ever after a loss. */
    if (!route->error) route->silence = 0;
    route->delivered = header->received;
    route->repaid = header->taken;
    route->is_resting = header->flags & WIRE_RESTING;
    route->is_finalizing = header->flags & WIRE_FINALIZING;
    route->is_congested = header->flags & WIRE_CONGESTED;
    if (route->endpoint)
        atomic_store_explicit(&route->endpoint->is_congested, route->is_congested, memory_order_relaxed);
    if (header->flags & WIRE_WANTS_ANSWER) outgoing_signal(route, false);
}

static void accept_frame(struct route *route, struct parcel *parcel) {
    read_header(route, &parcel->header);
    if (parcel->bytes < WIRE_CELL_FRAME) {
        parcel_give_back(parcel);
        return;
    }
    if (++net.arrived_count > MOST_ROOMY_PARCELS) parcel = shrink(parcel);
    if (parcel_is_adrift(parcel) && net.adrift++ == 0) net.adrift_since = clock_now();
    list_append(&net.arrived, &parcel->operation.link);
    atomic_store_explicit(&net.has_news, true, memory_order_relaxed);
}

static COLD void keep_early(struct route *route, struct parcel *parcel) {
    uint32_t sequence = parcel->header.sequence;
    struct list *before = route->early.prev;
    while (before != &route->early && count_is_before(sequence, parcel_of(before)->header.sequence))
        before = before->prev;
    if (sequence - route->received > FURTHEST_AHEAD ||
        (before != &route->early && parcel_of(before)->header.sequence == sequence))
        reject(route);
    list_append(before->next, &shrink(parcel)->operation.link);
}

static COLD void note_first_frames(struct route *route, const struct wire_header *header) {
    route->has_knocked = true;
    route->is_proven = !(header->flags & WIRE_KNOCK) || header->received;
    route->next_try = route->next_knock = 0;
}

static void take_frame(struct parcel *parcel, size_t bytes) {
    struct wire_header header;
    enum wire_verdict verdict = wire_parse(&parcel->header, bytes, net.card.secret, boot.process, &header);
    if (verdict == WIRE_FOREIGN) {
        parcel_give_back(parcel);
        return;
    }
    if (verdict == WIRE_MALFORMED) reject(route_find(header.sender));
    struct route *route = parcel->operation.route = route_of(header.sender);
    if (unlikely(!route->is_proven)) note_first_frames(route, &header);
    if (unlikely(header.flags & WIRE_KNOCK)) {
        parcel_give_back(parcel);
        outgoing_signal(route, false);
        return;
    }
    parcel->bytes = (uint32_t)bytes;
    route->is_watched = true;
    if (unlikely(header.sequence != route->received)) {
        keep_early(route, parcel);
        return;
    }
    accept_frame(route, parcel);
    while (!list_is_empty(&route->early) &&
           parcel_of(route->early.next)->header.sequence == route->received) {
        parcel = parcel_of(route->early.next);
        list_remove(&parcel->operation.link);
        accept_frame(route, parcel);
    }
}

void incoming_release_parcel(struct parcel *parcel) {
    struct route *route = parcel->operation.route;
    bool wants_credit = parcel->header.flags & WIRE_WANTS_CREDIT;
    route->taken += parcel_cost(parcel);
    net.arrived_count--;
    parcel_give_back(parcel);
    if (wants_credit) outgoing_signal(route, false);
}

/* ---- Completions ---- */

static void complete(struct operation *operation, size_t bytes) {
    list_remove(&operation->link);
    if (operation->kind == RECEIVE_FRAME) {
        net.receives_posted--;
        take_frame((struct parcel *)operation, bytes);
    } else if (operation->kind == SEND_FRAME) {
        outgoing_release_parcel((struct parcel *)operation);
    } else {
        shipment_advance((struct zero_copy_operation *)operation, bytes);
    }
}

/* A failed injection may come with no context, or with one of the provider's own. */
static struct operation *find_posted(const void *context) {
    for (struct list *link = net.posted.next; link != &net.posted; link = link->next)
        if (operation_of(link) == context) return operation_of(link);
    return NULL;
}

/* Anybody can make the receive of a frame fail, by sending too much or hanging up. If it was a peer's frame,
 * the peer notices that it has not been delivered. */
static COLD bool take_failure(void) {
    struct fi_cq_err_entry failure = {0};
    if (fi_cq_readerr(net.adapter.completions, &failure, 0) != 1) return false;
    struct operation *operation = find_posted(failure.op_context);
    if (!operation) return true;
    list_remove(&operation->link);
    if (operation->kind == RECEIVE_FRAME) {
        net.receives_posted--;
        parcel_give_back((struct parcel *)operation);
        return true;
    }
    if (operation->route) health_note_error(operation->route, failure.err ? abs(failure.err) : FI_EIO);
    if (operation->kind == SEND_FRAME)
        outgoing_release_parcel((struct parcel *)operation);
    else
        shipment_end((struct zero_copy_operation *)operation);
    return true;
}

bool incoming_drive(int64_t now) {
    struct fi_cq_msg_entry entries[COMPLETIONS_PER_TURN];
    if (unlikely(net.deaths_seen != boot.map->death_count)) health_note_deaths();
    post_receives();
    ssize_t count = fi_cq_read(net.adapter.completions, entries, LENGTH(entries));
    for (ssize_t i = 0; i < count; i++) complete(entries[i].op_context, entries[i].len);
    bool progressed = count > 0;
    if (count == -FI_EAVAIL)
        progressed = take_failure();
    else if (count < 0 && count != -FI_EAGAIN && count != -FI_EINTR)
        health_abort("cannot read from the network", NULL, libfabric.strerror((int)-count));
    if (!list_is_empty(&net.stalled)) progressed |= outgoing_retry(now);
    if (progressed) note_time(&net.last_traffic, now);
    return progressed;
}

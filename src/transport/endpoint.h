/* An endpoint: the way to one peer and back, through one transport. It is opened on first use.
 *
 * Sending goes through the transport's operations, except to a peer that has been lent a ring in shared
 * memory. That is the common case of every small message, so the endpoint begins with the ring's writer, and
 * that path is inline. */
#pragma once

#include "transport/shm/swap.h"
#include "transport/transport.h"

struct endpoint {
    struct queue_end ring;        /* to the peer; its queue is NULL while there is none */
    const atomic_bool *congested; /* the peer holds too much unreceived data */
    struct doorbell *doorbell;    /* the peer's, where there is a ring */
    uint32_t doorbell_bits;
    int32_t swap_limit; /* the most data that `swap` can carry to the peer; 0 if none */
    struct swap *swap;
    struct queue_end *from;            /* where the peer's next cell will be, if that is in shared memory */
    int32_t ordered_limit, bulk_limit; /* the most data that one cell may carry; multiples of a line */

    struct transport *transport;
    void *state; /* the transport's own */
    peer_id peer;
    const atomic_bool *is_dead; /* NULL unless a job at either end survives deaths */
    atomic_bool is_congested;   /* where `congested` points, unless the transport has a better place */
};

/* Makes an endpoint as the start of `size` zeroed bytes, which the caller frees after closing it. Ends the
 * job if it cannot. */
struct endpoint *endpoint_open(struct transport *transport, peer_id peer, size_t size);
void endpoint_close(struct endpoint *endpoint);

static inline const struct transport_ops *endpoint_ops(const struct endpoint *endpoint) {
    return endpoint->transport->ops;
}

static inline bool endpoint_has(const struct endpoint *endpoint, enum capability capability) {
    return endpoint_ops(endpoint)->capabilities & capability;
}

/* Nothing can be reserved towards such a peer, once it has no ring. */
static inline bool endpoint_is_dead(const struct endpoint *endpoint) {
    return endpoint->is_dead && *endpoint->is_dead;
}

static inline bool endpoint_can_access(struct endpoint *endpoint) {
    return endpoint_ops(endpoint)->can_access && endpoint_ops(endpoint)->can_access(endpoint);
}

/* ---- Sending; see `reserve` in transport.h ---- */

/* For data that is too little to gain from a swap buffer. */
static ALWAYS_INLINE bool endpoint_reserve_plain(struct endpoint *endpoint, int64_t bytes,
                                                 struct slot *slot) {
    ASSERT(bytes >= 0 && bytes <= endpoint->ordered_limit);
    uint32_t lines = lines_for(bytes);
    if (likely(endpoint->ring.queue)) return queue_claim(&endpoint->ring, lines, slot);
    /* A copy, so that the caller's slot can live in registers. */
    struct slot given;
    if (!endpoint_ops(endpoint)->reserve(endpoint, bytes, &given)) return false;
    *slot = (struct slot){.cell = given.cell, .data = given.data, .sequence = given.sequence, .lines = lines};
    return true;
}

static ALWAYS_INLINE bool endpoint_reserve(struct endpoint *endpoint, int64_t bytes, struct slot *slot) {
    bool is_swapped = bytes > 0 && bytes <= endpoint->swap_limit && swap_has_buffer(endpoint->swap);
    if (unlikely(!endpoint_reserve_plain(endpoint, is_swapped ? 0 : bytes, slot))) return false;
    if (is_swapped) swap_load(endpoint->swap, slot, lines_for(bytes));
    return true;
}

bool endpoint_reserve_bulk(struct endpoint *endpoint, int64_t bytes, enum stores stores, struct slot *slot);

static ALWAYS_INLINE void endpoint_commit(struct endpoint *endpoint, const struct slot *slot, uint8_t kind) {
    bool has_ring = endpoint->ring.queue;
    slot->cell->sender = boot.process;
    slot->cell->label = (struct cell_label){kind, slot->inline_bytes, slot->lines, slot->swap_buffer,
                                            slot->stores == STORES_NON_TEMPORAL};
    if (likely(has_ring)) {
        queue_publish(slot->cell, slot->sequence);
        doorbell_ring_bits(endpoint->doorbell, endpoint->doorbell_bits);
    } else {
        endpoint_ops(endpoint)->commit(endpoint, slot->cell, slot->sequence);
    }
}

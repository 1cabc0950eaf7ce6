#include "transport/endpoint.h"

#include "base/reserve.h"

struct endpoint *endpoint_open(struct transport *transport, peer_id peer, size_t size) {
    struct endpoint *endpoint = reserve_calloc(size);
    if (!endpoint) boot_abort(EXIT_FAILURE, "no memory is left for another peer");
    struct map_process *process = job_shows_deaths() ? map_process(boot.map, peer) : NULL;
    *endpoint = (struct endpoint){.congested = &endpoint->is_congested,
                                  .transport = transport,
                                  .peer = peer,
                                  .is_dead = process ? &process->is_dead : NULL};
    transport->ops->open(endpoint);
    return endpoint;
}

void endpoint_close(struct endpoint *endpoint) {
    if (endpoint_ops(endpoint)->close) endpoint_ops(endpoint)->close(endpoint);
}

bool endpoint_reserve_bulk(struct endpoint *endpoint, int64_t bytes, enum stores stores, struct slot *slot) {
    const struct transport_ops *ops = endpoint_ops(endpoint);
    ASSERT(bytes >= 0 && bytes <= endpoint->bulk_limit);
    *slot = (struct slot){0};
    return ops->reserve_bulk ? ops->reserve_bulk(endpoint, bytes, stores, slot)
                             : ops->reserve(endpoint, bytes, slot);
}

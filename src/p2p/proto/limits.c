/* Turns what a transport can do into the choices that the protocols make for one peer. */
#include <inttypes.h>

#include "p2p/proto/protocols.h"

/* Programs that count on some buffering would get stuck with less. */
enum { LEAST_EAGER_LIMIT = 16 * KIB };

void limits_choose(struct peer *peer) {
    const struct endpoint *endpoint = &peer->endpoint;
    /* In shared memory two cells' data is half a ring. */
    peer->eager_limit = endpoint_has(endpoint, CAPABILITY_LONG_ROUND_TRIP)
                            ? LONG_ROUND_TRIP_EAGER_LIMIT
                            : max64(2 * (int64_t)endpoint->ordered_limit, LEAST_EAGER_LIMIT);
    peer->at_once_limit = hooks.check || hooks.fault ? -1 : peer->eager_limit;
    peer->copies_to_self = endpoint->peer == boot.process && endpoint->from;
    if (peer->copies_to_self) peer->at_once_limit = min64(peer->at_once_limit, SELF_LEAST_BYTES);
    peer->overlaps_pieces = endpoint_has(endpoint, CAPABILITY_CHEAP_CELLS);
    peer->tunes = endpoint_has(endpoint, CAPABILITY_SHARED_BUFFERS);
    peer->encloses_synchronous = !endpoint_has(endpoint, CAPABILITY_DETERMINISTIC);
    /* A zero-copy operation cannot be called back, so it is not for jobs whose transfers may fail. */
    peer->may_zero_copy = endpoint_ops(endpoint)->send_tagged && !boot.map->shape.survives_deaths;
    peer->may_read = transport_has_rdma(endpoint->transport) && !endpoint->is_dead;
    LOG(LOG_PROTO,
        "peer %u is reached by %s in VCI %d: eager up to %" PRId64 " bytes, in pieces of up to %d%s",
        endpoint->peer, endpoint_ops(endpoint)->name, peer->vci->index, peer->eager_limit,
        endpoint->ordered_limit, peer->may_zero_copy ? ", and zero-copy" : "");
}

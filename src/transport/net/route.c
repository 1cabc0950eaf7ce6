/* The peers that this process has talked to on the network, and where they are. */
#include "base/reserve.h"
#include "base/text.h"
#include "transport/net/state.h"

struct route *route_find(peer_id peer) {
    return table_find(&net.routes, peer);
}
struct route *route_next(uint32_t *cursor) {
    return table_next(&net.routes, cursor);
}

struct route *route_of(peer_id peer) {
    struct route *route = route_find(peer);
    if (likely(route)) return route;
    route = reserve_malloc(sizeof *route);
    if (!route || !table_add(&net.routes, peer, route))
        boot_abort(EXIT_FAILURE, "no memory is left for another peer");
    const struct map_process *process = map_process(boot.map, peer);
    *route = (struct route){.peer = peer, .probe_fd = -1, .is_gone = process && process->is_dead};
    list_init(&route->waiting);
    list_init(&route->stalled);
    list_init(&route->early);
    list_init(&route->held);
    return route;
}

void routes_finish(void) {
    struct route *route;
    for (uint32_t i = 0; (route = route_next(&i));) {
        liveness_stop_asking(route);
        free(route->card);
        free(route);
    }
    table_clear(&net.routes);
}

static void add_address(struct route *route, const char *address, size_t bytes) {
    size_t length = adapter_read_address(address, bytes);
    if (!length)
        net_abort(
            "cannot reach", route,
            text_starts_with(net.description, "cxi ")
                ? "it has another provider or Slingshot network; start all ranks with one srun, or allocate "
                  "the job with --network=single_node_vni,job_vni"
                : "it has chosen another provider or kind of address; set WEFT_PROVIDER and WEFT_INTERFACE");
    int result = net.driver->add_address ? net.driver->add_address(route, address, length) : 0;
    if (result) net_abort("cannot use the address of", route, net.driver->strerror(-result));
    route->is_resolved = true;
}

const char *route_address(const struct route *route, size_t *bytes) {
    const struct net_address *known =
        map_process(boot.map, route->peer) ? boot_find_address(route->peer) : NULL;
    *bytes = known ? known->bytes : route->card ? route->card->address_bytes : 0;
    return known ? map_address_data(boot.map, known, *bytes) : route->card ? route->card->address : NULL;
}

bool route_resolve(struct route *route) {
    if (likely(route->is_resolved)) return true;
    size_t bytes;
    const char *address = route_address(route, &bytes);
    if (address) add_address(route, address, bytes);
    return address;
}

const uint8_t *route_secret(const struct route *route) {
    return route->card ? route->card->secret : net.card.secret;
}

void route_describe(const struct route *route, char *text, size_t room) {
    const struct map_process *process = map_process(boot.map, route->peer);
    if (process)
        text_append(text, room, "rank %d on host %s", boot_rank_of(route->peer),
                    map_node(boot.map, process->node)->name);
    else
        text_append(text, room, "a process of another job on %s%.*s", route->card ? "host " : "another host",
                    NODE_NAME_ROOM, route->card ? route->card->host : "");
}

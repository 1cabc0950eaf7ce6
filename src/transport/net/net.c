/* Starting and finishing. */
#include <errno.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/sync/thread.h"
#include "object/object.h"
#include "transport/net/state.h"

enum {
    /* The credits that one process gives to all the others add up to this, but each gets between the next
     * two. */
    ALL_CREDITS = 256 * MIB,
    FEWEST_CREDITS = 4 * WIRE_LARGEST_FRAME,
    MOST_CREDITS = 4 * MIB,
};

struct net net = {.transport.ops = &net_ops,
                  .lock = PTHREAD_MUTEX_INITIALIZER,
                  .arrived = LIST_EMPTY(net.arrived),
                  .landed = LIST_EMPTY(net.landed),
                  .stalled = LIST_EMPTY(net.stalled),
                  .exposed = LIST_EMPTY(net.exposed)};

struct transport *const net_transport = &net.transport;

/* A job of one node may have no secret, and then each process that listens has its own. */
static int make_card(void) {
    net.card = (struct net_card){.peer = boot.process};
    snprintf(net.card.host, sizeof net.card.host, "%s", map_node(boot.map, boot.map->node)->name);
    if (!*net.card.host) gethostname(net.card.host, sizeof net.card.host - 1);
    memcpy(net.card.secret, boot.map->shape.secret, sizeof net.card.secret);
    bool has_secret = boot.map->shape.nodes > 1 ||
                      getrandom(net.card.secret, sizeof net.card.secret, 0) == sizeof net.card.secret;
    if (has_secret && tagged_draw_tags()) return MPI_SUCCESS;
    return fail(MPI_ERR_OTHER, "the system gives no random bytes for the network's secrets: %s",
                strerror(errno));
}

/* A provider may need a descriptor for each peer, and a second while both connect at once. The program keeps
 * half of its limit. */
static void allow_descriptors(int peers) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur / 4 >= (rlim_t)peers) return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

/* The provider may start threads, which must not get the program's signals. */
static int open_endpoint(void) {
    sigset_t before = signals_block();
    net.driver = NULL;
    int error = adapter_open();
    net.is_open = !error;
    net.background.last_check = clock_now();
    signals_restore(&before);
    return error;
}

static void release_driver(void) {
    net.driver->stop();
    struct route *route;
    for (uint32_t i = 0; (route = route_next(&i));) {
        outgoing_discard(route);
        incoming_fail_all(&route->early, 0);
        incoming_fail_all(&route->held, 0);
    }
    incoming_fail_all(&net.arrived, 0);
    incoming_fail_all(&net.landed, 0);
    net.arrived_count = net.unplaced = 0;
    rdma_finish();
    bounce_finish();
    net.driver->close();
}

/* Endpoints may outlive this, so routes do. An adapter that stays open keeps its buffers. */
static void close_endpoint(void) {
    net_lock();
    bool may_close = net.driver && (!net.is_open || !net.traits.must_stay_open);
    net.is_open = false;
    net.has_news = false;
    if (may_close) release_driver();
    net_unlock();
}

int net_start(void) {
    if (net.is_open) return MPI_SUCCESS;
    int processes = shape_processes(&boot.map->shape);
    net.credit_limit = (uint32_t)min64(max64(ALL_CREDITS / processes, FEWEST_CREDITS), MOST_CREDITS);
    allow_descriptors(processes - boot.node.size);
    TRY(keepalive_setup());
    TRY(make_card());
    int error = open_endpoint();
    if (error) {
        close_endpoint();
        return error;
    }
    net.listener = getpid();
    const char *problem =
        boot.map->shape.nodes > 1 ? boot_publish_address(net.address, net.card.address_bytes) : NULL;
    return problem ? fail(MPI_ERR_OTHER, "%s", problem) : MPI_SUCCESS;
}

/* The rest of the library is freed after all destructors, and so after libfabric's, which unloads the
 * providers. This one runs before that, since libfabric was loaded later. */
__attribute__((destructor)) static void close_before_libfabric(void) {
    if (net.listener == getpid() && net.is_open) close_endpoint();
}

void net_finish(void) {
    close_before_libfabric();
    routes_finish();
}

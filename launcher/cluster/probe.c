#include "launcher/cluster/probe.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "launcher/cluster/agent.h"
#include "launcher/cluster/channel.h"

/* Each node probes two others, so that a node which is cut off appears in more reports than any other. */
enum { WATCHED_NODES = 2, MOST_DATAGRAMS_PER_TURN = 64 };

union ip_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct datagram {
    uint64_t token;
    int32_t node; /* that is asked */
    uint32_t is_answer;
};

static struct neighbour {
    uint16_t port; /* 0 until it is known */
    bool has_answered;
    int silent_beats;
} * neighbours; /* by node */

static const struct job_map *map;
static struct watch listener;
static uint64_t job_token;

/* Returns the length of the result, or 0 if the network's addresses are not IP's. */
static socklen_t ip_address_in(const struct net_address *address, int port, union ip_address *ip) {
    *ip = (union ip_address){0};
    uint32_t bytes = address->bytes;
    memcpy(ip, address->data, min64(bytes, sizeof *ip));
    socklen_t length = ip->any.sa_family == AF_INET    ? sizeof ip->v4
                       : ip->any.sa_family == AF_INET6 ? sizeof ip->v6
                                                       : 0;
    ip->v4.sin_port = htons((uint16_t)port); /* both kinds have it in this place */
    return bytes >= length ? length : 0;
}

static void read_datagrams(struct watch *watch) {
    for (int i = 0; i < MOST_DATAGRAMS_PER_TURN; i++) {
        struct datagram datagram;
        union ip_address sender;
        socklen_t sender_length = sizeof sender;
        ssize_t length =
            recvfrom(watch->fd, &datagram, sizeof datagram, MSG_TRUNC, &sender.any, &sender_length);
        if (length < 0) return;
        if (length != sizeof datagram || datagram.token != job_token || datagram.node < 0 ||
            datagram.node >= map->shape.nodes)
            continue;
        if (!datagram.is_answer) {
            datagram.is_answer = true;
            sendto(watch->fd, &datagram, sizeof datagram, 0, &sender.any, sender_length);
        } else if (neighbours) {
            neighbours[datagram.node].has_answered = true;
            neighbours[datagram.node].silent_beats = 0;
        }
    }
}

void probe_listen(const struct job_map *given, const struct net_address *address, uint64_t token) {
    union ip_address own;
    socklen_t length = ip_address_in(address, 0, &own);
    if (map || !length || given->shape.nodes == 1) return;
    map = given;
    job_token = token;
    loop_add(&listener, socket(own.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
             read_datagrams);
    if (bind(listener.fd, &own.any, length) == 0 && getsockname(listener.fd, &own.any, &length) == 0)
        agent_send((struct agent_frame){FRAME_PROBE_PORT, map->node, .value = ntohs(own.v4.sin_port)});
    else
        watch_close(&listener);
}

bool probe_note_port(const struct job_plan *plan, int node, int port) {
    if (node < 0 || node >= plan->shape.nodes || port < 0 || port > UINT16_MAX) return false;
    if (!neighbours) neighbours = allocated(calloc(plan->shape.nodes, sizeof *neighbours));
    neighbours[node].port = (uint16_t)port;
    return true;
}

/* Returns false if the node cannot be probed, or not yet. */
static bool probe_node(int node) {
    const struct map_node *about = map_node(map, node);
    for (int place = 0; place < about->size && neighbours[node].port; place++) {
        union ip_address ip;
        const struct map_process *process = map_process(map, about->first_peer + (peer_id)place);
        socklen_t length = ip_address_in(&process->address, neighbours[node].port, &ip);
        if (!length) continue;
        sendto(listener.fd, &(struct datagram){job_token, node, false}, sizeof(struct datagram), 0, &ip.any,
               length);
        return true;
    }
    return false;
}

void probe_send(bool is_beat) {
    if (!map || listener.fd < 0 || !neighbours) return;
    for (int step = 1, watched = 0; step < map->shape.nodes && watched < WATCHED_NODES; step++) {
        int node = (map->node + step) % map->shape.nodes;
        struct neighbour *neighbour = &neighbours[node];
        if (!neighbour->port) continue;
        watched++;
        if (!is_beat && neighbour->has_answered) continue;
        if (probe_node(node) && neighbour->has_answered && ++neighbour->silent_beats > PROBE_TIMEOUT_BEATS)
            agent_send((struct agent_frame){.kind = FRAME_SILENCE, .subject = node});
    }
}

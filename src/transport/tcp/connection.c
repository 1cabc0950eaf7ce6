/* Making and ending connections.
 *
 * The process that dials sends its handshake, and the other answers with its own. No record is sent before
 * that answer. So if both dial at once, either attempt can be dropped with nothing lost, and both keep that
 * of the peer with the lower number. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/reserve.h"
#include "base/text.h"
#include "transport/tcp/tcp.h"

void connection_watch(struct connection *connection) {
    struct epoll_event changes = {EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, {.fd = connection->fd}};
    if (epoll_ctl(tcp.events, EPOLL_CTL_ADD, connection->fd, &changes) != 0)
        net_abort("cannot watch a connection", NULL, strerror(errno));
}

/* BBR spaces packets out to the rate that it has seen so far, which suits long streams across the internet.
 * MPI sends in bursts, and those then take up to three times as long. Reno is in every kernel, and open to
 * every user. Any other choice of the system's is kept. */
void socket_avoid_pacing(int fd) {
    char name[32] = "";
    getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, &(socklen_t){sizeof name - 1});
    if (text_starts_with(name, "bbr")) setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
}

struct connection *connection_create(int fd, enum connection_state state, struct route *route) {
    struct connection *connection = reserve_malloc(sizeof *connection);
    if (!connection || !table_add(&tcp.connections, (uint64_t)fd + 1, connection))
        net_abort("cannot keep a connection", NULL, "no memory is left");
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){true}, sizeof(int));
    *connection = (struct connection){.fd = fd, .state = state, .route = route};
    struct list *lists[] = {&connection->anonymous, &connection->queue, &connection->unsent,
                            &connection->readable, &connection->expected};
    for (size_t i = 0; i < LENGTH(lists); i++) list_init(lists[i]);
    connection_watch(connection);
    if (route) {
        route->connection = connection;
    } else {
        list_append(&tcp.anonymous, &connection->anonymous);
        tcp.anonymous_count++;
    }
    return connection;
}

static void stop_being_anonymous(struct connection *connection) {
    tcp.anonymous_count -= !list_is_empty(&connection->anonymous);
    link_leave(&connection->anonymous);
}

/* A child of fork() may hold the socket too, and closing it would then leave it in the epoll set. */
void connection_close(struct connection *connection, int error) {
    struct route *route = connection->route;
    send_discard(connection, 0);
    if (connection->filling.operation) list_append(&tcp.abandoned, &connection->filling.operation->link);
    while (!list_is_empty(&connection->expected)) {
        struct list *first = connection->expected.next;
        list_remove(first);
        list_append(&tcp.abandoned, first);
    }
    stop_being_anonymous(connection);
    link_leave(&connection->readable);
    if (tcp.busiest == connection) tcp.busiest = NULL;
    if (tcp.unwatched == connection) tcp.unwatched = NULL;
    table_remove(&tcp.connections, (uint64_t)connection->fd + 1);
    epoll_ctl(tcp.events, EPOLL_CTL_DEL, connection->fd, NULL);
    close(connection->fd);
    free(connection->spill);
    free(connection);
    if (route) route->connection = NULL;
    if (route && error) keepalive_note_hang_up(route, error);
}

/* ---- Dialling ---- */

/* A refusal means that nothing listens there. Anything else may pass, as when a link comes back. */
static void abandon_attempt(struct connection *connection, int cause) {
    if (connection->route) LOG_ROUTE(connection->route, "no connection yet: %s", strerror(cause));
    connection_close(connection, cause == ECONNREFUSED ? cause : 0);
}

static void dial(struct route *route) {
    struct sockaddr_storage peer = {0};
    size_t bytes;
    const char *address = route_address(route, &bytes);
    memcpy(&peer, address, tcp.address_bytes);
    int fd;
    do fd = socket(tcp.address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    while (fd < 0 && errno == EMFILE && listener_drop_oldest());
    if (fd < 0)
        net_abort("cannot connect to", route,
                  errno == EMFILE ? "it has too many open files; raise ulimit -n" : strerror(errno));
    socket_avoid_pacing(fd);
    /* Binding chooses the interface. The port is left until the peer is known, so that it can be shared. */
    setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){true}, sizeof(int));
    bool has_begun = bind(fd, (struct sockaddr *)&tcp.address, tcp.address_bytes) == 0 &&
                     (connect(fd, (struct sockaddr *)&peer, tcp.address_bytes) == 0 || errno == EINPROGRESS);
    int cause = errno;
    struct connection *connection = connection_create(fd, CONNECTION_DIALLING, route);
    if (has_begun)
        connection_shake_hands(connection);
    else
        abandon_attempt(connection, cause);
}

/* ---- Handshakes. Each returns 0, or EAGAIN, or why the connection is of no use. ---- */

/* A new socket's buffer takes this much at once. */
static int send_handshake(struct connection *connection) {
    struct wire_header header = outgoing_handshake(connection->route);
    ssize_t sent = send(connection->fd, &header, sizeof header, MSG_NOSIGNAL);
    return sent == sizeof header ? 0 : sent < 0 ? errno : ENOBUFS;
}

static int read_handshake(struct connection *connection) {
    struct wire_header *header = &connection->handshake, checked;
    ssize_t got = recv(connection->fd, (char *)header + connection->handshake_bytes,
                       sizeof *header - connection->handshake_bytes, 0);
    if (got <= 0) return got < 0 ? errno : ECONNRESET;
    if ((connection->handshake_bytes += (uint32_t)got) < sizeof *header) return EAGAIN;
    bool is_proof =
        wire_parse(header, sizeof *header, net.card.secret, boot.process, &checked) == WIRE_SIGNAL &&
        header->flags == WIRE_HANDSHAKE && (!connection->route || header->sender == connection->route->peer);
    return is_proof ? 0 : EPROTO;
}

static void become_open(struct connection *connection) {
    struct route *route = connection->route;
    connection->state = CONNECTION_OPEN;
    route->is_connected = route->is_resolved = true;
    route->next_try = 0;
    connection_note_readable(connection);
    LOG_ROUTE(route, "connected");
}

static int answer(struct connection *connection) {
    TRY(send_handshake(connection));
    become_open(connection);
    return 0;
}

static int adopt(struct connection *connection) {
    struct route *route = route_of(connection->handshake.sender);
    struct connection *rival = route->connection;
    bool is_dialling = rival && rival->state <= CONNECTION_OFFERED;
    if (route->is_connected || route->is_gone || route->error || (is_dialling && boot.process < route->peer))
        return EISCONN;
    if (rival) connection_close(rival, 0);
    stop_being_anonymous(connection);
    connection->route = route;
    connection->state = CONNECTION_UNANSWERED;
    route->connection = connection;
    if (route->card || map_process(boot.map, route->peer)) return answer(connection);
    /* This frame waits until the peer has been introduced, and then brings about the answer. */
    outgoing_signal(route, false);
    return 0;
}

static int take_steps(struct connection *connection) {
    if (connection->state == CONNECTION_UNANSWERED) return connection->has_hung_up ? ECONNRESET : EAGAIN;
    if (connection->state == CONNECTION_DIALLING) {
        TRY(send_handshake(connection));
        connection->state = CONNECTION_OFFERED;
    }
    TRY(read_handshake(connection));
    if (connection->state == CONNECTION_ANONYMOUS) return adopt(connection);
    become_open(connection);
    return 0;
}

void connection_shake_hands(struct connection *connection) {
    int cause = take_steps(connection);
    /* A hang-up that has come with the last bytes is not reported again. */
    if (cause == EAGAIN && connection->has_hung_up) cause = ECONNRESET;
    if (cause && cause != EAGAIN) abandon_attempt(connection, cause);
}

bool connection_open_route(struct route *route) {
    struct connection *connection = route->connection;
    int cause = connection && connection->state == CONNECTION_UNANSWERED ? answer(connection) : 0;
    if (cause) abandon_attempt(connection, cause);
    int64_t now = clock_now();
    if (!route->connection && now >= route->next_handshake) {
        route->next_handshake = now + HANDSHAKE_PERIOD;
        dial(route);
    }
    return route->is_connected;
}

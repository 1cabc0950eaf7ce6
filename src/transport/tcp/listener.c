/* The socket that peers connect to. Anybody else can too, so connections that have proved nothing are limited
 * in number, and hold nothing but their descriptors. */
#include <errno.h>
#include <netinet/in.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/text.h"
#include "object/object.h"
#include "transport/tcp/tcp.h"

enum { SPARE_CONNECTIONS = 64, ACCEPTS_PER_TURN = 16, HIGHEST_PORT = UINT16_MAX };

static int read_port(const char *name, int *port) {
    const char *text = getenv(name);
    if (!text || !*text) return MPI_SUCCESS;
    long number = text_is_digits(text) ? strtol(text, NULL, 10) : -1;
    if (number < 0 || number > HIGHEST_PORT)
        return fail(MPI_ERR_OTHER, "%s is \"%.40s\", but must be a port from 0 to %d", name, text,
                    HIGHEST_PORT);
    *port = (int)number;
    return MPI_SUCCESS;
}

/* Returns 0 or an errno. Two processes may both bind a port that is to be reused, but only one can listen. */
static int listen_at(int port) {
    struct sockaddr_storage address = tcp.address;
    _Static_assert(offsetof(struct sockaddr_in, sin_port) == offsetof(struct sockaddr_in6, sin6_port),
                   "one field serves both families");
    ((struct sockaddr_in *)&address)->sin_port = htons((uint16_t)port);
    int fd = socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) return errno;
    socket_avoid_pacing(fd);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){port != 0}, sizeof(int));
    if (bind(fd, (struct sockaddr *)&address, tcp.address_bytes) == 0 && listen(fd, INT32_MAX) == 0 &&
        epoll_ctl(tcp.events, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}}) == 0) {
        tcp.listener = fd;
        return 0;
    }
    int cause = errno;
    close(fd);
    return cause;
}

/* The variables are those of libfabric's TCP, so that a firewall's range is given in one way for both. */
int listener_open(const struct fi_info *offer) {
    int lowest = 0, highest = 0;
    TRY(read_port("FI_TCP_PORT_LOW_RANGE", &lowest));
    TRY(read_port("FI_TCP_PORT_HIGH_RANGE", &highest));
    if (lowest > highest)
        return fail(MPI_ERR_OTHER,
                    "FI_TCP_PORT_LOW_RANGE is %d, so FI_TCP_PORT_HIGH_RANGE must be at least that", lowest);
    tcp.address_bytes = (socklen_t)offer->src_addrlen;
    memcpy(&tcp.address, offer->src_addr, tcp.address_bytes);
    int cause = EADDRINUSE;
    for (int port = highest ? (int)max64(lowest, 1) : 0;
         port <= highest && (cause == EADDRINUSE || cause == EACCES); port++)
        cause = listen_at(port);
    if (!cause) return MPI_SUCCESS;
    return fail(MPI_ERR_OTHER, "on host %s: provider %s cannot listen: %s; %s", net.card.host,
                net.description, strerror(cause),
                highest ? "each rank needs a port from FI_TCP_PORT_LOW_RANGE to FI_TCP_PORT_HIGH_RANGE"
                        : "choose another interface with WEFT_INTERFACE");
}

/* A peer whose connection is dropped in this way makes another. */
bool listener_drop_oldest(void) {
    if (list_is_empty(&tcp.anonymous)) return false;
    connection_close(CONTAINER_OF(tcp.anonymous.next, struct connection, anonymous), 0);
    return true;
}

void listener_accept(void) {
    for (int turn = 0; turn < ACCEPTS_PER_TURN; turn++) {
        int fd = accept4(tcp.listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC), cause = errno;
        /* The kernel looks for a descriptor first, so only the first turn shows that somebody is waiting. */
        if (fd < 0 && turn == 0 && (cause == EMFILE || cause == ENFILE) && !listener_drop_oldest())
            net_abort("cannot accept a connection", NULL, "it has too many open files; raise ulimit -n");
        if (fd < 0) return;
        if (tcp.anonymous_count >= SPARE_CONNECTIONS + shape_processes(&boot.map->shape))
            listener_drop_oldest();
        connection_shake_hands(connection_create(fd, CONNECTION_ANONYMOUS, NULL));
    }
}

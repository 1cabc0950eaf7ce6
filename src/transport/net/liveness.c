/* Asking a silent peer's host whether the peer lives.
 *
 * Under Weft's mpiexec the host's agent says so, in the job's map. Under other launchers, and for processes
 * of other jobs, only the host's kernel can be asked, and only if the provider uses TCP. The kernel accepts a
 * connection to the port of a process that is stopped, and refuses it once the process has ended. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include "transport/net/state.h"

/* The connection breaks by itself if the host stops answering, and is then tried again. */
enum { KEEPALIVE_SECONDS = 2, BREAK_MILLISECONDS = 8000 };

void liveness_stop_asking(struct route *route) {
    if (route->probe_fd >= 0) close(route->probe_fd);
    route->probe_fd = -1;
}

static void set_option(int fd, int level, int option, int value) {
    setsockopt(fd, level, option, &value, sizeof value);
}

/* Returns 0 or an errno. */
static int start_probe(struct route *route) {
    struct sockaddr_storage peer = {0};
    size_t bytes;
    const char *address = route_address(route, &bytes);
    if (!address) return EAGAIN;
    memcpy(&peer, address, bytes);
    int fd = route->probe_fd = socket(peer.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) return errno;
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, true);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_SECONDS);
    set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, BREAK_MILLISECONDS);
    return connect(fd, (struct sockaddr *)&peer, sizeof peer) == 0 || errno == EINPROGRESS ? 0 : errno;
}

static enum liveness ask_kernel(struct route *route) {
    int error = route->probe_fd < 0 ? start_probe(route) : 0;
    struct pollfd probe = {.fd = route->probe_fd, .events = POLLOUT | POLLRDHUP};
    if (!error && poll(&probe, 1, 0) <= 0) return LIVENESS_RUNNING;
    if (probe.revents == POLLOUT) return LIVENESS_PAUSED;
    if (!error) getsockopt(probe.fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    liveness_stop_asking(route);
    return error == ECONNREFUSED ? LIVENESS_EXITED : LIVENESS_RUNNING;
}

enum liveness liveness_of(struct route *route, bool is_overdue) {
    const struct map_process *process = map_process(boot.map, route->peer);
    if (process && boot.starter == STARTER_MPIEXEC) return process->liveness;
    if (is_overdue && net.traits.is_tcp) return ask_kernel(route);
    liveness_stop_asking(route);
    return LIVENESS_RUNNING;
}

#include "launcher/cluster/callback.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "launcher/cli/batch.h"
#include "launcher/launcher.h"

/* For a caller to send the cookie, while the next ones wait. */
#define CALLER_DELAY (10 * SECOND)

static void send_at_once(int connection) {
    setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

void callback_cancel(struct callback *callback) {
    if (!callback->listener.handle) return;
    watch_close(&callback->listener);
    watch_close(&callback->caller);
    callback->caller.deadline = NEVER;
    buffer_free(&callback->heard);
}

static void take_connection(struct callback *callback) {
    send_at_once(callback->caller.fd);
    /* The starter's stdout stays open, or it would die of anything that it printed. */
    fcntl(callback->pipes[0], F_DUPFD_CLOEXEC, 0);
    for (int i = 0; i < 2; i++) dup3(callback->caller.fd, callback->pipes[i], O_CLOEXEC);
    callback_cancel(callback);
}

static void hear_caller(struct watch *watch) {
    struct callback *callback = CONTAINER_OF(watch, struct callback, caller);
    const char *cookie = variable(PBS_COOKIE_VARIABLE);
    size_t length = strlen(cookie) + 1;
    if (buffer_read(&callback->heard, watch->fd, length - callback->heard.length) > 0 &&
        callback->heard.length < length && watch->deadline != NEVER)
        return;
    int wrong = callback->heard.length != length;
    for (size_t i = 0; i < callback->heard.length; i++) wrong |= callback->heard.bytes[i] ^ cookie[i];
    if (!wrong) take_connection(callback);
    watch_close(watch);
    watch->deadline = NEVER;
    buffer_free(&callback->heard);
    callback->listener.events = POLLIN;
}

static void accept_caller(struct watch *watch) {
    struct callback *callback = CONTAINER_OF(watch, struct callback, listener);
    callback->caller.fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (callback->caller.fd < 0) return;
    callback->caller.deadline = clock_now() + CALLER_DELAY;
    watch->events = 0;
}

/* Returns a socket for the first of the host's addresses that can be listened on or connected to, or -1. */
static int open_socket(const char *host, const char *port, int family, bool listens) {
    struct addrinfo hints = {.ai_family = family,
                             .ai_socktype = SOCK_STREAM,
                             .ai_flags = listens ? AI_PASSIVE : 0},
                    *found;
    errno = ENXIO;
    if (getaddrinfo(host, port, &hints, &found) != 0) return -1;
    int fd = -1;
    for (const struct addrinfo *next = found; next && fd < 0; next = next->ai_next) {
        fd = socket(next->ai_family, SOCK_STREAM | SOCK_CLOEXEC | (listens ? SOCK_NONBLOCK : 0), 0);
        if (fd < 0) continue;
        if (next->ai_family == AF_INET6) setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
        if (listens ? !bind(fd, next->ai_addr, next->ai_addrlen) && !listen(fd, SOMAXCONN)
                    : !connect(fd, next->ai_addr, next->ai_addrlen))
            break;
        close(fd);
        fd = -1;
    }
    freeaddrinfo(found);
    return fd;
}

int callback_listen(struct callback *callback, const char *address) {
    /* IPv6's wildcard address takes IPv4's calls too. */
    int fd = open_socket(address, "0", address ? AF_UNSPEC : AF_INET6, true);
    if (fd < 0 && !address) fd = open_socket(NULL, "0", AF_INET, true);
    struct sockaddr_in6 own = {0}; /* whose port is where a sockaddr_in has its own */
    if (fd < 0 || getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own}) != 0) return -1;
    loop_add(&callback->listener, fd, accept_caller);
    loop_add(&callback->caller, -1, hear_caller);
    return ntohs(own.sin6_port);
}

void callback_connect(const char *host, const char *port) {
    const char *cookie = variable(PBS_COOKIE_VARIABLE);
    int fd = cookie ? open_socket(host, port, AF_UNSPEC, false) : -1;
    if (fd < 0 || send(fd, cookie, strlen(cookie) + 1, MSG_NOSIGNAL) < 0) {
        say("the agent cannot reach mpiexec at port %s of %s: %s\n  name that host with -localhost, or use "
            "-launcher ssh",
            port, host, cookie ? strerror(errno) : PBS_COOKIE_VARIABLE " is not set");
        _exit(STATUS_FAILURE);
    }
    send_at_once(fd);
    dup2(fd, STDIN_FILENO);
    dup2(fd, STDOUT_FILENO);
    close(fd);
}

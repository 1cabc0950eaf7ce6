#include "dynamic/socket.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/os/descriptor.h"
#include "dynamic/monitor.h"
#include "object/object.h"

/* ---- Addresses ---- */

int digits_draw(char digits[RANDOM_DIGITS + 1]) {
    uint64_t random[2];
    if (getrandom(random, sizeof random, 0) != sizeof random)
        return fail(MPI_ERR_OTHER, "cannot get random bytes to name a socket: %s", strerror(errno));
    snprintf(digits, RANDOM_DIGITS + 1, "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
    return MPI_SUCCESS;
}

int address_draw(const char *purpose, struct address *address) {
    char digits[RANDOM_DIGITS + 1];
    TRY(digits_draw(digits));
    *address = (struct address){0};
    snprintf(address->text, sizeof address->text, "weft-%s-%s", purpose, digits);
    return MPI_SUCCESS;
}

bool address_parse(const char *purpose, const char *text, struct address *address) {
    *address = (struct address){0};
    size_t start = (size_t)snprintf(address->text, sizeof address->text, "weft-%s-", purpose);
    if (strncmp(text, address->text, start) != 0 ||
        strspn(text + start, "0123456789abcdef") != RANDOM_DIGITS || text[start + RANDOM_DIGITS])
        return false;
    text_copy(address->text, sizeof address->text, text);
    return true;
}

static socklen_t address_encode(const struct address *address, struct sockaddr_un *name) {
    size_t length = strnlen(address->text, sizeof address->text);
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(name->sun_path + 1, address->text, length);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

/* ---- Making connections ---- */

int socket_give_up(int fd, int cause) {
    close(fd);
    errno = cause;
    return -1;
}

static int keep_if_own_user(int fd) {
    struct ucred other;
    socklen_t length = sizeof other;
    bool is_own = getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &other, &length) == 0 && other.uid == geteuid();
    return is_own ? fd : socket_give_up(fd, EACCES);
}

int socket_listen(const struct address *address) {
    struct sockaddr_un name;
    socklen_t length = address_encode(address, &name);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);
    if (fd < 0) return -1;
    return bind(fd, (struct sockaddr *)&name, length) == 0 && listen(fd, SOMAXCONN) == 0
               ? fd
               : socket_give_up(fd, errno);
}

int socket_accept(int listener) {
    int fd = accept4(listener, NULL, NULL, SOCKET_FLAGS);
    return fd < 0 ? -1 : keep_if_own_user(fd);
}

int socket_try_connect(const struct address *address) {
    struct sockaddr_un name;
    socklen_t length = address_encode(address, &name);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);
    if (fd < 0) return -1;
    return connect(fd, (struct sockaddr *)&name, length) == 0 ? keep_if_own_user(fd)
                                                              : socket_give_up(fd, errno);
}

/* ---- Waiting ---- */

void socket_describe(const void *subject, char *text, size_t room) {
    snprintf(text, room, "%s", (const char *)subject);
}

int socket_wait(int fd, short events, struct wait *wait) {
    bool may_sleep = wait->is_armed;
    int alarm = may_sleep && fd >= 0 ? monitor_set_alarm(fd, events) : -1;
    wait_outsiders++;
    int error = progress_wait(MAIN_VCI, wait);
    wait_outsiders--;
    if (alarm >= 0) monitor_clear_alarm(alarm);
    return error;
}

static bool is_transient(int cause) { return cause == EAGAIN || cause == EINTR; }

static int wait_to_retry(int fd, short events, int64_t deadline, struct wait *wait) {
    if (clock_now() > deadline) return ETIMEDOUT;
    return socket_wait(fd, events, wait) ? ECANCELED : 0;
}

int socket_connect(const struct address *address, int64_t deadline, int *fd) {
    struct wait wait = SOCKET_WAIT("a busy socket");
    while ((*fd = socket_try_connect(address)) < 0)
        TRY(is_transient(errno) ? wait_to_retry(-1, 0, deadline, &wait) : errno);
    return 0;
}

/* ---- Data ---- */

int socket_swap(int fd, const void *mine, size_t my_bytes, void *theirs, size_t their_bytes,
                int64_t deadline) {
    struct wait wait = SOCKET_WAIT("the other job");
    for (size_t sent = 0, received = 0;;) {
        if (sent < my_bytes) {
            ssize_t bytes = send(fd, (const char *)mine + sent, my_bytes - sent, MSG_DONTWAIT | MSG_NOSIGNAL);
            if (bytes < 0 && !is_transient(errno)) return errno;
            sent += (size_t)max64(bytes, 0);
        }
        if (received < their_bytes) {
            ssize_t bytes = recv(fd, (char *)theirs + received, their_bytes - received, MSG_DONTWAIT);
            if (bytes == 0) return ECONNRESET;
            if (bytes < 0 && !is_transient(errno)) return errno;
            received += (size_t)max64(bytes, 0);
        }
        short events = (short)((sent < my_bytes ? POLLOUT : 0) | (received < their_bytes ? POLLIN : 0));
        if (!events) return 0;
        TRY(wait_to_retry(fd, events, deadline, &wait));
    }
}

/* If this fails, the other end sees the socket close with nothing in it. */
void socket_hand_over(int fd, const void *data, size_t bytes, int file) {
    descriptor_send(fd, data, bytes, file);
}

static int take_over(int fd, void *data, size_t bytes, int *file) {
    struct wait wait = SOCKET_WAIT("an answer from another process");
    ssize_t received;
    int enclosed;
    while ((received = descriptor_receive(fd, data, bytes, &enclosed)) < 0)
        TRY(is_transient(errno) ? wait_to_retry(fd, POLLIN, NO_DEADLINE, &wait) : errno);
    int cause = file && enclosed == NO_DESCRIPTOR ? errno : (size_t)received == bytes ? 0 : EPROTO;
    if (file && !cause)
        *file = enclosed;
    else if (enclosed != NO_DESCRIPTOR)
        close(enclosed);
    return cause;
}

int socket_fetch(const struct address *address, void *data, size_t bytes, int *file) {
    int fd;
    TRY(socket_connect(address, NO_DEADLINE, &fd));
    int cause = take_over(fd, data, bytes, file);
    close(fd);
    return cause;
}

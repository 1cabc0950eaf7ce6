#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "launcher/replica/protocol.h"

bool wire_send(int socket, struct iovec *parts, int count) {
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = (size_t)count};
    while (message.msg_iovlen) {
        ssize_t sent = sendmsg(socket, &message, MSG_NOSIGNAL);
        if (sent < 0) return false;
        for (; message.msg_iovlen && (size_t)sent >= message.msg_iov->iov_len; message.msg_iovlen--)
            sent -= (ssize_t)message.msg_iov++->iov_len;
        if (!message.msg_iovlen) break;
        message.msg_iov->iov_base = (char *)message.msg_iov->iov_base + sent;
        message.msg_iov->iov_len -= (size_t)sent;
    }
    return true;
}

bool wire_receive(int socket, void *bytes, size_t length) {
    for (size_t done = 0; done < length;) {
        ssize_t received = recv(socket, (char *)bytes + done, length - done, MSG_WAITALL);
        if (received <= 0) return false;
        done += (size_t)received;
    }
    return true;
}

bool wire_send_descriptor(int socket, int fd) {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){"", 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = fd < 0 ? 0 : sizeof control};
    struct cmsghdr *header = (struct cmsghdr *)control;
    *header =
        (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &fd, sizeof fd);
    return sendmsg(socket, &message, MSG_NOSIGNAL) > 0;
}

int wire_receive_descriptor(int socket) {
    char byte;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    int fd = -1;
    if (recvmsg(socket, &message, MSG_CMSG_CLOEXEC) > 0 && CMSG_FIRSTHDR(&message))
        memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof fd);
    return fd;
}

static uint64_t stir(uint64_t state, uint64_t word) {
    state = (state ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return state ^ state >> 29;
}

/* Four lanes, so that the multiplications overlap. */
uint64_t wire_digest(uint64_t seed, const void *bytes, size_t length) {
    uint64_t lanes[4] = {seed, length, 1, 2}, words[4] = {0};
    const char *next = bytes;
    for (; length >= sizeof words; length -= sizeof words, next += sizeof words) {
        memcpy(words, next, sizeof words);
        lanes[0] = stir(lanes[0], words[0]), lanes[1] = stir(lanes[1], words[1]);
        lanes[2] = stir(lanes[2], words[2]), lanes[3] = stir(lanes[3], words[3]);
    }
    memset(words, 0, sizeof words);
    if (length) memcpy(words, next, length);
    uint64_t digest = 0;
    for (size_t i = 0; i < LENGTH(lanes); i++) digest = stir(stir(digest, lanes[i]), words[i]);
    return stir(digest, 0) | 1;
}

/* Anybody may list such names, so it shows only half of a hash of the token. */
static struct sockaddr_un address_of(uint64_t token) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "weft-files-%" PRIx64,
             wire_digest(token, NULL, 0) >> 32);
    return address;
}

static int kept_if(bool is_good, int fd) {
    if (!is_good && fd >= 0) close(fd);
    return is_good ? fd : -1;
}

static bool is_of_this_user(int fd) {
    struct ucred peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.uid == geteuid();
}

int wire_listen(uint64_t token) {
    struct sockaddr_un address = address_of(token);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return kept_if(bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0,
                   fd);
}

int wire_accept(int listener) {
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    return kept_if(is_of_this_user(fd), fd);
}

int wire_connect(uint64_t token) {
    struct sockaddr_un address = address_of(token);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return kept_if(connect(fd, (struct sockaddr *)&address, sizeof address) == 0 && is_of_this_user(fd), fd);
}

#include "base/os/descriptor.h"

#include <errno.h>
#include <sys/socket.h>

struct descriptor_message {
    struct msghdr message;
    struct iovec data;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static void prepare(struct descriptor_message *envelope, void *data, size_t bytes, bool has_file) {
    *envelope =
        (struct descriptor_message){.message = {.msg_iov = &envelope->data,
                                                .msg_iovlen = 1,
                                                .msg_control = has_file ? envelope->control : NULL,
                                                .msg_controllen = has_file ? CMSG_LEN(sizeof(int)) : 0},
                                    .data = {data, bytes}};
}

ssize_t descriptor_send(int socket, const void *data, size_t bytes, int file) {
    struct descriptor_message envelope;
    prepare(&envelope, (void *)data, bytes, file != NO_DESCRIPTOR);
    struct cmsghdr *rights = CMSG_FIRSTHDR(&envelope.message);
    if (rights) {
        *rights = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof file), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(rights), &file, sizeof file);
    }
    return sendmsg(socket, &envelope.message, MSG_NOSIGNAL);
}

ssize_t descriptor_receive(int socket, void *data, size_t bytes, int *file) {
    struct descriptor_message envelope;
    prepare(&envelope, data, bytes, true);
    *file = NO_DESCRIPTOR;
    ssize_t received = recvmsg(socket, &envelope.message, MSG_CMSG_CLOEXEC);
    if (received < 0) return received;
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&envelope.message);
    if (rights && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == CMSG_LEN(sizeof *file))
        memcpy(file, CMSG_DATA(rights), sizeof *file);
    else
        errno = envelope.message.msg_flags & MSG_CTRUNC ? EMFILE : EPROTO;
    return received;
}

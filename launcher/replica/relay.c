#include "launcher/replica/relay.h"

#include <errno.h>
#include <sys/socket.h>

#include "launcher/loop.h"
#include "launcher/replica/protocol.h"

struct relay {
    struct watch watch;
    int number;
    void (*send)(struct agent_frame frame);
    struct byte_queue unwritten;
};

static void relay_write(struct relay *relay) {
    struct byte_queue *bytes = &relay->unwritten;
    ssize_t written = send(relay->watch.fd, bytes->bytes, bytes->length, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (written >= 0 || errno != EAGAIN) buffer_drop(bytes, written < 0 ? bytes->length : (size_t)written);
    relay->watch.events = bytes->length ? POLLIN | POLLOUT : POLLIN;
}

static void relay_turn(struct watch *watch) {
    static char bytes[FRAME_PAYLOAD_ROOM];
    struct relay *relay = CONTAINER_OF(watch, struct relay, watch);
    if (relay->unwritten.length) relay_write(relay);
    ssize_t length = recv(watch->fd, bytes, sizeof bytes, MSG_DONTWAIT);
    if (length < 0 && errno == EAGAIN) return;
    relay->send(
        (struct agent_frame){FRAME_FILES, relay->number, .payload = bytes, .length = max64(length, 0)});
    if (length <= 0) watch_close(watch);
}

struct relay *relay_open(int number, void (*send)(struct agent_frame frame), int *socket) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return NULL;
    struct relay *relay = allocated(malloc(sizeof *relay));
    *relay = (struct relay){.number = number, .send = send};
    loop_add(&relay->watch, ends[0], relay_turn);
    *socket = ends[1];
    return relay;
}

bool relay_take(struct relay *relay, const struct agent_frame *frame) {
    if (!frame->length) watch_close(&relay->watch);
    buffer_append(&relay->unwritten, frame->payload, frame->length);
    relay_write(relay);
    return relay->unwritten.length <= MOST_LISTING + FILE_CHUNK;
}

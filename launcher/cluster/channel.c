#include "launcher/cluster/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

void channel_close(struct agent_channel *channel) {
    watch_close(&channel->reader);
    watch_close(&channel->writer);
    buffer_free(&channel->unsent);
}

static void channel_fail(struct agent_channel *channel, const char *problem) {
    channel_close(channel);
    channel->lose(channel, problem);
}

static void read_greeting(struct agent_channel *channel) {
    char version[GREETING_ROOM];
    buffer_drop(&channel->received,
                greeting_parse(channel->received.bytes, channel->received.length, version));
    channel->is_greeted = strcmp(version, AGENT_VERSION) == 0;
    if (*version && !channel->is_greeted)
        channel_fail(channel,
                     text_format("its mpiexec is version %s, but this one is " AGENT_VERSION, version));
}

static void channel_read(struct watch *watch) {
    struct agent_channel *channel = CONTAINER_OF(watch, struct agent_channel, reader);
    int64_t length = buffer_read(&channel->received, watch->fd, FRAME_PAYLOAD_ROOM);
    if (length == 0 || (length < 0 && errno != EAGAIN && errno != EINTR)) channel_fail(channel, NULL);
    if (length <= 0) return;
    if (!channel->is_greeted) read_greeting(channel);
    if (!channel->is_greeted) return;
    channel->silent_beats = 0;
    struct agent_frame frame;
    while (channel_is_open(channel) &&
           (length = frame_parse(channel->received.bytes, channel->received.length, &frame))) {
        if (length > 0 && channel->take(channel, &frame))
            buffer_drop(&channel->received, length);
        else
            channel_fail(channel, "something other than mpiexec has written to the connection");
    }
}

void channel_flush(struct agent_channel *channel) {
    struct byte_queue *unsent = &channel->unsent;
    ssize_t written = unsent->length ? write(channel->writer.fd, unsent->bytes, unsent->length) : 0;
    /* If the other end has gone, the reader will notice, after its last words. */
    if (written < 0 && errno != EAGAIN && errno != EINTR) written = (ssize_t)unsent->length;
    if (written > 0) buffer_drop(unsent, written);
    channel->writer.events = unsent->length ? POLLOUT : 0;
}

static void channel_write(struct watch *watch) {
    channel_flush(CONTAINER_OF(watch, struct agent_channel, writer));
}

void channel_send(struct agent_channel *channel, struct agent_frame frame) {
    if (!channel_is_open(channel)) return;
    frame_append(&channel->unsent, frame);
    channel->writer.events = POLLOUT;
}

void channel_open(struct agent_channel *channel, int reading_fd, int writing_fd) {
    fcntl(reading_fd, F_SETFL, O_NONBLOCK);
    fcntl(writing_fd, F_SETFL, O_NONBLOCK);
    loop_add(&channel->reader, reading_fd, channel_read);
    loop_add(&channel->writer, writing_fd, channel_write);
    channel->writer.events = 0;
}

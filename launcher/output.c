#include "output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher.h"

enum { STREAM_ROOM = 64 * KIB, BACKLOG_LIMIT = 64 * KIB };

/* How long an unfinished line is held back; and how long the floor is kept from others' finished lines, and
 * from their unfinished ones. */
#define PROMPT_DELAY (100 * MILLISECOND)
#define FLOOR_AGAINST_LINES SECOND
#define FLOOR_AGAINST_PROMPTS (5 * SECOND)

/* One of the launcher's own outputs. */
struct sink {
    struct watch watch;
    bool may_block, is_broken, is_mid_line;
    char *queue;
    size_t sent, length, room;
    struct list streams;
    const struct stream *speaker; /* has the floor */
    int64_t speaking_since;
};

/* One of a rank's. */
struct stream {
    struct watch watch;
    struct list link;
    struct sink *sink;
    int rank;
    char *held;
    size_t length;
    int64_t held_since;
};

static struct sink sinks[2], *error_sink;
static int sink_count, open_streams;
static bool has_tags, is_finishing, is_unwanted, has_failed;

static void sink_append(struct sink *sink, const char *bytes, size_t length) {
    if (sink->is_broken || !length) return;
    if (sink->length + length > sink->room) {
        sink->room = 2 * (sink->length + length);
        sink->queue = allocated(realloc(sink->queue, sink->room));
    }
    memcpy(sink->queue + sink->length, bytes, length);
    sink->length += length;
    sink->is_mid_line = bytes[length - 1] != '\n';
}

static void sink_end_line(struct sink *sink) {
    if (sink->is_mid_line) sink_append(sink, "\n", 1);
    sink->speaker = NULL;
}

static void queue_message(const char *text) {
    char *line = text_format("weft: %s\n", text);
    sink_end_line(error_sink);
    sink_append(error_sink, line, strlen(line));
    free(line);
}

static void sink_break(struct sink *sink, int error) {
    sink->is_broken = true;
    sink->sent = sink->length = 0;
    is_unwanted |= error == EPIPE;
    if (error == EPIPE) return;
    has_failed = true;
    char *text = text_format("cannot write the job's output: %s", strerror(error));
    queue_message(text);
    free(text);
}

/* The length of `bytes` up to and including the last newline. */
static size_t whole_lines(const char *bytes, size_t length) {
    const char *last = memrchr(bytes, '\n', length);
    return last ? (size_t)(last + 1 - bytes) : 0;
}

/* The descriptor is shared with other processes, so it cannot be made non-blocking. But one that polls as
 * writable takes PIPE_BUF bytes at once. */
static size_t sink_writable(const struct sink *sink) {
    size_t length = sink->length - sink->sent;
    if (!sink->may_block || !length) return length;
    if (poll(&(struct pollfd){.fd = sink->watch.fd, .events = POLLOUT}, 1, 0) <= 0) return 0;
    if (length <= PIPE_BUF) return length;
    size_t lines = whole_lines(sink->queue + sink->sent, PIPE_BUF);
    return lines ? lines : PIPE_BUF;
}

static void sink_write(struct watch *watch) {
    struct sink *sink = CONTAINER_OF(watch, struct sink, watch);
    for (size_t length; (length = sink_writable(sink));) {
        ssize_t written = write(watch->fd, sink->queue + sink->sent, length);
        if (written < 0 && errno != EAGAIN && errno != EINTR) sink_break(sink, errno);
        if (written <= 0) break;
        sink->sent += written;
    }
    if (sink->sent && sink->sent >= sink->length / 2) {
        sink->length -= sink->sent;
        memmove(sink->queue, sink->queue + sink->sent, sink->length);
        sink->sent = 0;
    }
}

static void stream_close(struct stream *stream) {
    open_streams -= stream->watch.fd >= 0;
    watch_close(&stream->watch);
}

static void stream_read(struct watch *watch) {
    struct stream *stream = CONTAINER_OF(watch, struct stream, watch);
    static char bytes[STREAM_ROOM];
    if (watch->fd < 0 || stream->length == STREAM_ROOM) return;
    ssize_t length = read(watch->fd, bytes, STREAM_ROOM - stream->length);
    if (length <= 0) {
        if (length == 0 || is_finishing) stream_close(stream);
        return;
    }
    if (!stream->held) stream->held = allocated(malloc(STREAM_ROOM));
    if (!stream->length) stream->held_since = clock_now();
    memcpy(stream->held + stream->length, bytes, length);
    stream->length += length;
}

static void stream_queue_tagged(const struct stream *stream, size_t length) {
    struct sink *sink = stream->sink;
    char tag[16];
    size_t tag_length = snprintf(tag, sizeof tag, "[%d] ", stream->rank);
    if (sink->speaker != stream) sink_end_line(sink);
    for (const char *line = stream->held, *end = line + length, *next; line < end; line = next) {
        next = memchr(line, '\n', end - line);
        next = next ? next + 1 : end;
        if (!sink->is_mid_line) sink_append(sink, tag, tag_length);
        sink_append(sink, line, next - line);
    }
}

static void stream_queue(struct stream *stream, size_t length, int64_t now) {
    struct sink *sink = stream->sink;
    if (has_tags)
        stream_queue_tagged(stream, length);
    else
        sink_append(sink, stream->held, length);
    /* A long line keeps the floor for as long as it flows; a trickle of dots does not. */
    if (sink->speaker != stream || length >= PIPE_BUF) sink->speaking_since = now;
    sink->speaker = sink->is_mid_line ? stream : NULL;
    stream->length -= length;
    memmove(stream->held, stream->held + length, stream->length);
    stream->held_since = now;
}

/* Queues what may go now. Returns when the rest may go. */
static int64_t stream_offer(struct stream *stream, int64_t now) {
    const struct sink *sink = stream->sink;
    while (stream->length) {
        size_t lines = whole_lines(stream->held, stream->length);
        bool is_ready =
            lines || stream->length == STREAM_ROOM || stream->watch.fd < 0 || sink->speaker == stream;
        int64_t due = is_ready ? now : stream->held_since + PROMPT_DELAY;
        if (sink->speaker && sink->speaker != stream &&
            (sink->speaker->watch.fd >= 0 || sink->speaker->length))
            due = max64(due, sink->speaking_since + (is_ready ? FLOOR_AGAINST_LINES : FLOOR_AGAINST_PROMPTS));
        if (due > now) return due;
        stream_queue(stream, lines ? lines : stream->length, now);
    }
    return NEVER;
}

static void sink_advance(struct sink *sink) {
    int64_t now = clock_now();
    bool is_full = sink->length - sink->sent >= BACKLOG_LIMIT;
    if (is_full || sink->watch.events) sink->speaking_since = now; /* waiting for the reader does not count */
    const struct stream *speaker = sink->speaker;
    for (struct list *link = sink->streams.next; link != &sink->streams; link = link->next) {
        struct stream *stream = CONTAINER_OF(link, struct stream, link);
        if (sink->is_broken) { /* the rank gets SIGPIPE, as it would in a pipeline */
            stream_close(stream);
            stream->length = 0;
        }
        int64_t due = is_full ? NEVER : stream_offer(stream, now);
        bool can_read = stream->watch.fd >= 0 && stream->length < STREAM_ROOM;
        stream->watch.events = can_read ? POLLIN : 0;
        stream->watch.deadline = can_read && is_finishing ? now : due;
    }
    bool was_broken = sink->is_broken;
    sink_write(&sink->watch);
    sink->watch.events = sink->length ? POLLOUT : 0;
    /* Streams that were passed over get another turn if what stood in their way has gone. */
    bool has_changed =
        sink->speaker != speaker || sink->is_broken != was_broken || (is_full && !sink->length);
    sink->watch.deadline = has_changed ? now : NEVER;
}

void output_advance(void) {
    for (int i = 0; i < sink_count; i++) sink_advance(&sinks[i]);
}

void output_setup(bool is_tagged) {
    has_tags = is_tagged;
    struct stat about[2] = {0};
    for (int i = 0; i < 2; i++) fstat(STDOUT_FILENO + i, &about[i]);
    /* Lines that end up in one place must go through one queue. */
    sink_count = about[0].st_dev == about[1].st_dev && about[0].st_ino == about[1].st_ino ? 1 : 2;
    error_sink = &sinks[sink_count - 1];
    for (int i = 0; i < sink_count; i++) {
        loop_add(&sinks[i].watch, STDOUT_FILENO + i, sink_write);
        list_init(&sinks[i].streams);
        sinks[i].may_block = !S_ISREG(about[i].st_mode);
    }
}

int output_open(int rank, int fd) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return -1;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    struct stream *stream = allocated(malloc(sizeof *stream));
    *stream = (struct stream){.sink = fd == STDOUT_FILENO ? &sinks[0] : error_sink, .rank = rank};
    loop_add(&stream->watch, ends[0], stream_read);
    list_append(&stream->sink->streams, &stream->link);
    open_streams++;
    return ends[1];
}

void output_say(const char *text) {
    for (struct list *link = error_sink->streams.next; link != &error_sink->streams; link = link->next) {
        struct stream *stream = CONTAINER_OF(link, struct stream, link);
        /* The second read finds the end of a dead rank's pipe, which frees its unfinished line. */
        for (int reads = 0; reads < 2; reads++) stream_read(&stream->watch);
    }
    output_advance();
    queue_message(text);
}

void output_finish(void) { is_finishing = true; }
bool output_has_writers(void) { return open_streams > 0; }
bool output_is_unwanted(void) { return is_unwanted; }
bool output_has_failed(void) { return has_failed; }

bool output_is_delivered(void) {
    for (const struct sink *sink = sinks; sink < sinks + sink_count; sink++) {
        if (sink->length) return false;
        for (struct list *link = sink->streams.next; link != &sink->streams; link = link->next)
            if (CONTAINER_OF(link, struct stream, link)->length) return false;
    }
    return !open_streams;
}

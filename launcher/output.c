#include "output.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher.h"

enum { BACKLOG_LIMIT = 64 * KIB };

/* How long an unfinished line is held back; and how long the floor is kept from others' finished lines, and
 * from their unfinished ones. */
#define PROMPT_DELAY (100 * MILLISECOND)
#define FLOOR_AGAINST_LINES SECOND
#define FLOOR_AGAINST_PROMPTS (5 * SECOND)

/* One of the launcher's own outputs. */
struct sink {
    struct watch watch;
    bool may_block, is_broken, is_mid_line;
    struct buffer queue;
    struct list streams;
    const struct stream *speaker; /* has the floor */
    int64_t speaking_since;
};

/* One of a rank's. */
struct stream {
    struct feed *feed;
    struct list link;
    struct sink *sink;
    int rank;
};

static struct sink sinks[2], *error_sink;
static int sink_count;
static bool has_tags, is_unwanted, has_failed;

static void sink_append(struct sink *sink, const char *bytes, size_t length) {
    if (sink->is_broken || !length) return;
    buffer_append(&sink->queue, bytes, length);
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
    buffer_free(&sink->queue);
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
    size_t length = sink->queue.length;
    if (!sink->may_block || !length) return length;
    if (poll(&(struct pollfd){.fd = sink->watch.fd, .events = POLLOUT}, 1, 0) <= 0) return 0;
    if (length <= PIPE_BUF) return length;
    size_t lines = whole_lines(sink->queue.bytes, PIPE_BUF);
    return lines ? lines : PIPE_BUF;
}

static void sink_write(struct watch *watch) {
    struct sink *sink = CONTAINER_OF(watch, struct sink, watch);
    for (size_t length; (length = sink_writable(sink));) {
        ssize_t written = write(watch->fd, sink->queue.bytes, length);
        if (written < 0 && errno != EAGAIN && errno != EINTR) sink_break(sink, errno);
        if (written <= 0) break;
        buffer_drop(&sink->queue, written);
    }
}

static void stream_queue_tagged(const struct stream *stream, size_t length) {
    struct sink *sink = stream->sink;
    char tag[16];
    size_t tag_length = snprintf(tag, sizeof tag, "[%d] ", stream->rank);
    if (sink->speaker != stream) sink_end_line(sink);
    for (const char *line = stream->feed->held.bytes, *end = line + length, *next; line < end; line = next) {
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
        sink_append(sink, stream->feed->held.bytes, length);
    /* A long line keeps the floor for as long as it flows; a trickle of dots does not. */
    if (sink->speaker != stream || length >= PIPE_BUF) sink->speaking_since = now;
    sink->speaker = sink->is_mid_line ? stream : NULL;
    feed_drain(stream->feed, length);
}

/* Queues what may go now. Returns when the rest may go. */
static int64_t stream_offer(struct stream *stream, int64_t now) {
    const struct sink *sink = stream->sink;
    const struct feed *feed = stream->feed;
    while (feed->held.length) {
        size_t lines = whole_lines(feed->held.bytes, feed->held.length);
        bool is_ready = lines || feed_is_full(feed) || !feed->is_open || sink->speaker == stream;
        int64_t due = is_ready ? now : feed->held_since + PROMPT_DELAY;
        if (sink->speaker && sink->speaker != stream && !feed_is_over(sink->speaker->feed))
            due = max64(due, sink->speaking_since + (is_ready ? FLOOR_AGAINST_LINES : FLOOR_AGAINST_PROMPTS));
        if (due > now) return due;
        stream_queue(stream, lines ? lines : feed->held.length, now);
    }
    return NEVER;
}

static void sink_advance(struct sink *sink) {
    int64_t now = clock_now();
    bool is_full = sink->queue.length >= BACKLOG_LIMIT;
    if (is_full || sink->watch.events) sink->speaking_since = now; /* waiting for the reader does not count */
    const struct stream *speaker = sink->speaker;
    int64_t due = NEVER;
    for (struct list *link = sink->streams.next; link != &sink->streams; link = link->next) {
        struct stream *stream = CONTAINER_OF(link, struct stream, link);
        if (sink->is_broken) feed_refuse(stream->feed);
        if (!is_full) due = min64(due, stream_offer(stream, now));
    }
    bool was_broken = sink->is_broken;
    sink_write(&sink->watch);
    sink->watch.events = sink->queue.length ? POLLOUT : 0;
    /* Streams that were passed over get another turn if what stood in their way has gone. */
    bool has_changed =
        sink->speaker != speaker || sink->is_broken != was_broken || (is_full && !sink->queue.length);
    sink->watch.deadline = has_changed ? now : due;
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

void output_attach(struct feed *feed, int rank, int fd) {
    struct stream *stream = allocated(malloc(sizeof *stream));
    *stream =
        (struct stream){.feed = feed, .sink = fd == STDOUT_FILENO ? &sinks[0] : error_sink, .rank = rank};
    list_append(&stream->sink->streams, &stream->link);
}

void output_say(const char *text) {
    output_advance();
    queue_message(text);
}

bool output_is_unwanted(void) { return is_unwanted; }
bool output_has_failed(void) { return has_failed; }

bool output_is_delivered(void) {
    for (const struct sink *sink = sinks; sink < sinks + sink_count; sink++) {
        if (sink->queue.length) return false;
        for (struct list *link = sink->streams.next; link != &sink->streams; link = link->next)
            if (CONTAINER_OF(link, struct stream, link)->feed->held.length) return false;
    }
    return !feeds_have_writers();
}

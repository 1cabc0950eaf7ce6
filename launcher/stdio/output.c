#include "launcher/stdio/output.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/launcher.h"

/* The most that a sink queues for its reader, and that its streams hold back, before the ranks must wait. */
enum { BACKLOG_LIMIT = 64 * KIB, HOLD_LIMIT = 4 * MIB };

/* An unfinished line is passed on when the output has been quiet for PROMPT_DELAY, or after WAIT_OF_PROMPTS.
 */
#define PROMPT_DELAY (100 * MILLISECOND)

/* How long finished and unfinished lines wait for another stream's line to end. */
#define WAIT_OF_LINES SECOND
#define WAIT_OF_PROMPTS (5 * SECOND)

/* At HOLD_LIMIT ranks would wait too. The owner then keeps the output only while it writes at 50 MB/s, with
 * no longer pause than this. */
#define OWNER_PAUSE (50 * MILLISECOND)
enum { OWNER_NANOSECONDS_PER_BYTE = 20 };

/* One of the launcher's own outputs. */
struct sink {
    struct watch watch;
    bool may_block, is_broken, is_mid_line;
    struct byte_queue queue;
    struct list streams;
    size_t held_bytes;               /* by all of its streams */
    const struct rank_stream *owner; /* whose line has begun and not ended */
    int64_t owned_since, last_output;
    int64_t overflow_time; /* when the owner loses the output, if the streams are at HOLD_LIMIT */
};

/* One of a rank's. */
struct rank_stream {
    struct feed *feed;
    struct list link;
    struct sink *sink;
    int rank;
    struct byte_queue held;
    size_t finished; /* the bytes of `held` that are whole lines */
    int64_t unfinished_since;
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
    sink->owner = NULL;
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

static void stream_queue_tagged(const struct rank_stream *stream, size_t length) {
    struct sink *sink = stream->sink;
    char tag[16];
    size_t tag_length = snprintf(tag, sizeof tag, "[%d] ", stream->rank);
    if (sink->owner != stream) sink_end_line(sink);
    for (const char *line = stream->held.bytes, *end = line + length, *next; line < end; line = next) {
        next = memchr(line, '\n', end - line);
        next = next ? next + 1 : end;
        if (!sink->is_mid_line) sink_append(sink, tag, tag_length);
        sink_append(sink, line, next - line);
    }
}

static bool is_at_hold_limit(const struct sink *sink) { return sink->held_bytes >= HOLD_LIMIT; }
static bool stream_is_large(const struct rank_stream *stream) { return stream->held.length >= FEED_ROOM; }

static void stream_take(struct rank_stream *stream, int64_t now) {
    struct feed *feed = stream->feed;
    size_t length = feed->held.length;
    if (!length || (is_at_hold_limit(stream->sink) && stream_is_large(stream))) return;
    size_t lines = whole_lines(feed->held.bytes, length);
    if (lines || stream->finished == stream->held.length) stream->unfinished_since = now;
    if (lines) stream->finished = stream->held.length + lines;
    buffer_append(&stream->held, feed->held.bytes, length);
    stream->sink->held_bytes += length;
    feed_drain(feed, length);
}

/* Queues the whole lines, or else the unfinished one. */
static void stream_queue(struct rank_stream *stream, int64_t now) {
    struct sink *sink = stream->sink;
    size_t length = stream->finished ? stream->finished : stream->held.length;
    if (has_tags)
        stream_queue_tagged(stream, length);
    else
        sink_append(sink, stream->held.bytes, length);
    /* A long line keeps the output for as long as it flows; a trickle of dots does not. */
    if (sink->owner != stream || length >= PIPE_BUF) sink->owned_since = now;
    int64_t earned = sink->overflow_time + (int64_t)length * OWNER_NANOSECONDS_PER_BYTE;
    sink->overflow_time = sink->owner == stream ? min64(earned, now + OWNER_PAUSE) : now + OWNER_PAUSE;
    sink->owner = sink->is_mid_line ? stream : NULL;
    sink->last_output = now;
    sink->held_bytes -= length;
    stream->finished = 0;
    buffer_drop(&stream->held, length);
    if (!stream->held.length && stream->held.room > 4 * (size_t)FEED_ROOM) buffer_free(&stream->held);
}

/* When the first of what the stream holds may go. */
static int64_t stream_due(const struct rank_stream *stream, int64_t now) {
    const struct sink *sink = stream->sink;
    if (sink->owner == stream) return now;
    bool is_too_long = is_at_hold_limit(sink) && stream_is_large(stream);
    bool is_ready = stream->finished || feed_is_over(stream->feed) || is_too_long;
    int64_t due = is_ready ? now
                           : min64(max64(stream->unfinished_since, sink->last_output) + PROMPT_DELAY,
                                   stream->unfinished_since + WAIT_OF_PROMPTS);
    if (!sink->owner) return due;
    if (is_too_long) return sink->overflow_time;
    return max64(due, sink->owned_since + (is_ready ? WAIT_OF_LINES : WAIT_OF_PROMPTS));
}

/* Queues what may go now. Returns when the stream needs its next turn. */
static int64_t stream_offer(struct rank_stream *stream, bool is_overflowing, int64_t now) {
    stream_take(stream, now);
    while (stream->held.length) {
        int64_t due = is_overflowing && stream_is_large(stream) ? now : stream_due(stream, now);
        if (due > now) return due;
        stream_queue(stream, now);
    }
    if (stream->sink->owner == stream && feed_is_over(stream->feed)) stream->sink->owner = NULL;
    return stream->feed->held.length ? now : NEVER;
}

static void stream_refuse(struct rank_stream *stream) {
    feed_refuse(stream->feed);
    buffer_free(&stream->held);
}

static void sink_advance(struct sink *sink) {
    int64_t now = clock_now();
    bool is_full = sink->queue.length >= BACKLOG_LIMIT, was_at_limit = is_at_hold_limit(sink);
    bool waits_for_reader = is_full || sink->watch.events; /* which does not count against the owner */
    if (waits_for_reader) sink->owned_since = now;
    if (waits_for_reader || !was_at_limit) sink->overflow_time = now + OWNER_PAUSE;
    /* All large streams are then emptied at once, or the limit would be reached again with the next write. */
    bool is_overflowing = sink->owner && now >= sink->overflow_time;
    const struct rank_stream *owner = sink->owner;
    int64_t due = NEVER;
    for (struct list *link = sink->streams.next; link != &sink->streams; link = link->next) {
        struct rank_stream *stream = CONTAINER_OF(link, struct rank_stream, link);
        if (sink->is_broken) stream_refuse(stream);
        if (!is_full) due = min64(due, stream_offer(stream, is_overflowing, now));
    }
    bool was_broken = sink->is_broken;
    sink_write(&sink->watch);
    sink->watch.events = sink->queue.length ? POLLOUT : 0;
    /* Streams that were passed over get another turn if what stood in their way has changed. */
    bool has_changed = sink->owner != owner || sink->is_broken != was_broken ||
                       is_at_hold_limit(sink) != was_at_limit || (is_full && !sink->queue.length);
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
    struct rank_stream *stream = allocated(malloc(sizeof *stream));
    *stream = (struct rank_stream){
        .feed = feed, .sink = fd == STDOUT_FILENO ? &sinks[0] : error_sink, .rank = rank};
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
        for (struct list *link = sink->streams.next; link != &sink->streams; link = link->next) {
            const struct rank_stream *stream = CONTAINER_OF(link, struct rank_stream, link);
            if (stream->held.length || stream->feed->held.length) return false;
        }
    }
    return !feeds_have_writers();
}

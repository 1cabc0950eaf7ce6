#include "launcher/stdio/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/launcher.h"
#include "launcher/stdio/pattern.h"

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

/* One of the launcher's own outputs, or a file. */
struct sink {
    struct watch watch;
    struct sink *next;
    dev_t device;
    ino_t inode;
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
    struct sink *sink, *copy; /* the second gets its bytes as they come, and may be NULL */
    int rank;
    struct byte_queue held;
    size_t finished; /* the bytes of `held` that are whole lines */
    int64_t unfinished_since;
};

static const struct output_options *chosen;
static struct sink *sinks, **last_sink = &sinks, *output_sink, *error_sink;
static struct sink **files; /* two for each rank, either of which may be NULL */
static int ranks_with_files;
static const char *tag_pattern; /* NULL if lines are not tagged */
static bool is_unwanted, has_failed;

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
    static struct byte_queue tag;
    pattern_expand(tag_pattern, stream->rank, &tag);
    if (sink->owner != stream) sink_end_line(sink);
    for (const char *line = stream->held.bytes, *end = line + length, *next; line < end; line = next) {
        next = memchr(line, '\n', end - line);
        next = next ? next + 1 : end;
        if (!sink->is_mid_line) sink_append(sink, tag.bytes, tag.length);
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
    if (stream->copy) sink_append(stream->copy, feed->held.bytes, length);
    stream->sink->held_bytes += length;
    feed_drain(feed, length);
}

/* Queues the whole lines, or else the unfinished one. */
static void stream_queue(struct rank_stream *stream, int64_t now) {
    struct sink *sink = stream->sink;
    size_t length = stream->finished ? stream->finished : stream->held.length;
    if (tag_pattern)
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
    for (struct sink *sink = sinks; sink; sink = sink->next) sink_advance(sink);
}

static int sink_compare(const void *one, const void *other) {
    const struct sink *first = one, *second = other;
    if (first->device != second->device) return first->device < second->device ? -1 : 1;
    return (first->inode > second->inode) - (first->inode < second->inode);
}

/* Lines that end up in one place must go through one queue, so the sink may have another descriptor. */
static struct sink *sink_for(int fd) {
    static void *tree;
    struct stat about = {0};
    fstat(fd, &about);
    struct sink wanted = {
        .device = about.st_dev, .inode = about.st_ino, .may_block = !S_ISREG(about.st_mode)};
    struct sink **known = tfind(&wanted, &tree, sink_compare);
    if (known) return *known;
    struct sink *sink = *last_sink = allocated(malloc(sizeof *sink));
    *sink = wanted;
    last_sink = &sink->next;
    allocated(tsearch(sink, &tree, sink_compare));
    loop_add(&sink->watch, fd, sink_write);
    sink->watch.events = 0;
    list_init(&sink->streams);
    return sink;
}

static struct sink *sink_for_file(char *path) {
    for (char *slash = path; chosen->copies && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0777);
    }
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    struct sink *sink = fd < 0 ? NULL : sink_for(fd);
    if (!sink || (sink->watch.fd == fd && !sink->may_block && ftruncate(fd, 0) != 0)) {
        say("cannot write the job's output to %s: %s", path, strerror(errno));
        _exit(STATUS_USAGE);
    }
    if (sink->watch.fd != fd) close(fd);
    return sink;
}

/* All are made before the job starts, so that no rank runs in vain and no file is left from an earlier job.
 */
static void open_files(int ranks) {
    struct byte_queue path = {0};
    descriptors_reserve(0, 0, "");
    ranks_with_files = ranks;
    files = allocated(calloc(2 * (size_t)ranks, sizeof(struct sink *)));
    for (int i = 0; i < 2 * ranks; i++) {
        if (!chosen->files[i % 2] || (i % 2 && chosen->merges_stderr)) continue;
        pattern_expand(chosen->files[i % 2], i / 2, &path);
        files[i] = sink_for_file(path.bytes);
    }
    buffer_free(&path);
}

void output_setup(const struct output_options *options, const struct job_plan *plan) {
    chosen = options;
    tag_pattern =
        options->has_timestamps ? text_format("%%T %s", options->tag ? options->tag : "") : options->tag;
    pattern_setup(plan);
    output_sink = sink_for(STDOUT_FILENO);
    error_sink = sink_for(STDERR_FILENO);
    if (options->files[0] || options->files[1]) open_files(plan->shape.ranks);
}

void output_attach(struct feed *feed, int rank, int fd) {
    bool is_error = fd == STDERR_FILENO && !chosen->merges_stderr;
    struct sink *file = rank < ranks_with_files ? files[2 * rank + is_error] : NULL;
    bool is_copy = chosen->copies && !chosen->is_only_in_files;
    struct rank_stream *stream = allocated(malloc(sizeof *stream));
    *stream = (struct rank_stream){.feed = feed,
                                   .sink = file && !is_copy ? file
                                           : is_error       ? error_sink
                                                            : output_sink,
                                   .copy = is_copy ? file : NULL,
                                   .rank = rank};
    list_append(&stream->sink->streams, &stream->link);
}

void output_say(const char *text) {
    output_advance();
    queue_message(text);
}

bool output_is_unwanted(void) { return is_unwanted; }
bool output_has_failed(void) { return has_failed; }

bool output_is_delivered(void) {
    for (const struct sink *sink = sinks; sink; sink = sink->next) {
        if (sink->queue.length) return false;
        for (struct list *link = sink->streams.next; link != &sink->streams; link = link->next) {
            const struct rank_stream *stream = CONTAINER_OF(link, struct rank_stream, link);
            if (stream->held.length || stream->feed->held.length) return false;
        }
    }
    return !feeds_have_writers();
}

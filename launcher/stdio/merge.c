#include "launcher/stdio/merge.h"

#include <unistd.h>

#include "launcher/stdio/output.h"

/* How long output waits for the other replicas, when one replica's feed is full or its unfinished line
 * differs. The wait has a limit, since the others may themselves be waiting for that replica. */
#define LONGEST_WAIT (2 * SECOND)

enum replica_state { REPLICA_RUNNING, REPLICA_ENDED, REPLICA_DEAD };

struct output_position {
    int64_t line, column;
};

struct replica_output {
    struct feed *feed;               /* NULL until the replica has written or closed something */
    struct output_position position; /* of the first byte in the feed */
};

struct merge {
    struct feed merged;
    struct merge *next;
    int rank;
    struct output_position shown;
    int64_t stuck_since; /* 0 unless some replica is held up by the others */
    bool is_unwanted;
    struct replica_output copies[];
};

static struct job_shape shape;
static struct merge **by_stream, *merges;
static uint8_t *replica_states; /* by process */
static struct watch timer;
static bool is_hurried;
static const char *warning;

static enum replica_state replica_state_of(const struct merge *merge, int replica) {
    return replica_states[replica * shape.ranks + merge->rank];
}

static void position_pass(struct output_position *position, const char *bytes, size_t length) {
    const char *end = bytes + length;
    for (const char *newline; (newline = memchr(bytes, '\n', end - bytes)); bytes = newline + 1)
        *position = (struct output_position){position->line + 1, 0};
    position->column += end - bytes;
}

/* The bytes before the first newline, or all of them. */
static size_t line_length(const struct byte_queue *held) {
    const char *newline = memchr(held->bytes, '\n', held->length);
    return newline ? (size_t)(newline - held->bytes) : held->length;
}

/* Drops what has been shown. Whatever is left in the feed comes next. */
static void copy_catch_up(struct replica_output *copy, struct output_position shown) {
    struct byte_queue rest = copy->feed->held;
    while (rest.length) {
        bool is_earlier_line = copy->position.line < shown.line;
        int64_t wanted = is_earlier_line ? INT64_MAX : shown.column - copy->position.column;
        int64_t length = min64(wanted, (int64_t)line_length(&rest));
        length += is_earlier_line && (size_t)length < rest.length;
        if (length <= 0) break;
        position_pass(&copy->position, rest.bytes, length);
        rest.bytes += length;
        rest.length -= length;
    }
    feed_drain(copy->feed, copy->feed->held.length - rest.length);
}

/* A summary of what the live replicas have written and is not shown yet. */
struct next_output {
    const struct feed *first; /* that has anything */
    size_t agreed;            /* the bytes that all which have anything start with */
    bool has_silent, has_full, has_unfinished_line, has_ended, is_open;
};

static size_t common_length(const char *one, const char *other, size_t most) {
    size_t length = memcmp(one, other, most) == 0 ? most : 0;
    while (length < most && one[length] == other[length]) length++;
    return length;
}

static struct next_output merge_poll(struct merge *merge) {
    struct next_output poll = {0};
    for (int replica = 0; replica < shape.replicas; replica++) {
        struct replica_output *copy = &merge->copies[replica];
        struct feed *feed = copy->feed;
        enum replica_state state = replica_state_of(merge, replica);
        if (feed && merge->is_unwanted) feed_refuse(feed);
        if (feed && state == REPLICA_DEAD) feed_drain(feed, feed->held.length);
        if (state == REPLICA_DEAD) continue;
        if (feed) copy_catch_up(copy, merge->shown);
        poll.is_open |= !feed || !feed_is_over(feed);
        if (!feed || !feed->held.length) {
            /* A pipe that closes may be the first sign of a death. */
            bool has_ended = feed && !feed->is_open && state == REPLICA_ENDED;
            poll.has_ended |= has_ended;
            poll.has_silent |= !has_ended;
            continue;
        }
        const struct byte_queue *held = &feed->held;
        poll.agreed = poll.first ? common_length(poll.first->held.bytes, held->bytes,
                                                 min64((int64_t)poll.agreed, (int64_t)held->length))
                                 : held->length;
        if (!poll.first) poll.first = feed;
        poll.has_full |= feed_is_full(feed);
        poll.has_unfinished_line |=
            line_length(held) == held->length && (feed->is_open || state != REPLICA_ENDED);
    }
    return poll;
}

static void warn_of_difference(const struct merge *merge) {
    static bool has_warned;
    if (has_warned || is_hurried) return;
    has_warned = true;
    warning =
        text_format("warning: the replicas of rank %d have written different output, of which one version "
                    "is shown\n  that is harmless for process ids or addresses; otherwise the program is not "
                    "deterministic",
                    merge->rank);
}

/* How many bytes of `poll->first` may be shown now. */
static size_t merge_decide(struct merge *merge, const struct next_output *poll) {
    bool differs = !poll->agreed || poll->has_ended;
    bool must_wait = poll->has_silent || (!poll->agreed && poll->has_unfinished_line);
    if (must_wait && !is_hurried) {
        if (!poll->has_full && poll->has_silent) return 0;
        if (!merge->stuck_since) merge->stuck_since = clock_now();
        int64_t due = merge->stuck_since + (poll->has_full && !poll->has_silent ? 0 : LONGEST_WAIT);
        if (due > clock_now()) {
            timer.deadline = min64(timer.deadline, due);
            return 0;
        }
    } else {
        merge->stuck_since = 0;
    }
    if (differs) warn_of_difference(merge);
    const struct byte_queue *held = &poll->first->held;
    return poll->agreed ? poll->agreed : (size_t)min64((int64_t)line_length(held) + 1, (int64_t)held->length);
}

static void merge_move(struct merge *merge) {
    for (;;) {
        struct next_output poll = merge_poll(merge);
        merge->merged.is_open &= poll.is_open;
        if (!poll.first || feed_is_full(&merge->merged)) return;
        size_t length =
            min64((int64_t)merge_decide(merge, &poll), FEED_ROOM - (int64_t)merge->merged.held.length);
        if (!length) return;
        feed_fill(&merge->merged, poll.first->held.bytes, length);
        position_pass(&merge->shown, poll.first->held.bytes, length);
    }
}

const char *merge_advance(void) {
    warning = NULL;
    timer.deadline = NEVER;
    for (struct merge *merge = merges; merge; merge = merge->next) merge_move(merge);
    return warning;
}

bool merge_is_delivered(void) {
    for (struct merge *merge = merges; merge; merge = merge->next)
        if (merge_poll(merge).first) return false;
    return true;
}

static void merged_was_drained(struct feed *feed, int length) {
    CONTAINER_OF(feed, struct merge, merged)->is_unwanted |= length == FEED_UNWANTED;
    timer.deadline = 0;
}

void merge_attach(struct feed *feed, int number, int fd) {
    int rank = number % shape.ranks;
    struct merge **place = &by_stream[2 * rank + (fd == STDERR_FILENO)], *merge = *place;
    if (!merge) {
        merge = *place = allocated(calloc(1, sizeof *merge + shape.replicas * sizeof(struct replica_output)));
        merge->merged = (struct feed){.is_open = true, .drained = merged_was_drained};
        merge->rank = rank;
        merge->next = merges;
        merges = merge;
        output_attach(&merge->merged, rank, fd);
    }
    merge->copies[number / shape.ranks].feed = feed;
}

void merge_note_death(int number) { replica_states[number] = REPLICA_DEAD; }
void merge_note_end(int number) { replica_states[number] = REPLICA_ENDED; }
void merge_hurry(void) { is_hurried = true; }

void merge_setup(const struct job_shape *given) {
    shape = *given;
    by_stream = allocated(calloc(2 * (size_t)shape.ranks, sizeof(struct merge *)));
    replica_states = allocated(calloc(shape_processes(&shape), sizeof *replica_states));
    loop_add(&timer, -1, loop_wake);
}

#include "feed.h"

#include <fcntl.h>
#include <unistd.h>

struct piped_feed {
    struct feed feed;
    struct watch watch;
    struct piped_feed *next;
};

static struct piped_feed *pipes;
static int open_pipes;
static bool is_finishing;

static void pipe_close(struct piped_feed *piped) {
    open_pipes -= piped->feed.is_open;
    piped->feed.is_open = false;
    watch_close(&piped->watch);
}

static void pipe_listen(struct piped_feed *piped) {
    bool can_read = piped->feed.is_open && !feed_is_full(&piped->feed);
    piped->watch.events = can_read ? POLLIN : 0;
    piped->watch.deadline = can_read && is_finishing ? 0 : NEVER;
}

static void pipe_read(struct watch *watch) {
    struct piped_feed *piped = CONTAINER_OF(watch, struct piped_feed, watch);
    struct feed *feed = &piped->feed;
    if (!feed->is_open || feed_is_full(feed)) return;
    if (!feed->held.length) feed->held_since = clock_now();
    int64_t length = buffer_read(&feed->held, watch->fd, FEED_ROOM - feed->held.length);
    if (length == 0 || (length < 0 && is_finishing)) pipe_close(piped);
    pipe_listen(piped);
}

static void pipe_drained(struct feed *feed, int length) {
    struct piped_feed *piped = CONTAINER_OF(feed, struct piped_feed, feed);
    if (length == FEED_UNWANTED) pipe_close(piped);
    pipe_listen(piped);
}

struct feed *feed_open_pipe(int *writing_fd) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return NULL;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    struct piped_feed *piped = allocated(malloc(sizeof *piped));
    *piped = (struct piped_feed){.feed = {.is_open = true, .drained = pipe_drained}, .next = pipes};
    pipes = piped;
    loop_add(&piped->watch, ends[0], pipe_read);
    open_pipes++;
    *writing_fd = ends[1];
    return &piped->feed;
}

void feed_fill(struct feed *feed, const void *bytes, size_t length) {
    if (!feed->held.length) feed->held_since = clock_now();
    buffer_append(&feed->held, bytes, length);
}

void feed_drain(struct feed *feed, size_t length) {
    if (!length) return;
    buffer_drop(&feed->held, length);
    feed->held_since = clock_now();
    feed->drained(feed, (int)length);
}

void feed_refuse(struct feed *feed) {
    buffer_free(&feed->held);
    if (feed->is_open) feed->drained(feed, FEED_UNWANTED);
    feed->is_open = false;
}

void feeds_catch_up(void) {
    /* The second read finds the end of a dead rank's pipe, which frees its unfinished line. */
    for (struct piped_feed *piped = pipes; piped; piped = piped->next)
        for (int reads = 0; reads < 2; reads++) pipe_read(&piped->watch);
}

void feeds_finish(void) {
    is_finishing = true;
    for (struct piped_feed *piped = pipes; piped; piped = piped->next) pipe_listen(piped);
}

bool feeds_have_writers(void) { return open_pipes > 0; }

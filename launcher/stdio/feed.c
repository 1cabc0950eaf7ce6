#include "launcher/stdio/feed.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdnoreturn.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/text.h"

struct piped_feed {
    struct feed feed;
    struct watch watch;
    struct piped_feed *next;
    int left; /* once finishing: the bytes that are still to be taken */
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
    /* The descriptor stays open, for feeds_discard_the_rest. */
    if (is_finishing && piped->left <= 0) {
        open_pipes -= piped->feed.is_open;
        piped->feed.is_open = false;
    }
    bool can_read = piped->feed.is_open && !feed_is_full(&piped->feed);
    piped->watch.events = can_read ? POLLIN : 0;
}

static void pipe_read(struct watch *watch) {
    struct piped_feed *piped = CONTAINER_OF(watch, struct piped_feed, watch);
    struct feed *feed = &piped->feed;
    if (!feed->is_open || feed_is_full(feed)) return;
    int64_t length = buffer_read(&feed->held, watch->fd, FEED_ROOM - feed->held.length);
    if (length == 0) pipe_close(piped);
    if (is_finishing) piped->left = length > 0 ? piped->left - (int)length : 0;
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
    buffer_append(&feed->held, bytes, length);
}

void feed_drain(struct feed *feed, size_t length) {
    if (!length) return;
    buffer_drop(&feed->held, length);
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
    for (struct piped_feed *piped = pipes; piped; piped = piped->next) {
        if (piped->feed.is_open) ioctl(piped->watch.fd, FIONREAD, &piped->left);
        pipe_listen(piped);
    }
}

static void close_all_but(const struct pollfd *held, int count) {
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors) _exit(EXIT_FAILURE);
    for (const struct dirent *entry; (entry = readdir(descriptors));) {
        int fd = text_number(entry->d_name), i = 0;
        while (i < count && held[i].fd != fd) i++;
        if (i == count && fd != dirfd(descriptors)) close(fd);
    }
    closedir(descriptors);
}

static noreturn void discard_until_closed(struct pollfd *held, int count) {
    sigset_t none;
    sigemptyset(&none);
    setsid();
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_NAME, "weft-discard");
    if (chdir("/") != 0) _exit(EXIT_FAILURE);
    close_all_but(held, count);
    for (int open_count = count; open_count > 0 && poll(held, count, -1) != 0;)
        for (int i = 0; i < count; i++) {
            char bytes[16 * KIB];
            if (!held[i].revents || read(held[i].fd, bytes, sizeof bytes) != 0) continue;
            held[i].fd = -1;
            open_count--;
        }
    _exit(0);
}

void feeds_discard_the_rest(void) {
    struct pollfd *held = NULL;
    int count = 0, started[2];
    for (const struct piped_feed *piped = pipes; piped; piped = piped->next) {
        struct pollfd end = {.fd = piped->watch.fd, .events = POLLIN};
        if (end.fd < 0 || (poll(&end, 1, 0) > 0 && end.revents & POLLHUP)) continue;
        held = allocated(array_extend(held, count, sizeof *held));
        held[count++] = end;
    }
    if (count && pipe(started) == 0) {
        if (fork() == 0) discard_until_closed(held, count);
        /* The pipe ends once the child has left this session, in which it would be swept. */
        close(started[1]);
        poll(&(struct pollfd){.fd = started[0]}, 1, -1);
    }
    free(held);
}

bool feeds_have_writers(void) { return open_pipes > 0; }

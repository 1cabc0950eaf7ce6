#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "launcher/launcher.h"

static struct list watches = LIST_EMPTY(watches);
static size_t watch_count;

void loop_add(struct watch *watch, int fd, void (*handle)(struct watch *watch)) {
    *watch = (struct watch){.fd = fd, .events = POLLIN, .deadline = NEVER, .handle = handle};
    list_append(&watches, &watch->link);
    watch_count++;
}

void watch_close(struct watch *watch) {
    if (watch->fd >= 0) close(watch->fd);
    watch->fd = -1;
}

static int milliseconds_until(int64_t deadline) {
    if (deadline == NEVER) return -1;
    return (int)min64(INT_MAX, max64(0, deadline - clock_now() + MILLISECOND - 1) / MILLISECOND);
}

void loop_wake(struct watch *unused) {}

static void loop_turn(void) {
    static struct pollfd *polled;
    size_t count = watch_count;
    polled = allocated(reallocarray(polled, count, sizeof *polled));

    int64_t deadline = NEVER;
    struct list *link = watches.next;
    for (size_t i = 0; i < count; i++, link = link->next) {
        const struct watch *watch = CONTAINER_OF(link, struct watch, link);
        polled[i] = (struct pollfd){.fd = watch->events ? watch->fd : -1, .events = watch->events};
        deadline = min64(deadline, watch->deadline);
    }
    if (poll(polled, count, milliseconds_until(deadline)) < 0 && errno != EINTR) {
        say("mpiexec cannot wait for the ranks: %s", strerror(errno));
        guard_sweep();
        _exit(STATUS_FAILURE);
    }

    int64_t now = clock_now();
    link = watches.next;
    for (size_t i = 0; i < count; i++, link = link->next) {
        struct watch *watch = CONTAINER_OF(link, struct watch, link);
        bool is_due = watch->deadline <= now;
        if (is_due) watch->deadline = NEVER;
        if (is_due || (polled[i].revents && watch->fd >= 0)) watch->handle(watch);
    }
}

void loop_run_while(bool (*condition)(void), void (*advance)(void)) {
    for (advance(); condition(); advance()) loop_turn();
}

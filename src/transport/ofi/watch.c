/* The thread that drives the provider while the program does not.
 *
 * While the program polls, the thread only stands by: waiting on the provider's descriptor would wake it for
 * every message. Otherwise it blocks there, and rings this process's doorbell when anything has happened. Not
 * every provider has a descriptor, and some have timers that it does not show, so the wait is also timed: the
 * longer nothing has happened, the longer it is.
 *
 * The descriptor is watched for changes, not for its state: that of the net provider stays readable for good
 * after the first completion, whatever fi_trywait says. */
#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/sync/thread.h"
#include "object/object.h"
#include "transport/ofi/state.h"

enum {
    STANDBY = 4 * MILLISECOND,
    TIME_TO_STEER = MILLISECOND, /* for a program that is asleep to wake */
    SHORTEST_NAP = 500 * MICROSECOND,
    SHORTEST_BLIND_NAP = 50 * MICROSECOND,
    LONGEST_BLIND_NAP = 10 * MILLISECOND,
};

static struct {
    pthread_t thread;
    int nudges;  /* an eventfd */
    int changes; /* an epoll set with the provider's descriptor, if it has one */
    int64_t last_change;
    bool is_running;
    atomic_bool must_stop, is_standing_by, is_deep_asleep;
} watch;

static void nudge(void) { eventfd_write(watch.nudges, 1); }

void watch_take_over(void) {
    if (watch.is_standing_by && atomic_exchange(&watch.is_standing_by, false)) nudge();
}

void watch_hurry(void) {
    if (watch.is_deep_asleep && atomic_exchange(&watch.is_deep_asleep, false)) nudge();
}

static void nap(bool heeds_provider, int64_t nanoseconds) {
    struct pollfd watched[] = {{.fd = watch.nudges, .events = POLLIN},
                               {.fd = watch.changes, .events = POLLIN}};
    eventfd_t count;
    ppoll(watched, heeds_provider ? 2 : 1, &(struct timespec){.tv_nsec = nanoseconds}, NULL);
    if (watched[0].revents) eventfd_read(watch.nudges, &count);
    if (watched[1].revents && epoll_wait(watch.changes, &(struct epoll_event){0}, 1, 0) > 0)
        watch.last_change = clock_now();
    watch.is_standing_by = false;
    watch.is_deep_asleep = false;
}

/* The program announces its sleep and then looks at the flag, so one of the two sees the other. */
static bool may_stand_by(int64_t now) {
    watch.is_standing_by = true;
    if (now - net.last_own_poll < STANDBY && !doorbell_is_awaited(waiting.doorbell)) return true;
    watch.is_standing_by = false;
    return false;
}

/* Needs the lock. Returns the nap's length, which is 0 if the provider must be driven again first. */
static int64_t plan_nap(int64_t now) {
    struct fid *queue = &net.endpoint.completions->fid;
    int verdict = net.endpoint.wait_fd < 0 ? -FI_ENOSYS : fi_trywait(net.endpoint.fabric, &queue, 1);
    int64_t quiet = now - max64(net.last_traffic, watch.last_change);
    if (verdict == 0 && list_is_empty(&net.stalled) && !net.adrift)
        return min64(max64(2 * quiet, SHORTEST_NAP), health_period());
    if (verdict == -FI_EAGAIN && quiet < SHORTEST_BLIND_NAP) return 0;
    return min64(max64(quiet / 4, SHORTEST_BLIND_NAP), LONGEST_BLIND_NAP);
}

static void stand_in(int64_t now) {
    net_lock();
    bool progressed = incoming_drive(now);
    /* Until towed data has a place, nothing behind it may get through. */
    if (net.adrift && now - net.adrift_since >= TIME_TO_STEER) {
        shipments_moor_all();
        progressed = true;
    }
    int64_t length = progressed ? 0 : plan_nap(now);
    watch.is_deep_asleep = length > MILLISECOND;
    net_unlock();
    /* A sleeper's last look takes the lock too, so it either sees what has happened or is seen here. */
    if (progressed) wait_wake_threads();
    if (length) nap(true, length);
}

static void *keep_watch(void *unused) {
    cpu_ask_short_slices();
    for (int64_t last_check = clock_now(); !watch.must_stop;) {
        int64_t now = clock_now();
        if (now - last_check >= health_period()) {
            net_lock();
            health_check(now - last_check);
            net_unlock();
            last_check = now;
        }
        if (may_stand_by(now))
            nap(false, STANDBY);
        else
            stand_in(now);
    }
    return NULL;
}

static void close_descriptors(void) {
    if (watch.nudges >= 0) close(watch.nudges);
    if (watch.changes >= 0) close(watch.changes);
}

int watch_start(void) {
    watch.nudges = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    watch.changes = epoll_create1(EPOLL_CLOEXEC);
    int problem = watch.nudges < 0 || watch.changes < 0 ? errno : 0;
    struct epoll_event any_change = {.events = EPOLLIN | EPOLLET};
    if (epoll_ctl(watch.changes, EPOLL_CTL_ADD, net.endpoint.wait_fd, &any_change) != 0)
        net.endpoint.wait_fd = -1;
    if (!problem) problem = thread_start(&watch.thread, "weft-network", keep_watch, NULL);
    if (problem) close_descriptors();
    if (problem)
        return fail(MPI_ERR_OTHER, "cannot start the thread that watches the network: %s", strerror(problem));
    watch.is_running = true;
    return MPI_SUCCESS;
}

void watch_stop(void) {
    if (!watch.is_running) return;
    watch.must_stop = true;
    nudge();
    pthread_join(watch.thread, NULL);
    close_descriptors();
    watch.is_running = false;
    watch.must_stop = false;
}

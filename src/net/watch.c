/* The thread that drives the provider while the program does not.
 *
 * While the program polls, the thread only stands by: waiting on the provider's descriptor would wake it for
 * every message. Otherwise it blocks there, and rings this process's bell when anything has happened. Not
 * every provider has a descriptor, and some have timers that it does not show, so the wait is also timed: the
 * longer nothing has happened, the longer it is. */
#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "net/state.h"
#include "object/object.h"

enum {
    STANDBY = 4 * MILLISECOND,
    TIME_TO_STEER = MILLISECOND, /* for a program that is asleep to wake */
    SHORTEST_NAP = 50 * MICROSECOND,
    LONGEST_BLIND_NAP = 10 * MILLISECOND,
};

static struct {
    pthread_t thread;
    int nudges; /* an eventfd */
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

static void nap(int fd, int64_t nanoseconds) {
    struct pollfd watched[] = {{.fd = watch.nudges, .events = POLLIN}, {.fd = fd, .events = POLLIN}};
    eventfd_t count;
    if (ppoll(watched, LENGTH(watched), &(struct timespec){.tv_nsec = nanoseconds}, NULL) > 0 &&
        watched[0].revents)
        eventfd_read(watch.nudges, &count);
    watch.is_standing_by = false;
    watch.is_deep_asleep = false;
}

/* The program announces its sleep and then looks at the flag, so one of the two sees the other. */
static bool may_stand_by(int64_t now) {
    watch.is_standing_by = true;
    if (now - net.last_own_poll < STANDBY && !bell_is_awaited(waiting.bell)) return true;
    watch.is_standing_by = false;
    return false;
}

/* Drives the provider once. Returns how long to wait before the next time, and on what. */
static int64_t drive(int64_t now, int *fd) {
    struct endpoint *endpoint = &net.endpoint;
    struct fid *queue = &endpoint->completions->fid;
    net_lock();
    bool progressed = incoming_drive(now);
    /* Until towed data has a place, nothing behind it may get through. */
    if (net.adrift && now - net.adrift_since >= TIME_TO_STEER) shipments_moor_all();
    int verdict = progressed              ? -FI_EAGAIN
                  : endpoint->wait_fd < 0 ? -FI_ENOSYS
                                          : fi_trywait(endpoint->fabric, &queue, 1);
    *fd = verdict == 0 ? endpoint->wait_fd : -1;
    int64_t longest = verdict == 0 && list_is_empty(&net.stalled) ? HEALTH_PERIOD : LONGEST_BLIND_NAP;
    int64_t quiet = now - net.last_traffic, length = min64(max64(quiet / 4, SHORTEST_NAP), longest);
    watch.is_deep_asleep = length > MILLISECOND;
    net_unlock();
    if (progressed) {
        atomic_thread_fence(memory_order_seq_cst);
        wait_wake_threads();
    }
    return progressed ? 0 : verdict == -FI_EAGAIN ? min64(length, MILLISECOND) : length;
}

static void *keep_watch(void *unused) {
    for (int64_t last_check = clock_now(); !watch.must_stop;) {
        int64_t now = clock_now();
        if (now - last_check >= HEALTH_PERIOD) {
            net_lock();
            health_check(now - last_check);
            net_unlock();
            last_check = now;
        }
        int fd = -1;
        int64_t length = may_stand_by(now) ? STANDBY : drive(now, &fd);
        if (length) nap(fd, length);
    }
    return NULL;
}

int watch_start(void) {
    watch.nudges = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int problem = watch.nudges < 0 ? errno : 0;
    if (!problem && (problem = pthread_create(&watch.thread, NULL, keep_watch, NULL))) close(watch.nudges);
    if (problem)
        return fail(MPI_ERR_OTHER, "cannot start the thread that watches the network: %s", strerror(problem));
    pthread_setname_np(watch.thread, "weft-network");
    watch.is_running = true;
    return MPI_SUCCESS;
}

void watch_stop(void) {
    if (!watch.is_running) return;
    watch.must_stop = true;
    nudge();
    pthread_join(watch.thread, NULL);
    close(watch.nudges);
    watch.is_running = false;
    watch.must_stop = false;
}

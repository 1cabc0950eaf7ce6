#include "dynamic/monitor.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/progress_thread.h"
#include "dynamic/jobs.h"
#include "object/object.h"

enum { CHECK_PERIOD_NS = 100 * MILLISECOND };

/* What an event's number means, unless it is the listener of a handout. */
enum { EVENT_ALARM = -1 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int events = -1;
static struct list handouts = LIST_EMPTY(handouts);

void monitor_lock(void) { pthread_mutex_lock(&mutex); }
void monitor_unlock(void) { pthread_mutex_unlock(&mutex); }

static struct handout *handout_of(struct list *link) { return CONTAINER_OF(link, struct handout, link); }

static bool watch(int fd, uint32_t wanted, int meaning) {
    return epoll_ctl(events, EPOLL_CTL_ADD, fd, &(struct epoll_event){wanted, {.u64 = (uint32_t)meaning}}) ==
           0;
}

static void unwatch_and_close(int fd) {
    epoll_ctl(events, EPOLL_CTL_DEL, fd, &(struct epoll_event){0});
    close(fd);
}

/* ---- In the progress thread ---- */

/* Returns false if it should be tried again only after a pause, as when descriptors have run out. */
static bool serve(int listener) {
    for (struct list *link = handouts.next; link != &handouts; link = link->next) {
        const struct handout *handout = handout_of(link);
        if (handout->listener != listener) continue;
        int fd = socket_accept(listener);
        if (fd < 0) return errno == EAGAIN || errno == EACCES;
        socket_hand_over(fd, handout->data, handout->bytes, handout->file);
        close(fd);
    }
    return true;
}

static int64_t keep_watch(int *fd) {
    static int64_t next_check;
    struct epoll_event event;
    int meaning = epoll_wait(events, &event, 1, 0) == 1 ? (int)event.data.u64 : INT32_MIN;
    if (meaning == EVENT_ALARM) doorbell_wake_program(waiting.doorbell);
    monitor_lock();
    if (meaning < 0 || serve(meaning)) *fd = events;
    if (clock_now() >= next_check) {
        next_check = clock_now() + CHECK_PERIOD_NS / 2;
        jobs_check_alive();
    }
    monitor_unlock();
    return CHECK_PERIOD_NS;
}

static struct service service = {keep_watch, .has_descriptor = true};

static void close_events(void) {
    close(events);
    events = -1;
}

int monitor_start(void) {
    if (events >= 0) return MPI_SUCCESS;
    if ((events = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return fail(MPI_ERR_OTHER, "cannot watch other jobs: %s", strerror(errno));
    int error = progress_thread_add(&service);
    if (error) close_events();
    return error;
}

void monitor_stop(void) {
    if (events < 0) return;
    progress_thread_remove(&service);
    while (!list_is_empty(&handouts)) handout_withdraw(&handout_of(handouts.next)->address);
    close_events();
}

/* ---- Alarms ---- */

/* With a copy of the descriptor, several threads can wait for one socket, and another can close it. */
int monitor_set_alarm(int fd, short wanted) {
    int copy = events < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
    uint32_t mask = EPOLLONESHOT | (wanted & POLLIN ? EPOLLIN : 0) | (wanted & POLLOUT ? EPOLLOUT : 0);
    if (copy >= 0) watch(copy, mask, EVENT_ALARM);
    return copy;
}

void monitor_clear_alarm(int alarm) { unwatch_and_close(alarm); }

/* ---- Handouts. Only the holder of the main lock changes the list, so it reads it freely. ---- */

int handout_offer(const struct address *address, const void *data, size_t bytes, int file) {
    struct handout *handout = malloc(sizeof *handout + bytes);
    if (!handout) return ENOMEM;
    *handout = (struct handout){
        .address = *address, .listener = socket_listen(address), .file = file, .bytes = bytes};
    if (handout->listener < 0 || !watch(handout->listener, EPOLLIN, handout->listener)) {
        int cause = errno;
        if (handout->listener >= 0) close(handout->listener);
        free(handout);
        return cause;
    }
    memcpy(handout->data, data, bytes);
    monitor_lock();
    list_append(&handouts, &handout->link);
    monitor_unlock();
    return 0;
}

const struct handout *handout_find_data(const void *data, size_t bytes) {
    for (struct list *link = handouts.next; link != &handouts; link = link->next)
        if (handout_of(link)->bytes == bytes && memcmp(handout_of(link)->data, data, bytes) == 0)
            return handout_of(link);
    return NULL;
}

static struct handout *handout_find(const struct address *address) {
    for (struct list *link = handouts.next; link != &handouts; link = link->next)
        if (strcmp(handout_of(link)->address.text, address->text) == 0) return handout_of(link);
    return NULL;
}

void handout_withdraw(const struct address *address) {
    struct handout *handout = handout_find(address);
    if (!handout) return;
    monitor_lock();
    list_remove(&handout->link);
    /* A child of fork() may hold the socket too, and must not leave callers waiting. */
    shutdown(handout->listener, SHUT_RDWR);
    unwatch_and_close(handout->listener);
    monitor_unlock();
    free(handout);
}

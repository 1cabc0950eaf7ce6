#include "core/progress_thread.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/sync/futex.h"
#include "base/sync/thread.h"
#include "object/object.h"

enum {
    SHORTEST_NS = 500 * MICROSECOND,
    LONGEST_NAP_NS = 4 * MILLISECOND,
    LONGEST_SLEEP_NS = 250 * MILLISECOND,
    SWEEPS_PER_TURN = 16,
    MOST_SERVICES = 4,
};

static struct {
    pthread_t thread;
    bool is_running;
    atomic_bool must_stop;
    atomic_int holds;
    atomic_int socket;

    pthread_mutex_t mutex; /* held while services run, and to change their list */
    struct list services;

    /* The thread's own. */
    int64_t nap, sleep;
    bool had_company;
} own = {.socket = -1, .mutex = PTHREAD_MUTEX_INITIALIZER, .services = LIST_EMPTY(own.services)};

/* ---- The thread ---- */

static int64_t earlier(int64_t one, int64_t other) {
    return one == SERVICE_NO_LIMIT ? other : other == SERVICE_NO_LIMIT ? one : min64(one, other);
}

static int64_t run_services(struct pollfd *watched) {
    int64_t limit = SERVICE_NO_LIMIT;
    pthread_mutex_lock(&own.mutex);
    for (struct list *link = own.services.next; link != &own.services; link = link->next, watched++)
        limit = earlier(limit, CONTAINER_OF(link, struct service, link)->run(&watched->fd));
    pthread_mutex_unlock(&own.mutex);
    return limit;
}

/* Sweeps until nothing happens, and arms the doorbell before the last sweep. Returns whether it got that far.
 */
static bool sweep_until_idle(void) {
    bool is_armed = false;
    for (int sweep = 0; sweep < SWEEPS_PER_TURN && !lock_is_wanted(MAIN_LOCK); sweep++) {
        if (progress_sweep_in_background()) {
            is_armed = false;
            own.sleep = SHORTEST_NS;
        } else if (is_armed) {
            return true;
        } else {
            atomic_fetch_or(&waiting.doorbell->state, DOORBELL_PROGRESS_THREAD);
            is_armed = true;
        }
    }
    return false;
}

/* While the program makes progress by itself, the thread only naps, and touches neither the lock nor the
 * doorbell. A thread of the program's that was asleep too has been woken by the same ring, and gets the first
 * chance. */
static int64_t stand_in(void) {
    bool may_enter = !own.had_company && vci_has_stood_still(MAIN_VCI, SHORTEST_NS);
    own.had_company = false;
    if (!may_enter || !lock_try_acquire(MAIN_LOCK, (struct call){.name = "background progress"}))
        return own.nap = min64(own.nap + SHORTEST_NS / 4, LONGEST_NAP_NS);
    bool is_idle = sweep_until_idle(), must_give_way = lock_is_wanted(MAIN_LOCK);
    own.had_company = is_idle && wait_resting_threads > 0;
    lock_release(MAIN_LOCK);
    own.nap = SHORTEST_NS;
    if (!is_idle) return must_give_way ? SHORTEST_NS : 0;
    return own.sleep = min64(2 * own.sleep, LONGEST_SLEEP_NS);
}

/* `watched` has room for the socket after the services' descriptors. */
static void sleep_until_summoned(uint32_t summonses, struct pollfd *watched, int64_t limit) {
    struct doorbell *doorbell = waiting.doorbell;
    if (!doorbell->socket_number) {
        futex_sleep(&doorbell->summonses, summonses, limit);
        return;
    }
    if (doorbell->summonses != summonses) return;
    limit = earlier(limit, LONGEST_SLEEP_NS);
    watched[MOST_SERVICES].fd = own.socket;
    ppoll(watched, MOST_SERVICES + 1, &(struct timespec){.tv_nsec = limit}, NULL);
    char byte;
    if (watched[MOST_SERVICES].revents) recv(own.socket, &byte, 1, 0);
}

static void *run(void *unused) {
    cpu_ask_short_slices();
    locks_note_own_thread(thread_self());
    own.nap = own.sleep = SHORTEST_NS;
    for (;;) {
        uint32_t summonses = waiting.doorbell->summonses;
        struct pollfd watched[MOST_SERVICES + 1];
        for (size_t i = 0; i < LENGTH(watched); i++) watched[i] = (struct pollfd){.fd = -1, .events = POLLIN};
        if (own.must_stop) return NULL;
        int64_t limit = run_services(watched);
        if (own.holds > 0) limit = earlier(limit, stand_in());
        if (limit != 0) sleep_until_summoned(summonses, watched, limit);
    }
}

/* ---- Its users ---- */

static int start(void) {
    ASSERT(lock_is_held(MAIN_LOCK));
    int cause = own.is_running ? 0 : thread_start(&own.thread, "weft-progress", run, NULL);
    if (cause)
        return fail(MPI_ERR_OTHER,
                    "cannot start weft-progress, the thread that serves other ranks: %s; raise the limit on "
                    "processes (ulimit -u)",
                    strerror(cause));
    if (!own.is_running) LOG(LOG_VCI, "the progress thread has started");
    own.is_running = true;
    return MPI_SUCCESS;
}

int progress_thread_add(struct service *service) {
    if (service->has_descriptor) own.socket = doorbell_open_socket(waiting.doorbell);
    if (service->has_descriptor && own.socket < 0)
        return fail(MPI_ERR_OTHER, "cannot open the socket that wakes the progress thread: %s",
                    strerror(errno));
    TRY(start());
    pthread_mutex_lock(&own.mutex);
    list_append(&own.services, &service->link);
    ASSERT(list_length(&own.services) <= MOST_SERVICES);
    pthread_mutex_unlock(&own.mutex);
    doorbell_summon(waiting.doorbell);
    return MPI_SUCCESS;
}

void progress_thread_remove(struct service *service) {
    pthread_mutex_lock(&own.mutex);
    list_remove(&service->link);
    pthread_mutex_unlock(&own.mutex);
    doorbell_summon(waiting.doorbell); /* so that it lets go of the service's descriptor */
}

int progress_thread_hold(void) {
    TRY(start());
    if (own.holds++ == 0) doorbell_summon(waiting.doorbell);
    return MPI_SUCCESS;
}

void progress_thread_release(void) { own.holds--; }

void progress_thread_rest(void) {
    if (!own.is_running || !list_is_empty(&own.services)) return;
    own.must_stop = true;
    doorbell_summon(waiting.doorbell);
    pthread_join(own.thread, NULL);
    doorbell_close_socket(waiting.doorbell);
    locks_note_own_thread(NULL);
    own.is_running = false;
    own.must_stop = false;
}

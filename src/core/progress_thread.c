#include "core/progress_thread.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#else
#define __libc_single_threaded false
#endif

#include "base/sync/futex.h"
#include "base/sync/thread.h"
#include "core/summons.h"
#include "object/object.h"

enum {
    SHORTEST_NS = 500 * MICROSECOND,
    LONGEST_NAP_NS = 4 * MILLISECOND,
    LONGEST_SLEEP_NS = 250 * MILLISECOND,
    LONGEST_TURN_NS = MILLISECOND,
    LINGERING_NS = 20 * MICROSECOND, /* about what it costs to sleep and be woken */
    MOST_SERVICES = 4,
};

static struct {
    pthread_t thread;
    bool is_running;
    atomic_bool must_stop, is_on_call;
    atomic_int holds;
    atomic_int socket;

    pthread_mutex_t mutex; /* held while services run, and to change their list */
    struct list services;

    /* The thread's own. */
    int64_t nap, sleep;
    bool had_company;
    unsigned adopted; /* a bit for each VCI that it has been summoned to, and in which work is left */
    int64_t guess_period;
} own = {.socket = -1, .mutex = PTHREAD_MUTEX_INITIALIZER, .services = LIST_EMPTY(own.services)};

/* ---- The thread ---- */

static int64_t earlier(int64_t one, int64_t other) {
    return one == SERVICE_NO_LIMIT ? other : other == SERVICE_NO_LIMIT ? one : min64(one, other);
}

static int64_t run_services(struct pollfd *watched, enum neglect *neglect) {
    int64_t limit = SERVICE_NO_LIMIT;
    pthread_mutex_lock(&own.mutex);
    for (struct list *link = own.services.next; link != &own.services; link = link->next, watched++) {
        const struct service *service = CONTAINER_OF(link, struct service, link);
        limit = earlier(limit, service->run(&watched->fd));
        if (service->neglect) *neglect = service->neglect();
    }
    pthread_mutex_unlock(&own.mutex);
    return limit;
}

enum turn_end { TURN_IDLE, TURN_DONE, TURN_CUT_SHORT };

/* Sweeps until nothing happens. If it is to stay, it arms the doorbell before the last sweep. In the middle
 * of a transfer the next piece comes soon, so it waits a moment for that. */
static enum turn_end take_turn(struct vci *vci, bool is_held, bool *progressed) {
    int64_t began = clock_now(), last_progress = 0;
    for (bool is_armed = false; !lock_is_wanted(vci->lock);) {
        /* A task may release the lock to wait for the disk, and the program's waits then depend on that. */
        wait_outsiders++;
        bool has_moved = progress_sweep_in_background(vci);
        wait_outsiders--;
        int64_t now = clock_now();
        summons_show_work(vci);
        if (has_moved) {
            *progressed = true;
            last_progress = now;
            is_armed = false;
            own.sleep = SHORTEST_NS;
            if (now - began >= LONGEST_TURN_NS) break;
        } else if (is_armed) {
            return TURN_IDLE;
        } else if (!is_held && !vci->activity->has_work) {
            return TURN_DONE;
        } else if (!vci->transfers.count || now - last_progress >= LINGERING_NS || wait_is_oversubscribed()) {
            atomic_fetch_or(&waiting.doorbell->state, DOORBELL_PROGRESS_THREAD);
            is_armed = true;
        }
    }
    return TURN_CUT_SHORT;
}

static bool try_lock(struct vci *vci) {
    locks_prepare_revocation();
    return lock_try_acquire(vci->lock, (struct call){.name = "background progress"});
}

static int64_t next_sleep(void) { return own.sleep = min64(2 * own.sleep, LONGEST_SLEEP_NS); }

/* While the thread is held, and the program makes progress by itself, the thread only naps, and touches
 * neither the lock nor the doorbell. A thread of the program's that was asleep too has been woken by the same
 * ring, and gets the first chance. */
static int64_t stand_in(void) {
    bool may_enter = !own.had_company && vci_has_stood_still(MAIN_VCI, SHORTEST_NS);
    own.had_company = false;
    if (!may_enter || !try_lock(MAIN_VCI)) return own.nap = min64(own.nap + SHORTEST_NS / 4, LONGEST_NAP_NS);
    bool is_idle = take_turn(MAIN_VCI, true, &(bool){false}) == TURN_IDLE;
    bool must_give_way = lock_is_wanted(MAIN_LOCK);
    own.had_company = is_idle && wait_resting_threads > 0;
    lock_release(MAIN_LOCK);
    own.nap = SHORTEST_NS;
    if (!is_idle) return must_give_way ? SHORTEST_NS : 0;
    return next_sleep();
}

/* A VCI stays the thread's until its work is done, or the program has polled it again. */
static int64_t answer_summons(struct vci *vci, uint32_t reasons) {
    unsigned bit = 1u << vci->index;
    bool is_adopted = own.adopted & bit && !vci->activity->is_polled, progressed = false;
    enum turn_end end = TURN_DONE;
    if ((reasons || is_adopted) && try_lock(vci)) {
        vci->activity->is_polled = false;
        if (reasons & SUMMONS_FOR_ANSWER || progress_has_work(vci) || vci->schedules)
            end = take_turn(vci, false, &progressed);
        if (end == TURN_CUT_SHORT && lock_is_wanted(vci->lock)) end = TURN_DONE;
        summons_show_work(vci);
        lock_release(vci->lock);
    }
    own.adopted = end == TURN_DONE ? own.adopted & ~bit : own.adopted | bit;
    if (reasons & SUMMONS_ON_GUESS) {
        own.guess_period =
            progressed ? SUMMONS_PERIOD_NS : min64(2 * own.guess_period, LONGEST_GUESS_PERIOD_NS);
        vci->activity->next_guess = clock_now() + own.guess_period;
    }
    return end == TURN_DONE ? SERVICE_NO_LIMIT : end == TURN_IDLE ? next_sleep() : 0;
}

/* A rank on another node cannot summon, so a network that the program has stopped polling does. */
static int64_t answer_summonses(enum neglect neglect) {
    int64_t limit = SERVICE_NO_LIMIT;
    unsigned was_adopted = own.adopted;
    FOR_EACH_VCI (vci) {
        uint32_t reasons = vci->activity->summonses ? atomic_exchange(&vci->activity->summonses, 0) : 0;
        if (vci == MAIN_VCI && own.holds == 0 &&
            (neglect == NEGLECT_NEWS || (neglect == NEGLECT_QUIET && vci->activity->has_work))) {
            /* A thread of the program's that is asleep has been woken too, but may be about to leave MPI. */
            if (wait_resting_threads == 0) reasons |= SUMMONS_FOR_ANSWER;
            if (neglect == NEGLECT_NEWS) limit = LONGEST_NAP_NS;
        }
        if (reasons || own.adopted >> vci->index & 1) limit = earlier(limit, answer_summons(vci, reasons));
        bool is_adopted = own.adopted >> vci->index & 1 || (vci == MAIN_VCI && own.holds > 0);
        if (vci->activity->is_adopted != is_adopted) vci->activity->is_adopted = is_adopted;
    }
    if (was_adopted && !own.adopted && own.holds == 0)
        atomic_fetch_and(&waiting.doorbell->state, ~(uint32_t)DOORBELL_PROGRESS_THREAD);
    return limit;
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
    own.adopted = 0;
    own.guess_period = SUMMONS_PERIOD_NS;
    for (;;) {
        uint32_t summonses = waiting.doorbell->summonses;
        struct pollfd watched[MOST_SERVICES + 1];
        for (size_t i = 0; i < LENGTH(watched); i++) watched[i] = (struct pollfd){.fd = -1, .events = POLLIN};
        if (own.must_stop) return NULL;
        enum neglect neglect = NEGLECT_NONE;
        int64_t limit = run_services(watched, &neglect);
        if (own.is_on_call) limit = earlier(limit, answer_summonses(neglect));
        if (own.holds > 0) limit = earlier(limit, stand_in());
        if (limit != 0) sleep_until_summoned(summonses, watched, limit);
    }
}

/* ---- Its users ---- */

static int start(void) {
    ASSERT(lock_is_held(MAIN_LOCK));
    if (!own.is_running && __libc_single_threaded) locks_prepare_revocation();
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

/* Without the thread, operations still finish in the program's next call. */
void progress_thread_go_on_call(void) {
    own.is_on_call = true;
    if (shape_processes(&boot.map->shape) > 1 && start()) LOG(LOG_VCI, "%s", error_detail(MPI_ERR_OTHER));
}

/* A thread that stays for its services starts afresh, so that it is sure to have left the VCIs. */
void progress_thread_rest(void) {
    bool was_on_call = atomic_exchange(&own.is_on_call, false), stays = !list_is_empty(&own.services);
    if (!own.is_running || (stays && !was_on_call)) return;
    own.must_stop = true;
    doorbell_summon(waiting.doorbell);
    pthread_join(own.thread, NULL);
    locks_note_own_thread(NULL);
    own.is_running = false;
    own.must_stop = false;
    if (!stays)
        doorbell_close_socket(waiting.doorbell);
    else if (start())
        boot_abort(EXIT_FAILURE, error_detail(MPI_ERR_OTHER));
}

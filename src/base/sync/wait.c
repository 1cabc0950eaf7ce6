#include "base/sync/wait.h"

#include <pthread.h>
#include <sched.h>

#include "base/sync/futex.h"

enum {
    SPINS = 256,
    /* Waking a sleeper costs tens of microseconds, so waits not much longer than that stay awake. */
    AWAKE_NS = MILLISECOND,
    /* A yield that takes longer than this has let something else run. */
    LONE_YIELD_NS = 3 * MICROSECOND,
    /* Between two moves from core to core, each of which takes tens of microseconds. */
    SETTLING_NS = 200 * MICROSECOND,
    /* And one that takes longer than this has given a whole time slice to something that computes. */
    SLICE_NS = MILLISECOND,
    YIELDS_TO_FORGIVE = 32,
    LONGEST_SHUNNING_NS = 256 * MILLISECOND,
    POLLING_SLEEP_NS = 50 * MICROSECOND,
    LONGEST_SLEEP_NS = 500 * MILLISECOND,
    FIRST_NAP_NS = 125 * MICROSECOND,
    NAP_DOUBLINGS = 4,
};

/* Where the launcher put this process, apart from the other ranks. */
static int home_cpu = -1;

static struct doorbell doorbell_before_start;
static atomic_int sleepers_before_start;
struct waiting waiting = {
    .doorbell = &doorbell_before_start, .processes = 1, .sleepers = &sleepers_before_start};
atomic_int wait_outsiders, wait_resting_threads;

static bool is_oversubscribed_now(void) {
    bool oversubscribed =
        waiting.processes - atomic_load_explicit(waiting.sleepers, memory_order_relaxed) > waiting.cores;
    if (oversubscribed != wait_is_oversubscribed()) waiting.spins = oversubscribed ? 0 : SPINS;
    return oversubscribed;
}

void wait_setup(struct doorbell *doorbell, atomic_int *sleepers, int processes, int cores) {
    waiting =
        (struct waiting){.doorbell = doorbell, .processes = processes, .cores = cores, .sleepers = sleepers};
    is_oversubscribed_now();
    if (processes > 1) home_cpu = sched_getcpu();
}

static struct paused_call rest_begin(void) {
    wait_resting_threads++;
    return call_pause();
}

static void rest_end(struct paused_call paused) {
    call_resume(paused);
    wait_resting_threads--;
}

/* ---- Yielding ---- */

/* Beside a process that computes, each yield costs a time slice, whereas a sleeper gets its core back as soon
 * as it is woken. So yields that keep taking that long are shunned, for twice as long each time. */
static _Thread_local struct {
    int64_t until, length;
    int quick_yields;
} shunning;

/* Returns how long it took. */
static int64_t yield(int64_t now) {
    struct paused_call paused = rest_begin();
    sched_yield();
    int64_t took = clock_now() - now;
    rest_end(paused);
    if (took >= SLICE_NS) {
        shunning.until = now + took + shunning.length;
        shunning.length = min64(max64(2 * shunning.length, 4 * SLICE_NS), LONGEST_SHUNNING_NS);
        shunning.quick_yields = 0;
    } else if (shunning.length && ++shunning.quick_yields == YIELDS_TO_FORGIVE) {
        shunning.length = 0;
    }
    return took;
}

/* The kernel likes to wake a process on its waker's core, and is slow to part two that keep yielding. So a
 * process that finds itself sharing a core goes home. In a crowd every yield lets something else run, and it
 * looks only now and then. If most of a crowd is asleep, the two that are awake may have one home, and a coin
 * says who leaves. */
static void yield_and_spread(int64_t now) {
    static _Thread_local int64_t last_look;
    int64_t yielded = yield(now);
    bool is_oversubscribed = is_oversubscribed_now();
    if (home_cpu < 0 || !locks_have_one_caller() ||
        now - last_look < (is_oversubscribed ? AWAKE_NS : SETTLING_NS))
        return;
    if (!is_oversubscribed && yielded < LONE_YIELD_NS) return;
    last_look = now;
    if (is_oversubscribed || waiting.processes <= waiting.cores)
        cpu_move_to(home_cpu);
    else if (yielded / 10 % 2)
        cpu_move_to(cpu_any_other());
}

/* ---- The watcher and its followers ---- */

struct sleeper {
    struct wait *wait;
    struct list in_lock, in_followers;
    bool is_follower;
    _Atomic uint32_t is_woken;
};

/* The mutex also guards `is_watcher` of the waits in the list. */
static struct {
    pthread_mutex_t mutex;
    bool has_watcher;
    struct list followers;
} watch = {PTHREAD_MUTEX_INITIALIZER, false, LIST_EMPTY(watch.followers)};

/* A sleeper leaves its lists before it returns, so it is still there for whoever has found it in one. */
static void wake(struct sleeper *sleeper) {
    if (atomic_exchange(&sleeper->is_woken, true)) return;
    if (sleeper->is_follower)
        futex_wake(&sleeper->is_woken, 1);
    else
        doorbell_wake_program(waiting.doorbell);
}

void wait_wake_finished(struct lock *lock) {
    for (struct list *link = lock->sleepers.next; link != &lock->sleepers; link = link->next) {
        struct sleeper *sleeper = CONTAINER_OF(link, struct sleeper, in_lock);
        if (sleeper->wait->is_over(sleeper->wait->subject)) wake(sleeper);
    }
}

void wait_wake_all(void) {
    pthread_mutex_lock(&watch.mutex);
    for (struct list *link = watch.followers.next; link != &watch.followers; link = link->next)
        wake(CONTAINER_OF(link, struct sleeper, in_followers));
    pthread_mutex_unlock(&watch.mutex);
    doorbell_wake(waiting.doorbell, DOORBELL_ANY);
}

/* Makes the wait the watcher if there is none. Otherwise returns true, and enlists the sleeper if it is
 * given. */
static bool follow(struct wait *wait, struct sleeper *sleeper) {
    pthread_mutex_lock(&watch.mutex);
    bool follows = watch.has_watcher;
    if (!follows) watch.has_watcher = wait->is_watcher = true;
    if (follows && sleeper) list_append(&watch.followers, &sleeper->in_followers);
    pthread_mutex_unlock(&watch.mutex);
    return follows;
}

static void stop_following(struct sleeper *sleeper) {
    pthread_mutex_lock(&watch.mutex);
    list_remove(&sleeper->in_followers);
    pthread_mutex_unlock(&watch.mutex);
}

/* The role goes to the follower that has slept longest. If its own wait is over too, it passes the role on.
 */
void wait_hand_over(struct wait *wait) {
    pthread_mutex_lock(&watch.mutex);
    wait->is_watcher = false;
    if ((watch.has_watcher = !list_is_empty(&watch.followers))) {
        struct sleeper *successor = CONTAINER_OF(watch.followers.next, struct sleeper, in_followers);
        successor->wait->is_watcher = true;
        wake(successor);
    }
    pthread_mutex_unlock(&watch.mutex);
}

/* ---- Sleeping ---- */

void wait_sleep(struct wait *wait, int64_t nanoseconds) {
    static atomic_int sleeping_threads;
    struct sleeper sleeper = {wait, .is_follower = !wait->is_armed};
    if (wait->is_over && wait->is_over(wait->subject)) return;
    if (sleeper.is_follower && !follow(wait, &sleeper)) return;
    if (wait->is_over) list_append(&locks[wait->vci].sleepers, &sleeper.in_lock);
    if (sleeping_threads++ == 0) atomic_fetch_add_explicit(waiting.sleepers, 1, memory_order_relaxed);
    struct paused_call paused = rest_begin();
    if (sleeper.is_follower) {
        futex_sleep(&sleeper.is_woken, false, nanoseconds);
        stop_following(&sleeper);
    } else {
        futex_sleep(&waiting.doorbell->state, wait->doorbell_state, nanoseconds);
    }
    rest_end(paused);
    if (--sleeping_threads == 0) atomic_fetch_sub_explicit(waiting.sleepers, 1, memory_order_relaxed);
    if (wait->is_over) list_remove(&sleeper.in_lock);
    wait->is_armed = false;
    wait->has_slept = true;
}

static void arm(struct wait *wait) {
    wait->armed = (uint8_t)(DOORBELL_VCIS & ~wait->attended);
    wait->doorbell_state = atomic_fetch_or(&waiting.doorbell->state, wait->armed) | wait->armed;
    wait->is_armed = true;
}

/* Each sleep is as long as the idleness before it, so an idle process wakes ever more rarely. Naps grow too,
 * while the other thread keeps polling. */
static int64_t plan_sleep(struct wait *wait, int64_t idle) {
    int64_t length = min64(max64(idle, AWAKE_NS), LONGEST_SLEEP_NS);
    if (wait->is_over && !wait->is_watcher && follow(wait, NULL)) return length;
    if (!wait->is_armed) {
        arm(wait);
        return 0;
    }
    bool hears_of_all = wait->armed == DOORBELL_VCIS && !wait->attended;
    wait->naps = hears_of_all ? 0 : (uint8_t)min64(wait->naps + 1, NAP_DOUBLINGS + 1);
    return hears_of_all ? length : (int64_t)FIRST_NAP_NS << (wait->naps - 1);
}

int64_t wait_step_awake(struct wait *wait) {
    bool is_left_to_other = wait->attended >> wait->vci & 1;
    const struct lock *lock = &locks[wait->vci];
    if (!is_left_to_other && !locks_held_are_wanted(lock) && wait_spin(wait, lock)) return 0;
    int64_t now = clock_now();
    if (wait->steps <= SPINS) {
        wait->steps = SPINS + 1;
        wait->idle_since = now;
        wait->looks = 0;
    }
    if (is_left_to_other || now - wait->idle_since >= AWAKE_NS || now < shunning.until)
        return plan_sleep(wait, now - wait->idle_since);
    yield_and_spread(now);
    return 0;
}

void wait_after_failed_poll(const struct lock *lock) {
    if ((!is_oversubscribed_now() && !lock_is_wanted(lock)) || waiting.poll_was_foregone) return;
    int64_t now = clock_now();
    if (now >= shunning.until) {
        yield(now);
        return;
    }
    struct wait wait = {0};
    arm(&wait);
    wait_sleep(&wait, POLLING_SLEEP_NS);
}

#include "base/sync/wait.h"

#include <sched.h>

#include "base/sync/futex.h"
#include "base/sync/stall.h"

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
};

/* Where the launcher put this process, apart from the other ranks. */
static int home_cpu = -1;

static struct doorbell doorbell_before_start;
static atomic_int sleepers_before_start;
struct waiting waiting = {
    .doorbell = &doorbell_before_start, .processes = 1, .sleepers = &sleepers_before_start};
struct call current_call;
atomic_int wait_outsiders;
int wait_resting_threads;
void (*stall_handler)(struct wait *wait, int64_t nanoseconds);

static bool is_oversubscribed_now(void) {
    bool oversubscribed =
        waiting.processes - atomic_load_explicit(waiting.sleepers, memory_order_relaxed) > waiting.cores;
    waiting.spins = oversubscribed ? 0 : SPINS;
    return oversubscribed;
}

void wait_setup(struct doorbell *doorbell, atomic_int *sleepers, int processes, int cores) {
    waiting =
        (struct waiting){.doorbell = doorbell, .processes = processes, .cores = cores, .sleepers = sleepers};
    is_oversubscribed_now();
    if (processes > 1) home_cpu = sched_getcpu();
}

void doorbell_wake(struct doorbell *doorbell) {
    uint32_t state = atomic_load(&doorbell->state);
    /* Adding one clears bit 0 and counts the ring. If this fails, another ringer has done it. */
    if ((state & 1) && atomic_compare_exchange_strong(&doorbell->state, &state, state + 1))
        futex_wake(&doorbell->state, FUTEX_EVERYONE);
}

static struct call rest_begin(void) {
    wait_resting_threads++;
    return call_pause();
}

static void rest_end(struct call paused) {
    call_resume(paused);
    wait_resting_threads--;
}

/* Beside a process that computes, each yield costs a time slice, whereas a sleeper gets its core back as soon
 * as it is woken. So yields that keep taking that long are shunned, for twice as long each time. */
static struct {
    int64_t until, length;
    int quick_yields;
} shunning;

/* Returns how long it took. */
static int64_t yield(int64_t now) {
    struct call paused = rest_begin();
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
    static int64_t last_look;
    int64_t yielded = yield(now);
    bool is_oversubscribed = is_oversubscribed_now();
    bool is_only_caller = library_lock.has_one_caller;
    if (home_cpu < 0 || !is_only_caller || now - last_look < (is_oversubscribed ? AWAKE_NS : SETTLING_NS))
        return;
    if (!is_oversubscribed && yielded < LONE_YIELD_NS) return;
    last_look = now;
    if (is_oversubscribed || waiting.processes <= waiting.cores)
        cpu_move_to(home_cpu);
    else if (yielded / 10 % 2)
        cpu_move_to(cpu_any_other());
}

void wait_sleep(struct wait *wait, int64_t nanoseconds) {
    static int sleeping_threads;
    if (sleeping_threads++ == 0) atomic_fetch_add_explicit(waiting.sleepers, 1, memory_order_relaxed);
    struct call paused = rest_begin();
    futex_sleep(&waiting.doorbell->state, wait->doorbell_state, nanoseconds);
    rest_end(paused);
    if (--sleeping_threads == 0) atomic_fetch_sub_explicit(waiting.sleepers, 1, memory_order_relaxed);
    wait->doorbell_state = 0;
}

/* Each sleep is as long as the idleness before it, so an idle process wakes ever more rarely. */
static void sleep_on_doorbell(struct wait *wait, int64_t idle) {
    (idle >= STALL_NS && stall_handler ? stall_handler
                                       : wait_sleep)(wait, min64(max64(idle, AWAKE_NS), LONGEST_SLEEP_NS));
}

static void announce_sleep(struct wait *wait) {
    wait->doorbell_state = atomic_fetch_or(&waiting.doorbell->state, 1) | 1;
}

int wait_step(struct wait *wait) {
    if (wait_spin(wait)) return 0;
    int64_t now = clock_now();
    if (wait->steps <= SPINS) {
        wait->steps = SPINS + 1;
        wait->idle_since = now;
    }
    if (now - wait->idle_since < AWAKE_NS && now >= shunning.until)
        yield_and_spread(now);
    else if (!wait->doorbell_state)
        announce_sleep(wait);
    else
        sleep_on_doorbell(wait, now - wait->idle_since);
    return 0;
}

void wait_after_failed_poll(void) {
    if ((!is_oversubscribed_now() && !lock_is_wanted()) || waiting.poll_was_foregone) return;
    int64_t now = clock_now();
    if (now >= shunning.until) {
        yield(now);
        return;
    }
    struct wait wait = {0};
    announce_sleep(&wait);
    wait_sleep(&wait, POLLING_SLEEP_NS);
}

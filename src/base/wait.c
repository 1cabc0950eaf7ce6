#include "base/wait.h"

#include <sched.h>

#include "base/futex.h"

enum {
    SPINS = 256,
    /* Waking a sleeper costs tens of microseconds, so waits not much longer than that stay awake. */
    AWAKE_NS = 1000 * 1000,
    LONGEST_SLEEP_NS = 500 * 1000 * 1000,
};

static struct bell bell_before_start;
struct waiting waiting = {.bell = &bell_before_start};
struct call current_call;

void wait_setup(struct bell *bell, int processes, int cores) {
    waiting = (struct waiting){.bell = bell, .spins = processes > cores ? 0 : SPINS};
}

void bell_wake(struct bell *bell) {
    uint32_t state = atomic_load(&bell->state);
    /* Adding one clears bit 0 and counts the ring. If this fails, another ringer has done it. */
    if ((state & 1) && atomic_compare_exchange_strong(&bell->state, &state, state + 1))
        futex_wake(&bell->state, FUTEX_EVERYONE);
}

static void yield(void) {
    struct call paused = call_pause();
    sched_yield();
    call_resume(paused);
}

/* Each sleep is as long as the idleness before it, so an idle process wakes ever more rarely. */
static int sleep_on_bell(struct wait *wait, int64_t idle) {
    struct call paused = call_pause();
    futex_sleep(&waiting.bell->state, wait->bell_state, min64(idle, LONGEST_SLEEP_NS));
    call_resume(paused);
    wait->bell_state = 0;
    return 0;
}

int wait_step(struct wait *wait) {
    if (wait_spin(wait)) return 0;
    int64_t now = clock_now();
    if (wait->steps <= waiting.spins) {
        wait->steps = waiting.spins + 1;
        wait->idle_since = now;
    }
    if (now - wait->idle_since < AWAKE_NS)
        yield();
    else if (!wait->bell_state)
        wait->bell_state = atomic_fetch_or(&waiting.bell->state, 1) | 1;
    else
        return sleep_on_bell(wait, now - wait->idle_since);
    return 0;
}

void wait_after_failed_poll(void) {
    if (waiting.spins == 0 || lock_is_wanted()) yield();
}

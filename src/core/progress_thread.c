/* While the program itself makes progress, the progress thread only naps, and touches neither the lock nor
 * the doorbell. Once a whole nap has passed without a poll, it takes the lock, polls, and sleeps on the
 * doorbell like any other waiting thread. It never spins, since its core is the program's. It is no part of a
 * deadlock report: whatever it could do, a stalled thread's own poll does too. */
#include "core/progress_thread.h"

#include <sched.h>

#include "base/sync/futex.h"
#include "base/sync/stall.h"
#include "object/object.h"

enum {
    SHORTEST_NS = 500 * MICROSECOND,
    LONGEST_NAP_NS = 4 * MILLISECOND,
    LONGEST_SLEEP_NS = 250 * MILLISECOND
};

static struct {
    pthread_t thread;
    bool is_running, is_counting;
    struct task counter;
    _Atomic uint32_t polls; /* by the program's threads */
    _Atomic uint32_t calls; /* the progress thread naps on this */
    atomic_int hirers;
    atomic_bool must_stop;
} steward;

static bool count_poll(struct task *task) {
    atomic_store_explicit(&steward.polls, atomic_load_explicit(&steward.polls, memory_order_relaxed) + 1,
                          memory_order_relaxed);
    steward.is_counting = steward.hirers > 0;
    if (steward.is_counting) task_schedule(task);
    return false;
}

/* Polls until nothing happens, and then sleeps. Returns whether one of the program's threads slept too, and
 * so has been woken by the same ring. */
static bool stand_in(int64_t *sleep) {
    uint32_t doorbell_state = 0;
    bool is_idle = false;
    call_resume((struct call){.name = "background progress"});
    do {
        if (progress_sweep_in_background())
            doorbell_state = 0, *sleep = SHORTEST_NS;
        else if (!doorbell_state)
            doorbell_state = atomic_fetch_or(&waiting.doorbell->state, 1) | 1;
        else
            is_idle = true;
    } while (!is_idle && !lock_is_wanted());
    bool has_company = wait_resting_threads > 0;
    lock_release();
    if (is_idle && !steward.must_stop)
        futex_sleep(&waiting.doorbell->state, doorbell_state, *sleep);
    else
        sched_yield();
    *sleep = min64(2 * *sleep, LONGEST_SLEEP_NS);
    return has_company;
}

static void *progress_thread_run(void *unused) {
    int64_t nap = SHORTEST_NS, sleep = SHORTEST_NS;
    bool has_company = true;
    cpu_ask_short_slices();
    library_lock.own_thread = __builtin_thread_pointer();
    for (uint32_t seen = 0;;) {
        uint32_t calls = steward.calls, polls = atomic_load_explicit(&steward.polls, memory_order_relaxed);
        if (steward.must_stop) return NULL;
        if (steward.hirers > 0 && polls == seen && !has_company) {
            nap = SHORTEST_NS;
            has_company = stand_in(&sleep);
            continue;
        }
        futex_sleep(&steward.calls, calls, steward.hirers > 0 ? nap : FUTEX_NO_LIMIT);
        nap = min64(nap + SHORTEST_NS / 4, LONGEST_NAP_NS);
        seen = polls;
        has_company = false;
    }
}

static void call_steward(void) {
    steward.calls++;
    futex_wake(&steward.calls, 1);
}

int server_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument) {
    int cause = thread_start(thread, name, run, argument);
    if (!cause) return MPI_SUCCESS;
    return fail(MPI_ERR_OTHER,
                "cannot start %s, the thread that serves other ranks: %s; raise the limit on processes "
                "(ulimit -u)",
                name, strerror(cause));
}

int progress_thread_hold(void) {
    if (!steward.is_running)
        TRY(server_thread_start(&steward.thread, "weft-steward", progress_thread_run, NULL));
    steward.is_running = true;
    if (steward.hirers++ == 0) call_steward();
    steward.counter.run = count_poll;
    if (!steward.is_counting) count_poll(&steward.counter);
    return MPI_SUCCESS;
}

void progress_thread_release(void) { steward.hirers--; }

void progress_thread_finish(void) {
    if (!steward.is_running) return;
    steward.must_stop = true;
    call_steward();
    doorbell_wake(waiting.doorbell);
    struct call paused = call_pause();
    pthread_join(steward.thread, NULL);
    call_resume(paused);
    library_lock.own_thread = NULL;
    steward.is_running = false;
    steward.must_stop = false;
}

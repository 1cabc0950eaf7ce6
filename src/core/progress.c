#include "core/progress.h"

#include "core/summons.h"
#include "transport/replica/replica.h"

enum {
    /* A VCI that has not been polled for this long is left to whoever is waiting. */
    STILL_NS = 20 * MICROSECOND,
    /* Looking at a VCI that another thread is using takes a cache line from it. */
    POLLS_PER_VISIT = 16,
    POLLS_PER_VISIT_WITH_THREADS = 256,
};

/* ---- One VCI ---- */

void poller_add(struct vci *vci, struct poller *poller) {
    vci_assert_held(vci);
    if (!poller->link.next) list_append(&vci->pollers, &poller->link);
}

void poller_remove(struct poller *poller) {
    if (poller->link.next) list_remove(&poller->link);
    poller->link.next = NULL;
}

bool progress_poll_sources(struct vci *vci, bool with_remote) {
    bool progressed = with_remote && vci->remote && vci->remote->ops->poll(vci->remote);
    for (struct list *link = vci->pollers.next, *next; link != &vci->pollers; link = next) {
        struct poller *poller = CONTAINER_OF(link, struct poller, link);
        next = link->next;
        progressed |= poller->poll(poller);
    }
    return progressed;
}

/* A task is off the list while it runs, so the list may change in any way meanwhile. */
static bool run_tasks(struct vci *vci) {
    bool progressed = false;
    for (size_t count = list_length(&vci->tasks); count > 0 && !list_is_empty(&vci->tasks); count--) {
        struct task *task = CONTAINER_OF(vci->tasks.next, struct task, link);
        list_remove(&task->link);
        if (!task->suits_any_thread && locks_is_own_thread())
            task_schedule(vci, task);
        else
            progressed |= task->run(task);
    }
    summons_show_work(vci);
    return progressed;
}

/* Under replicas the queues in shared memory are the replica transport's. */
static inline bool poll_one(struct vci *vci, int unwatched_rings) {
    vci_assert_held(vci);
    vci->completions_before_poll = vci->completions;
    bool progressed =
        likely(vci->shm.transport.client == &vci->client) && shm_poll(&vci->shm, unwatched_rings);
    if (unlikely(vci->remote || !list_is_empty(&vci->pollers)))
        progressed |= progress_poll_sources(vci, true);
    if (!list_is_empty(&vci->blocked)) progressed |= vci->protocols->push(vci);
    if (!progressed && !list_is_empty(&vci->stealable)) progressed = vci->protocols->steal(vci);
    if (!list_is_empty(&vci->tasks)) progressed |= run_tasks(vci);
    return progressed;
}

static bool sweep_one(struct vci *vci) {
    if (unlikely(job_has_replicas())) replica_look_closely();
    return poll_one(vci, vci->shm.reader_count) || (vci->is_fetching && vci->protocols->fetch(vci));
}

bool progress_sweep_in_background(struct vci *vci) { return poll_one(vci, vci->shm.reader_count); }

static inline void note_attended(struct vci *vci) {
    atomic_store_explicit(&vci->poller, thread_self(), memory_order_relaxed);
    summons_show_poll(vci);
}

/* ---- The other VCIs ---- */

static bool is_attended(struct vci *vci) {
    return !locks_have_one_caller() && !vci_has_stood_still(vci, STILL_NS);
}

/* Sweeps those that have stood still, and gives a bit for each of the rest. A thread with one lock gives it
 * up first, since it may not hold two. */
static NOINLINE bool visit_others(struct vci *home, unsigned *attended) {
    unsigned due = 0;
    FOR_EACH_VCI (vci)
        if (vci != home) *(is_attended(vci) ? attended : &due) |= 1u << vci->index;
    if (!due) return false;
    struct call call = home->lock->call;
    bool has_all = home->lock->is_with_all, progressed = false;
    if (!has_all) lock_release(home->lock);
    for (; due; due &= due - 1) {
        struct vci *vci = &vcis[__builtin_ctz(due)];
        if (!has_all && !lock_try_acquire(vci->lock, call)) {
            *attended |= 1u << vci->index;
            continue;
        }
        progressed |= sweep_one(vci);
        if (!has_all) lock_release(vci->lock);
    }
    if (!has_all) lock_acquire(home->lock, call);
    return progressed;
}

static inline bool is_time_to_visit(struct vci *vci) {
    if (vci->lock->is_with_all) return true;
    return ++vci->polls % (locks_have_one_caller() ? POLLS_PER_VISIT : POLLS_PER_VISIT_WITH_THREADS) == 0;
}

static ALWAYS_INLINE bool poll_and_visit(struct vci *vci) {
    note_attended(vci);
    bool progressed = poll_one(vci, 1);
    if (locks_are_several() && is_time_to_visit(vci)) progressed |= visit_others(vci, &(unsigned){0});
    return progressed;
}

bool progress_poll(struct vci *vci) { return poll_and_visit(vci); }

bool progress_sweep(struct vci *vci) {
    note_attended(vci);
    bool progressed = sweep_one(vci);
    return (locks_are_several() && visit_others(vci, &(unsigned){0})) || progressed;
}

bool progress_sweep_all(void) {
    bool progressed = false;
    FOR_EACH_VCI (vci) progressed |= sweep_one(vci);
    return progressed;
}

/* ---- Waiting ---- */

/* Each look comes after twice as long, and before every sleep. */
static void look_for_summons(struct wait *wait, bool will_sleep) {
    enum { MOST_DOUBLINGS = 8 };
    if (wait_is_spinning(wait) || job_has_replicas()) return;
    int64_t now = clock_now();
    if (!will_sleep && now - wait->idle_since < (int64_t)FIRST_LOOK_NS << wait->looks) return;
    wait->looks += wait->looks < MOST_DOUBLINGS;
    summons_look(&vcis[wait->vci], now);
}

static void idle(struct wait *wait) {
    bool was_spinning = wait_is_spinning(wait);
    int64_t nanoseconds = wait_step_awake(wait);
    if (!was_spinning || nanoseconds) look_for_summons(wait, nanoseconds);
    if (!nanoseconds) return;
    bool has_stalled = hooks.stall && clock_now() - wait->idle_since >= STALL_NS;
    (has_stalled ? hooks.stall : wait_sleep)(wait, nanoseconds);
}

/* A thread that has been asleep no longer counts as attending its VCI. If another does, it leaves all the
 * work there to that one, or the two would fight for the lock for as long as messages come. */
static NOINLINE void wait_long(struct vci *vci, struct wait *wait) {
    unsigned attended = wait->has_slept && is_attended(vci) ? 1u << vci->index : 0;
    if (!wait->has_slept) note_attended(vci);
    bool progressed = !attended && sweep_one(vci);
    if (locks_are_several()) progressed |= visit_others(vci, &attended);
    wait->attended = (uint8_t)attended;
    wait->vci = (uint8_t)vci->index;
    if (!progressed) {
        idle(wait);
        return;
    }
    wait_restart(wait);
    wait->has_slept &= !locks_have_one_caller();
}

/* Doing this again changes nothing, until the next poll. That takes two pushes: one that sends nothing may
 * yet learn of room, which a peer that it has passed can use. */
static bool work_without_input(struct vci *vci) {
    for (int push = 0; push < 2 && !list_is_empty(&vci->blocked); push++)
        if (vci->protocols->push(vci) || list_is_empty(&vci->blocked)) return true;
    return vci->is_fetching && vci->protocols->fetch(vci);
}

/* Replicas get here different numbers of times, so a turn either does what all of them do, or nothing. */
static NOINLINE void wait_replicated(struct vci *vci, struct wait *wait) {
    replica_look_closely();
    bool has_tasks = !list_is_empty(&vci->tasks), progressed = !has_tasks && work_without_input(vci);
    if (!progressed && replica_await_turn(wait, has_tasks, idle)) {
        replica_look_closely();
        if (sweep_one(vci)) wait_restart(wait);
        return;
    }
    enum replica_news news = progressed || has_tasks ? REPLICA_POLL_NOW : replica_ask_news(wait);
    if (!progressed && news == REPLICA_POLL_NOW) progressed = sweep_one(vci);
    if (progressed || news == REPLICA_BUSY)
        wait_restart(wait);
    else if (has_tasks ? !waiting.poll_was_foregone : news == REPLICA_IDLE) /* or a follower falls behind */
        idle(wait);
}

int progress_wait(struct vci *vci, struct wait *wait) {
    if (unlikely(job_has_replicas())) {
        wait_replicated(vci, wait);
    } else if (!wait_is_spinning(wait) || wait->has_slept || locks_held_are_wanted(vci->lock)) {
        wait_long(vci, wait);
    } else if (poll_and_visit(vci)) {
        wait_restart(wait);
    } else {
        wait_spin(wait, vci->lock);
    }
    return MPI_SUCCESS;
}

void progress_after_failed_tests(struct vci *vci) {
    int64_t now = clock_now();
    /* A look reads a cache line of every rank's. */
    if (now - vci->last_look >= max64(FIRST_LOOK_NS, (int64_t)boot.node.size * MICROSECOND) &&
        !job_has_replicas()) {
        vci->last_look = now;
        summons_look(vci, now);
    }
    if (hooks.failed_tests) hooks.failed_tests(vci);
}

/* ---- In passing ---- */

enum { CALLS_PER_VISIT = 64, CALLS_PER_IDLE_POLL = 64 * CALLS_PER_VISIT };

inline bool progress_has_work(const struct vci *vci) {
    return vci->transfers.count || !match_is_empty(&vci->posted) || !list_is_empty(&vci->blocked) ||
           !list_is_empty(&vci->tasks) || !list_is_empty(&vci->pollers);
}

/* With no work under way, a poll would mostly turn messages into unexpected ones, so then it is rare. Tasks
 * come here too, and must not nest as deeply as they are many. */
static NOINLINE void poll_in_passing(struct vci *vci) {
    if (vci->is_polling || locks_is_own_thread()) return;
    uint32_t calls = vci->calls_passed;
    vci->is_polling = true;
    if (progress_has_work(vci) || calls % CALLS_PER_IDLE_POLL == 0) progress_poll(vci);
    if (locks_are_several() && calls % CALLS_PER_VISIT == 0) visit_others(vci, &(unsigned){0});
    vci->is_polling = false;
}

void progress_in_passing(struct vci *vci) {
    if (unlikely(++vci->calls_passed % CALLS_PER_VISIT == 0 || progress_has_work(vci))) poll_in_passing(vci);
}

/* Letting time pass in a wait: spin, then yield, then sleep. core/progress.h adds the polling.
 *
 * Usually the sleep is on this process's doorbell. If many threads slept there, each message would wake them
 * all. So of the waits that can say when they are over, only one sleeps there: the watcher, which polls for
 * all. The others are followers. Each sleeps on a word of its own, until the thread that ends its wait wakes
 * it, or until the watcher leaves and hands over its role.
 *
 * A sleeper does not ask to hear of a VCI that another thread is polling, since that thread deals with what
 * arrives. It may stop at any time without a word, so the sleeper then only naps. */
#pragma once

#include "base/os/cpu.h"
#include "base/sync/call.h"
#include "base/sync/doorbell.h"

/* A wait in which nothing has happened for this long has stalled. src/diagnose looks into those. */
enum { STALL_NS = 100 * MILLISECOND };

/* Writes what is being waited for, such as "source=1, tag=0, MPI_COMM_WORLD", for reports. */
typedef void wait_describer(const void *subject, char *text, size_t room);

struct wait {
    wait_describer *describe;
    const void *subject;

    /* May be NULL. Any holder of the VCI's lock may call it, and it becomes true only in a thread that then
     * calls wait_notify. Such a wait must finish with wait_end. */
    bool (*is_over)(const void *subject);

    uint32_t steps; /* since anything happened */
    bool is_armed, has_slept;
    bool is_watcher;
    uint8_t vci; /* whose state it waits on */
    uint8_t attended,
        armed;     /* bits of VCIs: those that other threads were polling, and those on the doorbell */
    uint8_t naps;  /* in a row */
    uint8_t looks; /* for a rank to summon, since anything happened */
    uint32_t doorbell_state; /* as arming left it */
    int64_t idle_since;
};

#define WAIT(describer, waited_for) ((struct wait){.describe = (describer), .subject = (waited_for)})

struct waiting {
    struct doorbell *doorbell; /* this process's own */
    _Atomic uint32_t spins; /* steps before the first yield; none while more processes are awake than cores */
    atomic_int processes;
    int cores;            /* a node that shares its machine may have less than one, so 0 */
    atomic_int *sleepers; /* how many of the processes are asleep; shared by them */

    /* The latest poll's outcome was decided beforehand, so letting other processes run cannot change it. */
    bool poll_was_foregone;
};

extern INTERNAL struct waiting waiting;

/* Above 0 while something outside the job may end a wait, such as a connected job, a socket or a disk. */
extern atomic_int wait_outsiders;

/* How many threads have released their locks in order to yield or sleep. */
extern atomic_int wait_resting_threads;

void wait_setup(struct doorbell *doorbell, atomic_int *sleepers, int processes, int cores);

static inline uint32_t wait_spins(void) { return atomic_load_explicit(&waiting.spins, memory_order_relaxed); }

/* Whether more processes were awake than there are cores, when that was last looked at. */
static inline bool wait_is_oversubscribed(void) { return wait_spins() == 0; }

static inline bool wait_is_spinning(const struct wait *wait) { return wait->steps < wait_spins(); }

/* A step that keeps the lock. Returns false, having done nothing, once spinning is over. */
static inline bool wait_spin(struct wait *wait, const struct lock *lock) {
    if (!wait_is_spinning(wait) || lock_is_wanted(lock)) return false;
    wait->steps++;
    cpu_relax();
    return true;
}

/* Spins, yields or arms the doorbell, and returns 0; or else returns how long the caller should sleep. It may
 * release the locks. The caller must look at its condition again after every step. */
int64_t wait_step_awake(struct wait *wait);

/* Releases the locks for the time of the sleep. */
void wait_sleep(struct wait *wait, int64_t nanoseconds);

static inline void wait_step(struct wait *wait) {
    int64_t nanoseconds = wait_step_awake(wait);
    if (nanoseconds) wait_sleep(wait, nanoseconds);
}

/* Something happened, so more may follow soon: go back to spinning. */
static inline void wait_restart(struct wait *wait) {
    wait->steps = 0;
    wait->is_armed = false;
}

void wait_hand_over(struct wait *wait);
static inline void wait_end(struct wait *wait) {
    if (unlikely(wait->is_watcher)) wait_hand_over(wait);
}

void wait_wake_finished(struct lock *lock);

/* Call this under a VCI's lock, after doing what another thread may be waiting for there. */
static inline void wait_notify(struct lock *lock, uint32_t doorbell_bits) {
    if (unlikely(!list_is_empty(&lock->sleepers))) wait_wake_finished(lock);
    doorbell_ring_bits(waiting.doorbell, doorbell_bits);
}

/* Has every sleeping thread take another look. It needs no lock. */
void wait_wake_all(void);

/* For a program that polls and found nothing: gives the core away if others need it. */
void wait_after_failed_poll(const struct lock *lock);

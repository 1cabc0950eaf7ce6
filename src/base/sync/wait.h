/* The one way to wait: spin, then yield, then sleep on this process's doorbell.
 *
 *     struct wait wait = WAIT(describe, subject);
 *     while (!done()) TRY(wait_step(&wait));
 *
 * Whoever makes another process's condition true must ring its doorbell afterwards. A ring costs one load of
 * an unchanging cache line unless the owner is about to sleep. The ringer executes no fence, so its store may
 * still be on its way when the owner takes a last look. Sleeps are therefore timed, the first one briefly: in
 * that rare race the wake-up is late, but never lost. */
#pragma once

#include "base/os/cpu.h"
#include "base/sync/call.h"

/* Lives in shared memory. Bit 0 says that someone may be asleep; the rest counts rings. */
struct doorbell {
    _Atomic uint32_t state;
};

void doorbell_wake(struct doorbell *doorbell);

static inline bool doorbell_is_awaited(struct doorbell *doorbell) {
    atomic_signal_fence(memory_order_seq_cst);
    return atomic_load_explicit(&doorbell->state, memory_order_relaxed) & 1;
}

static inline void doorbell_ring(struct doorbell *doorbell) {
    if (unlikely(doorbell_is_awaited(doorbell))) doorbell_wake(doorbell);
}

/* Writes what is being waited for, such as "source=1, tag=0, MPI_COMM_WORLD", for reports. */
typedef void wait_describer(const void *subject, char *text, size_t room);

struct wait {
    wait_describer *describe;
    const void *subject;
    uint32_t steps;          /* since anything happened */
    uint32_t doorbell_state; /* as it was when this thread said that it may sleep; 0 if it has not */
    int64_t idle_since;
};

#define WAIT(describer, waited_for) ((struct wait){.describe = (describer), .subject = (waited_for)})

struct waiting {
    struct doorbell *doorbell; /* this process's own */
    uint32_t spins;       /* steps before the first yield; none while more processes are awake than cores */
    int processes, cores; /* a node that shares its machine may have less than one core, so 0 */
    atomic_int *sleepers; /* how many of the processes are asleep; shared by them */

    /* The latest poll's outcome was decided beforehand, so letting other processes run cannot change it. */
    bool poll_was_foregone;
};

extern INTERNAL struct waiting waiting;

/* Whether more processes were awake than there are cores, when that was last looked at. */
static inline bool wait_is_oversubscribed(void) { return waiting.spins == 0; }

/* Above 0 while something outside the job may end a wait: a connected job, or a socket that is waited for. */
extern atomic_int wait_outsiders;

void wait_setup(struct doorbell *doorbell, atomic_int *sleepers, int processes, int cores);

static inline bool wait_is_spinning(const struct wait *wait) { return wait->steps < waiting.spins; }

/* The part of wait_step that keeps the lock. Returns false, having done nothing, once spinning is over. */
static inline bool wait_spin(struct wait *wait) {
    if (!wait_is_spinning(wait) || lock_is_wanted()) return false;
    wait->steps++;
    cpu_relax();
    return true;
}

/* Lets a little time pass, releasing the library's lock if that is long or another thread wants it. The
 * caller must look at its condition again after every step. */
int wait_step(struct wait *wait);

/* Something happened, so more may follow soon: go back to spinning. */
static inline void wait_restart(struct wait *wait) { wait->steps = wait->doorbell_state = 0; }

/* Wakes the threads of this process, after one of them has done what another may be waiting for. */
static inline void wait_wake_threads(void) { doorbell_ring(waiting.doorbell); }

/* For a program that polls and found nothing: gives the core away if others need it. */
void wait_after_failed_poll(void);

/* A process's doorbell: the place in shared memory where its threads sleep, and where others wake them.
 *
 * A thread that is about to sleep arms a bit for each VCI that it wants to hear of, and then takes a last
 * look. Whoever makes another process's condition true must ring its doorbell afterwards. A ring costs one
 * load of an unchanging cache line unless the bit is armed. The ringer executes no fence, so its store may
 * still be on its way during that last look. Sleeps are therefore timed, the first one briefly: in that rare
 * race the wake-up is late, but never lost. */
#pragma once

#include "base/sync/lock.h"

enum {
    DOORBELL_VCIS = (1 << MOST_LOCKS) - 1,
    DOORBELL_PROGRESS_THREAD = 1 << MOST_LOCKS, /* it wants to hear of any VCI */
    DOORBELL_MAIN = 1 | DOORBELL_PROGRESS_THREAD,
    DOORBELL_ANY = DOORBELL_VCIS | DOORBELL_PROGRESS_THREAD,
};

struct doorbell {
    _Atomic uint32_t
        state; /* the armed bits, and above them a count of rings; the program's threads sleep here */

    /* The progress thread sleeps on `summonses`. Once it has descriptors to watch too, it sleeps in poll(2),
     * and a datagram to the abstract socket of this number wakes it. */
    _Atomic uint32_t summonses;
    _Atomic uint64_t socket_number;
};

static inline uint32_t doorbell_bits_of(int vci) { return 1u << vci | DOORBELL_PROGRESS_THREAD; }

static inline bool doorbell_is_armed(struct doorbell *doorbell, uint32_t bits) {
    atomic_signal_fence(memory_order_seq_cst);
    return atomic_load_explicit(&doorbell->state, memory_order_relaxed) & bits;
}

/* Wakes those who have armed any of the bits. Unlike a ring, it includes a fence. */
void doorbell_wake(struct doorbell *doorbell, uint32_t bits);

static inline void doorbell_ring_bits(struct doorbell *doorbell, uint32_t bits) {
    if (unlikely(doorbell_is_armed(doorbell, bits))) doorbell_wake(doorbell, bits);
}

/* For all that belongs to the main VCI, such as windows and files. */
static inline void doorbell_ring(struct doorbell *doorbell) { doorbell_ring_bits(doorbell, DOORBELL_MAIN); }

/* These wake the program's threads, or the progress thread, whatever they have armed. */
void doorbell_wake_program(struct doorbell *doorbell);
void doorbell_summon(struct doorbell *doorbell);

/* Opens the progress thread's socket, which is readable after a summons. Returns -1 and sets errno if it
 * cannot. */
int doorbell_open_socket(struct doorbell *own);
void doorbell_close_socket(struct doorbell *own);

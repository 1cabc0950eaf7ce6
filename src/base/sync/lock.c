#include "base/sync/lock.h"

#include <linux/membarrier.h>

#include "base/sync/futex.h"

enum { FREE, HELD, HELD_AND_WANTED };

struct lock library_lock;

static long membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0); }

static void take_mutex(void) {
    uint32_t state = FREE;
    if (atomic_compare_exchange_strong(&library_lock.mutex, &state, HELD)) return;
    atomic_fetch_add(&library_lock.contenders, 1);
    while (atomic_exchange(&library_lock.mutex, HELD_AND_WANTED) != FREE)
        futex_sleep(&library_lock.mutex, HELD_AND_WANTED, FUTEX_NO_LIMIT);
    atomic_fetch_sub(&library_lock.contenders, 1);
}

/* After the barrier, either the favourite sees that it is deposed, or its `inside` flag is visible here. */
static COLD void end_bias(void) {
    atomic_fetch_add(&library_lock.contenders, 1);
    atomic_store(&library_lock.favourite, NULL);
    if (membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) ||
        membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
        say("a second thread called MPI, but membarrier(2) has been forbidden since the first call");
        abort();
    }
    while (atomic_load(&library_lock.favourite_inside)) nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    atomic_fetch_sub(&library_lock.contenders, 1);
}

static COLD void offer_bias(void) {
    long commands = membarrier(MEMBARRIER_CMD_QUERY);
    if (commands > 0 && (commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED))
        atomic_store(&library_lock.favourite, __builtin_thread_pointer());
}

void lock_acquire_mutex(void) {
    static void *first;
    void *self = __builtin_thread_pointer();
    take_mutex();
    if (unlikely(!first)) {
        first = self;
        library_lock.has_one_caller = true;
        offer_bias();
    } else if (unlikely(atomic_load_explicit(&library_lock.favourite, memory_order_relaxed))) {
        end_bias();
    }
    if (self != first && self != library_lock.own_thread) library_lock.has_one_caller = false;
    library_lock.by_mutex = true;
}

void lock_release_mutex(void) {
    library_lock.by_mutex = false;
    if (atomic_exchange(&library_lock.mutex, FREE) == HELD_AND_WANTED) futex_wake(&library_lock.mutex, 1);
}

#include "base/sync/lock.h"

#include <linux/membarrier.h>

#include "base/os/cpu.h"
#include "base/sync/futex.h"

enum { FREE, HELD, HELD_AND_WANTED };

enum {
    /* Revoking a bias costs about as much as this many uses of the mutex. */
    RUN_FOR_BIAS = 1024,
    /* In steps of a spin. Each look at a busy mutex takes its cache line from the holder, and each change of
     * holder moves all the state that it guards. So a contender looks ever more rarely, and then sleeps. */
    FIRST_BACKOFF = 8,
    LAST_BACKOFF = 512,
    SPINS_FOR_FAVOURITE = 1024,
};

static struct favourite nobody;
struct lock locks[MOST_LOCKS] = {{.bias = &nobody, .sleepers = LIST_EMPTY(locks[0].sleepers)}};
_Atomic unsigned locks_in_use = 1;

static _Atomic(void *) first_caller, own_thread;
static atomic_bool has_second_caller;

bool locks_have_one_caller(void) { return !atomic_load_explicit(&has_second_caller, memory_order_relaxed); }
void locks_note_own_thread(void *thread) { own_thread = thread; }
bool locks_is_own_thread(void) {
    return thread_self() == atomic_load_explicit(&own_thread, memory_order_relaxed);
}

static void note_caller(void *self) {
    void *first = NULL;
    if (locks_have_one_caller() && self != first_caller &&
        !atomic_compare_exchange_strong(&first_caller, &first, self))
        has_second_caller = true;
}

/* ---- The mutex ---- */

static bool mutex_try(struct lock *lock) {
    return atomic_load_explicit(&lock->mutex, memory_order_relaxed) == FREE &&
           atomic_compare_exchange_strong(&lock->mutex, &(uint32_t){FREE}, HELD);
}

static NOINLINE void mutex_await(struct lock *lock) {
    bool is_taken = false;
    atomic_fetch_add(&lock->contenders, 1);
    for (int backoff = FIRST_BACKOFF; backoff <= LAST_BACKOFF && !is_taken; backoff *= 2) {
        for (int step = 0; step < backoff; step++) cpu_relax();
        is_taken = mutex_try(lock);
    }
    while (!is_taken && atomic_exchange(&lock->mutex, HELD_AND_WANTED) != FREE)
        futex_sleep(&lock->mutex, HELD_AND_WANTED, FUTEX_NO_LIMIT);
    atomic_fetch_sub(&lock->contenders, 1);
}

static void mutex_give(struct lock *lock) {
    if (atomic_exchange(&lock->mutex, FREE) == HELD_AND_WANTED) futex_wake(&lock->mutex, 1);
}

/* ---- The bias. It changes only under the mutex. ---- */

static long membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0); }

void locks_prepare_revocation(void) {
    static atomic_bool is_prepared;
    if (!is_prepared) membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
    is_prepared = true;
}

static void set_bias(struct lock *lock, struct favourite *favourite) {
    atomic_store_explicit(&lock->favourite_thread, favourite->thread, memory_order_relaxed);
    atomic_store(&lock->bias, favourite);
}

/* After the barrier, either the favourite sees that it has lost the bias, or its `is_inside` is visible here.
 */
static COLD void revoke_bias(struct lock *lock) {
    if (lock->bias == &nobody) return;
    set_bias(lock, &nobody);
    if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0) return;
    if (membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) ||
        membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
        say("a second thread called MPI, but membarrier(2) has been forbidden since the first call");
        abort();
    }
}

static COLD void await_favourite(struct lock *lock, const struct favourite *favourite) {
    atomic_fetch_add(&lock->contenders, 1);
    revoke_bias(lock);
    for (int spins = 0; favourite->is_inside; spins += spins < SPINS_FOR_FAVOURITE)
        if (spins < SPINS_FOR_FAVOURITE)
            cpu_relax();
        else
            nanosleep(&(struct timespec){.tv_nsec = 20 * MICROSECOND}, NULL);
    atomic_fetch_sub(&lock->contenders, 1);
}

static COLD void offer_bias(struct lock *lock) {
    lock->run_left = RUN_FOR_BIAS;
    long commands = membarrier(MEMBARRIER_CMD_QUERY);
    if (commands <= 0 || !(commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED)) return;
    for (struct favourite *record = lock->favourites; record < lock->favourites + MOST_FAVOURITES; record++) {
        if (record->thread && record->thread != thread_self()) continue;
        record->thread = thread_self();
        lock->biased_holder = record;
        set_bias(lock, record);
        return;
    }
}

/* ---- One lock ---- */

/* The first thread to come needs no run. Nor does a favourite after a visit by the library's own thread,
 * which never takes the bias itself. */
static void enter_by_mutex(struct lock *lock) {
    void *self = thread_self();
    bool was_biased = atomic_load_explicit(&lock->biased_holder, memory_order_relaxed);
    if (was_biased) lock->biased_holder = NULL;
    atomic_store_explicit(&lock->mutex_holder, self, memory_order_relaxed);
    if (lock->last_holder == self) return;
    if (locks_is_own_thread()) {
        if (was_biased) lock->run_left = 0;
        return;
    }
    lock->run_left = lock->last_holder ? RUN_FOR_BIAS : 0;
    lock->last_holder = self;
    note_caller(self);
}

void lock_acquire_mutex(struct lock *lock) {
    ASSERT(!lock_is_held(lock));
    if (!mutex_try(lock)) mutex_await(lock);
    const struct favourite *favourite = atomic_load_explicit(&lock->biased_holder, memory_order_relaxed);
    if (unlikely(favourite)) await_favourite(lock, favourite);
    enter_by_mutex(lock);
}

void lock_release_mutex(struct lock *lock) {
    ASSERT(lock_is_held(lock));
    atomic_store_explicit(&lock->mutex_holder, NULL, memory_order_relaxed);
    if (lock_is_wanted(lock))
        lock->run_left = RUN_FOR_BIAS;
    else if (!locks_is_own_thread() && unlikely(--lock->run_left < 0))
        offer_bias(lock);
    mutex_give(lock);
}

bool lock_try_acquire(struct lock *lock, struct call call) {
    if (!lock_acquire_biased(lock)) {
        if (!mutex_try(lock)) return false;
        const struct favourite *favourite = lock->biased_holder;
        bool is_busy = favourite && favourite->is_inside;
        if (favourite && !is_busy) revoke_bias(lock);
        if (is_busy || (favourite && favourite->is_inside)) {
            mutex_give(lock);
            return false;
        }
        enter_by_mutex(lock);
    }
    lock->call = call;
    return true;
}

bool lock_is_held(const struct lock *lock) {
    const struct favourite *holder = atomic_load_explicit(&lock->biased_holder, memory_order_relaxed);
    return holder ? holder->thread == thread_self() && holder->is_inside
                  : lock->mutex_holder == thread_self();
}

static struct lock *lowest_of(unsigned mask) { return &locks[__builtin_ctz(mask)]; }

struct lock *lock_held(void) {
    for (unsigned mask = locks_in_use; mask; mask &= mask - 1)
        if (lock_is_held(lowest_of(mask))) return lowest_of(mask);
    return NULL;
}

struct lock *lock_cheapest(void) {
    for (unsigned mask = locks_in_use; mask; mask &= mask - 1)
        if (lowest_of(mask)->favourite_thread == thread_self()) return lowest_of(mask);
    return MAIN_LOCK;
}

/* ---- All of them ---- */

void lock_add(int index) {
    struct lock *lock = &locks[index];
    ASSERT(lock_is_held(MAIN_LOCK) && MAIN_LOCK->is_with_all && !(locks_in_use >> index & 1));
    lock->bias = &nobody;
    list_init(&lock->sleepers);
    lock_acquire(lock, MAIN_LOCK->call);
    lock->is_with_all = true;
    locks_in_use |= 1u << index;
}

static void acquire_rest(void) {
    MAIN_LOCK->is_with_all = true;
    for (unsigned mask = locks_in_use & ~1u; mask; mask &= mask - 1) {
        lock_acquire(lowest_of(mask), MAIN_LOCK->call);
        lowest_of(mask)->is_with_all = true;
    }
}

/* The main lock goes last, so that whoever is next to want them all finds the others free. */
static void release_all_but(const struct lock *kept) {
    for (unsigned mask = locks_in_use; mask;) {
        int index = 31 - __builtin_clz(mask);
        mask &= ~(1u << index);
        locks[index].is_with_all = false;
        if (&locks[index] != kept) lock_release(&locks[index]);
    }
}

void locks_acquire_all(struct call call) {
    lock_acquire(MAIN_LOCK, call);
    acquire_rest();
}

void locks_release_all(void) { release_all_but(NULL); }

bool locks_any_is_wanted(void) {
    for (unsigned mask = locks_in_use; mask; mask &= mask - 1)
        if (lock_is_wanted(lowest_of(mask))) return true;
    return false;
}

struct lock *locks_widen(void) {
    struct lock *held = lock_held();
    if (!held || held->is_with_all) return NULL;
    struct call call = held->call;
    if (held != MAIN_LOCK) {
        lock_release(held);
        lock_acquire(MAIN_LOCK, call);
    }
    acquire_rest();
    return held;
}

void locks_narrow(struct lock *widened) {
    if (widened) release_all_but(widened);
}

void locks_reset_after_fork(void) {
    for (unsigned mask = locks_in_use; mask; mask &= mask - 1) {
        struct lock *lock = lowest_of(mask);
        if (lock_is_held(lock)) continue;
        *lock = (struct lock){.bias = &nobody};
        list_init(&lock->sleepers);
    }
}

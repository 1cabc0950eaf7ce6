// Locks exclude each other's holders however they are taken, while the bias is revoked and offered again.
//
// sanitizers: thread
#include <pthread.h>

#include "base/sync/call.h"
#include "support/expect.h"
#include "support/random.h"

enum { THREADS = 4, LOCKS = 3, TURNS = 150, LONG_RUN = 1500 };

static const struct call call = {.name = "test"};
static long guarded[LOCKS];
static _Atomic long expected[LOCKS];

static void touch(int index) {
    EXPECT(lock_is_held(&locks[index]));
    guarded[index]++;
    atomic_fetch_add_explicit(&expected[index], 1, memory_order_relaxed);
}

static void touch_all(void) {
    for (int index = 0; index < LOCKS; index++) touch(index);
}

static void use(struct random *random, int index) {
    int way = random_in(random, 0, 2000);
    if (way == 0) {
        locks_acquire_all(call);
        call_resume(call_pause());
        touch_all();
        locks_release_all();
        return;
    }
    if (way % 7)
        lock_acquire(&locks[index], call);
    else if (!lock_try_acquire(&locks[index], call))
        return;
    touch(index);
    if (way == 1) {
        struct lock *widened = locks_widen();
        touch_all();
        locks_narrow(widened);
    }
    if (way == 2) call_resume(call_pause());
    EXPECT(lock_held() == &locks[index] || way > 2);
    lock_release(&locks[index]);
}

static void *work(void *seed) {
    struct random random = {(uintptr_t)seed};
    for (int turn = 0; turn < TURNS; turn++) {
        int index = random_in(&random, 0, LOCKS - 1);
        for (int uses = random_in(&random, 0, 3) ? 3 : LONG_RUN; uses > 0; uses--) use(&random, index);
        EXPECT(!lock_held());
    }
    return NULL;
}

static void *earn_bias(void *lock) {
    for (int use = 0; use < LONG_RUN; use++) {
        lock_acquire(lock, call);
        lock_release(lock);
    }
    EXPECT(lock_acquire_biased(lock));
    lock_release(lock);
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    locks_acquire_all(call);
    for (int index = 1; index < LOCKS; index++) lock_add(index);
    locks_release_all();
    EXPECT(locks_have_one_caller());
    for (uintptr_t i = 0; i < THREADS; i++) EXPECT_EQ(pthread_create(&threads[i], NULL, work, (void *)i), 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    EXPECT(!locks_have_one_caller());
    for (int index = 0; index < LOCKS; index++) EXPECT_EQ(guarded[index], expected[index]);

    EXPECT_EQ(pthread_create(&threads[0], NULL, earn_bias, &locks[1]), 0);
    pthread_join(threads[0], NULL);
    earn_bias(&locks[1]);
    return 0;
}

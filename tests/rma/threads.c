// Threads that share windows, and threads with windows of their own.
// run: -n 2
// run: TEST_DENY_COPIES=1 -n 2
// run: --split-nodes 2 -n 2
// sanitizers: thread
#include <pthread.h>

#include "rma/served.h"
#include "rma/windows.h"

enum { THREADS = 3, ROUNDS = 150 };

static struct window common[FLAVOURS];

static long add(const struct window *window, int rank, long amount) {
    long before;
    MPI_Fetch_and_op(&amount, &before, MPI_LONG, rank, window->start[rank], MPI_SUM, window->win);
    MPI_Win_flush(rank, window->win);
    return before;
}

static void *work(void *comm) {
    for (enum flavour flavour = 0; flavour < FLAVOURS; flavour = next_flavour(flavour)) {
        struct window own = window_open(flavour, sizeof(long), *(MPI_Comm *)comm);
        for (int round = 0; round < ROUNDS; round++) {
            add(&common[flavour], round % world_size, 1);
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, own.win);
            EXPECT_EQ(add(&own, 0, 1), 0);
            EXPECT_EQ(add(&own, 0, -1), 1);
            MPI_Win_unlock(0, own.win);
            if (round % 50 == 0) MPI_Win_fence(0, own.win);
        }
        window_close(&own);
    }
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    MPI_Comm comms[THREADS];
    deny_copies_if_asked();
    start_job_with(MPI_THREAD_MULTIPLE);
    for (enum flavour flavour = 0; flavour < FLAVOURS; flavour = next_flavour(flavour)) {
        common[flavour] = window_open(flavour, sizeof(long), WORLD);
        MPI_Win_lock_all(0, common[flavour].win);
    }
    for (int i = 0; i < THREADS; i++) MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = 0; i < THREADS; i++) EXPECT_EQ(pthread_create(&threads[i], NULL, work, &comms[i]), 0);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        MPI_Comm_free(&comms[i]);
    }
    MPI_Barrier(WORLD);
    for (enum flavour flavour = 0; flavour < FLAVOURS; flavour = next_flavour(flavour)) {
        EXPECT_EQ(add(&common[flavour], 1 - world_rank, 0), THREADS * ROUNDS);
        MPI_Win_unlock_all(common[flavour].win);
        window_close(&common[flavour]);
    }
    return MPI_Finalize();
}

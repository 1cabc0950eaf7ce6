/* A request for a lock is granted while other ranks keep taking it, and no correct program deadlocks for
 * that. */
// run: -n 4
// run: --split-nodes 2 -n 4
// run: --split-nodes 4 -n 4
#include <stdbool.h>
#include <unistd.h>

#include "windows.h"

enum { LOCK_ALL = -1, MOST_TURNS = 400, HOLD_US = 1200 };

static void lock(MPI_Win win, int type, int target) {
    type == LOCK_ALL ? MPI_Win_lock_all(0, win) : MPI_Win_lock(type, target, 0, win);
}

static void unlock(MPI_Win win, int type, int target) {
    type == LOCK_ALL ? MPI_Win_unlock_all(win) : MPI_Win_unlock(target, win);
}

static int fetch(const struct window *window, int target, int value, MPI_Op op) {
    int before;
    MPI_Fetch_and_op(&value, &before, MPI_INT, target, window->start[target], op, window->win);
    MPI_Win_flush(target, window->win);
    return before;
}

/* The pollers' holds overlap, and each takes the lock again at once. They poll one rank each if the waiter
 * wants all, and go on until they see the waiter's mark. */
static void test_waiter_among_pollers(const struct window *window, int polled, int wanted, int waiter,
                                      int mark) {
    int targets = wanted == LOCK_ALL ? 3 : 1,
        target = (world_rank + world_size - waiter - 1) % world_size % targets;
    MPI_Barrier(WORLD);
    if (world_rank == waiter) {
        usleep(3 * HOLD_US);
        lock(window->win, wanted, 0);
        for (int rank = 0; rank < targets; rank++) fetch(window, rank, mark, MPI_REPLACE);
        unlock(window->win, wanted, 0);
        return;
    }
    for (int turn = 0, seen = 0; seen != mark; turn++) {
        EXPECT(turn < MOST_TURNS);
        lock(window->win, polled, target);
        seen = fetch(window, target, 0, MPI_NO_OP);
        usleep(HOLD_US + 170 * world_rank);
        unlock(window->win, polled, target);
    }
}

/* Two readers hand the lock to each other, so that it is never free for the writer until they have finished.
 */
static void test_readers_that_need_each_other(const struct window *window) {
    enum { HANDOVERS = 12 };
    if (world_rank == 0) MPI_Win_lock(MPI_LOCK_SHARED, 3, 0, window->win);
    MPI_Barrier(WORLD);
    if (world_rank == 2) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 3, 0, window->win);
        EXPECT_EQ(fetch(window, 3, 0, MPI_NO_OP), HANDOVERS);
        MPI_Win_unlock(3, window->win);
    }
    if (world_rank > 1) return;
    for (int turn = 0; turn < HANDOVERS; turn++) {
        bool holds = turn % 2 == world_rank;
        if (!holds) MPI_Win_lock(MPI_LOCK_SHARED, 3, 0, window->win);
        if (!holds) fetch(window, 3, 1, MPI_SUM);
        MPI_Sendrecv(NULL, 0, MPI_INT, !world_rank, 0, NULL, 0, MPI_INT, !world_rank, 0, WORLD,
                     MPI_STATUS_IGNORE);
        if (holds) MPI_Win_unlock(3, window->win);
    }
    if (world_rank == HANDOVERS % 2) MPI_Win_unlock(3, window->win);
}

/* Long accumulations, one straight after another, let a short one in. */
static void test_accumulation_among_long_ones(void) {
    enum { COUNT = 1 << 18 };
    struct window window = window_open(ALLOCATED, COUNT * sizeof(int), WORLD);
    int *copy = allocate(COUNT, sizeof *copy);
    MPI_Win_lock_all(0, window.win);
    for (int turn = 0; world_rank == 0 && copy[0] < world_size - 1; turn++) {
        EXPECT(turn < 100 * MOST_TURNS);
        MPI_Get_accumulate(NULL, 0, MPI_INT, copy, COUNT, MPI_INT, 0, 0, COUNT, MPI_INT, MPI_NO_OP,
                           window.win);
        MPI_Win_flush(0, window.win);
    }
    if (world_rank > 0) fetch(&window, 0, 1, MPI_SUM);
    MPI_Win_unlock_all(window.win);
    window_close(&window);
    free(copy);
}

int main(void) {
    static const int pairs[][2] = {{MPI_LOCK_SHARED, MPI_LOCK_EXCLUSIVE},
                                   {LOCK_ALL, MPI_LOCK_EXCLUSIVE},
                                   {MPI_LOCK_EXCLUSIVE, MPI_LOCK_EXCLUSIVE},
                                   {MPI_LOCK_EXCLUSIVE, MPI_LOCK_SHARED},
                                   {MPI_LOCK_EXCLUSIVE, LOCK_ALL}};
    start_job();
    for (enum flavour flavour = 0; flavour < FLAVOURS; flavour = next_flavour(flavour)) {
        struct window window = window_open(flavour, sizeof(int), WORLD);
        test_readers_that_need_each_other(&window);
        for (int i = 0; i < COUNT_OF(pairs); i++)
            test_waiter_among_pollers(&window, pairs[i][0], pairs[i][1], (i + (int)flavour) % world_size,
                                      i + 1);
        window_close(&window);
    }
    test_accumulation_among_long_ones();
    return MPI_Finalize();
}

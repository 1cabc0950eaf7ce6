// Synchronisation, atomicity and progress.
// run: -n 2
// run: -n 5
// run: TEST_DENY_COPIES=1 -n 2
// run: TEST_DENY_COPIES=1 -n 3
// run: --split-nodes 2 -n 4
// run: WEFT_RDMA=on WEFT_PROVIDER=tcp --split-nodes 2 -n 2
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

#include "rma/windows.h"
#include "support/random.h"

enum { ROUNDS = 100 };

static int next, previous;

static MPI_Aint at(const struct window *window, int rank, int index) {
    return window->start[rank] + index * (MPI_Aint)sizeof(long);
}

static void put(const struct window *window, const long *value, int rank, int index) {
    MPI_Put(value, 1, MPI_LONG, rank, at(window, rank, index), 1, MPI_LONG, window->win);
}

static long get(const struct window *window, int rank, int index) {
    long value = -1;
    MPI_Get(&value, 1, MPI_LONG, rank, at(window, rank, index), 1, MPI_LONG, window->win);
    MPI_Win_flush(rank, window->win);
    return value;
}

static void test_fences(const struct window *window) {
    long *mine = window->memory;
    for (long round = 1; round <= ROUNDS; round++) {
        mine[0] = -1;
        MPI_Win_fence(MPI_MODE_NOPRECEDE, window->win);
        put(window, &round, next, 0);
        MPI_Win_fence(MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOSUCCEED, window->win);
        EXPECT_EQ(mine[0], round);
    }
}

/* Random graphs, with no other synchronisation between the rounds. Some edges carry no operation. */
static void test_groups(const struct window *window) {
    struct random chance = {3};
    long *mine = window->memory;
    for (long round = 1; round <= ROUNDS; round++) {
        int origins[MOST_RANKS], targets[MOST_RANKS], origin_count = 0, target_count = 0;
        for (int from = 0; from < world_size; from++)
            for (int to = 0; to < world_size; to++) {
                if (random_in(&chance, 0, 1)) continue;
                if (to == world_rank) origins[origin_count++] = from;
                if (from == world_rank) targets[target_count++] = to;
            }
        MPI_Group exposed = group_of(origin_count, origins), accessed = group_of(target_count, targets);
        memset(mine, 0, world_size * sizeof *mine);
        MPI_Win_post(exposed, 0, window->win);
        MPI_Win_start(accessed, 0, window->win);
        MPI_Group_free(&exposed);
        MPI_Group_free(&accessed);
        for (int i = 0; i < target_count; i++)
            if ((round + targets[i]) % 3) put(window, &round, targets[i], world_rank);
        MPI_Win_complete(window->win);
        if (round % 2) MPI_Win_wait(window->win);
        for (int done = round % 2 != 0; !done;) MPI_Win_test(window->win, &done);
        for (int i = 0; i < origin_count; i++)
            EXPECT_EQ(mine[origins[i]], (round + world_rank) % 3 ? round : 0);
    }
}

/* Writers keep two counters equal, with plain reads and writes. */
static void test_locks(const struct window *window) {
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
        long count = get(window, 0, 0) + 1;
        put(window, &count, 0, 0);
        if (round == 7) usleep(3000); /* the others go to sleep */
        if (round % 8 == 0) sched_yield();
        put(window, &count, 0, 1);
        MPI_Win_unlock(0, window->win);

        round % 2 ? MPI_Win_lock_all(0, window->win) : MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
        EXPECT_EQ(get(window, 0, 0), get(window, 0, 1));
        round % 2 ? MPI_Win_unlock_all(window->win) : MPI_Win_unlock(0, window->win);
    }
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, MPI_MODE_NOCHECK, window->win);
    EXPECT_EQ(get(window, 0, 0), ROUNDS * world_size);
    MPI_Win_unlock(0, window->win);
}

/* Rank 0 gives up its shared lock only after rank 1 has had one too, and a writer asks between the two. */
static void test_reader_passes_waiting_writer(const struct window *window) {
    if (world_size < 3) return;
    if (world_rank == 0) MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
    MPI_Barrier(WORLD);
    if (world_rank == 1) usleep(3000);
    if (world_rank == 1 || world_rank == 2)
        MPI_Win_lock(world_rank == 1 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
    if (world_rank == 1) MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    if (world_rank == 0) MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    if (world_rank == 0) put(window, &(long){1}, 0, 0);
    if (world_rank == 2) EXPECT_EQ(get(window, 0, 0), 1);
    if (world_rank <= 2) MPI_Win_unlock(0, window->win);
}

/* Rank 1 holds the last lock and wants the first, while rank 0 asks for all. Remote locks are not taken in
 * this way, but on first use. */
static void test_lock_all_holds_nothing_while_waiting(const struct window *window) {
    if (spans_nodes()) return;
    if (world_rank == 1) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window->win);
    MPI_Barrier(WORLD);
    if (world_rank == 0) {
        MPI_Win_lock_all(0, window->win);
        EXPECT_EQ(get(window, 0, 0), 1);
        MPI_Win_unlock_all(window->win);
    } else if (world_rank == 1) {
        usleep(3000);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
        put(window, &(long){1}, 0, 0);
        MPI_Win_unlock(0, window->win);
        MPI_Win_unlock(1, window->win);
    }
}

/* Every kind of accumulation, by its short and its long path, on one counter. */
static void test_atomicity(const struct window *window) {
    MPI_Datatype spaced;
    MPI_Type_vector(2, 1, 2, MPI_LONG, &spaced);
    MPI_Type_commit(&spaced);
    MPI_Win win = window->win;
    MPI_Aint counter = at(window, 0, 0);
    long ones[] = {1, 1}, seen, rounds = window->flavour >= CREATED || spans_nodes() ? ROUNDS : 100 * ROUNDS;
    MPI_Win_lock_all(0, win);
    for (int round = 0; round < rounds; round++) {
        MPI_Accumulate(ones, 2, MPI_LONG, 0, counter, 1, spaced, MPI_SUM, win);
        MPI_Accumulate(ones, 1, MPI_LONG, 0, counter, 1, MPI_LONG, MPI_SUM, win);
        MPI_Fetch_and_op(ones, &seen, MPI_LONG, 0, counter, MPI_SUM, win);
        MPI_Win_flush_all(win);
        for (long guess = -1; guess != seen; MPI_Win_flush(0, win)) {
            guess = seen;
            MPI_Compare_and_swap(&(long){guess + 1}, &guess, &seen, MPI_LONG, 0, counter, win);
        }
    }
    MPI_Barrier(WORLD);
    EXPECT_EQ(get(window, 0, 0), 4 * rounds * world_size);
    EXPECT_EQ(get(window, 0, 2), rounds * world_size);
    MPI_Win_unlock_all(win);
    MPI_Type_free(&spaced);
}

/* Two ranks each write a word, flush, and read the other's. At least one must see the new value. */
static void test_flush_precedes_get(const struct window *window) {
    enum { TRIES = 20000 };
    static int seen[TRIES];
    if (world_size != 2 || window->flavour >= CREATED || spans_nodes()) return;
    MPI_Win_lock_all(0, window->win);
    for (long try = 1; try <= TRIES; try++) {
        MPI_Barrier(WORLD);
        put(window, &try, next, 0);
        MPI_Win_flush(next, window->win);
        seen[try - 1] = get(window, world_rank, 0) == try;
    }
    MPI_Win_unlock_all(window->win);
    MPI_Allreduce(MPI_IN_PLACE, seen, TRIES, MPI_INT, MPI_LOR, WORLD);
    for (int i = 0; i < TRIES; i++) EXPECT(seen[i]);
}

/* Rank 0 makes no MPI call until all the others are done with it. */
static void test_target_computes(const struct window *window) {
    if (world_rank == 0) {
        while (atomic_load((_Atomic long *)window->memory) != world_size - 1) sched_yield();
        return;
    }
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
    put(window, &(long){world_rank}, 0, 1);
    EXPECT_EQ(get(window, 0, 1), world_rank);
    MPI_Accumulate(&(long){1}, 1, MPI_LONG, 0, at(window, 0, 0), 1, MPI_LONG, MPI_SUM, window->win);
    MPI_Win_unlock(0, window->win);
}

/* Rank 0 polls its window for a word that comes only after it has taken in a message. */
static void test_polling_makes_progress(const struct window *window) {
    MPI_Request request;
    MPI_Win_lock_all(0, window->win);
    if (world_rank == 0) {
        MPI_Irecv(NULL, 0, MPI_INT, 1, 0, WORLD, &request);
        while (!atomic_load((_Atomic long *)window->memory)) MPI_Win_sync(window->win);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (world_rank == 1) {
        MPI_Ssend(NULL, 0, MPI_INT, 0, 0, WORLD);
        put(window, &(long){1}, 0, 0);
    }
    MPI_Win_unlock_all(window->win);
    if (world_rank == 0) EXPECT_EQ(*(long *)window->memory, 1);
}

/* A ring in which every rank starts before it posts. */
static void test_start_before_post(const struct window *window) {
    MPI_Group target = group_of(1, &next), origin = group_of(1, &previous);
    MPI_Win_start(target, 0, window->win);
    MPI_Win_post(origin, MPI_MODE_NOSTORE, window->win);
    put(window, &(long){world_rank + 1}, next, 0);
    MPI_Win_complete(window->win);
    MPI_Win_wait(window->win);
    EXPECT_EQ(*(long *)window->memory, previous + 1);
    MPI_Group_free(&target);
    MPI_Group_free(&origin);
}

int main(void) {
    void (*const tests[])(const struct window *) = {test_fences,
                                                    test_groups,
                                                    test_start_before_post,
                                                    test_locks,
                                                    test_reader_passes_waiting_writer,
                                                    test_lock_all_holds_nothing_while_waiting,
                                                    test_atomicity,
                                                    test_flush_precedes_get,
                                                    test_target_computes,
                                                    test_polling_makes_progress};
    deny_copies_if_asked();
    start_job();
    next = (world_rank + 1) % world_size;
    previous = (world_rank + world_size - 1) % world_size;
    for (enum flavour flavour = 0; flavour < FLAVOURS; flavour = next_flavour(flavour))
        for (int i = 0; i < COUNT_OF(tests); i++) {
            struct window window = window_open(flavour, MOST_RANKS * sizeof(long), WORLD);
            tests[i](&window);
            window_close(&window);
        }
    return MPI_Finalize();
}

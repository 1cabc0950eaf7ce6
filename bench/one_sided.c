/* One-sided operations from rank 0 to rank 1, on memory from MPI_Win_allocate and on memory given to
 * MPI_Win_create. Prints "case<TAB>microseconds" for the median of several timed batches, and checks the
 * data.
 *
 *     mpiexec -n 2 one_sided [PART OF A CASE'S NAME] */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WORDS = 128 * 1024, BATCHES = 7, BURST = 256, STRIDED_WORDS = 8192 };
static const double BATCH_SECONDS = 0.002;

static int rank;
static MPI_Win win;
static MPI_Group partner;
static MPI_Datatype strided;
static int64_t *memory, words[WORDS];

static void require(int condition, const char *what) {
    if (condition) return;
    fprintf(stderr, "one_sided: %s\n", what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

/* Each case takes the number of its step, from 1. After n steps, its last word at the target holds n. */

static void put(int64_t step, int count) {
    words[count - 1] = step;
    MPI_Put(words, count, MPI_INT64_T, 1, 0, count, MPI_INT64_T, win);
}

static void put_flush(int64_t step, int count) {
    put(step, count);
    MPI_Win_flush(1, win);
}

static void put_burst(int64_t step, int count) {
    for (int i = 0; i < count; i++) MPI_Put(&step, 1, MPI_INT64_T, 1, i, 1, MPI_INT64_T, win);
    MPI_Win_flush(1, win);
}

static void put_strided(int64_t step, int count) {
    words[STRIDED_WORDS - 1] = step;
    MPI_Put(words, STRIDED_WORDS, MPI_INT64_T, 1, 0, 1, strided, win);
    MPI_Win_flush(1, win);
}

static void get_flush(int64_t step, int count) {
    words[count - 1] = 0;
    MPI_Get(words, count, MPI_INT64_T, 1, WORDS, count, MPI_INT64_T, win);
    MPI_Win_flush(1, win);
    require(words[count - 1] == count, "MPI_Get gave a wrong value");
}

static void accumulate(int64_t step, int count) {
    words[count - 1] = 1;
    MPI_Accumulate(words, count, MPI_INT64_T, 1, 0, count, MPI_INT64_T, MPI_SUM, win);
    MPI_Win_flush(1, win);
}

static void accumulate_burst(int64_t step, int count) {
    int64_t one = 1;
    for (int i = 0; i < count; i++) MPI_Accumulate(&one, 1, MPI_INT64_T, 1, i, 1, MPI_INT64_T, MPI_SUM, win);
    MPI_Win_flush(1, win);
}

static void fetch_and_op(int64_t step, int count) {
    int64_t one = 1, before;
    MPI_Fetch_and_op(&one, &before, MPI_INT64_T, 1, 0, MPI_SUM, win);
    MPI_Win_flush(1, win);
    require(before == step - 1, "MPI_Fetch_and_op gave a wrong value");
}

static void compare_and_swap(int64_t step, int count) {
    int64_t expected = step - 1, before;
    MPI_Compare_and_swap(&step, &expected, &before, MPI_INT64_T, 1, 0, win);
    MPI_Win_flush(1, win);
    require(before == expected, "MPI_Compare_and_swap gave a wrong value");
}

static void put_lock(int64_t step, int count) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
    put(step, count);
    MPI_Win_unlock(1, win);
}

static void put_fence(int64_t step, int count) {
    if (rank == 0) put(step, count);
    MPI_Win_fence(0, win);
}

static void put_post(int64_t step, int count) {
    if (rank == 0) {
        MPI_Win_start(partner, 0, win);
        put(step, count);
        MPI_Win_complete(win);
    } else {
        MPI_Win_post(partner, 0, win);
        MPI_Win_wait(win);
    }
}

enum epoch { LOCKED, OWN_LOCKS, FENCED, POSTED };

static const struct test {
    const char *name;
    void (*step)(int64_t step, int count);
    int count;
    enum epoch epoch;
} tests[] = {
    {"put_flush_8", put_flush, 1, LOCKED},
    {"fetch_and_op_8", fetch_and_op, 1, LOCKED},
    {"compare_and_swap_8", compare_and_swap, 1, LOCKED},
    {"get_flush_8", get_flush, 1, LOCKED},
    {"accumulate_flush_8", accumulate, 1, LOCKED},
    {"put_lock_8", put_lock, 1, OWN_LOCKS},
    {"put_fence_8", put_fence, 1, FENCED},
    {"put_post_8", put_post, 1, POSTED},
    {"put_burst_256x8", put_burst, BURST, LOCKED},
    {"accumulate_burst_256x8", accumulate_burst, BURST, LOCKED},
    {"put_strided_64K", put_strided, 2 * STRIDED_WORDS - 1, LOCKED},
    {"put_flush_1M", put_flush, WORDS, LOCKED},
    {"get_flush_1M", get_flush, WORDS, LOCKED},
    {"accumulate_flush_1M", accumulate, WORDS, LOCKED},
};

/* Returns rank 0's time for each step, on both ranks. */
static double time_batch(const struct test *test, int64_t *done, int64_t steps) {
    double began = MPI_Wtime();
    if (rank == 0 || test->epoch >= FENCED)
        for (int64_t step = *done + 1; step <= *done + steps; step++) test->step(step, test->count);
    double seconds = (MPI_Wtime() - began) / (double)steps;
    *done += steps;
    MPI_Bcast(&seconds, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    return seconds;
}

static int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double measure(const struct test *test) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);
    for (int i = 0; i < WORDS; i++) memory[i] = words[i] = 0, memory[WORDS + i] = i + 1;
    MPI_Win_unlock(rank, win);
    MPI_Barrier(MPI_COMM_WORLD);

    if (test->epoch == LOCKED) MPI_Win_lock_all(0, win);
    if (test->epoch == FENCED) MPI_Win_fence(0, win);
    int64_t done = 0, steps = 1;
    time_batch(test, &done, steps);
    while (time_batch(test, &done, steps) * (double)steps < BATCH_SECONDS) steps *= 2;
    double times[BATCHES];
    for (int i = 0; i < BATCHES; i++) times[i] = time_batch(test, &done, steps);
    if (test->epoch == FENCED) MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    if (test->epoch == LOCKED) MPI_Win_unlock_all(win);

    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);
    require(rank == 0 || test->step == get_flush || memory[test->count - 1] == done,
            "the target has a wrong value");
    MPI_Win_unlock(rank, win);
    qsort(times, BATCHES, sizeof *times, compare_times);
    return times[BATCHES / 2];
}

static void measure_all(const char *flavour, const char *wanted) {
    for (const struct test *test = tests; test < tests + sizeof tests / sizeof *tests; test++) {
        char name[64];
        snprintf(name, sizeof name, "%s_%s", flavour, test->name);
        if (!strstr(name, wanted)) continue;
        double seconds = measure(test);
        if (rank == 0) printf("%s\t%.4f\n", name, seconds * 1e6);
    }
}

int main(int argc, char **argv) {
    static int64_t own_memory[2 * WORDS];
    int size;
    MPI_Group world;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    require(size == 2, "this needs two ranks");
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_excl(world, 1, &rank, &partner);
    MPI_Type_vector(STRIDED_WORDS, 1, 2, MPI_INT64_T, &strided);
    MPI_Type_commit(&strided);

    MPI_Win_allocate(sizeof own_memory, sizeof *memory, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win);
    measure_all("allocated", argc > 1 ? argv[1] : "");
    MPI_Win_free(&win);

    memory = own_memory;
    MPI_Win_create(memory, sizeof own_memory, sizeof *memory, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    measure_all("created", argc > 1 ? argv[1] : "");
    MPI_Win_free(&win);

    MPI_Type_free(&strided);
    MPI_Group_free(&partner);
    MPI_Group_free(&world);
    return MPI_Finalize();
}

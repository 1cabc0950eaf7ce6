// Windows whose own memory is on a GPU, against a model in host memory. Origins are on either side.
// run: -n 3
// run: --split-nodes 2 -n 3
#include <time.h>

#include "gpu/gpu.h"
#include "support/job.h"
#include "support/random.h"

enum { INTS = 90000, ROUNDS = 48, LAST = INTS - 1 };

static int *memory, *origin, *result;
static int *model;
static MPI_Aint *starts; /* of each rank's memory, as a displacement in bytes */

/* One rank makes one operation. All draw it, and follow it in their models of every rank's memory. */
static void play(MPI_Win win, struct random *random, int round) {
    int from = random_in(random, 0, world_size - 1), to = random_in(random, 0, world_size - 1);
    int stride = random_in(random, 1, 3), count = random_in(random, 1, round % 3 ? 50 : INTS / 3);
    int at = random_in(random, 0, INTS - count * stride), action = round % 4;
    int *fetched = allocate(count, sizeof(int)), *expected = allocate(count, sizeof(int));
    for (int i = 0; i < count; i++) {
        int *cell = &model[to * INTS + at + i * stride];
        expected[i] = *cell;
        *cell = action == 0 ? round + i : action == 1 ? *cell : *cell + round + i;
    }
    bool is_host = random_in(random, 0, 1);
    if (from == world_rank) {
        MPI_Datatype type;
        MPI_Type_vector(count, 1, stride, MPI_INT, &type);
        MPI_Type_commit(&type);
        MPI_Aint place = starts[to] + at * (MPI_Aint)sizeof(int);
        int *operand = is_host ? allocate(count, sizeof(int)) : origin, *landing = is_host ? fetched : result;
        gpu_fill(operand, count, round, 1);
        MPI_Win_lock(MPI_LOCK_SHARED, to, 0, win);
        if (action == 0) MPI_Put(operand, count, MPI_INT, to, place, 1, type, win);
        if (action == 1) MPI_Get(landing, count, MPI_INT, to, place, 1, type, win);
        if (action == 2) MPI_Accumulate(operand, count, MPI_INT, to, place, 1, type, MPI_SUM, win);
        if (action == 3)
            MPI_Get_accumulate(operand, count, MPI_INT, landing, count, MPI_INT, to, place, 1, type, MPI_SUM,
                               win);
        MPI_Win_unlock(to, win);
        if (!is_host) gpu_copy(fetched, result, count * sizeof(int));
        if (action % 2) EXPECT(memcmp(fetched, expected, count * sizeof(int)) == 0);
        if (is_host) free(operand);
        MPI_Type_free(&type);
    }
    MPI_Barrier(WORLD);
    free(fetched), free(expected);
}

static void test_against_model(MPI_Win win, int seed) {
    struct random random = {seed};
    gpu_fill(memory, INTS, 0, 0);
    memset(model, 0, (size_t)world_size * INTS * sizeof(int));
    MPI_Barrier(WORLD);
    for (int round = 0; round < ROUNDS; round++) play(win, &random, round);
    int *own = allocate(INTS, sizeof(int));
    gpu_copy(own, memory, INTS * sizeof(int));
    EXPECT(memcmp(own, &model[(size_t)world_rank * INTS], INTS * sizeof(int)) == 0);
    free(own);
}

/* Rank 0 stays out of MPI until the others are done, so its progress thread, which has no context, serves
 * them. */
static void test_counter_of_busy_target(MPI_Win win) {
    enum { ADDITIONS = 20 };
    int one = 1, seen = 0, total = ADDITIONS * (world_size - 1);
    MPI_Aint place = starts[0] + LAST * (MPI_Aint)sizeof(int);
    gpu_fill(memory + LAST, 1, 0, 0);
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, win);
    for (int i = 0; world_rank > 0 && i < ADDITIONS; i++) {
        MPI_Fetch_and_op(&one, result, MPI_INT, 0, place, MPI_SUM, win);
        MPI_Win_flush(0, win);
    }
    for (; world_rank == 0 && seen != total; gpu_copy(&seen, memory + LAST, sizeof seen))
        nanosleep(&(struct timespec){0, 200000}, NULL);
    MPI_Barrier(WORLD);
    MPI_Compare_and_swap(&one, &total, &seen, MPI_INT, 0, place, win);
    MPI_Win_unlock_all(win);
    int winners = seen == total;
    MPI_Allreduce(MPI_IN_PLACE, &winners, 1, MPI_INT, MPI_SUM, WORLD);
    EXPECT_EQ(winners, 1);
    if (world_rank == 0) GPU_EXPECT(memory + LAST, 1, 1, 0);
}

int main(void) {
    start_job();
    gpu_start();
    size_t bytes = INTS * sizeof(int);
    model = allocate(world_size, bytes);
    starts = allocate(world_size, sizeof *starts);
    origin = gpu_allocate(SORT_DEVICE, bytes), result = gpu_allocate(SORT_POOLED, bytes);
    for (int turn = 0; turn < SORTS; turn++) {
        MPI_Win win;
        enum sort sort = (turn + world_rank) % SORTS;
        memory = gpu_allocate(sort, bytes);
        if (turn % 2) {
            MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
            MPI_Win_attach(win, memory, (MPI_Aint)bytes);
        } else {
            MPI_Win_create(memory, (MPI_Aint)bytes, 1, MPI_INFO_NULL, WORLD, &win);
        }
        MPI_Allgather(&(MPI_Aint){turn % 2 ? (MPI_Aint)memory : 0}, 1, MPI_AINT, starts, 1, MPI_AINT, WORLD);
        test_against_model(win, turn);
        test_counter_of_busy_target(win);
        MPI_Win_free(&win);
        gpu_free(sort, memory, bytes);
    }
    MPI_Finalize();
}

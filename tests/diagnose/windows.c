/* One-sided programs that break a rule which only --check enforces, and ones that come close. */
// sanitizers: none, since only Python tests run it; orderly.c has the correct ones
#include "support/scenario.h"

static MPI_Win win;
static int *memory, values[8];

static int other(void) { return (world_rank + 1) % world_size; }

static void open_window(void) {
    MPI_Win_allocate(64 * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &memory, &win);
    memset(memory, 0, 64 * sizeof(int));
}

static MPI_Group group_of(int first, int last) {
    MPI_Group world, part;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_range_incl(world, 1, (int[][3]){{first, last, 1}}, &part);
    return part;
}

enum { FENCE, LOCK, START };

/* An epoch of the scenario's kind, in which all other ranks access rank 0. */
static void begin(void) {
    open_window();
    if (scenario_number == FENCE) MPI_Win_fence(0, win);
    if (scenario_number == LOCK && world_rank > 0) MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
    if (scenario_number == START && world_rank == 0) MPI_Win_post(group_of(1, world_size - 1), 0, win);
    if (scenario_number == START && world_rank > 0) MPI_Win_start(group_of(0, 0), 0, win);
}

static void end(void) {
    if (scenario_number == FENCE) MPI_Win_fence(0, win);
    if (scenario_number == LOCK && world_rank > 0) MPI_Win_unlock(0, win);
    if (scenario_number == START) world_rank == 0 ? MPI_Win_wait(win) : MPI_Win_complete(win);
    MPI_Win_free(&win);
}

/* ---- Buffers ---- */

static void origin_changed(void) {
    begin();
    if (world_rank == 1) MPI_Accumulate(values, 8, MPI_INT, 0, 0, 8, MPI_INT, MPI_SUM, win); /* accumulate */
    values[7]++;
    end();
}

static void result_changed(void) {
    begin();
    if (world_rank == 1) MPI_Get(values, 8, MPI_INT, 0, 0, 8, MPI_INT, win); /* changed get */
    values[7] = 5;
    end();
}

static void result_read(void) {
    begin();
    if (world_rank == 1) MPI_Get(values, 1, MPI_INT, 0, 0, 1, MPI_INT, win); /* read get */
    values[4] = *(volatile int *)values;                                     /* early read */
    end();
}

static void result_shared(void) {
    begin();
    for (int i = 0; i < 2 && world_rank == 1; i++) MPI_Get(values + i, 2, MPI_INT, 0, 8 * i, 2, MPI_INT, win);
    end();
}

/* ---- Races ---- */

static void two_origins(void) {
    begin();
    if (world_rank == 1) MPI_Put(values, 4, MPI_INT, 0, 0, 4, MPI_INT, win); /* racing put */
    if (world_rank == 2) MPI_Get(values, 4, MPI_INT, 0, 3, 4, MPI_INT, win); /* racing get */
    end();
}

static void one_origin(void) {
    begin();
    if (world_rank == 1) {
        MPI_Put(values, 1, MPI_INT, 0, 2, 1, MPI_INT, win);                     /* own put */
        MPI_Accumulate(values + 1, 1, MPI_INT, 0, 2, 1, MPI_INT, MPI_SUM, win); /* own sum */
    }
    end();
}

static void mixed_operations(void) {
    begin();
    if (world_rank > 0)
        MPI_Accumulate(values, 1, MPI_INT, 0, 0, 1, MPI_INT, world_rank == 1 ? MPI_SUM : MPI_MAX, win);
    end();
}

static void open_across_barrier(void) {
    open_window();
    MPI_Win_lock_all(0, win);
    MPI_Allreduce(MPI_IN_PLACE, values + 1, 1, MPI_INT, MPI_SUM, WORLD);
    MPI_Put(values, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
    MPI_Barrier(WORLD);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

/* ---- Assertions ---- */

static void fence_assertion(void) {
    static const int first[] = {0, MPI_MODE_NOPUT, 0, 0};
    static const int second[] = {MPI_MODE_NOPRECEDE, 0, MPI_MODE_NOSTORE, MPI_MODE_NOSUCCEED};
    open_window();
    MPI_Win_fence(first[scenario_number], win);                                        /* first fence */
    if (scenario_number < 2) MPI_Put(values, 1, MPI_INT, other(), 0, 1, MPI_INT, win); /* fenced put */
    if (scenario_number == 2) memory[9] = 1;
    MPI_Win_fence(scenario_number == 3 && world_rank == 1 ? 0 : second[scenario_number], win);
    MPI_Win_free(&win);
}

static void start_assertion(void) {
    open_window();
    if (world_rank == 1) MPI_Win_start(group_of(0, 0), scenario_number ? MPI_MODE_NOCHECK : 0, win);
    MPI_Barrier(WORLD);
    if (world_rank == 0)
        MPI_Win_post(group_of(1, 1), scenario_number == 2 ? MPI_MODE_NOCHECK : MPI_MODE_NOPUT, win);
    if (world_rank == 1 && !scenario_number) MPI_Put(values, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
    world_rank == 0 ? MPI_Win_wait(win) : MPI_Win_complete(win);
    MPI_Win_free(&win);
}

static void lock_assertion(void) {
    open_window();
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, MPI_MODE_NOCHECK, win); /* unchecked lock */
    MPI_Win_unlock(0, win);
    MPI_Win_free(&win);
}

static void open_at_the_end(void) {
    open_window();
    MPI_Win_fence(0, win);
    MPI_Put(values, 1, MPI_INT, other(), 0, 1, MPI_INT, win);
    MPI_Win_free(&win);
}

int main(int argc, char **argv) {
    static const struct scenario all[] = {
        SCENARIO(origin_changed),   SCENARIO(result_changed),      SCENARIO(result_read),
        SCENARIO(result_shared),    SCENARIO(two_origins),         SCENARIO(one_origin),
        SCENARIO(mixed_operations), SCENARIO(open_across_barrier), SCENARIO(fence_assertion),
        SCENARIO(start_assertion),  SCENARIO(lock_assertion),      SCENARIO(open_at_the_end)};
    return run_scenario(all, COUNT_OF(all), argc, argv);
}

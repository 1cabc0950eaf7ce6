/* Ordinary programs that check their answers, and that faults_replicas.py runs while their processes die.
 *
 *     workloads halo|farm|collectives|windows|threads SEED DEATH...      (see fate.h)
 *
 * Rank 0 prints a line for each step. */
#include <pthread.h>

#include "replica/fate.h"
#include "support/job.h"
#include "support/random.h"

enum { STEPS = 24 };

/* In words: inline, one piece, several pieces, and by rendezvous. */
static const int lengths[] = {3, 500, 12000, 40000};
static int length;
static struct random shared;

static uint32_t mix(uint32_t a, uint32_t b) { return (a ^ a >> 15) * 2654435761u + b; }

/* ---- A stencil on a ring of blocks, two columns wide, whose halos are strided ---- */

enum { WIDTH = 2, ROW = WIDTH + 2 };

static void relax(uint32_t *row, int width) {
    for (uint32_t x = 1, left = row[0]; x <= (uint32_t)width; x++) {
        uint32_t old = row[x];
        row[x] = mix(mix(left, old), row[x + 1]);
        left = old;
    }
}

static void check_row(const uint32_t *own, int y) {
    int width = WIDTH * world_size;
    uint32_t row[width + 2];
    for (int x = 0; x < width; x++) row[x + 1] = mix(y, x);
    for (int step = 0; step < STEPS; step++) {
        row[0] = row[width];
        row[width + 1] = row[1];
        relax(row, width);
    }
    for (int x = 1; x <= WIDTH; x++) EXPECT_EQ(own[x], row[WIDTH * world_rank + x]);
}

static void halo(int step) {
    static uint32_t(*block)[ROW];
    if (step == 0) block = allocate(length, sizeof *block);
    for (int i = 0; step == 0 && i < length * WIDTH; i++)
        block[i / WIDTH][1 + i % WIDTH] = mix(i / WIDTH, WIDTH * world_rank + i % WIDTH);
    int left = (world_rank + world_size - 1) % world_size, right = (world_rank + 1) % world_size;
    MPI_Datatype column;
    MPI_Type_vector(length, 1, ROW, MPI_UINT32_T, &column);
    MPI_Type_commit(&column);
    MPI_Request requests[4];
    MPI_Irecv(&block[0][0], 1, column, left, 0, WORLD, &requests[0]);
    MPI_Irecv(&block[0][WIDTH + 1], 1, column, right, 1, WORLD, &requests[1]);
    MPI_Isend(&block[0][WIDTH], 1, column, right, 0, WORLD, &requests[2]);
    MPI_Isend(&block[0][1], 1, column, left, 1, WORLD, &requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    MPI_Type_free(&column);
    for (int y = 0; y < length; y++) relax(block[y], WIDTH);
    if (step < STEPS - 1) return;
    for (int y = 0; y < length; y++) check_row(block[y], y);
    free(block);
}

/* ---- A farm, whose master must remember who did what just as the workers do ---- */

enum { TASKS = 8, NO_TASK = TASKS };

static int result_length(int task) { return task % 4 ? 1 + task : length; }

static uint32_t direct_workers(int step, uint32_t *result) {
    int assigned[world_size], next = 0, done = 0;
    uint32_t account = 0;
    for (int worker = 1; worker < world_size; worker++) {
        assigned[worker] = next < TASKS ? next++ : NO_TASK;
        MPI_Send(NULL, 0, MPI_INT, worker, assigned[worker], WORLD);
    }
    for (; done < TASKS; done++) {
        MPI_Status status;
        MPI_Recv(result, length + TASKS, MPI_UINT32_T, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        int worker = status.MPI_SOURCE, task = status.MPI_TAG, count;
        MPI_Get_count(&status, MPI_UINT32_T, &count);
        EXPECT_EQ(task, assigned[worker]);
        EXPECT_EQ(count, result_length(task));
        for (int i = 0; i < count; i++) EXPECT_EQ(result[i], mix(step * TASKS + task, i));
        account += mix(worker, 0) * (1 + task);
        assigned[worker] = next < TASKS ? next++ : NO_TASK;
        MPI_Send(NULL, 0, MPI_INT, worker, assigned[worker], WORLD);
    }
    return -account;
}

static uint32_t work(int step, uint32_t *result) {
    for (uint32_t account = 0;;) {
        MPI_Status status;
        MPI_Recv(NULL, 0, MPI_INT, 0, MPI_ANY_TAG, WORLD, &status);
        int task = status.MPI_TAG;
        if (task == NO_TASK) return account;
        for (int i = 0; i < result_length(task); i++) result[i] = mix(step * TASKS + task, i);
        MPI_Send(result, result_length(task), MPI_UINT32_T, 0, task, WORLD);
        account += mix(world_rank, 0) * (1 + task);
    }
}

static void farm(int step) {
    uint32_t *result = allocate(length + TASKS, sizeof *result);
    uint32_t balance = (world_rank == 0 ? direct_workers : work)(step, result);
    MPI_Allreduce(MPI_IN_PLACE, &balance, 1, MPI_UINT32_T, MPI_SUM, WORLD);
    EXPECT_EQ(balance, 0);
    free(result);
}

/* ---- Collectives, on a new communicator in each step ---- */

static uint32_t sum_of_ranks(int ranks, uint32_t salt) {
    uint32_t sum = 0;
    for (int rank = 0; rank < ranks; rank++) sum += mix(rank, salt);
    return sum;
}

static void collectives(int step) {
    MPI_Comm reversed;
    MPI_Comm_split(WORLD, 0, -world_rank, &reversed);
    int rank = world_size - 1 - world_rank, root = random_in(&shared, 0, world_size - 1);
    int count = random_in(&shared, 1, length), each = count / world_size;
    uint32_t *own = allocate(count, sizeof *own), *got = allocate(count, sizeof *got), early, total;
    for (int i = 0; i < count; i++) own[i] = mix(rank, step + i);
    MPI_Request request;
    MPI_Iallreduce(own, &total, 1, MPI_UINT32_T, MPI_SUM, reversed, &request);
    switch (random_in(&shared, 0, 3)) {
    case 0:
        MPI_Allreduce(own, got, count, MPI_UINT32_T, MPI_SUM, reversed);
        for (int i = 0; i < count; i++) EXPECT_EQ(got[i], sum_of_ranks(world_size, step + i));
        break;
    case 1:
        MPI_Bcast(rank == root ? own : got, count, MPI_UINT32_T, root, reversed);
        for (int i = 0; rank != root && i < count; i++) EXPECT_EQ(got[i], mix(root, step + i));
        break;
    case 2:
        MPI_Alltoall(own, each, MPI_UINT32_T, got, each, MPI_UINT32_T, reversed);
        for (int i = 0; i < each * world_size; i++)
            EXPECT_EQ(got[i], mix(i / each, step + rank * each + i % each));
        break;
    default:
        MPI_Allgather(own, each, MPI_UINT32_T, got, each, MPI_UINT32_T, reversed);
        for (int i = 0; i < each * world_size; i++) EXPECT_EQ(got[i], mix(i / each, step + i % each));
    }
    MPI_Scan(own, &early, 1, MPI_UINT32_T, MPI_SUM, reversed);
    EXPECT_EQ(early, sum_of_ranks(rank + 1, step));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(total, sum_of_ranks(world_size, step));
    MPI_Comm_free(&reversed);
    free(own);
    free(got);
}

/* ---- Ranks race for tickets and for a lock, and then fill each other's windows ---- */

static void windows(int step) {
    enum { TICKET, SUM, BLOCK, TRIES = 3 };
    static MPI_Win win;
    static uint32_t *memory;
    MPI_Aint bytes = (BLOCK + length) * (MPI_Aint)sizeof *memory;
    if (step == 0 && length % 3)
        MPI_Win_allocate(bytes, sizeof *memory, MPI_INFO_NULL, WORLD, &memory, &win);
    else if (step == 0)
        MPI_Win_create(memory = allocate(bytes, 1), bytes, sizeof *memory, MPI_INFO_NULL, WORLD, &win);
    memory[TICKET] = memory[SUM] = 0;
    MPI_Barrier(WORLD);
    int target = step % world_size, all = TRIES * world_size;
    uint32_t tickets = 0;
    for (int try = 0; try < TRIES; try++) {
        uint32_t ticket, sum;
        MPI_Win_lock(MPI_LOCK_SHARED, target, 0, win);
        MPI_Fetch_and_op(&(uint32_t){1}, &ticket, MPI_UINT32_T, target, TICKET, MPI_SUM, win);
        MPI_Win_unlock(target, win);
        tickets |= 1u << ticket;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
        MPI_Get(&sum, 1, MPI_UINT32_T, target, SUM, 1, MPI_UINT32_T, win);
        MPI_Win_flush(target, win);
        sum += ticket;
        MPI_Put(&sum, 1, MPI_UINT32_T, target, SUM, 1, MPI_UINT32_T, win);
        MPI_Win_unlock(target, win);
    }
    MPI_Allreduce(MPI_IN_PLACE, &tickets, 1, MPI_UINT32_T, MPI_SUM, WORLD);
    EXPECT_EQ(tickets, (1u << all) - 1);

    uint32_t *block = allocate(length, sizeof *block);
    for (int i = 0; i < length; i++) block[i] = mix(step, i);
    MPI_Win_fence(0, win);
    MPI_Put(block, length, MPI_UINT32_T, (world_rank + 1) % world_size, BLOCK, length, MPI_UINT32_T, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    EXPECT(memcmp(memory + BLOCK, block, length * sizeof *block) == 0);
    if (world_rank == target) EXPECT_EQ(memory[SUM], all * (all - 1) / 2);
    free(block);
    if (step < STEPS - 1) return;
    MPI_Win_free(&win);
    if (length % 3 == 0) free(memory);
}

/* ---- Threads race for messages. What each has got goes back out, so replicas must agree on it. ---- */

enum { THREADS = 3, ROUNDS = 4 };

static void *exchange(void *result) {
    uint32_t *sum = result, own = *sum, got;
    *sum = 0;
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request request;
        MPI_Isend(&own, 1, MPI_UINT32_T, (world_rank + 1) % world_size, 0, WORLD, &request);
        for (int is_there = round % 2, polls = 0; !is_there && polls < 5; polls++)
            MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &is_there, MPI_STATUS_IGNORE);
        MPI_Recv(&got, 1, MPI_UINT32_T, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        *sum += got;
    }
    return NULL;
}

static void threads(int step) {
    pthread_t started[THREADS];
    uint32_t sums[THREADS], total = 0;
    for (int i = 0; i < THREADS; i++) {
        sums[i] = 1u << 8 * i;
        if (i > 0) EXPECT_EQ(pthread_create(&started[i], NULL, exchange, &sums[i]), 0);
    }
    exchange(&sums[0]);
    for (int i = 1; i < THREADS; i++) pthread_join(started[i], NULL);
    for (int i = 0; i < THREADS; i++) total += sums[i];
    EXPECT_EQ(total, ROUNDS * 0x10101);
    MPI_Allreduce(MPI_IN_PLACE, sums, THREADS, MPI_UINT32_T, MPI_MAX, WORLD);
}

int main(int argc, char **argv) {
    EXPECT(argc > 2);
    void (*workload)(int) = !strcmp(argv[1], "halo")      ? halo
                            : !strcmp(argv[1], "farm")    ? farm
                            : !strcmp(argv[1], "windows") ? windows
                            : !strcmp(argv[1], "threads") ? threads
                                                          : collectives;
    shared.state = strtoull(argv[2], NULL, 10);
    length = lengths[random_in(&shared, 0, COUNT_OF(lengths) - 1)];
    fate_read(argc - 3, argv + 3);
    fate_begin_step(-1);
    int level = workload == threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, provided;
    MPI_Init_thread(NULL, NULL, level, &provided);
    EXPECT_EQ(provided, level);
    MPI_Comm_rank(WORLD, &world_rank);
    MPI_Comm_size(WORLD, &world_size);
    for (int step = 0; step < STEPS; step++) {
        fate_begin_step(step);
        workload(step);
        if (world_rank == 0) printf("step %d\n", step);
    }
    if (fate.step < STEPS) fate_await();
    fate_begin_step(STEPS);
    MPI_Finalize();
    fate_await();
    return 0;
}

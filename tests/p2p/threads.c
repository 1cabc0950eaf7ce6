// Threads send, probe, wait and complete each other's requests at once, and none is left asleep.
// run: -n 2
// run: -n 1
// run: -n 3
// run: --split-nodes 2 -n 2
// sanitizers: thread
#include <pthread.h>
#include <time.h>

#include "support/job.h"
#include "support/random.h"

enum { THREADS = 4, ROUNDS = 150, MOST = 40000, SHARED_TAG = THREADS, LATE_TAG };

static int left, right;

static void fill(int *values, int count, int seed) {
    for (int i = 0; i < count; i++) values[i] = seed + i;
}

static void expect_filled(const int *values, int count, int seed) {
    for (int i = 0; i < count; i += 1 + count / 50) EXPECT_EQ(values[i], seed + i);
}

/* Any thread may get any message, so a message says what it should hold. */
static void exchange_with_any_thread(int *out, int *in, int count) {
    MPI_Request request;
    MPI_Message message;
    MPI_Status status;
    fill(out, count, count);
    MPI_Isend(out, count, MPI_INT, right, SHARED_TAG, WORLD, &request);
    MPI_Mprobe(MPI_ANY_SOURCE, SHARED_TAG, WORLD, &message, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    MPI_Mrecv(in, count, MPI_INT, &message, MPI_STATUS_IGNORE);
    expect_filled(in, count, count);
    for (int done = 0; !done;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

static void *run_thread(void *argument) {
    int thread = (int)(intptr_t)argument, *out = allocate(MOST, sizeof *out),
        *in = allocate(MOST, sizeof *in);
    struct random random = {(uint64_t)thread};
    for (int round = 0; round < ROUNDS; round++) {
        int count = random_in(&random, 1, round % 10 ? 20 : MOST);
        MPI_Datatype type;
        MPI_Type_contiguous(count, MPI_INT, &type);
        MPI_Type_commit(&type);
        fill(out, count, round + world_rank);
        MPI_Sendrecv(out, 1, type, right, thread, in, count, MPI_INT, left, thread, WORLD, MPI_STATUS_IGNORE);
        expect_filled(in, count, round + left);
        MPI_Type_free(&type);
        exchange_with_any_thread(out, in, count);
    }
    free(out);
    free(in);
    return NULL;
}

/* Acts once the main thread has had time to fall asleep. */
static void *release_late(void *argument) {
    MPI_Request *requests = argument;
    nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
    MPI_Grequest_complete(requests[0]);
    MPI_Cancel(&requests[1]);
    MPI_Send(NULL, 0, MPI_INT, world_rank, LATE_TAG, WORLD);
    return NULL;
}

static void test_waking(void) {
    MPI_Request requests[3], copies[3];
    MPI_Status statuses[3];
    pthread_t thread;
    int cancelled;
    MPI_Grequest_start(NULL, NULL, NULL, NULL, &requests[0]);
    MPI_Irecv(NULL, 0, MPI_INT, world_rank, LATE_TAG + 1, WORLD, &requests[1]);
    MPI_Irecv(NULL, 0, MPI_INT, world_rank, LATE_TAG, WORLD, &requests[2]);
    memcpy(copies, requests, sizeof copies);
    EXPECT_EQ(pthread_create(&thread, NULL, release_late, copies), 0);
    MPI_Waitall(3, requests, statuses);
    pthread_join(thread, NULL);
    MPI_Test_cancelled(&statuses[1], &cancelled);
    EXPECT(cancelled);
}

int main(void) {
    pthread_t threads[THREADS];
    start_job_with(MPI_THREAD_MULTIPLE);
    left = (world_rank + world_size - 1) % world_size;
    right = (world_rank + 1) % world_size;
    for (intptr_t i = 1; i < THREADS; i++)
        EXPECT_EQ(pthread_create(&threads[i], NULL, run_thread, (void *)i), 0);
    run_thread(NULL);
    for (int i = 1; i < THREADS; i++) pthread_join(threads[i], NULL);
    test_waking();
    return MPI_Finalize();
}

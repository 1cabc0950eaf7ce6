/* MPI_Error_string explains only what has been returned to the calling thread. */
// run: -n 1
// sanitizers: thread
#include <pthread.h>

#include "support/job.h"

enum { THREADS = 4 };

static pthread_barrier_t barrier;

static void expect_explanation(int code, const char *part) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    if (!strstr(text, part)) EXPECT_TEXT(text, part);
}

static void *fail_alongside(void *argument) {
    int number = *(int *)argument;
    char part[32];
    EXPECT_EQ(MPI_Send(NULL, 0, MPI_INT, number, 0, WORLD), MPI_ERR_RANK);
    EXPECT_EQ(MPI_Send(NULL, -number, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT);
    pthread_barrier_wait(&barrier);
    snprintf(part, sizeof part, "dest is %d,", number);
    expect_explanation(MPI_ERR_RANK, part);
    snprintf(part, sizeof part, "count is -%d,", number);
    expect_explanation(MPI_ERR_COUNT, part);
    return NULL;
}

static void test_failures_at_once(void) {
    pthread_t threads[THREADS];
    int numbers[THREADS], length;
    char text[MPI_MAX_ERROR_STRING];
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = 10 + i;
        pthread_create(&threads[i], NULL, fail_alongside, &numbers[i]);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    MPI_Error_string(MPI_ERR_RANK, text, &length);
    EXPECT_TEXT(text, "invalid rank (MPI_ERR_RANK)");
}

static void *wait_for_truncation(void *request) {
    MPI_Status status;
    EXPECT_EQ(MPI_Waitall(1, request, &status), MPI_ERR_IN_STATUS);
    expect_explanation(status.MPI_ERROR, "with tag 2");
    return NULL;
}

/* This thread is the one that finds the other's message too long. */
static void test_failure_found_in_passing(void) {
    int two[2] = {0}, one;
    MPI_Request request;
    pthread_t thread;
    EXPECT_EQ(MPI_Sendrecv(two, 2, MPI_INT, 0, 1, &one, 1, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE),
              MPI_ERR_TRUNCATE);
    MPI_Irecv(&one, 1, MPI_INT, 0, 2, WORLD, &request);
    MPI_Ssend(two, 2, MPI_INT, 0, 2, WORLD);
    pthread_create(&thread, NULL, wait_for_truncation, &request);
    pthread_join(thread, NULL);
    expect_explanation(MPI_ERR_TRUNCATE, "with tag 1");
}

int main(void) {
    start_job_with(MPI_THREAD_MULTIPLE);
    return_errors();
    test_failures_at_once();
    test_failure_found_in_passing();
    MPI_Finalize();
}

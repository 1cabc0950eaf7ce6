/* Threads that sleep in MPI are not woken by other threads' messages, and each still gets its own. Every wait
 * also moves the messages of the VCIs that no thread attends. */
// run: -n 2
// run: --split-nodes 2 -n 2
// sanitizers: thread
#include <mpi-ext.h>
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "support/job.h"

enum { SLEEPERS = 12, COMMS = 3, ROUNDS = 1500, LARGE = 100000, TAG_FIRST = 1 };

static MPI_Comm comms[COMMS];
static struct sleeper {
    pthread_t thread;
    int number;
    atomic_int id;
} sleepers[SLEEPERS];

static void pause_briefly(void) { nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL); }

static void *await_own_message(void *argument) {
    struct sleeper *sleeper = argument;
    MPI_Comm comm = comms[sleeper->number % COMMS];
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    int way = sleeper->number / COMMS, tag = TAG_FIRST + sleeper->number, got = -1, index;
    sleeper->id = gettid();
    if (way == 0) MPI_Probe(!world_rank, tag, comm, MPI_STATUS_IGNORE);
    if (way <= 1) MPI_Recv(&got, 1, MPI_INT, !world_rank, tag, comm, MPI_STATUS_IGNORE);
    if (way > 1) MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, tag, comm, &requests[1]);
    if (way == 2) MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
    if (way == 3) MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    EXPECT_EQ(got, sleeper->number);
    return NULL;
}

/* Each sleep that ends is a voluntary switch. */
static long sleeps_of(const struct sleeper *sleeper) {
    static const char label[] = "voluntary_ctxt_switches:";
    char path[64], line[128];
    long sleeps = -1;
    snprintf(path, sizeof path, "/proc/self/task/%d/status", sleeper->id);
    FILE *status = fopen(path, "r");
    EXPECT(status != NULL);
    while (fgets(line, sizeof line, status))
        if (strncmp(line, label, strlen(label)) == 0) sleeps = strtol(line + strlen(label), NULL, 10);
    fclose(status);
    EXPECT(sleeps >= 0);
    return sleeps;
}

static void sleepers_stay_asleep(void) {
    long before[SLEEPERS];
    int disturbed = 0;
    for (int i = 0; i < SLEEPERS; i++) {
        sleepers[i].number = i;
        EXPECT_EQ(pthread_create(&sleepers[i].thread, NULL, await_own_message, &sleepers[i]), 0);
        do pause_briefly();
        while (!sleepers[i].id);
    }
    for (int i = 0; i < SLEEPERS; i++) before[i] = sleeps_of(&sleepers[i]);
    for (int i = 0; i < 2 * ROUNDS; i++)
        if (i % 2 == world_rank)
            MPI_Send(NULL, 0, MPI_INT, !world_rank, 0, WORLD);
        else
            MPI_Recv(NULL, 0, MPI_INT, !world_rank, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < SLEEPERS; i++) disturbed += sleeps_of(&sleepers[i]) - before[i] > ROUNDS / 10;
    EXPECT(disturbed <= 1); /* the one that watches for all */
    MPI_Barrier(WORLD);
    /* The first to sleep is the watcher, so the role passes down the line. */
    for (int i = 0; i < SLEEPERS; i++) {
        MPI_Send(&i, 1, MPI_INT, !world_rank, TAG_FIRST + i, comms[i % COMMS]);
        pthread_join(sleepers[i].thread, NULL);
    }
}

/* Rank 0 waits on one communicator for an answer that needs its progress on another. */
static void other_vcis_progress(int way) {
    static int large[2 * LARGE];
    MPI_Datatype spaced;
    MPI_Request send, answer;
    int done = 0;
    MPI_Type_vector(LARGE, 1, 2, MPI_INT, &spaced);
    MPI_Type_commit(&spaced);
    if (world_rank == 1) {
        pause_briefly();
        MPI_Recv(large, 1, spaced, 0, 0, comms[1], MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, comms[2]);
    } else {
        MPI_Isend(large, 1, spaced, 1, 0, comms[1], &send);
        while (way == 0 && !done) MPI_Iprobe(1, 0, comms[2], &done, MPI_STATUS_IGNORE);
        MPI_Irecv(NULL, 0, MPI_INT, 1, 0, comms[2], &answer);
        while (way == 1 && !done) MPI_Test(&answer, &done, MPI_STATUS_IGNORE);
        MPI_Wait(&answer, MPI_STATUS_IGNORE);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
    }
    MPI_Type_free(&spaced);
}

static void *await_revocation(void *comm) {
    EXPECT_ERROR(MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, *(MPI_Comm *)comm, MPI_STATUS_IGNORE),
                 MPIX_ERR_REVOKED);
    return NULL;
}

static void revocation_wakes_sleepers(void) {
    for (int i = 0; i < SLEEPERS; i++)
        EXPECT_EQ(pthread_create(&sleepers[i].thread, NULL, await_revocation, &comms[1 + i % 2]), 0);
    pause_briefly();
    MPI_Barrier(WORLD);
    MPIX_Comm_revoke(comms[1 + world_rank]);
    for (int i = 0; i < SLEEPERS; i++) pthread_join(sleepers[i].thread, NULL);
}

int main(void) {
    start_job_with(MPI_THREAD_MULTIPLE);
    return_errors();
    comms[0] = WORLD;
    for (int i = 1; i < COMMS; i++) MPI_Comm_dup(WORLD, &comms[i]);
    for (int way = 0; way < 3; way++) other_vcis_progress(way);
    sleepers_stay_asleep();
    for (int way = 0; way < 3; way++) other_vcis_progress(way);
    revocation_wakes_sleepers();
    for (int i = 1; i < COMMS; i++) MPI_Comm_free(&comms[i]);
    MPI_Finalize();
    return 0;
}

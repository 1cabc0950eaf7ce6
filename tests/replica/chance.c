/* Everything that MPI leaves to chance, one kind in each step, decided at rank 0.
 *
 *     chance FOLDER SEED DEATH...      (see fate.h)
 *
 * Each process writes what it sees to a file of its own at once, so that faults_replicas.py can compare the
 * replicas, the dead ones too. Processes dawdle by different amounts: left to itself, each would see
 * something else. */
#include <fcntl.h>

#include "replica/fate.h"
#include "support/job.h"
#include "support/random.h"

enum { STEPS = 24, MOST_RANKS = 8 };

static int diary, senders;
static uint64_t memory;
static struct random own;

static void note(const char *what, long long value) {
    dprintf(diary, "%s %lld\n", what, value);
    memory = memory * 1000003 + (uint64_t)value;
    if (fate_is("decided")) raise(SIGKILL);
}

static void dawdle(void) { usleep(random_in(&own, 0, 1) ? 0 : random_in(&own, 0, 300)); }

/* ---- Rank 0's ways to take a message from each other rank ---- */

static void post_all(MPI_Request *requests) {
    for (int i = 0; i < senders; i++) MPI_Irecv(NULL, 0, MPI_INT, i + 1, 0, WORLD, &requests[i]);
}

static void wildcards(void) {
    MPI_Status status;
    for (int i = 0; i < senders; i++) {
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &status);
        note("wildcard", status.MPI_SOURCE);
    }
}

static void probes(void) {
    MPI_Status status;
    MPI_Probe(MPI_ANY_SOURCE, 0, WORLD, &status);
    note("probe", status.MPI_SOURCE);
    wildcards();
}

static void polled_probes(void) {
    for (int i = 0; i < senders; i++) {
        MPI_Status status;
        MPI_Message message;
        int polls = 0;
        for (int found = 0; !found; polls++) MPI_Improbe(MPI_ANY_SOURCE, 0, WORLD, &found, &message, &status);
        note("improbe", polls * MOST_RANKS + status.MPI_SOURCE);
        MPI_Mrecv(NULL, 0, MPI_INT, &message, MPI_STATUS_IGNORE);
    }
}

static void one_probe(void) {
    int found;
    MPI_Iprobe(senders, 0, WORLD, &found, MPI_STATUS_IGNORE);
    note("iprobe", found);
    wildcards();
}

static void tests(void) {
    MPI_Request requests[MOST_RANKS];
    int polls = 0, done;
    post_all(requests);
    for (done = 0; !done; polls++) MPI_Test(&requests[0], &done, MPI_STATUS_IGNORE);
    note("test", polls);
    for (done = 0; !done; polls++) MPI_Testall(senders, requests, &done, MPI_STATUSES_IGNORE);
    note("testall", polls);
}

static void any(bool waits) {
    MPI_Request requests[MOST_RANKS];
    post_all(requests);
    for (int i = 0, index, polls = 0; i < senders; i++) {
        if (waits) MPI_Waitany(senders, requests, &index, MPI_STATUS_IGNORE);
        for (int done = waits; !done; polls++)
            MPI_Testany(senders, requests, &index, &done, MPI_STATUS_IGNORE);
        note("any", polls * MOST_RANKS + index);
    }
}

static void some(int (*complete)(int, MPI_Request *, int *, int *, MPI_Status *)) {
    MPI_Request requests[MOST_RANKS];
    post_all(requests);
    for (int left = senders, calls = 0, count, indices[MOST_RANKS]; left > 0; left -= count, calls++) {
        complete(senders, requests, &count, indices, MPI_STATUSES_IGNORE);
        for (int i = 0; i < count; i++) note("some", calls * MOST_RANKS + indices[i]);
    }
}

static void wait_any(void) { any(true); }
static void test_any(void) { any(false); }
static void wait_some(void) { some(MPI_Waitsome); }
static void test_some(void) { some(MPI_Testsome); }

static bool is_cancelled(MPI_Request *request) {
    MPI_Status status;
    int flag;
    MPI_Request_get_status(*request, &flag, MPI_STATUS_IGNORE);
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &flag);
    note("cancel", flag);
    return flag;
}

static void cancelled_receives(void) {
    MPI_Request requests[MOST_RANKS];
    post_all(requests);
    for (int i = 0; i < senders; i++)
        if (is_cancelled(&requests[i])) MPI_Recv(NULL, 0, MPI_INT, i + 1, 0, WORLD, MPI_STATUS_IGNORE);
}

/* The other ranks post a receive for this in their own time. */
static void cancelled_sends(void) {
    for (int rank = 1; rank <= senders; rank++) {
        MPI_Request request;
        MPI_Issend(NULL, 0, MPI_INT, rank, 1, WORLD, &request);
        if (is_cancelled(&request)) MPI_Send(NULL, 0, MPI_INT, rank, 1, WORLD);
    }
    wildcards();
}

static void values(void) {
    static double before;
    double now = MPI_Wtime();
    note("wtime", (long long)(now * 1e9));
    EXPECT(now >= before);
    before = now;
    int living, length;
    MPIX_Comm_live_processes(WORLD, &living);
    note("living", living);
    char name[MPI_MAX_PROCESSOR_NAME];
    MPI_Get_processor_name(name, &length);
    note(name, length);
    wildcards();
}

int main(int argc, char **argv) {
    static void (*const kinds[])(void) = {
        wildcards, probes,    polled_probes, one_probe,          tests,           wait_any,
        test_any,  wait_some, test_some,     cancelled_receives, cancelled_sends, values};
    EXPECT(argc > 2);
    fate_read(argc - 3, argv + 3);
    own.state = strtoull(argv[2], NULL, 10) * 1000 + (uint64_t)(fate.replica * MOST_RANKS + fate.rank);
    char path[4096];
    snprintf(path, sizeof path, "%s/%d.%d", argv[1], fate.rank, fate.replica);
    EXPECT((diary = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600)) >= 0);
    start_job();
    senders = world_size - 1;
    for (int step = 0; step < STEPS; step++) {
        void (*kind)(void) = kinds[step % COUNT_OF(kinds)];
        fate_begin_step(step);
        dawdle();
        if (world_rank == 0) kind();
        if (world_rank > 0 && kind == cancelled_sends)
            MPI_Recv(NULL, 0, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE);
        if (world_rank > 0) MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);

        uint64_t decided = memory;
        MPI_Request request;
        int polls = 0;
        MPI_Ibcast(&decided, 1, MPI_UINT64_T, 0, WORLD, &request);
        for (int done = 0; !done; polls++) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        note("ibcast", polls);
        note("rank-0", (long long)decided);
        if (world_rank == 0) printf("step %d\n", step);
    }
    fate_await();
    return MPI_Finalize();
}

/* What a job with replicas does besides surviving; test_replicas.py runs these scenarios. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "replica/fate.h"
#include "support/scenario.h"

enum { LARGE = 1 << 20 };
static char large[LARGE];

/* ---- Divergence ---- */

static void other_call(void) {
    if (world_rank == 1 && fate.replica == 1) MPI_Wtime(); /* other call */
    MPI_Iprobe(0, 0, WORLD, &(int){0}, MPI_STATUS_IGNORE);
}

static void seeded_by_pid(void) {
    int drawn = getpid();
    MPI_Sendrecv_replace(&drawn, 1, MPI_INT, 0, 0, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

static void other_tag(void) {
    if (world_rank == 1) MPI_Send(NULL, 0, MPI_INT, 0, fate.replica, WORLD);
    if (world_rank == 0) MPI_Recv(NULL, 0, MPI_INT, 1, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
}

/* The leader goes on to wait for ever, and so would never log anything that shows the difference. */
static void stuck_apart(void) {
    if (world_rank == 0 && fate.replica == 1) MPI_Probe(1, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Recv(NULL, 0, MPI_INT, !world_rank, 0, WORLD, MPI_STATUS_IGNORE);
}

static void other_data(void) {
    for (int i = 0; i < 3; i++) MPI_Bcast(&(int){getpid()}, 1, MPI_INT, 1, WORLD); /* other data */
}

static void other_handles(void) {
    MPI_Info info;
    if (fate.replica == 1) MPI_Info_create(&info);
    MPI_Sendrecv_replace(large, LARGE, MPI_CHAR, !world_rank, 0, !world_rank, 0, WORLD, MPI_STATUS_IGNORE);
    if (fate.replica == 1) MPI_Info_free(&info);
}

/* ---- Stalls ---- */

static void deadlock(void) { MPI_Recv(NULL, 0, MPI_INT, !world_rank, 0, WORLD, MPI_STATUS_IGNORE); }

static void slow_replica(void) {
    if (world_rank == 0 && fate.replica == scenario_number) nap(700);
    MPI_Barrier(WORLD);
}

/* Each replica must get past a call while the others, which have got past it already, stay away from MPI. */
static void meet_outside(void) {
    int meeting = open(getenv("MEETING"), O_WRONLY | O_APPEND | O_CREAT, 0600);
    for (int step = 1; step <= 20; step++) {
        MPI_Wtime();
        EXPECT_EQ(write(meeting, "x", 1), 1);
        while (lseek(meeting, 0, SEEK_END) < step * scenario_number) nap(1);
    }
}

static int yields;

int sched_yield(void) {
    yields++;
    return (int)syscall(SYS_sched_yield);
}

/* The replicas poll one after the other, so a follower finds all of its entries in the log. */
static void replay_polls(void) {
    int meeting = open(getenv("MEETING"), O_WRONLY | O_APPEND | O_CREAT, 0600);
    while (lseek(meeting, 0, SEEK_END) < fate.replica) nap(1);
    yields = 0;
    for (int i = 0; i < 12; i++) MPI_Iprobe(0, 0, WORLD, &(int){0}, MPI_STATUS_IGNORE);
    EXPECT_EQ(write(meeting, "x", 1), 1);
    while (lseek(meeting, 0, SEEK_END) < scenario_number) nap(1);
    if (fate.replica > 0) EXPECT_EQ(yields, 0);
}

static void unbuffered(void) {
    if (scenario_number && world_rank == 0 && fate.replica == 0) raise(SIGKILL);
    MPI_Send(large, LARGE, MPI_CHAR, !world_rank, 0, WORLD);
    MPI_Recv(large, LARGE, MPI_CHAR, !world_rank, 0, WORLD, MPI_STATUS_IGNORE);
}

/* ---- Memory ---- */

static long peak_kib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* 80 MB go to a rank that is busy with another, and that has a follower which lags. */
static void flood(void) {
    long before = peak_kib();
    if (world_rank == 1 && fate.replica == 1) nap(100);
    if (world_rank == 1) MPI_Recv(NULL, 0, MPI_INT, 2, 0, WORLD, MPI_STATUS_IGNORE);
    if (world_rank == 2) nap(200);
    if (world_rank == 2) MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
    for (int i = 0; i < 8000; i++) {
        if (world_rank == 0) MPI_Send(large, 10000, MPI_CHAR, 1, 0, WORLD);
        if (world_rank == 1) MPI_Recv(large, 10000, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    if (world_rank == 0 && fate.replica == 1) nap(100);
    for (int i = 0; world_rank == 0 && i < 150000; i++) MPI_Wtime();
    EXPECT(peak_kib() - before < 16 * 1024);
}

/* ---- The rest ---- */

static void count_the_living(void) {
    int living, replicas = (int)scenario_number;
    MPIX_Comm_live_processes(WORLD, &living);
    EXPECT_EQ(living, replicas * world_size);
    MPI_Barrier(WORLD);
    if (replicas == 1) return;
    if (world_rank == 1 && fate.replica == 0) raise(SIGKILL);
    while (living == replicas * world_size) MPIX_Comm_live_processes(WORLD, &living);
    EXPECT_EQ(living, replicas * world_size - 1);
    MPIX_Comm_live_processes(MPI_COMM_SELF, &living);
    EXPECT_EQ(living, replicas - (world_rank == 1));
}

static void lose_a_rank(void) {
    if (world_rank == 1) raise(SIGKILL);
    MPI_Barrier(WORLD);
}

static void add_up_input(void) {
    int sum = 0;
    for (int number; world_rank == 0 && scanf("%d", &number) == 1; sum += number)
        if (number == 3 && fate.replica == 0) raise(SIGKILL);
    MPI_Bcast(&sum, 1, MPI_INT, 0, WORLD);
    if (world_rank == 1) printf("%d\n", sum);
}

static void refusals(void) {
    return_errors();
    MPI_Comm joined;
    char port[MPI_MAX_PORT_NAME];
    EXPECT_ERROR(
        MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &joined, MPI_ERRCODES_IGNORE),
        MPI_ERR_UNSUPPORTED_OPERATION);
    EXPECT_ERROR(MPI_Open_port(MPI_INFO_NULL, port), MPI_ERR_UNSUPPORTED_OPERATION);
    EXPECT_ERROR(MPI_Comm_accept("port", MPI_INFO_NULL, 0, WORLD, &joined), MPI_ERR_UNSUPPORTED_OPERATION);
    EXPECT_ERROR(MPI_Comm_connect("port", MPI_INFO_NULL, 0, WORLD, &joined), MPI_ERR_UNSUPPORTED_OPERATION);
    EXPECT_ERROR(MPI_Publish_name("service", MPI_INFO_NULL, "port"), MPI_ERR_UNSUPPORTED_OPERATION);
    EXPECT_ERROR(MPI_Lookup_name("service", MPI_INFO_NULL, port), MPI_ERR_UNSUPPORTED_OPERATION);
}

static void *wait_for_ever(void *unused) {
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    return unused;
}

static void two_threads(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, wait_for_ever, NULL);
    wait_for_ever(NULL);
}

/* MPI rests between two sessions, and a leader dies meanwhile. */
static void use_sessions(void) {
    for (int round = 0; round < 2; round++) {
        MPI_Session session;
        MPI_Info info;
        MPI_Group group;
        MPI_Comm comm;
        char level[64];
        int size, sum = 1, found;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Session_get_info(session, &info);
        MPI_Info_get_string(info, "thread_level", &(int){sizeof level}, level, &found);
        EXPECT_TEXT(level, "MPI_THREAD_MULTIPLE");
        MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
        MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
        MPI_Group_size(group, &size);
        EXPECT_EQ(sum, size);
        MPI_Info_free(&info);
        MPI_Group_free(&group);
        MPI_Comm_free(&comm);
        MPI_Session_finalize(&session);
        if (fate.rank == 1 && fate.replica == 0) raise(SIGKILL);
    }
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    EXPECT_EQ(provided, MPI_THREAD_MULTIPLE);
    exit(MPI_Finalize());
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {
        SCENARIO(other_call),       SCENARIO(other_tag),    SCENARIO(seeded_by_pid),
        SCENARIO(stuck_apart),      SCENARIO(other_data),   SCENARIO(other_handles),
        SCENARIO(deadlock),         SCENARIO(slow_replica), SCENARIO(meet_outside),
        SCENARIO(replay_polls),     SCENARIO(unbuffered),   SCENARIO(flood),
        SCENARIO(count_the_living), SCENARIO(lose_a_rank),  SCENARIO(add_up_input),
        SCENARIO(refusals),         SCENARIO(two_threads),  {"sessions", .before_init = use_sessions}};
    fate_read(0, NULL);
    return run_scenario(scenarios, COUNT_OF(scenarios), argc, argv);
}

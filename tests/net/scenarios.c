// For test_network.py. Each scenario has two ranks, on two nodes unless it says otherwise.
#include <dlfcn.h>
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "support/scenario.h"

enum { KIB = 1024, MIB = KIB * KIB };

static char buffer[256 * KIB];

static void bounce(int times, int bytes) {
    for (int i = 0; i < times; i++)
        MPI_Sendrecv_replace(buffer, bytes, MPI_BYTE, !world_rank, 0, !world_rank, 0, WORLD,
                             MPI_STATUS_IGNORE);
}

static void talk(void) { bounce(100, 100); }

/* On one node. */
static void stay_home(void) {
    talk();
    EXPECT(!dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD));
}

/* ---- What loading libfabric must not change ---- */

static cpu_set_t cores_before;

static void ignore(int number) {}

static void note_process(void) {
    signal(SIGSEGV, ignore);
    sched_getaffinity(0, sizeof cores_before, &cores_before);
}

static void keep_process(void) {
    const int untouched[] = {SIGINT, SIGTERM, SIGABRT, SIGBUS, SIGILL};
    struct sigaction action;
    sigset_t blocked;
    cpu_set_t cores;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    for (int i = 0; i < COUNT_OF(untouched); i++) {
        sigaction(untouched[i], NULL, &action);
        EXPECT(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
        EXPECT(!sigismember(&blocked, untouched[i]));
    }
    sigaction(SIGSEGV, NULL, &action);
    EXPECT(action.sa_handler == ignore);
    sched_getaffinity(0, sizeof cores, &cores);
    EXPECT(CPU_EQUAL(&cores, &cores_before));
}

/* ---- Waiting ---- */

static double busy_seconds(void) { return (double)clock() / CLOCKS_PER_SEC; }

/* Rank 1 is away for longer than a host may be silent, with data on its way to it. Rank 0 then sleeps. */
static void outlast(void) {
    double before = busy_seconds();
    if (world_rank == 1) nap(1600);
    bounce(1, sizeof buffer);
    EXPECT(busy_seconds() - before < 0.2);
}

/* Four ranks on two nodes, of which 1 and 3 have not met, since a barrier goes through the leaders.
 * The sender makes no other call until the message has been received. */
static void send_and_leave(void) {
    int last = world_size - 1;
    if (world_rank == 1) {
        MPI_Send(buffer, KIB, MPI_BYTE, last, 0, WORLD);
        while (access("received", F_OK) != 0) nap(5);
    } else if (world_rank == last) {
        MPI_Recv(buffer, KIB, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
        fclose(fopen("received", "w"));
    }
}

/* ---- Flow control ---- */

static size_t heap_bytes(void) {
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

/* Rank 0 offers 120 MiB. Rank 1 is first away, and then polls without receiving. */
static void flood(void) {
    enum { COUNT = 4000, BYTES = 30 * KIB, MOST_GROWTH = 40 * MIB };
    static MPI_Request requests[COUNT];
    size_t before = heap_bytes();
    for (int i = 0; world_rank == 0 && i < COUNT; i++)
        MPI_Isend(buffer, BYTES, MPI_BYTE, 1, i, WORLD, &requests[i]);
    if (world_rank == 1) nap(100);
    EXPECT(heap_bytes() < before + MOST_GROWTH);
    MPI_Barrier(WORLD);
    EXPECT(heap_bytes() < before + MOST_GROWTH);
    for (int i = 0; world_rank == 1 && i < COUNT; i++)
        MPI_Recv(buffer, BYTES, MPI_BYTE, 0, i, WORLD, MPI_STATUS_IGNORE);
    if (world_rank == 0) MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
    /* Once the congestion is over, sends are buffered again. */
    MPI_Barrier(WORLD);
    MPI_Send(buffer, KIB, MPI_BYTE, !world_rank, 0, WORLD);
    MPI_Recv(buffer, KIB, MPI_BYTE, !world_rank, 0, WORLD, MPI_STATUS_IGNORE);
}

/* ---- Strangers ---- */

/* Rank 0 says who it is, and waits for the test. */
static void listen_a_while(void) {
    if (world_rank == 0) {
        printf("%d\n", getpid());
        EXPECT_EQ(getchar(), EOF);
    }
    memset(buffer, world_rank, sizeof buffer);
    bounce(21, sizeof buffer);
    for (size_t i = 0; i < sizeof buffer; i++) EXPECT_EQ(buffer[i], !world_rank);
    int found;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, MPI_STATUS_IGNORE);
    EXPECT(!found);
}

/* ---- Leaving ---- */

/* Rank 0 vanishes with no exit handler, and rank 1 stays for longer than a host may be silent. */
static void leave_abruptly(void) {
    talk();
    MPI_Finalize();
    if (world_rank == 1) nap(1400);
    _exit(0);
}

/* Rank 0 sends and exits at once. Rank 1 still gets the message, and does not miss its sender. */
static void use_session(void) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    int rank, value = 0;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "net", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &rank);
    if (rank == 0) MPI_Send(&(int){42}, 1, MPI_INT, 1, 0, comm);
    if (rank == 1) nap(1400);
    if (rank == 1) MPI_Recv(&value, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    EXPECT_EQ(value, 42 * rank);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    exit(0);
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {SCENARIO(talk),
                                                SCENARIO(stay_home),
                                                SCENARIO(keep_process, .before_init = note_process),
                                                SCENARIO(outlast),
                                                SCENARIO(send_and_leave),
                                                SCENARIO(flood),
                                                SCENARIO(listen_a_while),
                                                SCENARIO(leave_abruptly),
                                                SCENARIO(use_session, .before_init = use_session)};
    return run_scenario(scenarios, COUNT_OF(scenarios), argc, argv);
}

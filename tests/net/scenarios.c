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

/* Many messages at once, of sizes that travel in one frame, by eager zero-copy, and by rendezvous. */
static void exchange_all_sizes(void) {
    enum { COUNT = 12, LARGEST = 600 * KIB };
    static const int sizes[] = {100, 5 * KIB, 100 * KIB, LARGEST};
    static char sent[LARGEST + COUNT], got[COUNT][LARGEST];
    MPI_Request requests[2 * COUNT];
    for (int i = 0; i < LARGEST + COUNT; i++) sent[i] = (char)(i % 251);
    for (int i = 0; i < COUNT; i++) {
        MPI_Irecv(got[i], sizes[i % 4], MPI_BYTE, !world_rank, i, WORLD, &requests[i]);
        MPI_Isend(sent + i, sizes[i % 4], MPI_BYTE, !world_rank, i, WORLD, &requests[COUNT + i]);
    }
    MPI_Waitall(2 * COUNT, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < COUNT; i++) EXPECT(memcmp(got[i], sent + i, sizes[i % 4]) == 0);
}

static void keep_environment(void) { EXPECT(!getenv("FI_UNIVERSE_SIZE") && !getenv("FI_MR_CACHE_MONITOR")); }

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
    struct sigaction action, own;
    sigaction(SIGFPE, NULL, &own);
    sigset_t blocked;
    cpu_set_t cores;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    for (int i = 0; i < COUNT_OF(untouched); i++) {
        sigaction(untouched[i], NULL, &action);
        /* Weft has its own handler for faults, which does not depend on the network. */
        bool is_fault = untouched[i] != SIGINT && untouched[i] != SIGTERM;
        EXPECT(is_fault ? action.sa_sigaction == own.sa_sigaction
                        : action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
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

/* Rank 1 is stopped for longer than a host may be silent, as a debugger would stop it. */
static void stop_a_rank(void) {
    int pid = getpid();
    MPI_Request request;
    MPI_Bcast(&pid, 1, MPI_INT, 1, WORLD);
    if (world_rank == 0) {
        kill(pid, SIGSTOP);
        MPI_Isend(buffer, sizeof buffer, MPI_BYTE, 1, 1, WORLD, &request);
        nap(1800);
        kill(pid, SIGCONT);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(buffer, sizeof buffer, MPI_BYTE, 0, 1, WORLD, MPI_STATUS_IGNORE);
    }
    talk();
}

static void kill_a_rank(void) {
    talk();
    if (world_rank == 1) raise(SIGKILL);
    MPI_Recv(buffer, 1, MPI_BYTE, 1, 1, WORLD, MPI_STATUS_IGNORE);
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

/* All but the first of each burst may be gathered, and no call follows that would send them. */
static void burst_and_leave(void) {
    enum { ROUNDS = 3, BURST = 6 };
    for (int round = 0; round < ROUNDS; round++) {
        char name[] = {(char)('a' + round), 0};
        MPI_Barrier(WORLD);
        for (int i = 0; i < BURST; i++)
            if (world_rank == 0)
                MPI_Send(buffer, 8, MPI_BYTE, 1, i, WORLD);
            else
                MPI_Recv(buffer, 8, MPI_BYTE, 0, i, WORLD, MPI_STATUS_IGNORE);
        if (world_rank == 1) fclose(fopen(name, "w"));
        while (access(name, F_OK) != 0) nap(1);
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
                                                SCENARIO(stop_a_rank),
                                                SCENARIO(kill_a_rank),
                                                SCENARIO(exchange_all_sizes),
                                                SCENARIO(keep_environment),
                                                SCENARIO(send_and_leave),
                                                SCENARIO(burst_and_leave),
                                                SCENARIO(flood),
                                                SCENARIO(listen_a_while),
                                                SCENARIO(leave_abruptly),
                                                SCENARIO(use_session, .before_init = use_session)};
    return run_scenario(scenarios, COUNT_OF(scenarios), argc, argv);
}

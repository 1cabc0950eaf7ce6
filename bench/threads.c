/* Threads that call MPI at the same time.
 *
 *     mpiexec -n 1 threads             each thread exchanges small messages with its own rank
 *     mpiexec -n 2 threads             the same between two ranks
 *     mpiexec -n 2 threads sleepers    a ping-pong beside threads that sleep in MPI_Recv
 *
 * The times of an exchange are for one message, whichever thread sent it. */
#include <pthread.h>
#include <time.h>

#include "timing.h"

enum { ROUNDS = 400, WINDOW = 16, SLEEPERS = 32, TAG_WAKE = 1 };

struct channel {
    MPI_Comm comm;
    int tag;
};

static struct channel channels[2];

static void *exchange(void *argument) {
    const struct channel *channel = argument;
    int other = size - 1 - rank;
    for (long round = 0; round < ROUNDS; round++) {
        long out[WINDOW], in[WINDOW];
        MPI_Request requests[2 * WINDOW];
        for (int i = 0; i < WINDOW; i++)
            MPI_Irecv(&in[i], 1, MPI_LONG, other, channel->tag, channel->comm, &requests[i]);
        for (int i = 0; i < WINDOW; i++) {
            out[i] = round + i + channel->tag;
            MPI_Isend(&out[i], 1, MPI_LONG, other, channel->tag, channel->comm, &requests[WINDOW + i]);
        }
        MPI_Waitall(2 * WINDOW, requests, MPI_STATUSES_IGNORE);
        require(memcmp(in, out, sizeof in) == 0, "each thread gets its own messages");
    }
    return NULL;
}

static void one_thread(void) { exchange(&channels[0]); }

static void two_threads(void) {
    pthread_t second;
    require(pthread_create(&second, NULL, exchange, &channels[1]) == 0, "a thread starts");
    exchange(&channels[0]);
    pthread_join(second, NULL);
}

static void *sleep_in_receive(void *unused) {
    MPI_Recv(NULL, 0, MPI_BYTE, !rank, TAG_WAKE, team, MPI_STATUS_IGNORE);
    return NULL;
}

static void bounce(void) {
    long out = 0, in;
    ping_pong(&out, &in, 1, MPI_LONG, team);
}

static void time_beside_sleepers(void) {
    pthread_t sleepers[SLEEPERS];
    for (int i = 0; i < SLEEPERS; i++)
        require(pthread_create(&sleepers[i], NULL, sleep_in_receive, NULL) == 0, "a thread starts");
    nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
    measure("latency_beside_32_threads", bounce, 2);
    for (int i = 0; i < SLEEPERS; i++) MPI_Send(NULL, 0, MPI_BYTE, !rank, TAG_WAKE, team);
    for (int i = 0; i < SLEEPERS; i++) pthread_join(sleepers[i], NULL);
}

int main(int argc, char **argv) {
    timing_start(MPI_THREAD_MULTIPLE);
    require(size <= 2, "there are one or two ranks");
    if (argc > 1 && strcmp(argv[1], "sleepers") == 0) {
        time_beside_sleepers();
        return MPI_Finalize();
    }
    for (int i = 0; i < 2; i++) MPI_Comm_dup(team, &channels[i].comm);
    channels[1].tag = 1;
    measure(size == 1 ? "self_one_thread" : "pair_one_thread", one_thread, ROUNDS * WINDOW);
    measure(size == 1 ? "self_two_communicators" : "pair_two_communicators", two_threads,
            2 * ROUNDS * WINDOW);
    MPI_Comm_free(&channels[1].comm);
    channels[1].comm = channels[0].comm;
    measure(size == 1 ? "self_two_tags" : "pair_two_tags", two_threads, 2 * ROUNDS * WINDOW);
    MPI_Comm_free(&channels[0].comm);
    return MPI_Finalize();
}

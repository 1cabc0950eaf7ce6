/* Contiguous messages between two ranks.
 *
 *     mpiexec -n 2 messages [threads]
 *
 * With "threads", it times small messages under MPI_THREAD_MULTIPLE, from one thread. */
#include "timing.h"

enum { WINDOW = 64, DEPTH = 4096, LARGEST = 32 * MIB };

static unsigned char *source, *target;
static int bytes;

static void bounce(void) { ping_pong(source, target, bytes, MPI_BYTE, team); }

/* Each side sends on what it has just received, so no copy finds its source in its own cache. */
static void relay(void) { ping_pong(target, target, bytes, MPI_BYTE, team); }

static void stream(void) {
    MPI_Request requests[WINDOW];
    for (size_t i = 0; i < WINDOW; i++)
        if (rank == 0)
            MPI_Isend(source + i * bytes, bytes, MPI_BYTE, 1, 0, team, &requests[i]);
        else
            MPI_Irecv(target + i * bytes, bytes, MPI_BYTE, 0, 0, team, &requests[i]);
    MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
    if (rank == 0)
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, team, MPI_STATUS_IGNORE);
    else
        MPI_Send(NULL, 0, MPI_BYTE, 0, 1, team);
}

/* Each message matches the receive that was posted last. */
static void match_deep(void) {
    static MPI_Request requests[DEPTH];
    for (int i = 0; rank == 1 && i < DEPTH; i++) MPI_Irecv(target + i, 1, MPI_BYTE, 0, i, team, &requests[i]);
    MPI_Barrier(team);
    for (int i = DEPTH; rank == 0 && i--;) MPI_Send(source + i, 1, MPI_BYTE, 1, i, team);
    if (rank == 1) MPI_Waitall(DEPTH, requests, MPI_STATUSES_IGNORE);
}

static void time_case(const char *name, void (*step)(void), int message_bytes, int messages) {
    size_t arriving = (size_t)message_bytes * (step == bounce || step == relay ? 1 : messages);
    bytes = message_bytes;
    memset(target, 0, arriving);
    if (step == relay && rank == 0) memcpy(target, source, arriving);
    measure(name, step, messages);
    require(rank == 0 || memcmp(source, target, arriving) == 0, name);
}

int main(int argc, char **argv) {
    bool threads = argc > 1 && strcmp(argv[1], "threads") == 0;
    timing_start(threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    require(size == 2, "there are two ranks");
    source = allocate_pattern(LARGEST);
    target = allocate(LARGEST);
    time_case(threads ? "threads_latency_8B" : "latency_8B", bounce, 8, 2);
    time_case(threads ? "threads_stream_8B" : "stream_8B", stream, 8, WINDOW);
    if (!threads) {
        time_case("latency_1KiB", relay, KIB, 2);
        time_case("latency_16KiB", relay, 16 * KIB, 2);
        time_case("latency_256KiB", relay, 256 * KIB, 2);
        time_case("latency_32MiB", relay, LARGEST, 2);
        time_case("stream_64KiB", stream, 64 * KIB, WINDOW);
        time_case("match_4096_deep", match_deep, 1, DEPTH);
    }
    free(source);
    free(target);
    return MPI_Finalize();
}

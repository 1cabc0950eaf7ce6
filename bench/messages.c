/* Contiguous messages between two ranks.
 *
 *     mpiexec -n 2 messages [multiple]
 *
 * With "multiple", it times small messages under MPI_THREAD_MULTIPLE, from one thread. */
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

static void synchronous(void) {
    if (rank == 0) MPI_Ssend(source, bytes, MPI_BYTE, 1, 0, team);
    MPI_Recv(target, bytes, MPI_BYTE, !rank, 0, team, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Ssend(source, bytes, MPI_BYTE, 0, 0, team);
}

/* Messages of two sizes in turn, as a header and its payload are. */
static void mixed(void) {
    enum { HEADER = 100 };
    for (int sender = 0; sender < 2; sender++)
        for (int part = 0; part < 2; part++)
            if (rank == sender)
                MPI_Send(source + part * HEADER, part ? bytes - HEADER : HEADER, MPI_BYTE, !rank, 0, team);
            else
                MPI_Recv(target + part * HEADER, part ? bytes - HEADER : HEADER, MPI_BYTE, !rank, 0, team,
                         MPI_STATUS_IGNORE);
}

/* Both sides fill their send buffer anew, as a real program does, and that is part of the time. */
static void exchange(void) {
    unsigned char *outgoing = target + bytes;
    memcpy(outgoing, source, bytes);
    MPI_Sendrecv(outgoing, bytes, MPI_BYTE, !rank, 0, target, bytes, MPI_BYTE, !rank, 0, team,
                 MPI_STATUS_IGNORE);
}

/* All of the messages arrive before their receives. */
static void burst(void) {
    MPI_Request requests[WINDOW];
    for (size_t i = 0; rank == 0 && i < WINDOW; i++)
        MPI_Isend(source + i * bytes, bytes, MPI_BYTE, 1, 0, team, &requests[i]);
    MPI_Barrier(team);
    for (size_t i = 0; rank == 1 && i < WINDOW; i++)
        MPI_Recv(target + i * bytes, bytes, MPI_BYTE, 0, 0, team, MPI_STATUS_IGNORE);
    if (rank == 0) MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
}

static void time_case(const char *name, void (*step)(void), int message_bytes, int messages) {
    size_t arriving = (size_t)message_bytes * (messages >= WINDOW ? messages : 1);
    bytes = message_bytes;
    memset(target, 0, arriving);
    if (step == relay && rank == 0) memcpy(target, source, arriving);
    measure(name, step, messages);
    require(rank == 0 || memcmp(source, target, arriving) == 0, name);
}

int main(int argc, char **argv) {
    bool is_multiple = argc > 1 && strcmp(argv[1], "multiple") == 0;
    timing_start(is_multiple ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    require(size == 2, "there are two ranks");
    source = allocate_pattern(LARGEST);
    target = allocate(LARGEST);
    time_case(is_multiple ? "multiple_latency_8B" : "latency_8B", bounce, 8, 2);
    time_case(is_multiple ? "multiple_stream_8B" : "stream_8B", stream, 8, WINDOW);
    if (!is_multiple) {
        time_case("latency_1KiB", relay, KIB, 2);
        time_case("latency_16KiB", relay, 16 * KIB, 2);
        time_case("latency_256KiB", relay, 256 * KIB, 2);
        time_case("latency_32MiB", relay, LARGEST, 2);
        time_case("stream_64KiB", stream, 64 * KIB, WINDOW);
        time_case("synchronous_8B", synchronous, 8, 2);
        time_case("mixed_20KiB", mixed, 20 * KIB, 2);
        time_case("exchange_96KiB", exchange, 96 * KIB, 1);
        time_case("burst_20KiB", burst, 20 * KIB, WINDOW);
        time_case("match_4096_deep", match_deep, 1, DEPTH);
    }
    free(source);
    free(target);
    return MPI_Finalize();
}

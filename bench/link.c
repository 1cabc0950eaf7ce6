/* Messages between two ranks, from one buffer into another. Gives the mean time of one, one way, for each
 * size in a ping-pong, and then for two patterns.
 *
 *     mpiexec -n 2 link ROUND_TRIPS BYTES... */
#include "timing.h"

enum { FIRST_WARM_UP = 2000, WARM_UP = 20, BURST = 32, FACES = 6, FACE_BYTES = 2048 };

static unsigned char *source, *target;

static void bounce(int bytes) { ping_pong(source, target, bytes, MPI_BYTE, team); }

static void post(int sends, int receives, int bytes) {
    MPI_Request requests[2 * BURST];
    for (int i = 0; i < receives; i++)
        MPI_Irecv(target + (size_t)i * bytes, bytes, MPI_BYTE, !rank, i, team, &requests[i]);
    for (int i = 0; i < sends; i++)
        MPI_Isend(source + (size_t)i * bytes, bytes, MPI_BYTE, !rank, i, team, &requests[receives + i]);
    MPI_Waitall(sends + receives, requests, MPI_STATUSES_IGNORE);
}

static void burst_and_back(int bytes) {
    post(rank ? 0 : BURST, rank ? BURST : 0, bytes);
    post(rank ? BURST : 0, rank ? 0 : BURST, bytes);
}

static void exchange_faces(int bytes) { post(FACES, FACES, bytes); }

static void time_case(const char *name, void (*step)(int), int bytes, int pieces, int messages, int repeats) {
    source = allocate_pattern((size_t)bytes * pieces);
    target = allocate((size_t)bytes * pieces);
    for (int i = 0; i < WARM_UP; i++) step(bytes);
    double start = start_clock();
    for (int i = 0; i < repeats; i++) step(bytes);
    double seconds = MPI_Wtime() - start;
    require(memcmp(source, target, (size_t)bytes * pieces) == 0, "the data has arrived");
    if (rank == 0) printf("%s\t%.3f\n", name, 1e6 * seconds / repeats / messages);
    free(source);
    free(target);
}

int main(int argc, char **argv) {
    timing_start(MPI_THREAD_SINGLE);
    require(size == 2 && argc > 2, "there are two ranks, a number of round trips and sizes");
    int repeats = (int)strtol(argv[1], NULL, 10);
    /* Lets the launchers settle, which have only just started the ranks on the same cores. */
    for (int i = 0; i < FIRST_WARM_UP; i++) ping_pong(NULL, NULL, 0, MPI_BYTE, team);
    for (int word = 2; word < argc; word++)
        time_case(argv[word], bounce, (int)strtol(argv[word], NULL, 10), 1, 2, repeats);
    time_case("8, in bursts of 32", burst_and_back, 8, BURST, 2 * BURST, repeats);
    time_case("2048, six each way at once", exchange_faces, FACE_BYTES, FACES, FACES, repeats);
    MPI_Finalize();
    return 0;
}

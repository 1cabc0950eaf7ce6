/* Ping-pong between two ranks, timed as fi_pingpong times it: the mean of a given number of round trips, from
 * one buffer into another.
 *
 *     mpiexec -n 2 link ROUND_TRIPS BYTES... */
#include "timing.h"

int main(int argc, char **argv) {
    enum { FIRST_WARM_UP = 2000, WARM_UP = 20 };
    timing_start(MPI_THREAD_SINGLE);
    require(size == 2 && argc > 2, "there are two ranks, a number of round trips and sizes");
    int round_trips = (int)strtol(argv[1], NULL, 10);
    /* Lets the launchers settle, which have only just started the ranks on the same cores. */
    for (int i = 0; i < FIRST_WARM_UP; i++) ping_pong(NULL, NULL, 0, MPI_BYTE, team);
    for (int word = 2; word < argc; word++) {
        int bytes = (int)strtol(argv[word], NULL, 10);
        unsigned char *source = allocate_pattern(bytes), *target = allocate(bytes);
        for (int i = 0; i < WARM_UP; i++) ping_pong(source, target, bytes, MPI_BYTE, team);
        double start = start_clock();
        for (int i = 0; i < round_trips; i++) ping_pong(source, target, bytes, MPI_BYTE, team);
        double seconds = MPI_Wtime() - start;
        require(memcmp(source, target, bytes) == 0, "the data has arrived");
        if (rank == 0) printf("%d\t%.3f\n", bytes, 1e6 * seconds / round_trips / 2);
        free(source);
        free(target);
    }
    MPI_Finalize();
    return 0;
}

/* What PingPong.java measures, in C. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 21, LONGEST = 1 << 20 };
static const double ROUND_SECONDS = 0.01, WARM_UP_SECONDS = 0.3;

static int rank;
static char buffer[LONGEST];

static double seconds_for(int trips, int bytes) {
    double seconds = MPI_Wtime();
    for (int i = 0; i < trips; i++) {
        if (rank == 0) MPI_Send(buffer, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        MPI_Recv(buffer, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) MPI_Send(buffer, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
    seconds = MPI_Wtime() - seconds;
    MPI_Bcast(&seconds, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    return seconds;
}

static int ascending(const void *a, const void *b) {
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

static void measure(int bytes) {
    int trips = 1;
    double spent = 0, times[ROUNDS];
    while (spent < WARM_UP_SECONDS) {
        double last = seconds_for(trips, bytes);
        if (last < ROUND_SECONDS) trips *= 2;
        spent += last;
    }
    for (int i = 0; i < ROUNDS; i++) times[i] = seconds_for(trips, bytes) / trips / 2 * 1e6;
    qsort(times, ROUNDS, sizeof *times, ascending);
    if (rank == 0) printf("c_%d\t%.3f\n", bytes, times[ROUNDS / 2]);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    memset(buffer, 1, sizeof buffer);
    measure(8);
    measure(LONGEST);
    MPI_Finalize();
}

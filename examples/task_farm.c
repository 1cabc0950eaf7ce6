/* Counts primes. Rank 0 hands out ranges of numbers to whichever worker is free, so uneven tasks balance out.
 *
 *     mpicc task_farm.c -o task_farm && mpiexec -n 4 ./task_farm */
#include <mpi.h>
#include <stdio.h>

enum { LIMIT = 200000, RANGE = 5000 };
enum { TAG_TASK, TAG_STOP, TAG_RESULT };

static int count_primes(int from, int to) {
    int primes = 0;
    for (int n = from < 2 ? 2 : from; n < to; n++) {
        int divisor = 2;
        while (divisor * divisor <= n && n % divisor != 0) divisor++;
        primes += divisor * divisor > n;
    }
    return primes;
}

/* A result is also a request for more work. Each worker's first result is 0. */
static int manage(int workers) {
    int primes = 0, next = 0;
    while (workers > 0) {
        int result;
        MPI_Status status;
        MPI_Recv(&result, 1, MPI_INT, MPI_ANY_SOURCE, TAG_RESULT, MPI_COMM_WORLD, &status);
        primes += result;
        MPI_Send(&next, 1, MPI_INT, status.MPI_SOURCE, next < LIMIT ? TAG_TASK : TAG_STOP, MPI_COMM_WORLD);
        if (next < LIMIT)
            next += RANGE;
        else
            workers--;
    }
    return primes;
}

static void work(void) {
    int result = 0;
    for (;;) {
        int from;
        MPI_Status status;
        MPI_Send(&result, 1, MPI_INT, 0, TAG_RESULT, MPI_COMM_WORLD);
        MPI_Recv(&from, 1, MPI_INT, 0, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        if (status.MPI_TAG == TAG_STOP) return;
        result = count_primes(from, from + RANGE);
    }
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    if (rank == 0)
        printf("%d primes below %d\n", size > 1 ? manage(size - 1) : count_primes(0, LIMIT), LIMIT);
    else
        work();

    MPI_Finalize();
    return 0;
}

/* Each rank sends a greeting to rank 0, and then all of them add up their ranks. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, size, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    char greeting[64];
    int length = snprintf(greeting, sizeof greeting, "Hello from rank %d of %d", rank, size);
    if (rank == 0) {
        puts(greeting);
        for (int source = 1; source < size; source++) {
            MPI_Recv(greeting, sizeof greeting, MPI_CHAR, source, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            puts(greeting);
        }
    } else {
        MPI_Send(greeting, length + 1, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
    }

    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) printf("The ranks add up to %d\n", sum);
    MPI_Finalize();
    return 0;
}

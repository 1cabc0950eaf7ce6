/* Recovers from two deaths, the second of them during the recovery from the first.
 *
 *     mpiexec --with-ft ulfm -n 5 ./recover
 *
 * The ranks add up the numbers below a million, in steps. Any rank can do any share of a step, so the
 * survivors only have to agree on whether the step has succeeded. Without the flag nobody is killed. */
#include <mpi-ext.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>

enum { STEPS = 10, NUMBERS_PER_STEP = 100000, FATAL_STEP = 4 };

static int first_victim = -1, second_victim = -1, world_rank;

static int add_up(MPI_Comm comm, int step, long long *sum) {
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    long long share = 0;
    for (int i = rank; i < NUMBERS_PER_STEP; i += size) share += (long long)step * NUMBERS_PER_STEP + i;
    if (step == FATAL_STEP && world_rank == first_victim) raise(SIGKILL);
    return MPI_Allreduce(&share, sum, 1, MPI_LONG_LONG, MPI_SUM, comm);
}

/* A collective may succeed on some ranks and fail on others, but an agreement has one outcome for all. */
static int all_have_succeeded(MPI_Comm comm, int error) {
    int succeeded = error == MPI_SUCCESS;
    if (!succeeded) MPIX_Comm_revoke(comm); /* so that nobody goes on waiting for this rank */
    return MPIX_Comm_agree(comm, &succeeded) == MPI_SUCCESS && succeeded;
}

/* Replaces the communicator by one of its survivors, and makes sure that they all have the step's number.
 * That can fail like anything else, so it is tried until it works. */
static void recover(MPI_Comm *comm, int *step) {
    int error;
    do {
        MPI_Comm shrunk;
        int rank, size;
        MPIX_Comm_shrink(*comm, &shrunk);
        MPI_Comm_free(comm);
        *comm = shrunk;
        MPI_Comm_rank(shrunk, &rank);
        MPI_Comm_size(shrunk, &size);
        if (rank == 0) printf("step %d: shrunk to %d ranks\n", *step, size);
        if (world_rank == second_victim) raise(SIGKILL);
        error = MPI_Bcast(step, 1, MPI_INT, 0, shrunk);
    } while (!all_have_succeeded(*comm, error));
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm comm;
    int size, rank, *survives_deaths, found;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_rank(comm, &world_rank);
    MPI_Comm_size(comm, &size);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_FT, &survives_deaths, &found);
    if (found && *survives_deaths && size >= 3) {
        first_victim = size - 1;
        second_victim = 0;
    }

    long long total = 0;
    for (int step = 0; step < STEPS;) {
        long long sum = 0;
        if (all_have_succeeded(comm, add_up(comm, step, &sum))) {
            total += sum;
            step++;
        } else {
            recover(&comm, &step);
        }
    }

    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    if (rank == 0) printf("the sum is %lld, from %d ranks\n", total, size);
    MPI_Comm_free(&comm);
    MPI_Finalize();
    return 0;
}

/* Collectives on doubles.
 *
 *     mpiexec -n RANKS collectives [crowd]
 *
 * The "crowd" cases are meant for more ranks than cores, as on a laptop. */
#include "timing.h"

static double *mine, *result;
static int count;

static void barrier(void) { MPI_Barrier(team); }
static void allreduce(void) { MPI_Allreduce(mine, result, count, MPI_DOUBLE, MPI_SUM, team); }
static void alltoall(void) { MPI_Alltoall(mine, count, MPI_DOUBLE, result, count, MPI_DOUBLE, team); }
static void allgather(void) { MPI_Allgather(mine, count, MPI_DOUBLE, result, count, MPI_DOUBLE, team); }

static void iallreduce(void) {
    MPI_Request request;
    MPI_Iallreduce(mine, result, count, MPI_DOUBLE, MPI_SUM, team, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* From each rank in turn, so that no root can run ahead. */
static void bcast(void) {
    for (int root = 0; root < size; root++)
        MPI_Bcast(root == rank ? mine : result, count, MPI_DOUBLE, root, team);
}

static void ring(void) {
    MPI_Sendrecv(mine, count, MPI_DOUBLE, (rank + 1) % size, 0, result, count, MPI_DOUBLE,
                 (rank + size - 1) % size, 0, team, MPI_STATUS_IGNORE);
}

static void dup_and_free(void) {
    MPI_Comm copy;
    MPI_Comm_dup(team, &copy);
    MPI_Comm_free(&copy);
}

/* Every rank contributes its number plus 1. The result has `blocks` blocks; all of block i must be
 * first + i. */
static void time_case(const char *name, void (*step)(void), int bytes, int blocks, int first) {
    count = bytes / (int)sizeof(double);
    size_t all = (size_t)count * blocks;
    mine = allocate(all * sizeof *mine);
    result = allocate(all * sizeof *result);
    for (size_t i = 0; i < all; i++) mine[i] = rank + 1;
    measure(name, step, step == bcast ? size : 1);
    for (int block = 0; block < blocks; block++)
        for (int i = 0; i < count; i++) require(result[(size_t)block * count + i] == first + block, name);
    free(mine);
    free(result);
}

int main(int argc, char **argv) {
    timing_start(MPI_THREAD_SINGLE);
    require(size > 1, "there are at least two ranks");
    int sum = size * (size + 1) / 2, last_other = rank == size - 1 ? size - 1 : size;
    if (argc > 1 && strcmp(argv[1], "crowd") == 0) {
        measure("crowd_barrier", barrier, 1);
        time_case("crowd_allreduce_8B", allreduce, 8, 1, sum);
        time_case("crowd_allreduce_1MiB", allreduce, MIB, 1, sum);
        time_case("crowd_alltoall_1KiB", alltoall, KIB, size, 1);
        time_case("crowd_ring_8KiB", ring, 8 * KIB, 1, (rank + size - 1) % size + 1);
    } else {
        measure("barrier", barrier, 1);
        time_case("allreduce_8B", allreduce, 8, 1, sum);
        time_case("iallreduce_8B", iallreduce, 8, 1, sum);
        time_case("allreduce_64KiB", allreduce, 64 * KIB, 1, sum);
        time_case("allreduce_16MiB", allreduce, 16 * MIB, 1, sum);
        time_case("bcast_8B", bcast, 8, 1, last_other);
        time_case("bcast_1MiB", bcast, MIB, 1, last_other);
        time_case("allgather_1KiB", allgather, KIB, size, 1);
        time_case("alltoall_256KiB", alltoall, 256 * KIB, size, 1);
        measure("comm_dup", dup_and_free, 1);
    }
    return MPI_Finalize();
}

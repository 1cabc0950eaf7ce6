/* Two ranks spawn two more and merge with them, and then some fail. test_replacements.py runs it. */
#include <mpi-ext.h>
#include <signal.h>
#include <stdbool.h>
#include <unistd.h>

#include "support/job.h"

/* Ranks 0 and 1 are the parents. */
static void see_deaths(MPI_Comm all, int rank) {
    MPI_Comm left;
    MPI_Group failed;
    int count, sum = rank;
    if (rank % 2 == 0) raise(SIGKILL);
    for (int dead = 0; dead < 4; dead += 2)
        EXPECT_ERROR(MPI_Recv(NULL, 0, MPI_INT, dead, 0, all, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    MPIX_Comm_get_failed(all, &failed);
    MPI_Group_size(failed, &count);
    MPI_Group_free(&failed);
    EXPECT_EQ(count, 2);
    EXPECT_ERROR(MPIX_Comm_shrink(all, &left), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, left), MPI_SUCCESS);
    EXPECT_EQ(sum, 1 + 3);
    MPI_Comm_size(left, &count);
    if (rank == 3) printf("%d are left\n", count);
    MPI_Comm_free(&left);
}

int main(int argc, char **argv) {
    MPI_Comm parents, both, all;
    int rank;
    EXPECT_EQ(argc, 2);
    start_job();
    MPI_Comm_get_parent(&parents);
    bool is_child = parents != MPI_COMM_NULL;
    both = parents;
    if (!is_child) MPI_Comm_spawn(argv[0], argv + 1, 2, MPI_INFO_NULL, 0, WORLD, &both, MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(both, is_child, &all);
    MPI_Comm_set_errhandler(all, MPI_ERRORS_RETURN);
    MPI_Comm_rank(all, &rank);
    MPIX_Comm_agree(all, &(int){1});
    if (strcmp(argv[1], "deaths") == 0) {
        see_deaths(all, rank);
        return MPI_Finalize();
    }
    if (strcmp(argv[1], "abort") == 0) {
        if (rank == 3) MPI_Abort(all, 7);
        for (;;) pause();
    }
    if (!is_child) raise(SIGKILL);
    for (int parent = 0; parent < 2; parent++) MPI_Recv(NULL, 0, MPI_INT, parent, 0, all, MPI_STATUS_IGNORE);
    if (strcmp(argv[1], "all_die") == 0) raise(SIGKILL);
    MPI_Finalize();
    return 5;
}

/* A nonblocking collective that fails has finished with the program's buffers, even if it was in the middle
 * of a large block. */
// run: -n 3
#include <mpi-ext.h>

#include "support/job.h"

enum { COUNT = 1 << 20 };

int main(void) {
    start_job();
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    int *data = allocate(2 * COUNT + 2, sizeof(int));
    for (int i = 0; i < COUNT; i++) data[i] = 1;

    /* Rank 0 finds rank 2's block, and then waits for rank 1, which never comes. */
    int counts[] = {0, 1, COUNT}, places[] = {0, 0, 1};
    MPI_Request request = MPI_REQUEST_NULL;
    if (world_rank == 2) MPI_Igatherv(data, COUNT, MPI_INT, NULL, counts, places, spaced, 0, comm, &request);
    MPI_Barrier(WORLD);
    if (world_rank == 0) {
        MPI_Igatherv(MPI_IN_PLACE, 0, MPI_INT, data, counts, places, spaced, 0, comm, &request);
        MPIX_Comm_revoke(comm);
        EXPECT_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    memset(data, 0, (2 * COUNT + 2) * sizeof(int));
    MPI_Barrier(WORLD);
    int written = 0;
    for (int i = 0; i < 2 * COUNT + 2; i++) written += data[i] != 0;
    EXPECT_EQ(written, 0);

    free(data);
    MPI_Type_free(&spaced);
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}

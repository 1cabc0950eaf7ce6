// Under replicas a window's ranks share no memory, and addresses cannot be displacements.
// run: --replicas 2 -n 2
#include "support/job.h"

int main(void) {
    MPI_Win win = MPI_WIN_NULL;
    start_job();
    return_errors();
    EXPECT_ERROR(MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win), MPI_ERR_UNSUPPORTED_OPERATION);
    EXPECT(win == MPI_WIN_NULL);
    return MPI_Finalize();
}

// A job with replicas is refused every kind of window, and goes on.
// run: --replicas 2 -n 2
#include "support/job.h"

#define EXPECT_REFUSED(call) EXPECT_ERROR(call, MPI_ERR_UNSUPPORTED_OPERATION)

int main(void) {
    MPI_Win win = MPI_WIN_NULL;
    void *base;
    start_job();
    return_errors();
    EXPECT_REFUSED(MPI_Win_create(&base, sizeof base, 1, MPI_INFO_NULL, WORLD, &win));
    EXPECT_REFUSED(MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win));
    EXPECT_REFUSED(MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &win));
    EXPECT_REFUSED(MPI_Win_allocate_shared(8, 1, MPI_INFO_NULL, MPI_COMM_SELF, &base, &win));
    EXPECT(win == MPI_WIN_NULL);
    return MPI_Finalize();
}

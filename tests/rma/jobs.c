// Windows over a communicator that spans two jobs, with each job's rank first in turn.
// run: -n 2
// run: TEST_DENY_COPIES=1 -n 1
#include "rma/windows.h"

static void test_window(enum flavour flavour, MPI_Comm comm) {
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    struct window window = window_open(flavour, 3 * sizeof(int), comm);
    MPI_Datatype spaced;
    MPI_Type_vector(2, 1, 2, MPI_INT, &spaced);
    MPI_Type_commit(&spaced);
    for (int target = 0; target < size; target++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window.win);
        MPI_Accumulate((int[]){1, rank}, 2, MPI_INT, target, window.start[target], 1, spaced, MPI_SUM,
                       window.win);
        MPI_Win_unlock(target, window.win);
    }
    MPI_Win_fence(0, window.win);
    EXPECT_EQ(memcmp(window.memory, (int[]){size, 0, size * (size - 1) / 2}, 3 * sizeof(int)), 0);
    MPI_Type_free(&spaced);
    window_close(&window);
}

int main(int argc, char **argv) {
    MPI_Comm parent, bridge, merged;
    deny_copies_if_asked();
    start_job();
    MPI_Comm_get_parent(&parent);
    bridge = parent;
    if (parent == MPI_COMM_NULL)
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, WORLD, &bridge, MPI_ERRCODES_IGNORE);
    for (int turn = 0; turn < 2; turn++) {
        MPI_Intercomm_merge(bridge, turn == (parent == MPI_COMM_NULL), &merged);
        for (enum flavour flavour = 0; flavour < FLAVOURS; flavour++) test_window(flavour, merged);
        MPI_Comm_free(&merged);
    }
    MPI_Comm_disconnect(&bridge);
    test_window(CREATED, WORLD);
    return MPI_Finalize();
}

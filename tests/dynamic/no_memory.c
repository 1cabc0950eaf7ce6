/* When one allocation fails on one rank, connecting and spawning have the same outcome on all ranks. */
// run: WEFT_INTERFACE=lo -n 4
#include "family.h"
#include "support/allocations.h"

static char port[MPI_MAX_PORT_NAME];
static MPI_Comm half;

static int by_port(MPI_Comm *joined) {
    if (world_rank < 2) return MPI_Comm_accept(port, MPI_INFO_NULL, 0, half, joined);
    return MPI_Comm_connect(port, MPI_INFO_NULL, 0, half, joined);
}

static int by_spawn(MPI_Comm *joined) {
    return MPI_Comm_spawn(own_program, (char *[]){"child", NULL}, 1, MPI_INFO_NULL, 0, WORLD, joined,
                          MPI_ERRCODES_IGNORE);
}

static void test_fails_together(int (*construct)(MPI_Comm *), int victim) {
    bool has_failed = true;
    for (long n = 1; has_failed; n++) {
        MPI_Comm joined = MPI_COMM_NULL;
        if (world_rank == victim) fail_allocation(n);
        int error = construct(&joined);
        has_failed = any_allocation_failed(WORLD);
        int first_error = error;
        MPI_Bcast(&first_error, 1, MPI_INT, victim, WORLD);
        EXPECT_EQ(error, first_error);
        if (error) EXPECT(has_failed && joined == MPI_COMM_NULL);
        if (!error) EXPECT_ERROR(MPI_Comm_disconnect(&joined), MPI_SUCCESS);
    }
}

int main(int argc, char **argv) {
    own_program = argv[0];
    start_job();
    if (argc > 1) {
        MPI_Comm parent = parent_comm();
        MPI_Comm_disconnect(&parent);
        return MPI_Finalize();
    }
    return_errors();
    MPI_Comm_split(WORLD, world_rank / 2, 0, &half);
    if (world_rank == 0) MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, WORLD);
    for (int victim = 0; victim < world_size; victim++) test_fails_together(by_port, victim);
    for (int victim = 0; victim < 2; victim++) test_fails_together(by_spawn, victim);
    MPI_Comm_free(&half);
    return MPI_Finalize();
}

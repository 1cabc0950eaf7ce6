/* No call on a file waits for ever for a rank that has died, whatever that rank had or kept for the others.
 */
// run: --with-ft ulfm -n 5
// run: --with-ft ulfm --split-nodes 5 -n 5
// sanitizers: none, because ranks are killed
#include <mpi-ext.h>
#include <signal.h>

#include "scratch.h"

enum { EACH = 1000 };

static MPI_Comm comm;
static MPI_File file;
static int rank, size, data[EACH], dies_converting;

static int convert(void *user, MPI_Datatype type, int count, void *in_file, MPI_Offset first, void *state) {
    if (dies_converting) raise(SIGKILL);
    memcpy(in_file, (int *)user + first, count * sizeof(int));
    return MPI_SUCCESS;
}

static int four_bytes(MPI_Datatype type, MPI_Aint *extent, void *state) {
    *extent = sizeof(int);
    return MPI_SUCCESS;
}

static void expect_no_other_error(int error) {
    if (error) EXPECT_ERROR(error, MPIX_ERR_PROC_FAILED);
}

/* Conversion happens while the access has its turn. */
static void with_the_turn(int victim) {
    MPI_File_set_atomicity(file, 1);
    MPIX_Comm_agree(comm, &(int){1});
    if (rank == victim) MPI_File_write_at(file, 0, data, 1, MPI_INT, MPI_STATUS_IGNORE);
    EXPECT_ERROR(MPI_Recv(NULL, 0, MPI_INT, victim, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
}

static void in_a_collective(int victim) {
    EXPECT_ERROR(MPI_File_write_at_all(file, 0, data, EACH, MPI_INT, MPI_STATUS_IGNORE),
                 MPIX_ERR_PROC_FAILED);
}

static void play(void (*scene)(int victim), int kills_first) {
    MPI_Datatype cyclic;
    MPI_Comm survivors;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    EXPECT_OK(MPI_File_open(comm, scratch, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    MPI_Type_create_subarray(1, &size, (int[]){1}, &rank, MPI_ORDER_C, MPI_INT, &cyclic);
    set_view(file, 0, MPI_INT, cyclic, "fatal");
    MPIX_Comm_agree(comm, &(int){1});
    int victim = kills_first ? 0 : size - 1;
    dies_converting = rank == victim;
    scene(victim);
    for (int turn = 0; turn < 3; turn++) {
        expect_no_other_error(MPI_File_write_at(file, 0, data, 1, MPI_INT, MPI_STATUS_IGNORE));
        expect_no_other_error(MPI_File_write_shared(file, data, 1, MPI_INT, MPI_STATUS_IGNORE));
    }
    EXPECT_ERROR(MPI_File_write_ordered(file, data, 1, MPI_INT, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    EXPECT_ERROR(MPI_File_close(&file), MPIX_ERR_PROC_FAILED);
    EXPECT(file == MPI_FILE_NULL);
    MPIX_Comm_shrink(comm, &survivors);
    MPI_Comm_free(&comm);
    comm = survivors;
}

int main(void) {
    start_job();
    return_errors();
    name_scratch();
    MPI_Register_datarep("fatal", MPI_CONVERSION_FN_NULL, convert, four_bytes, NULL);
    MPI_Comm_dup(WORLD, &comm);
    play(with_the_turn, 0);
    play(in_a_collective, 0);
    play(with_the_turn, 1);
    unlink(scratch);
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}

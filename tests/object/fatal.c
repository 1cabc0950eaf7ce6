/* Makes the mistake that its argument names, for test_fatal.py. */
#include "support/job.h"

int main(int argc, char **argv) {
    const char *mistake = argv[1];
    int size;
    MPI_Session session;
    if (argc > 2 && strcmp(argv[2], "in_session") == 0)
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    if (strcmp(mistake, "early") == 0) MPI_Comm_size(WORLD, &size);
    if (strcmp(mistake, "unborn") == 0) MPI_Finalize();
    start_job();
    if (world_rank == 1) {
        if (strcmp(mistake, "argument") == 0) MPI_Comm_size(WORLD, NULL);
        if (strcmp(mistake, "abort") == 0) MPI_Abort(WORLD, (int)strtol(argv[2], NULL, 10));
        if (strcmp(mistake, "own") == 0) {
            int error_class;
            MPI_Add_error_class(&error_class);
            MPI_Add_error_string(error_class, "the mesh is torn");
            MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ABORT);
            MPI_Comm_call_errhandler(WORLD, error_class);
        }
    }
    MPI_Barrier(WORLD);
    return_errors();
    MPI_Finalize();
    if (strcmp(mistake, "late") == 0) MPI_Comm_size(WORLD, &size);
    if (strcmp(mistake, "twice") == 0) MPI_Finalize();
    if (strcmp(mistake, "again") == 0) MPI_Init(&argc, &argv);
}

/* The initial error handler, from mpiexec and for each program of a spawn. */
// run: -initial-errhandler MPI_ERRORS_RETURN -n 1
#include "family.h"

static void expect_handler(MPI_Comm comm, MPI_Errhandler wanted) {
    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(comm, &handler);
    EXPECT(handler == wanted);
    MPI_Errhandler_free(&handler);
}

static void spawn_each_kind(void) {
    char *programs[] = {own_program, own_program, own_program};
    char *names[][2] = {{"mpi_errors_return"}, {"mpi_errors_abort"}, {"mpi_errors_are_fatal"}};
    MPI_Info infos[] = {MPI_INFO_NULL, MPI_INFO_NULL, MPI_INFO_NULL};
    MPI_Comm children;
    for (int i = 0; i < 2; i++) {
        MPI_Info_create(&infos[i]);
        MPI_Info_set(infos[i], "mpi_initial_errhandler", names[i][0]);
    }
    EXPECT_ERROR(MPI_Comm_spawn_multiple(3, programs, (char **[]){names[0], names[1], names[2]},
                                         (int[]){1, 1, 1}, infos, 0, WORLD, &children, MPI_ERRCODES_IGNORE),
                 MPI_SUCCESS);
    MPI_Comm_disconnect(&children);
    MPI_Info_set(infos[0], "mpi_initial_errhandler", "mpi_errors_ignore");
    EXPECT_ERROR(MPI_Comm_spawn(own_program, names[0], 1, infos[0], 0, WORLD, &children, MPI_ERRCODES_IGNORE),
                 MPI_ERR_SPAWN);
    for (int i = 0; i < 2; i++) MPI_Info_free(&infos[i]);
}

int main(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "mpi_errors_return";
    MPI_Errhandler wanted = strstr(name, "return")  ? MPI_ERRORS_RETURN
                            : strstr(name, "abort") ? MPI_ERRORS_ABORT
                                                    : MPI_ERRORS_ARE_FATAL;
    char value[32];
    int room = sizeof value, found;
    own_program = argv[0];
    if (wanted == MPI_ERRORS_RETURN) EXPECT_EQ(MPI_Error_class(-5, &found), MPI_ERR_ARG);
    start_job();
    expect_handler(WORLD, wanted);
    expect_handler(MPI_COMM_SELF, wanted);
    MPI_Info_get_string(MPI_INFO_ENV, "mpi_initial_errhandler", &room, value, &found);
    EXPECT_TEXT(value, name);
    MPI_Comm parent = parent_comm();
    if (argc > 1) {
        expect_handler(parent, wanted);
        MPI_Comm_disconnect(&parent);
    } else {
        spawn_each_kind();
    }
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    MPI_Finalize();
    if (wanted == MPI_ERRORS_RETURN) EXPECT_EQ(MPI_Error_class(-5, &found), MPI_ERR_ARG);
}

/* Built against several libraries. Prints its place, a sum over all ranks and the library's first word. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void use_names(int rank) {
    char port[MPI_MAX_PORT_NAME] = "";
    if (rank == 0) MPI_Publish_name("service", MPI_INFO_NULL, "harbour");
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Lookup_name("service", MPI_INFO_NULL, port);
    puts(port);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) MPI_Unpublish_name("service", MPI_INFO_NULL, port);
}

int main(int argc, char **argv) {
    const char *deed = argc > 1 ? argv[1] : "";
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int rank, size, sum, length, found, *app;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &app, &found);
    MPI_Get_library_version(library, &length);
    if (strcmp(deed, "abort") == 0 && rank == 1) MPI_Abort(MPI_COMM_WORLD, 7);
    if (strcmp(deed, "leave") == 0 && rank == 1) return 0;
    if (strcmp(deed, "names") == 0) use_names(rank);
    if (strcmp(deed, "run") == 0 && system(argv[2]) != 0) return 1; // NOLINT(cert-env33-c)
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    library[strcspn(library, " ")] = '\0';
    printf("%d of %d in app %d, sum %d, on %s\n", rank, size, found && *app > 0 ? *app : 0, sum, library);
    return MPI_Finalize();
}

/* Buffers that are too small, or of the wrong type, for mpicc --check and AddressSanitizer. It is C++ too. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

static int rank, calls;

static int *counted(int *pointer) {
    calls++;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return pointer;
}

/* Each is allowed, though it may not look so. */
static int near_misses(void) {
    struct {
        double value;
        int index;
    } pair = {0, 0};
    double grid[2][3] = {{0}}, first = 0;
    unsigned bits = 0;
    int second = 0, ones[2] = {1, 1};
    char bytes[16] = "";
    MPI_Aint places[2];
    MPI_Datatype both, types[2] = {MPI_DOUBLE, MPI_INT};
    MPI_Bcast(grid, 3, MPI_C_DOUBLE_COMPLEX, 0, MPI_COMM_WORLD);
    MPI_Bcast(grid[1], 24, MPI_BYTE, 0, MPI_COMM_WORLD);
    MPI_Bcast(bytes, 2, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    MPI_Bcast(ones, sizeof ones, MPI_CHAR, 0, MPI_COMM_WORLD);
    MPI_Bcast(&bits, 1, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Bcast(counted(&second), 1, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &pair.value, 1, MPI_DOUBLE_INT, MPI_MAXLOC, MPI_COMM_WORLD);
    MPI_Gather(&second, 1, MPI_INT, rank ? (void *)&bits : (void *)bytes, 1, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Send(&first, 100, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
    MPI_Sendrecv(NULL, 0, MPI_INT, rank, 0, 0, 0, MPI_INT, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
#ifndef __cplusplus
    MPI_Bcast((int[]){1, 2, 3}, 3, MPI_INT, 0, MPI_COMM_WORLD);
#endif
    MPI_Get_address(&first, &places[0]);
    MPI_Get_address(&second, &places[1]);
    places[1] -= places[0];
    places[0] = 0;
    MPI_Type_create_struct(2, ones, places, types, &both);
    MPI_Type_commit(&both);
    MPI_Bcast(&first, 1, both, 0, MPI_COMM_WORLD);
    MPI_Type_free(&both);
    return calls != 1;
}

/* Rank 1 has room for `room` ints, and says that it has 1,000. */
static void receive(int room, int sent, int waits) {
    int *heap = (int *)calloc(rank ? room : sent, sizeof(int));
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0) MPI_Send(heap, sent, MPI_INT, 1, 0, MPI_COMM_WORLD);
    if (rank == 1 && !waits) MPI_Recv(heap, 1000, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1 && waits) MPI_Irecv(heap, 1000, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    free(heap);
}

int main(int argc, char **argv) {
    int small[300] = {0}, large[600] = {0}, failed = 0;
    float reals[4] = {0};
    const char *mistake = argc > 1 ? argv[1] : "";
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (strcmp(mistake, "send") == 0) MPI_Send(small + 1, 300, MPI_INT, rank, 0, MPI_COMM_WORLD);
    if (strcmp(mistake, "gather") == 0)
        MPI_Allgather(large, 200, MPI_INT, small, 200, MPI_INT, MPI_COMM_WORLD);
    if (strcmp(mistake, "type") == 0) MPI_Bcast(reals, 2, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    if (strcmp(mistake, "receive") == 0) receive(998, 1000, 0);
    if (strcmp(mistake, "wait") == 0) receive(998, 1000, 1);
    if (strcmp(mistake, "short") == 0) receive(500, 500, 0);
    if (!*mistake) failed = near_misses();
    MPI_Finalize();
    return failed;
}

/* Sends a struct with weft/typed.h, which works out its datatype. struct.c does the same by hand.
 *
 *     mpicc typed_struct.c -o typed_struct && mpiexec -n 2 ./typed_struct */
#define WEFT_STRUCTS(X) X(custom_type)
#include <stdio.h>
#include <weft/typed.h>

typedef struct {
    float f1, f2;
    char c;
    int i[2];
} custom_type;

WEFT_STRUCT(custom_type, f1, f2, c, i);

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    if (rank == 0) {
        const custom_type sent = {0.5f, -1.2f, 'a', {0, 1}};
        weft_send(WEFT_BUFFER(sent), 1, 0, MPI_COMM_WORLD);
    } else if (rank == 1) {
        custom_type t = {0};
        weft_recv(WEFT_BUFFER_MUT(t), 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        printf("Received custom type with f1=%.1f, f2=%.1f, c=%c, i[0]=%d, i[1]=%d\n", t.f1, t.f2, t.c,
               t.i[0], t.i[1]);
    }

    MPI_Finalize();
    return 0;
}

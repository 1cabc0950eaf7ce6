/* Programs built for MPICH send 16-bit floats as a type of its own; mpi4py does so for NumPy's. */
// run: -n 2
#include <mpi.h>
#include <stdint.h>

#include "support/expect.h"

int main(void) {
#ifdef MPIX_C_FLOAT16
    MPI_Datatype half = MPIX_C_FLOAT16;
    const char *expected_name = "MPIX_C_FLOAT16";
#else
    MPI_Datatype half = MPI_REAL2;
    const char *expected_name = "MPI_REAL2";
#endif
    enum { ONE_AND_A_HALF = 0x3e00, THREE = 0x4200, MINUS_ONE = 0xbc00, MINUS_TWO = 0xc000 };
    uint16_t values[] = {ONE_AND_A_HALF, MINUS_ONE};
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Init(NULL, NULL);
    MPI_Allreduce(MPI_IN_PLACE, values, 2, half, MPI_SUM, MPI_COMM_WORLD);
    EXPECT(values[0] == THREE && values[1] == MINUS_TWO);
    uint16_t received[2] = {0};
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Sendrecv(values, 2, half, 1 - rank, 0, received, 2, half, 1 - rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    EXPECT(received[0] == THREE && received[1] == MINUS_TWO);
    MPI_Type_get_name(half, name, &length);
    EXPECT_TEXT(name, expected_name);
    return MPI_Finalize();
}

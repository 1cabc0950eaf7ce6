/* The C half of classic.F90. */
#include <mpi.h>

MPI_Aint c_reads_integer_(const MPI_Fint *comm, const MPI_Fint *key) {
    MPI_Aint *value;
    int found;
    MPI_Comm_get_attr(MPI_Comm_f2c(*comm), *key, &value, &found);
    return found ? *value : 0;
}

MPI_Aint c_sets_pointer_(const MPI_Fint *comm, const MPI_Fint *key) {
    static int target;
    MPI_Comm_set_attr(MPI_Comm_f2c(*comm), *key, &target);
    return (MPI_Aint)&target;
}

/* The symbols that only Open MPI's ABI has. */
#include "abi/abi.h"
#include "predefined.h"

const char abi_name[] = "openmpi";

/* The loader warns if an object is not as large as the executable's copy of it. */
#define OBJECT(symbol, kind, integer, bytes)                                                                 \
    EXPORT struct symbol##_object {                                                                          \
        _Alignas(32) uint32_t id;                                                                            \
        char padding[(bytes) - sizeof(uint32_t)];                                                            \
    }(symbol) = {.id = PREDEFINED_ID(kind, integer)};
PREDEFINED_OBJECTS(OBJECT)

/* Fortran's common blocks. Libraries that are opened one by one share a block only if this one defines it. */
#define COMMON EXPORT _Alignas(32)
COMMON MPI_Fint mpi_fortran_bottom_, mpi_fortran_in_place_, mpi_fortran_errcodes_ignore_,
    mpi_fortran_unweighted_, mpi_fortran_weights_empty_;
COMMON MPI_F08_status mpi_fortran_status_ignore_, mpi_fortran_statuses_ignore_;
COMMON char mpi_fortran_argv_null_, mpi_fortran_argvs_null_;

EXPORT MPI_Fint *MPI_F_STATUS_IGNORE = (MPI_Fint *)&mpi_fortran_status_ignore_,
                *MPI_F_STATUSES_IGNORE = (MPI_Fint *)&mpi_fortran_statuses_ignore_,
                *MPI_F08_STATUS_IGNORE = (MPI_Fint *)&mpi_fortran_status_ignore_,
                *MPI_F08_STATUSES_IGNORE = (MPI_Fint *)&mpi_fortran_statuses_ignore_;

#define CALLBACKS(prefix, c_type)                                                                            \
    EXPORT int prefix##_DUP_FN(c_type handle, int key, void *state, void *value, void *copy, int *keep) {    \
        *(void **)copy = value;                                                                              \
        *keep = 1;                                                                                           \
        return MPI_SUCCESS;                                                                                  \
    }                                                                                                        \
    EXPORT int prefix##_NULL_COPY_FN(c_type handle, int key, void *state, void *value, void *copy,           \
                                     int *keep) {                                                            \
        *keep = 0;                                                                                           \
        return MPI_SUCCESS;                                                                                  \
    }                                                                                                        \
    EXPORT int prefix##_NULL_DELETE_FN(c_type handle, int key, void *value, void *state) {                   \
        return MPI_SUCCESS;                                                                                  \
    }
CALLBACKS(OMPI_C_MPI, MPI_Comm)
CALLBACKS(OMPI_C_MPI_COMM, MPI_Comm)
CALLBACKS(OMPI_C_MPI_TYPE, MPI_Datatype)
CALLBACKS(OMPI_C_MPI_WIN, MPI_Win)

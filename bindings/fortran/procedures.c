/* The procedures that C lacks, and those that programs built for MPICH import from its modules. */
#include "shim.h"

SHIM void size_of_element(const struct descriptor *array, int *size, int *ierror) {
    *size = (int)array->element_bytes;
    if (ierror) *ierror = MPI_SUCCESS;
}
EXPORT_PROFILED(mpi_sizeof_f08ts_, size_of_element)

/* The compiler of MPI_F_sync_reg's caller cannot see that it does nothing, which is its purpose. */
SHIM void do_nothing(void) {}
EXPORT_PROFILED(mpi_f_sync_reg_, do_nothing)
EXPORT_PROFILED(mpi_f_sync_reg_f08ts_, do_nothing)
EXPORT_AS(MPI_F_sync_reg_f08ts, do_nothing)
EXPORT_AS(PMPI_F_sync_reg_f08ts, do_nothing)

SHIM void status_copy(const MPI_F08_status *from, MPI_F08_status *to, int *ierror) {
    *to = *from;
    if (ierror) *ierror = MPI_SUCCESS;
}
EXPORT_PROFILED(mpi_status_f2f08_f08_, status_copy)
EXPORT_PROFILED(mpi_status_f082f_f08_, status_copy)

#ifdef WEFT_OPENMPI_ABI
EXPORT_PROFILED(mpi_f_sync_reg_f08_, do_nothing)
EXPORT_PROFILED(mpi_status_f2f08_, status_copy)
EXPORT_PROFILED(mpi_status_f082f_, status_copy)
#endif

#ifdef WEFT_MPICH_ABI

/* C code calls this to have the sentinels set up, which needs no call here. */
EXPORT_AS(mpirinitf_, do_nothing)
EXPORT_AS(pmpir_f_sync_reg_f08ts_, do_nothing)

#define IN_F08(name, shim) EXPORT_AS(__mpi_f08_types_MOD_##name, shim)
IN_F08(mpi_status_f2f08, status_copy)
IN_F08(mpi_status_f082f, status_copy)
IN_F08(pmpi_status_f2f08, status_copy)
IN_F08(pmpi_status_f082f, status_copy)

/* ---- Comparisons of handles with integers, and those of the module mpi ---- */

SHIM int are_equal(const int *a, const int *b) { return *a == *b; }
SHIM int are_unequal(const int *a, const int *b) { return *a != *b; }

#define COMPARISON(kind, name, shim)                                                                         \
    IN_F08(mpi_##kind##_f08_##name##_f, shim)                                                                \
    IN_F08(mpi_##kind##_f_##name##_f08, shim)                                                                \
    EXPORT_AS(__mpi_constants_MOD_##kind##name, shim)
#define COMPARISONS(kind) COMPARISON(kind, eq, are_equal) COMPARISON(kind, neq, are_unequal)
COMPARISONS(comm)
COMPARISONS(datatype)
COMPARISONS(errhandler)
COMPARISONS(file)
COMPARISONS(group)
COMPARISONS(info)
COMPARISONS(message)
COMPARISONS(op)
COMPARISONS(request)
COMPARISONS(session)
COMPARISONS(win)

/* ---- MPI_Sizeof, which has a procedure for each type ---- */

#define SIZEOF_F08(type) IN_F08(mpi_sizeof_##type, size_of_element)
SIZEOF_F08(character)
SIZEOF_F08(logical)
SIZEOF_F08(xint8)
SIZEOF_F08(xint16)
SIZEOF_F08(xint32)
SIZEOF_F08(xint64)
SIZEOF_F08(xreal32)
SIZEOF_F08(xreal64)
SIZEOF_F08(xreal128)
SIZEOF_F08(xcomplex32)
SIZEOF_F08(xcomplex64)
SIZEOF_F08(xcomplex128)

#define SIZEOF(type, bytes)                                                                                  \
    SHIM void size_of_##type(const void *x, int *size, int *ierror) {                                        \
        *size = bytes;                                                                                       \
        *ierror = MPI_SUCCESS;                                                                               \
    }                                                                                                        \
    EXPORT_AS(__mpi_sizeofs_MOD_mpi_sizeof_##type, size_of_##type)                                           \
    EXPORT_AS(__mpi_sizeofs_MOD_mpi_sizeof_##type##v, size_of_##type)
SIZEOF(ch, 1)
SIZEOF(ch1, 1)
SIZEOF(l, 4)
SIZEOF(l4, 4)
SIZEOF(i, 4)
SIZEOF(i1, 1)
SIZEOF(i2, 2)
SIZEOF(i4, 4)
SIZEOF(i8, 8)
SIZEOF(r, 4)
SIZEOF(r4, 4)
SIZEOF(d, 8)
SIZEOF(r8, 8)
SIZEOF(cx, 8)
SIZEOF(cx8, 8)
SIZEOF(cx16, 16)

#endif

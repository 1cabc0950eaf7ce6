/* The procedures and constants that programs built for Open MPI import from its modules. */
#include "shim.h"

#ifdef WEFT_OPENMPI_ABI

#include "predefined.h"

/* ---- The handles of mpi_f08, and their comparisons, which version 5 moved to the module mpi_types ---- */

#define HANDLE(name, integer) EXPORT const int f08_##name __asm__("__mpi_f08_types_MOD_" #name) = integer;
PREDEFINED_HANDLES(HANDLE)

SHIM int are_equal(const int *a, const int *b) { return *a == *b; }
SHIM int are_unequal(const int *a, const int *b) { return *a != *b; }

#define COMPARISONS_IN(module, kind)                                                                         \
    EXPORT_AS(__##module##_MOD_ompi_##kind##_op_eq, are_equal)                                               \
    EXPORT_AS(__##module##_MOD_ompi_##kind##_op_ne, are_unequal)
#define COMPARISONS(kind) COMPARISONS_IN(mpi_f08_types, kind) COMPARISONS_IN(mpi_types, kind)
COMPARISONS(comm)
COMPARISONS(datatype)
COMPARISONS(errhandler)
COMPARISONS(file)
COMPARISONS(group)
COMPARISONS(info)
COMPARISONS(message)
COMPARISONS(op)
COMPARISONS(request)
COMPARISONS(win)

/* ---- MPI_Sizeof, which has a procedure for each type and rank ---- */

// clang-format off
#define RANKS(X, type) X(type, scalar) X(type, r1) X(type, r2) X(type, r3) X(type, r4) X(type, r5) X(type, r6) \
    X(type, r7) X(type, r8) X(type, r9) X(type, r10) X(type, r11) X(type, r12) X(type, r13) X(type, r14) X(type, r15)
// clang-format on
#define SIZEOF_RANK(type, rank) EXPORT_PROFILED(mpi_sizeof_##type##_##rank##_, size_of_##type)
#define SIZEOF(type, bytes)                                                                                  \
    SHIM void size_of_##type(const void *x, int *size, int *ierror) {                                        \
        *size = bytes;                                                                                       \
        if (ierror) *ierror = MPI_SUCCESS;                                                                   \
    }                                                                                                        \
    RANKS(SIZEOF_RANK, type)
SIZEOF(character, 1)
SIZEOF(logical, 4)
SIZEOF(int8, 1)
SIZEOF(int16, 2)
SIZEOF(int32, 4)
SIZEOF(int64, 8)
SIZEOF(real32, 4)
SIZEOF(real64, 8)
SIZEOF(real128, 16)
SIZEOF(complex32, 8)
SIZEOF(complex64, 16)
SIZEOF(complex128, 32)

#endif

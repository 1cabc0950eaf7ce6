/* Fortran has no special pointers, so variables and procedures stand for them. The program has its own copy
 * of each common block. That copy comes first in the loader's order, and so is the one that these
 * declarations name. */
#include "shim.h"

/* ---- Variables; modules.f90 and classic.inc define them ---- */

#ifdef WEFT_OPENMPI_ABI
#define CLASSIC(name) mpi_fortran_##name##_
extern int CLASSIC(bottom), CLASSIC(in_place), CLASSIC(errcodes_ignore), CLASSIC(unweighted),
    CLASSIC(weights_empty);
extern MPI_Status CLASSIC(status_ignore), CLASSIC(statuses_ignore);
extern char CLASSIC(argv_null), CLASSIC(argvs_null);
#else
extern struct {
    int bottom, in_place;
    MPI_Status status_ignore;
} mpipriv1_;
extern struct {
    MPI_Status statuses_ignore;
    int errcodes_ignore;
} mpipriv2_;
extern struct { char argvs_null, argv_null; } mpiprivc_;
extern int classic_unweighted __asm__("mpifcmb5_");
extern int classic_weights_empty __asm__("mpifcmb9_");
#define CLASSIC(name) classic_##name
#define classic_bottom mpipriv1_.bottom
#define classic_in_place mpipriv1_.in_place
#define classic_status_ignore mpipriv1_.status_ignore
#define classic_statuses_ignore mpipriv2_.statuses_ignore
#define classic_errcodes_ignore mpipriv2_.errcodes_ignore
#define classic_argvs_null mpiprivc_.argvs_null
#define classic_argv_null mpiprivc_.argv_null
#endif
extern int classic_buffer_automatic __asm__("mpifcmba_");

extern int MPIR_F08_MPI_BOTTOM, MPIR_F08_MPI_IN_PLACE;
extern MPI_Status MPIR_F08_MPI_STATUS_IGNORE_OBJ, MPIR_F08_MPI_STATUSES_IGNORE_OBJ;

#define F08_VARIABLE(name) f08_##name __asm__("__mpi_f08_link_constants_MOD_mpi_" #name)
extern int F08_VARIABLE(buffer_automatic), F08_VARIABLE(errcodes_ignore), F08_VARIABLE(unweighted),
    F08_VARIABLE(weights_empty);
extern char F08_VARIABLE(argv_null), F08_VARIABLE(argvs_null);

void *buffer_in(void *buffer) {
    if (buffer == &CLASSIC(in_place) || buffer == &MPIR_F08_MPI_IN_PLACE) return MPI_IN_PLACE;
    if (buffer == &CLASSIC(bottom) || buffer == &MPIR_F08_MPI_BOTTOM) return MPI_BOTTOM;
    return buffer == &classic_buffer_automatic || buffer == &f08_buffer_automatic ? MPI_BUFFER_AUTOMATIC
                                                                                  : buffer;
}

void *buffer_out(void *buffer) { return buffer == MPI_BUFFER_AUTOMATIC ? &f08_buffer_automatic : buffer; }

/* C's two constants are equal, and programs often give one for the other. */
MPI_Status *status_in(MPI_Status *status) {
    bool is_ignored = status == &CLASSIC(status_ignore) || status == &CLASSIC(statuses_ignore) ||
                      status == &MPIR_F08_MPI_STATUS_IGNORE_OBJ ||
                      status == &MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
    return is_ignored ? MPI_STATUS_IGNORE : status;
}

int *integers_in(int *integers) {
    if (integers == &CLASSIC(unweighted) || integers == &f08_unweighted) return MPI_UNWEIGHTED;
    if (integers == &CLASSIC(weights_empty) || integers == &f08_weights_empty) return MPI_WEIGHTS_EMPTY;
    return integers == &CLASSIC(errcodes_ignore) || integers == &f08_errcodes_ignore ? MPI_ERRCODES_IGNORE
                                                                                     : integers;
}

bool is_no_arguments(const char *words) {
    return words == &CLASSIC(argv_null) || words == &CLASSIC(argvs_null) || words == &f08_argv_null ||
           words == &f08_argvs_null;
}

#ifdef WEFT_MPICH_ABI
__attribute__((constructor)) static void tell_c_of_statuses(void) {
    MPI_F_STATUS_IGNORE = (MPI_Fint *)&CLASSIC(status_ignore);
    MPI_F_STATUSES_IGNORE = (MPI_Fint *)&CLASSIC(statuses_ignore);
    MPI_F08_STATUS_IGNORE = (MPI_F08_status *)&MPIR_F08_MPI_STATUS_IGNORE_OBJ;
    MPI_F08_STATUSES_IGNORE = (MPI_F08_status *)&MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
}
#endif

/* ---- Predefined callbacks. A program may also call them itself. ---- */

SHIM void copy_address(int *handle, int *key, void *state, const MPI_Aint *value, MPI_Aint *copy, int *keep,
                       int *error) {
    *copy = *value;
    *keep = true;
    *error = MPI_SUCCESS;
}

SHIM void copy_integer(int *handle, int *key, void *state, const int *value, int *copy, int *keep,
                       int *error) {
    *copy = *value;
    *keep = true;
    *error = MPI_SUCCESS;
}

SHIM void copy_nothing(int *handle, int *key, void *state, void *value, void *copy, int *keep, int *error) {
    *keep = false;
    *error = MPI_SUCCESS;
}

SHIM void delete_nothing(int *handle, int *key, void *value, void *state, int *error) {
    *error = MPI_SUCCESS;
}

SHIM void convert_nothing(void *user, int *type, void *count, void *file, void *position, void *state,
                          int *error) {
    *error = MPI_SUCCESS;
}

/* X(symbol, shim, what C has for it) */
#define CALLBACKS_OF(X, kind, before, after)                                                                 \
    X(before##_##kind##_dup_fn##after, copy_address, MPI_COMM_DUP_FN)                                        \
    X(before##_##kind##_null_copy_fn##after, copy_nothing, NULL)                                             \
    X(before##_##kind##_null_delete_fn##after, delete_nothing, NULL)
#define CALLBACKS_NAMED(X, before, after)                                                                    \
    CALLBACKS_OF(X, comm, before, after)                                                                     \
    CALLBACKS_OF(X, type, before, after)                                                                     \
    CALLBACKS_OF(X, win, before, after)                                                                      \
    X(before##_conversion_fn_null##after, convert_nothing, NULL)                                             \
    X(before##_conversion_fn_null_c##after, convert_nothing, NULL)
#if defined(WEFT_MPICH_ABI) || defined(WEFT_OPENMPI_ABI)
#define MODULE_CALLBACKS(X) CALLBACKS_NAMED(X, __mpi_f08_callbacks_MOD_mpi, )
#else
#define MODULE_CALLBACKS(X)
#endif
#define CALLBACKS(X)                                                                                         \
    CALLBACKS_NAMED(X, mpi, _)                                                                               \
    MODULE_CALLBACKS(X)                                                                                      \
    X(mpi_dup_fn_, copy_integer, MPI_COMM_DUP_FN)                                                            \
    X(mpi_null_copy_fn_, copy_nothing, NULL)                                                                 \
    X(mpi_null_delete_fn_, delete_nothing, NULL)

#define DEFINE(symbol, shim, in_c) EXPORT_AS(symbol, shim) extern subroutine symbol;
CALLBACKS(DEFINE)

/* It compares with the exported names, since in a program that is not position-independent each has its own
 * address. */
subroutine *callback_in(subroutine *callback) {
#define RECOGNISE(symbol, shim, in_c)                                                                        \
    if (callback == (symbol)) return (subroutine *)(in_c);
    CALLBACKS(RECOGNISE)
    return callback;
}

/* The symbols that only the MPICH ABI has. */
#include "abi/abi.h"

const char abi_name[] = "mpich";

static int unweighted, weights_empty, all_pvar_handles;
EXPORT int *const MPI_UNWEIGHTED = &unweighted;
EXPORT int *const MPI_WEIGHTS_EMPTY = &weights_empty;
EXPORT struct MPIR_T_pvar_handle_s *const MPI_T_PVAR_ALL_HANDLES = (void *)&all_pvar_handles;

/* The Fortran library fills these in when it is loaded. */
EXPORT MPI_Fint *MPI_F_STATUS_IGNORE, *MPI_F_STATUSES_IGNORE;
EXPORT MPI_F08_status *MPI_F08_STATUS_IGNORE, *MPI_F08_STATUSES_IGNORE;

EXPORT int MPIR_Dup_fn(MPI_Comm comm, int key, void *state, void *value, void *copy, int *keep) {
    *(void **)copy = value;
    *keep = 1;
    return MPI_SUCCESS;
}

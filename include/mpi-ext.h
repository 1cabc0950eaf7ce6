/* Weft's extensions to MPI, under the name and with the feature macros that programs know from Open MPI.
 * The declarations themselves are in mpi.h, where programs written for MPICH look for them. */
#ifndef WEFT_MPI_EXT_H
#define WEFT_MPI_EXT_H

#include <mpi.h>

/* User-level failure mitigation: MPIX_Comm_revoke, MPIX_Comm_shrink, MPIX_Comm_agree and the rest. */
#define OMPI_HAVE_MPI_EXT_FTMPI 1
#define OMPI_HAVE_MPIX_COMM_GET_FAILED 1
#define OMPI_HAVE_MPIX_COMM_ACK_FAILED 1

/* Buffers may be in the memory of NVIDIA's GPUs. MPIX_Query_cuda_support says whether this machine has a
 * driver. */
#define OMPI_HAVE_MPI_EXT_CUDA 1
#define MPIX_CUDA_AWARE_SUPPORT 1

#endif

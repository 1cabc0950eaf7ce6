/* Handles and statuses in the standard ABI of MPI 5.0. Its predefined handles are small numbers. */
#pragma once

#define STATUS_LOW MPI_internal[0]
#define STATUS_HIGH MPI_internal[1]
#include "abi/plain.h"

/* Gives a predefined id the number of its slot, and leaves any other as it is. */
static inline uint32_t abi_hash(uint32_t id) { return id; }

/* What the Fortran name of a predefined attribute's key adds to the C name's value. */
enum { FORTRAN_KEY_OFFSET = 0 };

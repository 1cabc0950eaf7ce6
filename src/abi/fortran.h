/* Where an ABI's Fortran constants differ from its C ones. */
#pragma once

#include "abi/abi.h"

/* What the Fortran name of a predefined attribute's key adds to the C name's value. */
#ifdef WEFT_MPICH_ABI
enum { FORTRAN_KEY_OFFSET = 1 };
#else
enum { FORTRAN_KEY_OFFSET = 0 };
#endif

/* What a program may ask about the library and the machine. */
#pragma once

#include "abi/abi.h"

static inline int environment_version(int *version, int *subversion) {
    *version = MPI_VERSION;
    *subversion = MPI_SUBVERSION;
    return MPI_SUCCESS;
}

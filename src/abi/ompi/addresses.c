/* The Fortran library has its own copy of this table. The loader fills it in, so it has the addresses of an
 * executable's copies of the objects. */
#include "mpi_types.h"

#include "abi/encoding.h"
#include "predefined.h"

#define ADDRESS(symbol, kind, integer, bytes) [PREDEFINED_ID(kind, integer)] = &(symbol),
const void *const abi_addresses[PREDEFINED_IDS] = {PREDEFINED_OBJECTS(ADDRESS)};

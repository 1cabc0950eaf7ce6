/* Converts between the program's handles and Weft's ids.
 *
 * The core knows an object by a 32-bit id. What the program holds for it depends on the ABI: an int or a
 * pointer in C, and an integer in Fortran. Each ABI's folder says how those are made, and how a status is
 * laid out. Nothing here looks at the table of objects or takes a lock, so the Fortran library uses it too.
 *
 * The ABI's mpi.h, or mpi_types.h, must come first. */
#pragma once

#include "base/base.h"

enum handle_kind {
    HANDLE_COMM = 1,
    HANDLE_TYPE,
    HANDLE_GROUP,
    HANDLE_OP,
    HANDLE_INFO,
    HANDLE_ERRHANDLER,
    HANDLE_REQUEST,
    HANDLE_MESSAGE,
    HANDLE_WIN,
    HANDLE_FILE,
    HANDLE_SESSION,
    HANDLE_KEYVAL,
};

/* The ids of the objects that Weft makes start here. The predefined ones take the first slots of the table.
 */
#define HANDLE_DYNAMIC 0xc0000000u
enum { HANDLE_PREDEFINED_SLOTS = 1024 };

#if defined(WEFT_MPICH_ABI)
#include "abi/mpich/layout.h"
#elif defined(WEFT_OPENMPI_ABI)
#include "abi/ompi/layout.h"
#else
#include "abi/standard/layout.h"
#endif

/* For each kind: handle_decode_comm and handle_encode_comm go between a C handle and an id, and
 * handle_c2f_comm and handle_f2c_comm between a C handle and its integer. */
#define HANDLE_CONVERSIONS(name, kind, c_type)                                                               \
    static ALWAYS_INLINE uint32_t handle_decode_##name(c_type handle) {                                      \
        return abi_decode((uintptr_t)handle);                                                                \
    }                                                                                                        \
    static ALWAYS_INLINE c_type handle_encode_##name(uint32_t id) { return (c_type)abi_encode(id); }         \
    static inline int handle_c2f_##name(c_type handle) {                                                     \
        return handle_to_integer(kind, handle_decode_##name(handle));                                        \
    }                                                                                                        \
    static inline c_type handle_f2c_##name(int integer) {                                                    \
        return handle_encode_##name(handle_from_integer(kind, integer));                                     \
    }
HANDLE_CONVERSIONS(comm, HANDLE_COMM, MPI_Comm)
HANDLE_CONVERSIONS(type, HANDLE_TYPE, MPI_Datatype)
HANDLE_CONVERSIONS(group, HANDLE_GROUP, MPI_Group)
HANDLE_CONVERSIONS(op, HANDLE_OP, MPI_Op)
HANDLE_CONVERSIONS(info, HANDLE_INFO, MPI_Info)
HANDLE_CONVERSIONS(errhandler, HANDLE_ERRHANDLER, MPI_Errhandler)
HANDLE_CONVERSIONS(request, HANDLE_REQUEST, MPI_Request)
HANDLE_CONVERSIONS(message, HANDLE_MESSAGE, MPI_Message)
HANDLE_CONVERSIONS(win, HANDLE_WIN, MPI_Win)
HANDLE_CONVERSIONS(file, HANDLE_FILE, MPI_File)
HANDLE_CONVERSIONS(session, HANDLE_SESSION, MPI_Session)
#undef HANDLE_CONVERSIONS

/* The handles of the tool interface are pointers in every ABI, and no predefined one has an object. */
static inline uint32_t handle_decode_tool(const void *handle) { return (uint32_t)(uintptr_t)handle; }
static inline void *handle_encode_tool(uint32_t id) { return (void *)(uintptr_t)id; }

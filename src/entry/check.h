/* The argument checks that several chapters share. Each is a comparison inline and an explanation out of
 * line. */
#pragma once

#include "core/team.h"
#include "type/type.h"

COLD int fail_handle(const char *name, enum handle_kind kind, uint32_t handle);
COLD int fail_negative(const char *name, int64_t value, int error_class);
COLD int fail_null_pointer(const char *name);
COLD int fail_uncommitted(const char *name, const struct type *type);
COLD int fail_rank(const char *name, int rank, const struct team *team, int error_class);
COLD int check_unusual_buffer(const char *name, const void *base, int64_t count, const struct type *type);

/* "name[index]", valid until the next call. */
COLD const char *element_name(const char *name, int64_t index);

static inline int check_pointer(const char *name, const void *pointer) {
    return likely(pointer) ? MPI_SUCCESS : fail_null_pointer(name);
}

static inline int check_status(const char *name, const MPI_Status *status) {
    return check_pointer(name, status == MPI_STATUS_IGNORE ? NULL : status);
}

static inline int check_not_negative(const char *name, int64_t value, int error_class) {
    return likely(value >= 0) ? MPI_SUCCESS : fail_negative(name, value, error_class);
}

static inline int check_committed(const char *name, const struct type *type) {
    return likely(type->committed) ? MPI_SUCCESS : fail_uncommitted(name, type);
}

/* Programs written for MPICH send and receive empty messages with MPI_DATATYPE_NULL. */
static inline int check_message_type(const char *name, const struct type *type, int64_t count) {
    if (likely(type)) return check_committed(name, type);
    return count == 0 ? MPI_SUCCESS : fail_handle(name, HANDLE_TYPE, handle_null(HANDLE_TYPE));
}
#define MESSAGE(base, count, type) BUFFER(base, count, likely(type) ? (type) : type_byte)

/* MPI_BOTTOM is null too, but then displacements are addresses, none of which is in the first page. */
static inline bool is_near_null(uintptr_t address) { return address < 4 * KIB; }

static inline int check_buffer(const char *name, const void *base, int64_t count, const struct type *type) {
    int64_t bytes;
    bool usual = unlikely(count == 0) ||
                 (base && base != MPI_IN_PLACE && !__builtin_mul_overflow(count, type->size, &bytes));
    return likely(usual) ? MPI_SUCCESS : check_unusual_buffer(name, base, count, type);
}

static inline int check_rank(const char *name, int rank, const struct team *team, int error_class) {
    return likely((unsigned)rank < (unsigned)team->size) ? MPI_SUCCESS
                                                         : fail_rank(name, rank, team, error_class);
}

static inline int check_destination(const char *name, int rank, const struct team *team) {
    return rank == MPI_PROC_NULL ? MPI_SUCCESS : check_rank(name, rank, team, MPI_ERR_RANK);
}

static inline int check_source(const char *name, int rank, const struct team *team) {
    return rank == MPI_ANY_SOURCE ? MPI_SUCCESS : check_destination(name, rank, team);
}

static inline int check_receive_tag(const char *name, int tag) {
    return tag == MPI_ANY_TAG ? MPI_SUCCESS : check_not_negative(name, tag, MPI_ERR_TAG);
}

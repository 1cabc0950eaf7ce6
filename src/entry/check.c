#include "entry/check.h"

#include <inttypes.h>
#include <stdio.h>

static const struct {
    const char *noun, *null_name;
    int error_class;
} kinds[] = {
    [HANDLE_COMM] = {"a communicator", "MPI_COMM_NULL", MPI_ERR_COMM},
    [HANDLE_TYPE] = {"a datatype", "MPI_DATATYPE_NULL", MPI_ERR_TYPE},
    [HANDLE_GROUP] = {"a group", "MPI_GROUP_NULL", MPI_ERR_GROUP},
    [HANDLE_OP] = {"an operation", "MPI_OP_NULL", MPI_ERR_OP},
    [HANDLE_INFO] = {"an info object", "MPI_INFO_NULL", MPI_ERR_INFO},
    [HANDLE_ERRHANDLER] = {"an error handler", "MPI_ERRHANDLER_NULL", MPI_ERR_ERRHANDLER},
    [HANDLE_REQUEST] = {"a request", "MPI_REQUEST_NULL", MPI_ERR_REQUEST},
    [HANDLE_MESSAGE] = {"a message", "MPI_MESSAGE_NULL", MPI_ERR_REQUEST},
    [HANDLE_WIN] = {"a window", "MPI_WIN_NULL", MPI_ERR_WIN},
    [HANDLE_FILE] = {"a file", "MPI_FILE_NULL", MPI_ERR_FILE},
    [HANDLE_SESSION] = {"a session", "MPI_SESSION_NULL", MPI_ERR_SESSION},
    [HANDLE_KEYVAL] = {"an attribute key", "MPI_KEYVAL_INVALID", MPI_ERR_KEYVAL},
};

int fail_handle(const char *name, enum handle_kind kind, uint32_t handle) {
    const char *noun = kinds[kind].noun;
    int error_class = kinds[kind].error_class;
    if (handle == handle_null(kind))
        return fail(error_class, "%s is %s, but must be %s", name, kinds[kind].null_name, noun);
    bool is_world = handle == handle_decode_comm(MPI_COMM_WORLD);
    if (kind == HANDLE_COMM && (is_world || handle == handle_decode_comm(MPI_COMM_SELF)))
        return fail(error_class,
                    "%s is %s, which exists only between MPI_Init and MPI_Finalize; in a session, use "
                    "MPI_Comm_create_from_group",
                    name, is_world ? "MPI_COMM_WORLD" : "MPI_COMM_SELF");
    for (enum handle_kind other = HANDLE_COMM; other < LENGTH(kinds); other++)
        if (handle_find(other, handle))
            return fail(error_class, "%s is %s, but must be %s", name, kinds[other].noun, noun);
    if (handle >= HANDLE_DYNAMIC && handle_slot_number(handle) < handle_slot_limit())
        return fail(error_class, "%s (%#x) is %s that has already been freed", name, handle, noun);
    return fail(error_class, "%s (%#x) is not %s: is it uninitialised, or from another MPI's mpi.h?", name,
                handle, noun);
}

int fail_negative(const char *name, int64_t value, int error_class) {
    return fail(error_class, "%s is %" PRId64 ", but must not be negative", name, value);
}

int fail_null_pointer(const char *name) {
    return fail(MPI_ERR_ARG, "%s is a null pointer, but must not be", name);
}

int fail_uncommitted(const char *name, const struct type *type) {
    return fail(MPI_ERR_TYPE, "%s (%s) has not been committed; call MPI_Type_commit on it first", name,
                type_label(type));
}

int fail_rank(const char *name, int rank, const struct team *team, int error_class) {
    return fail(error_class, "%s is %d, but the ranks of %s%s are 0 to %d", name, rank,
                team->local ? "the remote group of " : "", team_label(team), team->size - 1);
}

int check_unusual_buffer(const char *name, const void *base, int64_t count, const struct type *type) {
    int64_t bytes;
    if (base == MPI_IN_PLACE)
        return fail(MPI_ERR_BUFFER, "%s is MPI_IN_PLACE, which is not allowed here", name);
    if (__builtin_mul_overflow(count, type->size, &bytes))
        return fail(MPI_ERR_COUNT, "%s holds %" PRId64 " x %s, which is more than 2^63 bytes", name, count,
                    type_label(type));
    if (bytes > 0 && is_near_null((uintptr_t)type->true_lb))
        return fail(MPI_ERR_BUFFER, "%s is a null pointer, but must hold %" PRId64 " x %s", name, count,
                    type_label(type));
    return MPI_SUCCESS;
}

const char *element_name(const char *name, int64_t index) {
    static _Thread_local char text[64];
    snprintf(text, sizeof text, "%s[%" PRId64 "]", name, index);
    return text;
}

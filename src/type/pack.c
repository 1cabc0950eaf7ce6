/* MPI_Pack and its relatives. Native packed data is exactly what a message holds, with no header. */
#include <inttypes.h>

#include "type/calls.h"

static int check_representation(const char *name) {
    if (!name || strcmp(name, "external32") == 0) return MPI_SUCCESS;
    return fail(MPI_ERR_UNSUPPORTED_DATAREP, "datarep is \"%.64s\", but must be \"external32\"", name);
}

static COLD int fail_room(const struct buffer *buffer, int64_t bytes, const void *packed, int64_t size,
                          int64_t position) {
    if (position < 0 || position > size)
        return fail(MPI_ERR_ARG, "position is %" PRId64 ", but the packed buffer has %" PRId64 " bytes",
                    position, size);
    if (!packed)
        return fail(MPI_ERR_ARG, "the packed buffer is a null pointer, but must hold %" PRId64 " bytes",
                    bytes);
    return fail(MPI_ERR_TRUNCATE,
                "%" PRId64 " x %s is %" PRId64 " bytes when packed, but only %" PRId64
                " of the buffer's %" PRId64 " are left",
                buffer->count, type_label(buffer->type), bytes, size - position, size);
}

static ALWAYS_INLINE int move_next(const char *representation, const struct buffer *buffer, char *packed,
                                   int64_t size, int64_t *position, enum direction direction) {
    TRY(check_representation(representation));
    int64_t bytes = representation ? buffer_external_bytes(buffer) : buffer_bytes(buffer), start = *position;
    if (unlikely(start < 0 || bytes > size - start || (!packed && bytes > 0)))
        return fail_room(buffer, bytes, packed, size, start);
    *position = start + bytes;
    packed = address_add(packed, start);
    if (representation && direction == PACK)
        buffer_pack_external(buffer, packed);
    else if (representation)
        buffer_unpack_external(buffer, packed, bytes);
    else if (direction == PACK)
        buffer_pack(buffer, 0, bytes, packed);
    else
        buffer_unpack(buffer, 0, bytes, packed);
    return MPI_SUCCESS;
}

int pack_next(const char *representation, const struct buffer *from, void *packed, int64_t size,
              int64_t *position) {
    return move_next(representation, from, packed, size, position, PACK);
}

int unpack_next(const char *representation, const struct buffer *to, const void *packed, int64_t size,
                int64_t *position) {
    return move_next(representation, to, (char *)packed, size, position, UNPACK);
}

int pack_size(const char *representation, int64_t count, const struct type *type, int64_t *size) {
    TRY(check_representation(representation));
    if (__builtin_mul_overflow(count, representation ? type->external_size : type->size, size))
        *size = MPI_UNDEFINED;
    return MPI_SUCCESS;
}

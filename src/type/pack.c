/* MPI_Pack and its relatives. Native packed data is exactly what a message holds, with no header. */
#include <inttypes.h>

#include "type/calls.h"

static int check_representation(const char *name) {
    if (!name || strcmp(name, "external32") == 0) return MPI_SUCCESS;
    return fail(MPI_ERR_UNSUPPORTED_DATAREP, "datarep is \"%.64s\", but must be \"external32\"", name);
}

int fail_pack_room(const struct buffer *buffer, int64_t bytes, const void *packed, int64_t size,
                   int64_t position) {
    if (position < 0 || position > size)
        return fail(MPI_ERR_ARG, "position is %" PRId64 ", but the packed buffer has %" PRId64 " bytes",
                    position, size);
    if (!packed || packed == MPI_IN_PLACE)
        return fail(MPI_ERR_ARG, "the packed buffer is %s, but must hold %" PRId64 " bytes",
                    packed ? "MPI_IN_PLACE" : "a null pointer", bytes);
    return fail(MPI_ERR_TRUNCATE,
                "%" PRId64 " x %s is %" PRId64 " bytes when packed, but only %" PRId64
                " of the buffer's %" PRId64 " are left",
                buffer->count, type_label(buffer->type), bytes, size - position, size);
}

void pack_on_gpu(const struct buffer *buffer, char *packed, enum direction direction) {
    struct buffer flat = {packed, buffer_bytes(buffer), type_byte, &gpu_memory};
    buffer_copy(direction == PACK ? &flat : buffer, direction == PACK ? buffer : &flat, flat.count);
}

static int convert(const struct buffer *buffer, char *external, int64_t bytes, enum direction direction) {
    return direction == PACK ? buffer_pack_external(buffer, external)
                             : buffer_unpack_external(buffer, external, bytes, &(int64_t){0});
}

static int convert_on_gpu(const struct buffer *buffer, char *external, int64_t bytes,
                          enum direction direction) {
    struct buffer flat = {external, bytes, type_byte, &gpu_memory};
    char *copy = malloc(bytes);
    if (!copy) return fail_no_memory("a copy of the packed data");
    if (direction == UNPACK) buffer_pack(&flat, 0, bytes, copy);
    int error = convert(buffer, copy, bytes, direction);
    if (direction == PACK && !error) buffer_unpack(&flat, 0, bytes, copy);
    free(copy);
    return error;
}

int pack_external_next(const char *representation, const struct buffer *buffer, const void *packed,
                       int64_t size, int64_t *position, enum direction direction) {
    TRY(check_representation(representation));
    int64_t bytes = buffer_external_bytes(buffer);
    char *start = address_add(packed, *position);
    TRY(pack_advance(buffer, bytes, packed, size, position));
    int error =
        (bytes > 0 && packed_is_on_gpu(start) ? convert_on_gpu : convert)(buffer, start, bytes, direction);
    if (error) *position -= bytes;
    return error;
}

int pack_size(const char *representation, int64_t count, const struct type *type, int64_t *size) {
    TRY(check_representation(representation));
    if (__builtin_mul_overflow(count, representation ? type->external_size : type->size, size))
        *size = MPI_UNDEFINED;
    return MPI_SUCCESS;
}

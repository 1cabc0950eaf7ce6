/* Moving the data of a buffer. */
#include "type/type.h"

/* Where a packed byte of a predefined type lies. */
static char *byte_at(const struct buffer *buffer, int64_t offset) {
    const struct type *type = buffer->type;
    int64_t within = offset % type->size;
    if (type->basic->value && within >= type->basic->value->width) within += type->true_extent - type->size;
    return buffer->base + offset / type->size * type->extent + within;
}

void buffer_pack(const struct buffer *from, int64_t offset, int64_t bytes, void *packed) {
    if (from->type->dense && bytes)
        memcpy(packed, buffer_start(from) + offset, bytes);
    else
        for (int64_t i = 0; i < bytes; i++) ((char *)packed)[i] = *byte_at(from, offset + i);
}

void buffer_unpack(const struct buffer *to, int64_t offset, int64_t bytes, const void *packed) {
    if (to->type->dense && bytes)
        memcpy(buffer_start(to) + offset, packed, bytes);
    else
        for (int64_t i = 0; i < bytes; i++) *byte_at(to, offset + i) = ((const char *)packed)[i];
}

void buffer_copy(const struct buffer *to, const struct buffer *from, int64_t bytes) {
    if (from->type->dense)
        buffer_unpack(to, 0, bytes, buffer_start(from));
    else
        for (int64_t i = 0; i < bytes; i++) *byte_at(to, i) = *byte_at(from, i);
}

int64_t buffer_grain(const struct buffer *buffer) { return 1; }

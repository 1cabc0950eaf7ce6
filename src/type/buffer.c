/* Moving the data of a buffer. */
#include "type/type.h"

enum { LARGEST_GRAIN = 64 * KIB };

static ALWAYS_INLINE void buffer_move(const struct buffer *buffer, int64_t offset, int64_t bytes,
                                      char *packed, enum direction direction) {
    struct type *type = buffer->type;
    char *memory = address_add(buffer->base, type->layout.offset);
    if (bytes == 0) return;
    bool in_first_item = offset + bytes <= type->size;
    if (!type->layout.node && (type->dense || in_first_item))
        memcpy(direction == PACK ? packed : memory + offset, direction == PACK ? memory + offset : packed,
               bytes);
    else if (in_first_item && bytes == type->size)
        node_move(type->layout.node, memory, packed, direction);
    else
        node_move_range(in_first_item ? type->layout.node : &type->items, memory, packed, offset, bytes,
                        direction);
}

void buffer_pack(const struct buffer *from, int64_t offset, int64_t bytes, void *packed) {
    buffer_move(from, offset, bytes, packed, PACK);
}

void buffer_unpack(const struct buffer *to, int64_t offset, int64_t bytes, const void *packed) {
    buffer_move(to, offset, bytes, (char *)packed, UNPACK);
}

void buffer_copy(const struct buffer *to, const struct buffer *from, int64_t bytes) {
    static _Alignas(CACHE_LINE) char stage[LARGEST_GRAIN];
    if (from->type->dense) {
        buffer_unpack(to, 0, bytes, buffer_start(from));
    } else if (to->type->dense) {
        buffer_pack(from, 0, bytes, buffer_start(to));
    } else {
        int64_t piece = round_up(8 * KIB, max64(buffer_grain(to), buffer_grain(from)));
        for (int64_t offset = 0; offset < bytes; offset += piece) {
            buffer_pack(from, offset, min64(piece, bytes - offset), stage);
            buffer_unpack(to, offset, min64(piece, bytes - offset), stage);
        }
    }
}

/* Only a transposition cares: it needs enough whole columns to use each cache line of the rows once. */
int64_t buffer_grain(const struct buffer *buffer) {
    const struct node *node = buffer->count > 1 ? &buffer->type->items : buffer->type->layout.node;
    while (node && node->method != METHOD_BY_COLUMN) node = node->body.node;
    if (!node) return 1;
    int64_t columns = node_column_batch(node);
    while (columns > 1 && node->body.size > LARGEST_GRAIN / columns) columns /= 2;
    return columns > 1 ? columns * node->body.size : 1;
}

int buffer_runs(const struct buffer *buffer, int64_t offset, int64_t bytes, struct run *runs, int room) {
    struct type *type = buffer->type;
    struct run_list list = {runs, 0, room};
    struct layout all = {type->layout.offset, buffer_bytes(buffer), type->dense ? NULL : &type->items};
    if (bytes > 0) layout_list_runs(all, offset, bytes, &list);
    return list.count;
}

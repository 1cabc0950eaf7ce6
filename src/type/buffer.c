/* Moving the data of a buffer. */
#include "base/bytes.h"
#include "type/type.h"

enum { LARGEST_GRAIN = 64 * KIB, LARGEST_HABIT = 4 * KIB, STREAK_BEFORE_HABIT = 64 };

static COLD void form_habit(struct type *type, int64_t bytes) {
    struct habit *habit = &type->habit;
    habit->flat = layout_flatten((struct layout){0, bytes, &type->items}, bytes);
    if (!habit->flat) return;
    habit->bytes = bytes;
    for (enum direction direction = PACK; habit->flat->picks && direction <= UNPACK; direction++)
        habit->kernels[direction] = picks_kernel_for(habit->flat->body.size, direction);
}

/* A type forms one habit at most, which bounds the time that it can waste on them. */
static void note_use(struct type *type, int64_t bytes) {
    struct habit *habit = &type->habit;
    habit->streak = bytes == habit->last_bytes ? habit->streak + 1 : 1;
    habit->last_bytes = bytes;
    if (habit->streak == STREAK_BEFORE_HABIT && !habit->flat) form_habit(type, bytes);
}

void type_forget(struct type *type) {
    node_forget_plans(&type->items);
    if (type->habit.flat) node_release(type->habit.flat);
    type->habit = (struct habit){0};
}

static NOINLINE void move_by_walking(struct type *type, char *memory, char *packed, int64_t offset,
                                     int64_t bytes, enum direction direction) {
    bool in_first_item = offset + bytes <= type->size;
    if (offset == 0 && bytes <= LARGEST_HABIT) note_use(type, bytes);
    if (in_first_item && bytes == type->size)
        node_move(type->layout.node, memory, packed, direction);
    else
        node_move_range(in_first_item ? type->layout.node : &type->items, memory, packed, offset, bytes,
                        direction);
}

static NOINLINE void move_pinned(const struct buffer *buffer, int64_t offset, int64_t bytes, char *packed,
                                 enum direction direction) {
    const struct type *type = buffer->type;
    struct buffer pinned = {type->pinning.pin(buffer->base), buffer->count, type->recipe.types[0]};
    if (direction == PACK)
        buffer_pack(&pinned, offset, bytes, packed);
    else
        buffer_unpack(&pinned, offset, bytes, packed);
    type->pinning.unpin(buffer->base, pinned.base, direction == UNPACK);
}

static ALWAYS_INLINE void buffer_move(const struct buffer *buffer, int64_t offset, int64_t bytes,
                                      char *packed, enum direction direction) {
    struct type *type = buffer->type;
    const struct node *flat = type->habit.flat;
    char *memory = address_add(buffer->base, type->layout.offset);
    if (bytes == 0) return;
    bool habitual = bytes == type->habit.bytes && offset == 0;
    if (habitual && flat->picks)
        type->habit.kernels[direction](memory, packed, flat->picks, flat->count, flat->body.size);
    else if (habitual)
        wide_kernels.runs[direction](memory, packed, flat->offsets, flat->starts, flat->count);
    else if (unlikely(!type->dense && type->pinning.pin))
        move_pinned(buffer, offset, bytes, packed, direction);
    else if (!type->layout.node && (type->dense || offset + bytes <= type->size))
        copy_bytes(direction == PACK ? packed : memory + offset, direction == PACK ? memory + offset : packed,
                   bytes);
    else
        move_by_walking(type, memory, packed, offset, bytes, direction);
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

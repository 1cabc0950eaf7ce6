/* Moving the data of a buffer. */
#include "base/bytes.h"
#include "type/gpu.h"

enum { LARGEST_GRAIN = 64 * KIB, LARGEST_FLATTENED = 4 * KIB, STREAK_BEFORE_FLATTENING = 64 };

static COLD void flatten(struct type *type, int64_t bytes) {
    struct flat_cache *cache = &type->cache;
    if (atomic_exchange(&cache->is_claimed, true)) return;
    if (!(cache->flat = layout_flatten((struct layout){0, bytes, &type->items}, bytes))) {
        cache->is_claimed = false;
        return;
    }
    for (enum direction direction = PACK; cache->flat->indices && direction <= UNPACK; direction++)
        cache->kernels[direction] = indexed_kernel_for(cache->flat->body.size, direction);
    cache->bytes = bytes;
}

/* A type is flattened for one size at most, which bounds the time that it can waste on that. Once a size has
 * repeated often enough to be tried, nothing more is written, so threads that share the type do not contend
 * for the counters. */
static void note_use(struct type *type, int32_t bytes) {
    struct flat_cache *cache = &type->cache;
    bool repeats = bytes == atomic_load_explicit(&cache->last_bytes, memory_order_relaxed);
    int32_t streak = repeats ? atomic_load_explicit(&cache->streak, memory_order_relaxed) + 1 : 1;
    if (streak > STREAK_BEFORE_FLATTENING || atomic_load_explicit(&cache->is_claimed, memory_order_relaxed))
        return;
    atomic_store_explicit(&cache->streak, streak, memory_order_relaxed);
    atomic_store_explicit(&cache->last_bytes, bytes, memory_order_relaxed);
    if (streak == STREAK_BEFORE_FLATTENING) flatten(type, bytes);
}

void type_forget(struct type *type) {
    node_forget_plans(&type->items);
    if (type->cache.flat) node_release(type->cache.flat);
    memset(&type->cache, 0, sizeof type->cache);
}

static NOINLINE void move_by_walking(struct type *type, char *memory, char *packed, int64_t offset,
                                     int64_t bytes, enum direction direction) {
    bool in_first_item = offset + bytes <= type->size;
    if (offset == 0 && bytes <= LARGEST_FLATTENED) note_use(type, (int32_t)bytes);
    if (in_first_item && bytes == type->size)
        node_move(type->layout.node, memory, packed, direction);
    else
        node_move_range(in_first_item ? type->layout.node : &type->items, memory, packed, offset, bytes,
                        direction);
}

/* With MPI_BOTTOM, only the type tells where the data is. */
const struct memory_kind *buffer_detect_kind(const void *base, const struct type *type) {
    if (!type || base == MPI_IN_PLACE) return NULL;
    if (type->memory_kind) return type->memory_kind;
    if (memory_has_driver && gpu_holds_item(base, type)) return &gpu_memory;
    return memory_detect(address_add(base, type->true_lb));
}

static void move_pinned(const struct buffer *buffer, int64_t offset, int64_t bytes, char *packed,
                        enum direction direction) {
    /* A movable type lasts for one message, so its caches would never pay off. */
    struct type *type = buffer->type->memory_kind ? buffer->type->contents.types[0] : buffer->type;
    const struct buffer *pinned = HOST_BUFFER(buffer->kind->pin(buffer->base), buffer->count, type);
    if (direction == PACK)
        buffer_pack(pinned, offset, bytes, packed);
    else
        buffer_unpack(pinned, offset, bytes, packed);
    buffer->kind->unpin(buffer->base, pinned->base, direction == UNPACK);
}

static NOINLINE void move_other_kind(const struct buffer *buffer, int64_t offset, int64_t bytes, char *packed,
                                     enum direction direction) {
    (buffer_is_on_gpu(buffer) ? gpu_move : move_pinned)(buffer, offset, bytes, packed, direction);
}

static ALWAYS_INLINE void buffer_move(const struct buffer *buffer, int64_t offset, int64_t bytes,
                                      char *packed, enum direction direction) {
    struct type *type = buffer->type;
    char *memory = address_add(buffer->base, type->layout.offset);
    if (bytes == 0) return;
    bool is_cached = bytes == atomic_load_explicit(&type->cache.bytes, memory_order_acquire) && offset == 0;
    const struct node *flat = is_cached ? type->cache.flat : NULL;
    if (unlikely(buffer->kind))
        move_other_kind(buffer, offset, bytes, packed, direction);
    else if (is_cached && flat->indices)
        type->cache.kernels[direction](memory, packed, flat->indices, flat->count, flat->body.size);
    else if (is_cached)
        wide_kernels.runs[direction](memory, packed, flat->offsets, flat->starts, flat->count);

    else if (!type->layout.node && (type->is_contiguous || offset + bytes <= type->size))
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
    /* One for each lock, since the caller's stack may be small. */
    static _Alignas(CACHE_LINE) char staging_buffers[MOST_LOCKS][LARGEST_GRAIN];
    if (buffer_is_contiguous_host(from)) {
        buffer_unpack(to, 0, bytes, buffer_start(from));
    } else if (buffer_is_contiguous_host(to)) {
        buffer_pack(from, 0, bytes, buffer_start(to));
    } else if (!(buffer_is_on_gpu(to) || buffer_is_on_gpu(from)) || !gpu_copy_buffer(to, from, bytes)) {
        char *staging = staging_buffers[locks_are_several() ? lock_held() - locks : 0];
        int64_t piece = round_up(8 * KIB, max64(buffer_grain(to), buffer_grain(from)));
        for (int64_t offset = 0; offset < bytes; offset += piece) {
            buffer_pack(from, offset, min64(piece, bytes - offset), staging);
            buffer_unpack(to, offset, min64(piece, bytes - offset), staging);
        }
    }
}

/* In host memory only a transposition cares: it needs enough whole columns to use each cache line of the rows
 * once. */
int64_t buffer_grain(const struct buffer *buffer) {
    if (buffer_is_on_gpu(buffer)) return GPU_GRAIN;
    const struct node *node = buffer->count > 1 ? &buffer->type->items : buffer->type->layout.node;
    while (node && node->method != METHOD_BY_COLUMN) node = node->body.node;
    if (!node) return 1;
    int64_t columns = node_column_batch(node);
    while (columns > 1 && node->body.size > LARGEST_GRAIN / columns) columns /= 2;
    return columns > 1 ? columns * node->body.size : 1;
}

int buffer_runs(const struct buffer *buffer, int64_t offset, int64_t bytes, struct run *runs, int room) {
    struct run_list list = {runs, 0, room};
    if (bytes > 0) layout_list_runs(buffer_layout(buffer), offset, bytes, &list);
    return list.count;
}

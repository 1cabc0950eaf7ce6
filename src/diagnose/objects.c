/* Looking through the program's objects and buffers. It allocates nothing, so a signal handler may use it. */
#include "diagnose/parts.h"

void *handles_next(enum handle_kind kind, uint32_t *slot) {
    for (*slot = (uint32_t)max64(*slot, HANDLE_PREDEFINED_SLOTS); *slot < handle_slot_limit();) {
        const struct handle_slot *entry = handle_slot((*slot)++);
        if (entry && entry->key >> 32 == kind) return entry->object;
    }
    return NULL;
}

bool buffer_span(const struct buffer *buffer, struct address_range *span) {
    const struct type *type = buffer->type;
    int64_t reach;
    if (buffer->count <= 0 || type->size == 0 ||
        __builtin_mul_overflow(buffer->count - 1, type->extent, &reach))
        return false;
    uintptr_t first = (uintptr_t)buffer_start(buffer);
    *span = (struct address_range){first + (uintptr_t)min64(reach, 0),
                                   first + (uintptr_t)max64(reach, 0) + (uintptr_t)type->true_extent};
    return true;
}

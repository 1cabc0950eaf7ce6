#include "entry/buffers.h"

struct memory_use entry_begin_buffers(const void *first, const void *second) {
    memory_look();
    return memory_has_driver ? memory_use_of(first, second) : (struct memory_use){0};
}

struct memory_use entry_begin_any_buffers(void) {
    memory_look();
    return memory_has_driver ? memory_use_any() : (struct memory_use){0};
}

int entry_end_buffers(const struct memory_use *use, int error, struct request *const *request) {
    if (error || !use->since) return error;
    if (!request) return memory_use_check(use);
    (*request)->memory_use = *use;
    (*request)->memory_use.is_checked = (*request)->phase == REQUEST_INACTIVE;
    (*request)->shortcut = SHORTCUT_NONE;
    return MPI_SUCCESS;
}

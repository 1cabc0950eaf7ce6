#include "base/free_list.h"

static int size_for(int64_t bytes) {
    return bytes <= CACHE_LINE ? 0 : 64 - __builtin_clzll((uint64_t)(bytes - 1) / CACHE_LINE);
}

static int64_t footprint(const struct free_list *free_list, int size) {
    return round_up(free_list->header_bytes, CACHE_LINE) + (CACHE_LINE << size);
}

void *free_list_take(struct free_list *free_list, int64_t bytes) {
    int size = size_for(bytes);
    struct free_block *free_block = free_list->by_size[size];
    if (!free_block) return aligned_alloc(CACHE_LINE, (size_t)footprint(free_list, size));
    free_list->by_size[size] = free_block->next;
    free_list->held -= footprint(free_list, size);
    return free_block;
}

/* A store that is full of other sizes starts afresh, since those may be no longer in use. */
void free_list_give_back(struct free_list *free_list, void *block, int64_t bytes) {
    int size = size_for(bytes);
    struct free_block *free_block = block;
    if (free_list->held >= free_list->most_held) {
        if (free_list->by_size[size]) {
            free(block);
            return;
        }
        free_list_free(free_list);
    }
    free_block->next = free_list->by_size[size];
    free_list->by_size[size] = free_block;
    free_list->held += footprint(free_list, size);
}

void free_list_free(struct free_list *free_list) {
    for (int size = 0; size < FREE_LIST_SIZES; size++)
        for (struct free_block *free_block; (free_block = free_list->by_size[size]); free(free_block))
            free_list->by_size[size] = free_block->next;
    free_list->held = 0;
}

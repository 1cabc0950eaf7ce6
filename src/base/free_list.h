/* Keeps freed blocks for the next use. After a burst, malloc gives its memory back to the kernel, and the
 * next burst would spend several times as long on page faults as on its data.
 *
 * A block is aligned to a cache line, and has a fixed header and room for a power of two of bytes. */
#pragma once

#include "base/base.h"

enum { FREE_LIST_SIZES = 12, FREE_LIST_LARGEST = CACHE_LINE << (FREE_LIST_SIZES - 1) };

struct free_list {
    int64_t header_bytes, most_held;
    int64_t held;
    struct free_block {
        struct free_block *next;
    } * by_size[FREE_LIST_SIZES];
};

/* `bytes` is at most FREE_LIST_LARGEST, and the same in both calls. Gives NULL when memory has run out. */
void *free_list_take(struct free_list *free_list, int64_t bytes);
void free_list_give_back(struct free_list *free_list, void *block, int64_t bytes);

void free_list_free(struct free_list *free_list);

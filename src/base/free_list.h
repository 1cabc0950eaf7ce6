/* Keeps freed blocks for the next use. After a burst, malloc gives its memory back to the kernel, and the
 * next burst would spend several times as long on page faults as on its data.
 *
 * A block is aligned to a cache line, and has a fixed header and room for a power of two of bytes. */
#pragma once

#include "base/base.h"

enum { SPARE_SIZES = 12, LARGEST_SPARE = CACHE_LINE << (SPARE_SIZES - 1) };

struct spares {
    int64_t header_bytes, most_held;
    int64_t held;
    struct spare {
        struct spare *next;
    } * by_size[SPARE_SIZES];
};

/* `bytes` is at most LARGEST_SPARE, and the same in both calls. Gives NULL when memory has run out. */
void *spares_take(struct spares *spares, int64_t bytes);
void spares_give_back(struct spares *spares, void *block, int64_t bytes);

void spares_free(struct spares *spares);

#include "base/free_list.h"

static int size_for(int64_t bytes) {
    return bytes <= CACHE_LINE ? 0 : 64 - __builtin_clzll((uint64_t)(bytes - 1) / CACHE_LINE);
}

static int64_t footprint(const struct spares *spares, int size) {
    return round_up(spares->header_bytes, CACHE_LINE) + (CACHE_LINE << size);
}

void *spares_take(struct spares *spares, int64_t bytes) {
    int size = size_for(bytes);
    struct spare *spare = spares->by_size[size];
    if (!spare) return aligned_alloc(CACHE_LINE, (size_t)footprint(spares, size));
    spares->by_size[size] = spare->next;
    spares->held -= footprint(spares, size);
    return spare;
}

/* A store that is full of other sizes starts afresh, since those may be no longer in use. */
void spares_give_back(struct spares *spares, void *block, int64_t bytes) {
    int size = size_for(bytes);
    struct spare *spare = block;
    if (spares->held >= spares->most_held) {
        if (spares->by_size[size]) {
            free(block);
            return;
        }
        spares_free(spares);
    }
    spare->next = spares->by_size[size];
    spares->by_size[size] = spare;
    spares->held += footprint(spares, size);
}

void spares_free(struct spares *spares) {
    for (int size = 0; size < SPARE_SIZES; size++)
        for (struct spare *spare; (spare = spares->by_size[size]); free(spare))
            spares->by_size[size] = spare->next;
    spares->held = 0;
}

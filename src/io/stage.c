#include "io/stage.h"

#include "base/bytes.h"
#include "p2p/failure.h"

static int64_t sheet_bytes(int64_t room) { return round_up(room + room / 8, CACHE_PAIR); }

int stage_create(struct stage *stage, int64_t room) {
    stage->is_created_here = true;
    return region_create(2 * sheet_bytes(room), &stage->address);
}

int stage_attach(struct stage *stage, const struct region_address *address, int64_t room) {
    stage->address = *address;
    TRY(region_map(address, (void **)&stage->memory));
    stage->room = room;
    return MPI_SUCCESS;
}

void stage_drop(struct stage *stage) {
    if (stage->memory) region_unmap(&stage->address, stage->memory);
    /* After a fault this rank cannot know that the others have finished with it. */
    bool is_own = stage->address.bytes && stage->is_created_here;
    if (is_own && hooks.fault) region_abandon(&stage->address);
    if (is_own && !hooks.fault) region_destroy(&stage->address);
    *stage = (struct stage){0};
}

struct sheet stage_sheet(const struct stage *stage, int64_t round) {
    char *bytes = stage->memory + round % 2 * sheet_bytes(stage->room);
    return (struct sheet){bytes, (_Atomic uint64_t *)(void *)(bytes + stage->room)};
}

/* Cyclic arrays have a run for each element, and a call would cost more than the copy. */
static ALWAYS_INLINE void copy_run(char *to, const char *from, int64_t bytes) {
    if (bytes == 8)
        memcpy(to, from, 8);
    else if (bytes == 4)
        memcpy(to, from, 4);
    else
        copy_bytes(to, from, bytes);
}

/* Gathers the marks of one word, since ranks share words and so must set parts of one atomically. */
struct marker {
    _Atomic uint64_t *word;
    uint64_t bits;
};

static ALWAYS_INLINE void marker_flush(struct marker *marker) {
    if (marker->bits == UINT64_MAX)
        atomic_store_explicit(marker->word, UINT64_MAX, memory_order_relaxed);
    else if (marker->bits)
        atomic_fetch_or_explicit(marker->word, marker->bits, memory_order_relaxed);
}

static ALWAYS_INLINE void marker_add(struct marker *marker, _Atomic uint64_t *word, uint64_t bits) {
    if (word != marker->word) {
        marker_flush(marker);
        *marker = (struct marker){word, 0};
    }
    marker->bits |= bits;
}

static ALWAYS_INLINE void mark(struct marker *marker, _Atomic uint64_t *marks, uint64_t first,
                               uint64_t last) {
    _Atomic uint64_t *word = marks + first / STAGE_GRAIN, *last_word = marks + last / STAGE_GRAIN;
    uint64_t bits = UINT64_MAX << first % STAGE_GRAIN;
    if (word < last_word) {
        marker_add(marker, word, bits);
        bits = UINT64_MAX;
        while (++word < last_word) atomic_store_explicit(word, bits, memory_order_relaxed);
    }
    marker_add(marker, word, bits & UINT64_MAX >> (STAGE_GRAIN - 1 - last % STAGE_GRAIN));
}

int64_t sheet_put(struct sheet sheet, int64_t start, int64_t end, const struct run *runs, int count,
                  const char *memory) {
    struct marker marker = {sheet.marks, 0};
    int64_t moved = 0;
    for (int i = 0; i < count && runs[i].offset < end; i++) {
        int64_t at = runs[i].offset - start, bytes = min64(runs[i].bytes, end - runs[i].offset);
        copy_run(sheet.bytes + at, memory + moved, bytes);
        mark(&marker, sheet.marks, at, at + bytes - 1);
        moved += bytes;
    }
    marker_flush(&marker);
    return moved;
}

int64_t sheet_take(struct sheet sheet, int64_t start, int64_t end, const struct run *runs, int count,
                   char *memory) {
    int64_t moved = 0;
    for (int i = 0; i < count && runs[i].offset < end; i++) {
        int64_t bytes = min64(runs[i].bytes, end - runs[i].offset);
        copy_run(memory + moved, sheet.bytes + (runs[i].offset - start), bytes);
        moved += bytes;
    }
    return moved;
}

/* The first byte from `from` on whose mark is `marked`, or else `to`. */
static int64_t find_mark(struct sheet sheet, int64_t from, int64_t to, bool marked) {
    uint64_t flip = marked ? 0 : UINT64_MAX, wanted = UINT64_MAX << from % STAGE_GRAIN;
    for (int64_t word = from / STAGE_GRAIN; word < to / STAGE_GRAIN; word++, wanted = UINT64_MAX) {
        uint64_t bits = (atomic_load_explicit(&sheet.marks[word], memory_order_relaxed) ^ flip) & wanted;
        if (bits) return word * STAGE_GRAIN + __builtin_ctzll(bits);
    }
    return to;
}

struct run sheet_next_marked(struct sheet sheet, int64_t from, int64_t to) {
    int64_t first = find_mark(sheet, from, to, true);
    return (struct run){first, find_mark(sheet, first, to, false) - first};
}

void sheet_clear(struct sheet sheet, int64_t from, int64_t to) {
    memset((void *)(sheet.marks + from / STAGE_GRAIN), 0, (to - from) / 8);
}

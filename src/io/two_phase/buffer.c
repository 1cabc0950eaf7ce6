#include "io/two_phase/buffer.h"

#include "base/bytes.h"
#include "p2p/failure.h"

static int64_t half_bytes(int64_t room) { return round_up(room + room / 8, CACHE_PAIR); }

int collective_buffer_create(struct collective_buffer *buffer, int64_t room) {
    buffer->is_created_here = true;
    return region_create(2 * half_bytes(room), &buffer->address);
}

int collective_buffer_attach(struct collective_buffer *buffer, const struct region_address *address,
                             int64_t room) {
    buffer->address = *address;
    TRY(region_map(address, (void **)&buffer->memory));
    buffer->room = room;
    return MPI_SUCCESS;
}

void collective_buffer_drop(struct collective_buffer *buffer) {
    if (buffer->memory) region_unmap(&buffer->address, buffer->memory);
    /* After a fault this rank cannot know that the others have finished with it. */
    bool is_own = buffer->address.bytes && buffer->is_created_here;
    if (is_own && hooks.fault) region_abandon(&buffer->address);
    if (is_own && !hooks.fault) region_destroy(&buffer->address);
    *buffer = (struct collective_buffer){0};
}

struct buffer_half collective_buffer_half(const struct collective_buffer *buffer, int64_t round) {
    char *bytes = buffer->memory + round % 2 * half_bytes(buffer->room);
    return (struct buffer_half){bytes, (_Atomic uint64_t *)(void *)(bytes + buffer->room)};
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
    _Atomic uint64_t *word = marks + first / COLLECTIVE_BUFFER_GRAIN,
                     *last_word = marks + last / COLLECTIVE_BUFFER_GRAIN;
    uint64_t bits = UINT64_MAX << first % COLLECTIVE_BUFFER_GRAIN;
    if (word < last_word) {
        marker_add(marker, word, bits);
        bits = UINT64_MAX;
        while (++word < last_word) atomic_store_explicit(word, bits, memory_order_relaxed);
    }
    marker_add(marker, word,
               bits & UINT64_MAX >> (COLLECTIVE_BUFFER_GRAIN - 1 - last % COLLECTIVE_BUFFER_GRAIN));
}

int64_t buffer_half_put(struct buffer_half half, int64_t start, int64_t end, const struct run *runs,
                        int count, const char *memory) {
    struct marker marker = {half.marks, 0};
    int64_t moved = 0;
    for (int i = 0; i < count && runs[i].offset < end; i++) {
        int64_t at = runs[i].offset - start, bytes = min64(runs[i].bytes, end - runs[i].offset);
        copy_run(half.bytes + at, memory + moved, bytes);
        mark(&marker, half.marks, at, at + bytes - 1);
        moved += bytes;
    }
    marker_flush(&marker);
    return moved;
}

int64_t buffer_half_take(struct buffer_half half, int64_t start, int64_t end, const struct run *runs,
                         int count, char *memory) {
    int64_t moved = 0;
    for (int i = 0; i < count && runs[i].offset < end; i++) {
        int64_t bytes = min64(runs[i].bytes, end - runs[i].offset);
        copy_run(memory + moved, half.bytes + (runs[i].offset - start), bytes);
        moved += bytes;
    }
    return moved;
}

/* The first byte from `from` on whose mark is `marked`, or else `to`. */
static int64_t find_mark(struct buffer_half half, int64_t from, int64_t to, bool marked) {
    uint64_t flip = marked ? 0 : UINT64_MAX, wanted = UINT64_MAX << from % COLLECTIVE_BUFFER_GRAIN;
    for (int64_t word = from / COLLECTIVE_BUFFER_GRAIN; word < to / COLLECTIVE_BUFFER_GRAIN;
         word++, wanted = UINT64_MAX) {
        uint64_t bits = (atomic_load_explicit(&half.marks[word], memory_order_relaxed) ^ flip) & wanted;
        if (bits) return word * COLLECTIVE_BUFFER_GRAIN + __builtin_ctzll(bits);
    }
    return to;
}

struct run buffer_half_next_marked(struct buffer_half half, int64_t from, int64_t to) {
    int64_t first = find_mark(half, from, to, true);
    return (struct run){first, find_mark(half, first, to, false) - first};
}

void buffer_half_clear(struct buffer_half half, int64_t from, int64_t to) {
    memset((void *)(half.marks + from / COLLECTIVE_BUFFER_GRAIN), 0, (to - from) / 8);
}

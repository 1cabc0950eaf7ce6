/* Copies of cells, and digests of their data. */
#include "replica/parts.h"

/* Letters come and go at the rate of cells, so a few of each size are kept. Sizes are powers of two. */
enum { SIZES = 11, MOST_SPARE_BYTES = 2 * MIB };
_Static_assert(CACHE_LINE << (SIZES - 1) == MOST_CELL_DATA, "the largest size holds any cell's data");

static struct letter *spares[SIZES];
static int64_t spare_bytes;

static int size_for(int64_t bytes) {
    return bytes <= CACHE_LINE ? 0 : 64 - __builtin_clzll((uint64_t)(bytes - 1) / CACHE_LINE);
}

static int64_t footprint(int size) {
    return (int64_t)sizeof(struct letter) + CACHE_LINE + (CACHE_LINE << size);
}

static void *require_memory(void *memory) {
    if (!memory) boot_abort(EXIT_FAILURE, "no memory is left for what replicas keep in order to recover");
    return memory;
}

void *replica_allocate(size_t bytes) { return require_memory(calloc(1, bytes)); }

struct letter *letter_create(int64_t bytes) {
    int size = size_for(bytes);
    struct letter *letter = spares[size];
    if (letter) {
        spares[size] = letter->next;
        spare_bytes -= footprint(size);
    } else {
        letter = require_memory(aligned_alloc(CACHE_LINE, (size_t)footprint(size)));
    }
    *letter = (struct letter){.bytes = (int32_t)bytes};
    return letter;
}

void letter_free(struct letter *letter) {
    if (!letter || spare_bytes >= MOST_SPARE_BYTES) {
        free(letter);
        return;
    }
    int size = size_for(letter->bytes);
    letter->next = spares[size];
    spares[size] = letter;
    spare_bytes += footprint(size);
}

void letter_free_spares(void) {
    for (int size = 0; size < SIZES; size++)
        for (struct letter *letter; (letter = spares[size]); free(letter)) spares[size] = letter->next;
    spare_bytes = 0;
}

void letters_append(struct letters *letters, struct letter *letter) {
    *(letters->first ? &letters->last->next : &letters->first) = letter;
    letters->last = letter;
}

struct letter *letters_take(struct letters *letters) {
    struct letter *letter = letters->first;
    letters->first = letter->next;
    return letter;
}

void letters_free(struct letters *letters) {
    while (letters->first) letter_free(letters_take(letters));
}

/* Sums, and sums of sums so that order counts, in lanes that the compiler can add at once. */
uint32_t digest_bytes(const void *data, int64_t bytes) {
    typedef uint64_t lanes __attribute__((vector_size(16)));
    lanes sums[2] = {0}, weighted[2] = {0}, block[2];
    const char *next = data;
    for (; bytes >= (int64_t)sizeof block; bytes -= (int64_t)sizeof block, next += sizeof block) {
        memcpy(&block[0], next, sizeof(lanes));
        memcpy(&block[1], next + sizeof(lanes), sizeof(lanes));
        weighted[0] += sums[0] += block[0];
        weighted[1] += sums[1] += block[1];
    }
    lanes rest[2] = {0};
    memcpy(rest, next, (size_t)bytes);
    lanes all = (sums[0] + rest[0]) + 3 * (sums[1] + rest[1]) + 6 * weighted[0] + 10 * weighted[1];
    return digest_mix(digest_mix(0, all[0]), all[1]);
}

/* Copies of cells, and digests of their data. */
#include "base/bytes.h"
#include "base/free_list.h"
#include "transport/replica/parts.h"

_Static_assert((int)MOST_CELL_DATA <= FREE_LIST_LARGEST, "a spare holds any cell's data");

static struct free_list free_list = {sizeof(struct letter) + CACHE_LINE, .most_held = 2 * MIB};

static void *require_memory(void *memory) {
    if (!memory) boot_abort(EXIT_FAILURE, "no memory is left for what replicas keep in order to recover");
    return memory;
}

void *replica_allocate(size_t bytes) { return require_memory(calloc(1, bytes)); }

struct letter *letter_create(int64_t bytes) {
    struct letter *letter = require_memory(free_list_take(&free_list, bytes));
    *letter = (struct letter){.bytes = (int32_t)bytes};
    return letter;
}

void letter_free(struct letter *letter) {
    if (letter) free_list_give_back(&free_list, letter, letter->bytes);
}

void letter_free_spares(void) { free_list_free(&free_list); }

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
    copy_bytes(rest, next, bytes);
    lanes all = (sums[0] + rest[0]) + 3 * (sums[1] + rest[1]) + 6 * weighted[0] + 10 * weighted[1];
    return digest_mix(digest_mix(0, all[0]), all[1]);
}

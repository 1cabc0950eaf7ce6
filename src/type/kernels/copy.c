/* Narrow blocks. Each loop is compiled for every class of width, so a block costs one or two plain moves. */
#include "type/kernels/copy.h"

#include <endian.h>

/* `chunk` and `exact` are constants. A block is exactly one chunk, or else two that overlap. */
static ALWAYS_INLINE void copy_block(char *to, const char *from, int64_t width, int chunk, bool exact) {
    memcpy(to, from, chunk);
    if (!exact) memcpy(to + width - chunk, from + width - chunk, chunk);
}

/* The classes of width, as X(chunk, exact, ...). 3, 12 and 24 are pixels and points. */
#define SHORT_WIDTHS(X, ...) X(1, true, __VA_ARGS__) X(2, true, __VA_ARGS__) X(3, true, __VA_ARGS__)
#define WORD_WIDTHS(X, ...) X(4, true, __VA_ARGS__) X(8, true, __VA_ARGS__) X(12, true, __VA_ARGS__)
#define LONG_WIDTHS(X, ...) X(16, true, __VA_ARGS__) X(24, true, __VA_ARGS__)
#define EXACT_WIDTHS(...) SHORT_WIDTHS(__VA_ARGS__) WORD_WIDTHS(__VA_ARGS__) LONG_WIDTHS(__VA_ARGS__)
#define OTHER_WIDTHS(X, ...) X(4, false, __VA_ARGS__) X(8, false, __VA_ARGS__) X(16, false, __VA_ARGS__)

#define IF_EXACT(chunk, exact, width, action, ...)                                                           \
    case chunk:                                                                                              \
        action(__VA_ARGS__, chunk, exact);                                                                   \
        break;
#define IF_COVERED(chunk, exact, width, action, ...)                                                         \
    if ((width) <= 2 * (chunk)) {                                                                            \
        action(__VA_ARGS__, chunk, exact);                                                                   \
        break;                                                                                               \
    }

/* Expands action(..., chunk, exact) for the class of a narrow width. */
#define FOR_WIDTH(width, ...)                                                                                \
    switch (width) {                                                                                         \
        EXACT_WIDTHS(IF_EXACT, width, __VA_ARGS__)                                                           \
    default: OTHER_WIDTHS(IF_COVERED, width, __VA_ARGS__)                                                    \
    }

/* Stores are scarcer than loads, so two words that will adjoin are stored as one vector. */
static ALWAYS_INLINE void pack_two(char *to, const char *first, const char *second, int64_t width, int chunk,
                                   bool exact) {
    typedef uint64_t two_words __attribute__((vector_size(16)));
    if (exact && chunk == sizeof(uint64_t)) {
        uint64_t low, high;
        memcpy(&low, first, sizeof low);
        memcpy(&high, second, sizeof high);
        two_words both = {low, high};
        memcpy(to, &both, sizeof both);
    } else {
        copy_block(to, first, width, chunk, exact);
        copy_block(to + width, second, width, chunk, exact);
    }
}

/* `tight`, a constant, says that the targets adjoin. */
static ALWAYS_INLINE void copy_two(char *to, int64_t to_step, const char *from, int64_t from_step,
                                   int64_t width, bool tight, int chunk, bool exact) {
    if (tight) {
        pack_two(to, from, from + from_step, width, chunk, exact);
    } else {
        copy_block(to, from, width, chunk, exact);
        copy_block(to + to_step, from + from_step, width, chunk, exact);
    }
}

static ALWAYS_INLINE void row_loop(char *to, int64_t to_step, const char *from, int64_t from_step,
                                   int64_t count, int64_t width, bool tight, int chunk, bool exact) {
    for (int64_t fours = count >> 2; fours > 0; fours--, to += 4 * to_step, from += 4 * from_step) {
        copy_two(to, to_step, from, from_step, width, tight, chunk, exact);
        copy_two(to + 2 * to_step, to_step, from + 2 * from_step, from_step, width, tight, chunk, exact);
    }
    if (count & 2) {
        copy_two(to, to_step, from, from_step, width, tight, chunk, exact);
        to += 2 * to_step, from += 2 * from_step;
    }
    if (count & 1) copy_block(to, from, width, chunk, exact);
}

/* Single bytes that adjoin are loaded a word at a time, which leaves the memory units to the stores. */
static ALWAYS_INLINE void scatter_bytes(char *to, int64_t to_step, const char *from, int64_t count) {
    for (int64_t words = count >> 3; words > 0; words--, from += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, from, sizeof word);
        word = le64toh(word);
#pragma GCC unroll 4
        for (int two = 0; two < 4; two++, to += 2 * to_step, word >>= 16) {
            to[0] = (char)word;
            to[to_step] = (char)(word >> 8);
        }
    }
    row_loop(to, to_step, from, 1, count & 7, 1, false, 1, true);
}

static ALWAYS_INLINE void strided_loop(char *to, int64_t to_step, const char *from, int64_t from_step,
                                       int64_t count, int64_t width, int chunk, bool exact) {
    if (exact && chunk == sizeof(uint64_t) && to_step == chunk)
        row_loop(to, chunk, from, from_step, count, chunk, true, chunk, exact);
    else if (chunk == 1 && from_step == 1)
        scatter_bytes(to, to_step, from, count);
    else
        row_loop(to, to_step, from, from_step, count, width, false, chunk, exact);
}

void copy_strided(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                  int64_t width) {
    if (width > NARROW_BYTES) {
        wide_kernels.grid(to, from, &(struct grid){width, 1, count, {0, to_step}, {0, from_step}});
        return;
    }
    FOR_WIDTH(width, strided_loop, to, to_step, from, from_step, count, width)
}

static ALWAYS_INLINE void grid_loop(char *to, const char *from, const struct grid *grid, int chunk,
                                    bool exact) {
    const int64_t to_step = grid->to.column, from_step = grid->from.column, columns = grid->columns,
                  width = grid->width;
    for (int64_t rows = grid->rows; rows > 0; rows--, to += grid->to.row, from += grid->from.row)
        strided_loop(to, to_step, from, from_step, columns, width, chunk, exact);
}

static NOINLINE void copy_narrow_grid(char *to, const char *from, const struct grid *grid) {
    FOR_WIDTH(grid->width, grid_loop, to, from, grid)
}

void copy_grid(char *to, const char *from, const struct grid *grid) {
    (grid->width > NARROW_BYTES ? wide_kernels.grid : copy_narrow_grid)(to, from, grid);
}

static ALWAYS_INLINE void gather_two(char *memory, char *packed, const int32_t *indices, int64_t width,
                                     enum direction direction, int chunk, bool exact) {
    char *first = memory + indices[0], *second = memory + indices[1];
    if (direction == PACK) {
        pack_two(packed, first, second, width, chunk, exact);
    } else {
        copy_block(first, packed, width, chunk, exact);
        copy_block(second, packed + width, width, chunk, exact);
    }
}

static ALWAYS_INLINE void indexed_loop(char *memory, char *packed, const int32_t *indices, int64_t count,
                                       int64_t width, enum direction direction, int chunk, bool exact) {
    if (exact) width = chunk;
    for (const int32_t *end = indices + (count & ~3); indices < end; indices += 4, packed += 4 * width) {
        gather_two(memory, packed, indices, width, direction, chunk, exact);
        gather_two(memory, packed + 2 * width, indices + 2, width, direction, chunk, exact);
    }
    for (count &= 3; count > 0; count--, indices++, packed += width)
        copy_block(direction == PACK ? packed : memory + *indices,
                   direction == PACK ? memory + *indices : packed, width, chunk, exact);
}

#define INDEXED_KERNEL(chunk, exact, direction)                                                              \
    static void indices_##direction##_##chunk##_##exact(char *memory, char *packed, const int32_t *indices,  \
                                                        int64_t count, int64_t width) {                      \
        indexed_loop(memory, packed, indices, count, width, direction, chunk, exact);                        \
    }
#define INDEXED_KERNELS(chunk, exact, unused)                                                                \
    INDEXED_KERNEL(chunk, exact, PACK) INDEXED_KERNEL(chunk, exact, UNPACK)
EXACT_WIDTHS(INDEXED_KERNELS, )
OTHER_WIDTHS(INDEXED_KERNELS, )

#define NAME_KERNEL(direction, chunk, exact) indices_##direction##_##chunk##_##exact
#define CHOOSE_KERNEL(kernel, chunk, exact)                                                                  \
    (kernel) = direction == PACK ? NAME_KERNEL(PACK, chunk, exact) : NAME_KERNEL(UNPACK, chunk, exact)

indexed_kernel *indexed_kernel_for(int64_t width, enum direction direction) {
    indexed_kernel *kernel = wide_kernels.indices[direction];
    FOR_WIDTH(width, CHOOSE_KERNEL, kernel)
    return kernel;
}

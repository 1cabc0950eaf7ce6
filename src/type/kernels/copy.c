#include "type/kernels/copy.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

/* Up to here, moves in line beat a call of memcpy. */
enum { INLINE_BYTES = 256 };

/* In place of a chunk's size. */
enum { ANY_WIDTH = 0, THREE_CHUNKS = 48, LOOPED = 64 };

/* `chunk` and `exact` are constants. A block is exactly one chunk, or else two that overlap. */
static ALWAYS_INLINE void copy_block(char *to, const char *from, int64_t width, int chunk, bool exact) {
    if (chunk == ANY_WIDTH) {
        memcpy(to, from, width);
    } else if (chunk == LOOPED) {
        for (int64_t at = 0; at < width - 32; at += 32) memcpy(to + at, from + at, 32);
        memcpy(to + width - 32, from + width - 32, 32);
    } else if (chunk == THREE_CHUNKS) {
        memcpy(to, from, 32);
        memcpy(to + width - 16, from + width - 16, 16);
    } else {
        memcpy(to, from, chunk);
        if (!exact) memcpy(to + width - chunk, from + width - chunk, chunk);
    }
}

/* Expands loop(..., chunk, exact) once for each class of width. 12 and 24 are points in space. */
#define FOR_WIDTH(width, loop, ...)                                                                          \
    do {                                                                                                     \
        if ((width) == 8)                                                                                    \
            loop(__VA_ARGS__, 8, true);                                                                      \
        else if ((width) == 4)                                                                               \
            loop(__VA_ARGS__, 4, true);                                                                      \
        else if ((width) > INLINE_BYTES)                                                                     \
            loop(__VA_ARGS__, ANY_WIDTH, true);                                                              \
        else if ((width) > 64)                                                                               \
            loop(__VA_ARGS__, LOOPED, true);                                                                 \
        else if ((width) > 48)                                                                               \
            loop(__VA_ARGS__, 32, false);                                                                    \
        else if ((width) > 32)                                                                               \
            loop(__VA_ARGS__, THREE_CHUNKS, false);                                                          \
        else if ((width) == 24)                                                                              \
            loop(__VA_ARGS__, 24, true);                                                                     \
        else if ((width) > 16)                                                                               \
            loop(__VA_ARGS__, 16, false);                                                                    \
        else if ((width) == 16)                                                                              \
            loop(__VA_ARGS__, 16, true);                                                                     \
        else if ((width) == 12)                                                                              \
            loop(__VA_ARGS__, 12, true);                                                                     \
        else if ((width) > 8)                                                                                \
            loop(__VA_ARGS__, 8, false);                                                                     \
        else if ((width) > 4)                                                                                \
            loop(__VA_ARGS__, 4, false);                                                                     \
        else if ((width) == 3)                                                                               \
            loop(__VA_ARGS__, 3, true);                                                                      \
        else if ((width) == 2)                                                                               \
            loop(__VA_ARGS__, 2, true);                                                                      \
        else                                                                                                 \
            loop(__VA_ARGS__, 1, true);                                                                      \
    } while (0)

static ALWAYS_INLINE bool is_worth_unrolling(int chunk) { return chunk != ANY_WIDTH && chunk <= 24; }

static ALWAYS_INLINE void strided_loop(char *to, int64_t to_step, const char *from, int64_t from_step,
                                       int64_t count, int64_t width, int chunk, bool exact) {
    if (is_worth_unrolling(chunk))
        for (; count >= 4; count -= 4, to += 4 * to_step, from += 4 * from_step) {
            copy_block(to, from, width, chunk, exact);
            copy_block(to + to_step, from + from_step, width, chunk, exact);
            copy_block(to + 2 * to_step, from + 2 * from_step, width, chunk, exact);
            copy_block(to + 3 * to_step, from + 3 * from_step, width, chunk, exact);
        }
    for (; count > 0; count--, to += to_step, from += from_step) copy_block(to, from, width, chunk, exact);
}

void copy_strided(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                  int64_t width) {
    FOR_WIDTH(width, strided_loop, to, to_step, from, from_step, count, width);
}

static ALWAYS_INLINE void grid_loop(char *to, const char *from, struct grid grid, int chunk, bool exact) {
    for (int64_t rows = grid.rows; rows > 0; rows--, to += grid.to.row, from += grid.from.row)
        strided_loop(to, grid.to.column, from, grid.from.column, grid.columns, grid.width, chunk, exact);
}

void copy_grid(char *to, const char *from, const struct grid *grid) {
    FOR_WIDTH(grid->width, grid_loop, to, from, *grid);
}

static ALWAYS_INLINE void copy_toward(enum direction direction, char *memory, char *packed, int64_t width,
                                      int chunk, bool exact) {
    copy_block(direction == PACK ? packed : memory, direction == PACK ? memory : packed, width, chunk, exact);
}

static ALWAYS_INLINE void picks_loop(char *memory, char *packed, struct picks picks, enum direction direction,
                                     int chunk, bool exact) {
    const int64_t *offset = picks.offsets, *end = offset + picks.count;
    if (is_worth_unrolling(chunk))
        for (; end - offset >= 2; offset += 2, packed += 2 * picks.step) {
            int64_t first = offset[0], second = offset[1];
            copy_toward(direction, memory + first, packed, picks.width, chunk, exact);
            copy_toward(direction, memory + second, packed + picks.step, picks.width, chunk, exact);
        }
    for (; offset < end; offset++, packed += picks.step)
        copy_toward(direction, memory + *offset, packed, picks.width, chunk, exact);
}

void copy_picks(char *memory, char *packed, const struct picks *picks, enum direction direction) {
    if (direction == PACK)
        FOR_WIDTH(picks->width, picks_loop, memory, packed, *picks, PACK);
    else
        FOR_WIDTH(picks->width, picks_loop, memory, packed, *picks, UNPACK);
}

/* ---- Blocks of unequal widths ---- */

static ALWAYS_INLINE void copy_any(char *to, const char *from, int64_t width) {
    if (width > 32)
        copy_block(to, from, width, ANY_WIDTH, true);
    else if (width >= 16)
        copy_block(to, from, width, 16, false);
    else if (width >= 8)
        copy_block(to, from, width, 8, false);
    else if (width >= 4)
        copy_block(to, from, width, 4, false);
    else if (width >= 2)
        copy_block(to, from, width, 2, false);
    else
        *to = *from;
}

#define UNEVEN_COPIER(name, target, copy, to, from)                                                          \
    static target void name(char *memory, char *packed, const int64_t *offsets, const int64_t *starts,       \
                            int64_t count) {                                                                 \
        for (int64_t i = 0; i < count; i++) {                                                                \
            int64_t width = starts[i + 1] - starts[i];                                                       \
            char *block = memory + offsets[i];                                                               \
            copy(to, from, width);                                                                           \
            packed += width;                                                                                 \
        }                                                                                                    \
    }

UNEVEN_COPIER(pack_uneven, , copy_any, packed, block)
UNEVEN_COPIER(unpack_uneven, , copy_any, block, packed)

uneven_copier *copy_uneven[2] = {pack_uneven, unpack_uneven};

#ifdef __x86_64__
/* A mask takes the place of the branches on the width, which no processor could predict. */
static TARGET_AVX512 ALWAYS_INLINE void copy_masked(char *to, const char *from, int64_t width) {
    if (width > 2 * INLINE_BYTES) {
        memcpy(to, from, width);
        return;
    }
    for (; width > 64; width -= 64, to += 64, from += 64) _mm512_storeu_si512(to, _mm512_loadu_si512(from));
    __mmask64 mask = _bzhi_u64(UINT64_MAX, width);
    _mm512_mask_storeu_epi8(to, mask, _mm512_maskz_loadu_epi8(mask, from));
}

UNEVEN_COPIER(pack_uneven_avx512, TARGET_AVX512, copy_masked, packed, block)
UNEVEN_COPIER(unpack_uneven_avx512, TARGET_AVX512, copy_masked, block, packed)
#endif

enum kernel_set copy_kernels;

void copy_prepare(void) {
    copy_kernels = cpu_kernel_set();
#ifdef __x86_64__
    copy_uneven[PACK] = copy_kernels == KERNELS_AVX512 ? pack_uneven_avx512 : pack_uneven;
    copy_uneven[UNPACK] = copy_kernels == KERNELS_AVX512 ? unpack_uneven_avx512 : unpack_uneven;
#endif
}

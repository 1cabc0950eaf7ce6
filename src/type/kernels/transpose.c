/* Transposition. A plain loop would use one block of each cache line on one side, and with the usual strides,
 * which are powers of two, lose the line before it came back for the next block. */
#include "type/kernels/copy.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

/* Blocks along each side of a tile: no more lines than one set of a first-level cache holds. */
enum { TILE = 8 };

/* Transposes one whole tile whose blocks adjoin along the source's rows and down the target's columns. */
typedef void tile_kernel(char *to, int64_t to_column, const char *from, int64_t from_row);

#ifdef __x86_64__
/* Sixteen bytes from each of two rows. Loading halves saves the shuffles that would cross lanes. */
static TARGET_AVX2 ALWAYS_INLINE __m256i load_halves(const char *low, const char *high) {
    return _mm256_loadu2_m128i((const __m128i *)high, (const __m128i *)low);
}

static TARGET_AVX2 ALWAYS_INLINE void store(char *to, __m256i value) {
    _mm256_storeu_si256((__m256i *)to, value);
}

static TARGET_AVX2 void tile_of_8_bytes(char *to, int64_t to_column, const char *from, int64_t from_row) {
    for (int column = 0; column < TILE; column += 2, from += 16, to += 2 * to_column) {
        __m256i a = load_halves(from, from + 2 * from_row),
                b = load_halves(from + from_row, from + 3 * from_row);
        __m256i c = load_halves(from + 4 * from_row, from + 6 * from_row);
        __m256i d = load_halves(from + 5 * from_row, from + 7 * from_row);
        store(to, _mm256_unpacklo_epi64(a, b));
        store(to + 32, _mm256_unpacklo_epi64(c, d));
        store(to + to_column, _mm256_unpackhi_epi64(a, b));
        store(to + to_column + 32, _mm256_unpackhi_epi64(c, d));
    }
}

static TARGET_AVX2 void tile_of_4_bytes(char *to, int64_t to_column, const char *from, int64_t from_row) {
    for (int column = 0; column < TILE; column += 4, from += 16, to += 4 * to_column) {
        __m256i a = load_halves(from, from + 4 * from_row),
                b = load_halves(from + from_row, from + 5 * from_row);
        __m256i c = load_halves(from + 2 * from_row, from + 6 * from_row);
        __m256i d = load_halves(from + 3 * from_row, from + 7 * from_row);
        __m256i ab_low = _mm256_unpacklo_epi32(a, b), ab_high = _mm256_unpackhi_epi32(a, b);
        __m256i cd_low = _mm256_unpacklo_epi32(c, d), cd_high = _mm256_unpackhi_epi32(c, d);
        store(to, _mm256_unpacklo_epi64(ab_low, cd_low));
        store(to + to_column, _mm256_unpackhi_epi64(ab_low, cd_low));
        store(to + 2 * to_column, _mm256_unpacklo_epi64(ab_high, cd_high));
        store(to + 3 * to_column, _mm256_unpackhi_epi64(ab_high, cd_high));
    }
}
#endif

static tile_kernel *tile_kernel_for(const struct grid *grid) {
#ifdef __x86_64__
    if (copy_kernels >= KERNELS_AVX2 && grid->from.column == grid->width && grid->to.row == grid->width)
        return grid->width == 8 ? tile_of_8_bytes : grid->width == 4 ? tile_of_4_bytes : NULL;
#endif
    return NULL;
}

/* At most TILE rows. Each column of the target gets its blocks in one go. */
static void transpose_band(char *to, const char *from, const struct grid *grid, int64_t rows, int64_t columns,
                           tile_kernel *kernel) {
    if (kernel && rows == TILE)
        for (; columns >= TILE;
             columns -= TILE, to += TILE * grid->to.column, from += TILE * grid->from.column)
            kernel(to, grid->to.column, from, grid->from.row);
    if (columns == 0) return;
    struct grid rest = {
        grid->width, columns, rows, {grid->to.column, grid->to.row}, {grid->from.column, grid->from.row}};
    copy_grid(to, from, &rest);
}

void copy_transposed(char *to, const char *from, const struct grid *grid) {
    enum { STRIP = 32 };
    tile_kernel *kernel = tile_kernel_for(grid);
    for (int64_t column = 0; column < grid->columns; column += STRIP)
        for (int64_t row = 0; row < grid->rows; row += TILE)
            transpose_band(to + row * grid->to.row + column * grid->to.column,
                           from + row * grid->from.row + column * grid->from.column, grid,
                           min64(TILE, grid->rows - row), min64(STRIP, grid->columns - column), kernel);
}

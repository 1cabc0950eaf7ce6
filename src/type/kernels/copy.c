/* Narrow blocks. Each loop is compiled for every class of width, so a block costs one or two plain moves. */
#include "type/kernels/copy.h"

/* `chunk` and `exact` are constants. A block is exactly one chunk, or else two that overlap. */
static ALWAYS_INLINE void copy_block(char *to, const char *from, int64_t width, int chunk, bool exact) {
    memcpy(to, from, chunk);
    if (!exact) memcpy(to + width - chunk, from + width - chunk, chunk);
}

/* Expands loop(..., chunk, exact) once for each class of width. 3, 12 and 24 are pixels and points. */
#define FOR_WIDTH(width, loop, ...)                                                                          \
    switch (width) {                                                                                         \
    case 1: loop(__VA_ARGS__, 1, true); break;                                                               \
    case 2: loop(__VA_ARGS__, 2, true); break;                                                               \
    case 3: loop(__VA_ARGS__, 3, true); break;                                                               \
    case 4: loop(__VA_ARGS__, 4, true); break;                                                               \
    case 8: loop(__VA_ARGS__, 8, true); break;                                                               \
    case 12: loop(__VA_ARGS__, 12, true); break;                                                             \
    case 16: loop(__VA_ARGS__, 16, true); break;                                                             \
    case 24: loop(__VA_ARGS__, 24, true); break;                                                             \
    default:                                                                                                 \
        if ((width) < 8)                                                                                     \
            loop(__VA_ARGS__, 4, false);                                                                     \
        else if ((width) < 16)                                                                               \
            loop(__VA_ARGS__, 8, false);                                                                     \
        else                                                                                                 \
            loop(__VA_ARGS__, 16, false);                                                                    \
    }

static ALWAYS_INLINE void strided_loop(char *to, int64_t to_step, const char *from, int64_t from_step,
                                       int64_t count, int64_t width, int chunk, bool exact) {
    for (int64_t fours = count >> 2; fours > 0; fours--, to += 4 * to_step, from += 4 * from_step) {
        copy_block(to, from, width, chunk, exact);
        copy_block(to + to_step, from + from_step, width, chunk, exact);
        copy_block(to + 2 * to_step, from + 2 * from_step, width, chunk, exact);
        copy_block(to + 3 * to_step, from + 3 * from_step, width, chunk, exact);
    }
    if (count & 2) {
        copy_block(to, from, width, chunk, exact);
        copy_block(to + to_step, from + from_step, width, chunk, exact);
        to += 2 * to_step, from += 2 * from_step;
    }
    if (count & 1) copy_block(to, from, width, chunk, exact);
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

static ALWAYS_INLINE void copy_toward(enum direction direction, char *memory, char *packed, int64_t width,
                                      int chunk, bool exact) {
    copy_block(direction == PACK ? packed : memory, direction == PACK ? memory : packed, width, chunk, exact);
}

static ALWAYS_INLINE void picks_loop(char *memory, char *packed, const struct picks *picks,
                                     enum direction direction, int chunk, bool exact) {
    const int64_t *offset = picks->offsets, count = picks->count, width = exact ? chunk : picks->width;
    for (int64_t pairs = count >> 1; pairs > 0; pairs--, offset += 2, packed += 2 * width) {
        int64_t first = offset[0], second = offset[1];
        copy_toward(direction, memory + first, packed, width, chunk, exact);
        copy_toward(direction, memory + second, packed + width, width, chunk, exact);
    }
    if (count & 1) copy_toward(direction, memory + *offset, packed, width, chunk, exact);
}

static NOINLINE void copy_narrow_picks(char *memory, char *packed, const struct picks *picks,
                                       enum direction direction) {
    if (direction == PACK) {
        FOR_WIDTH(picks->width, picks_loop, memory, packed, picks, PACK)
    } else {
        FOR_WIDTH(picks->width, picks_loop, memory, packed, picks, UNPACK)
    }
}

void copy_picks(char *memory, char *packed, const struct picks *picks, enum direction direction) {
    if (picks->starts || picks->width > NARROW_BYTES)
        wide_kernels.picks[direction](memory, packed, picks);
    else
        copy_narrow_picks(memory, packed, picks, direction);
}

/* The loops that move blocks of bytes. Each touches the blocks that it is given and nothing between them. */
#pragma once

#include "base/base.h"
#include "base/cpu.h"

enum direction { PACK, UNPACK };

/* The instructions in use, which copy_prepare chooses. */
extern enum kernel_set copy_kernels;
void copy_prepare(void);

/* `count` blocks of `width` bytes, evenly spaced on both sides. */
void copy_strided(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                  int64_t width);

/* Blocks in rows and columns, evenly spaced on both sides. */
struct grid {
    int64_t width, rows, columns;
    struct steps {
        int64_t row, column;
    } to, from;
};

/* Row by row. */
void copy_grid(char *to, const char *from, const struct grid *grid);

/* For a grid whose source runs along the rows and whose target runs down the columns. It goes in tiles, so
 * that both sides use whole cache lines. */
void copy_transposed(char *to, const char *from, const struct grid *grid);

/* `count` blocks of `width` bytes, which lie at `offsets` in memory and `step` apart when packed. */
struct picks {
    const int64_t *offsets;
    int64_t count, width, step;
};

void copy_picks(char *memory, char *packed, const struct picks *picks, enum direction direction);

/* Block i lies at offsets[i] in memory, and has starts[i + 1] - starts[i] bytes. Packed, they adjoin. */
typedef void uneven_copier(char *memory, char *packed, const int64_t *offsets, const int64_t *starts,
                           int64_t count);
extern uneven_copier *copy_uneven[2]; /* by direction */

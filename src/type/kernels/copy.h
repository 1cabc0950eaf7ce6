/* The loops that move blocks of bytes. Each touches the blocks that it is given and nothing between them. */
#pragma once

#include "base/base.h"
#include "base/os/cpu.h"

enum direction { PACK, UNPACK };

/* The instructions in use, which copy_prepare chooses. */
extern enum kernel_set copy_kernels;
void copy_prepare(void);

/* Blocks in rows and columns, evenly spaced on both sides. */
struct grid {
    int64_t width, rows, columns;
    struct steps {
        int64_t row, column;
    } to, from;
};

/* Row by row. */
void copy_grid(char *to, const char *from, const struct grid *grid);

/* One row. */
void copy_strided(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                  int64_t width);

/* For a grid whose source runs along the rows and whose target runs down the columns. It goes in tiles, so
 * that both sides use whole cache lines. */
void copy_transposed(char *to, const char *from, const struct grid *grid);

/* Equal blocks that lie at `indices` in memory, and adjoin when packed. */
typedef void indexed_kernel(char *memory, char *packed, const int32_t *indices, int64_t count, int64_t width);
indexed_kernel *indexed_kernel_for(int64_t width, enum direction direction);

/* Unequal blocks: the one at offsets[i] has starts[i + 1] - starts[i] bytes. */
typedef void runs_kernel(char *memory, char *packed, const int64_t *offsets, const int64_t *starts,
                         int64_t count);

/* Blocks of up to this many bytes are narrow (copy.c); wider and unequal ones use vectors (wide.c). */
enum { NARROW_BYTES = 32 };

extern struct wide_kernels {
    void (*grid)(char *to, const char *from, const struct grid *grid);
    indexed_kernel *indices[2]; /* by direction */
    runs_kernel *runs[2];
} wide_kernels;

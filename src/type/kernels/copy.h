/* The loops that move blocks of bytes. Each touches the blocks that it is given and nothing between them. */
#pragma once

#include "base/base.h"
#include "base/cpu.h"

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

/* Blocks that lie at `offsets` in memory, and adjoin when packed. */
struct picks {
    const int64_t *offsets;
    int64_t count;
    int64_t width;         /* of each, or 0 if they differ */
    const int64_t *starts; /* then block i has starts[i + 1] - starts[i] bytes */
};

void copy_picks(char *memory, char *packed, const struct picks *picks, enum direction direction);

/* Blocks of up to this many bytes are narrow (copy.c); wider and unequal ones use vectors (wide.c). */
enum { NARROW_BYTES = 32 };

extern struct wide_kernels {
    void (*grid)(char *to, const char *from, const struct grid *grid);
    void (*picks[2])(char *memory, char *packed, const struct picks *picks); /* by direction */
} wide_kernels;

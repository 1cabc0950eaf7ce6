/* Finding the 2-D and 3-D copies in a list of runs.
 *
 * It looks at the runs and not at the datatype. So it also serves a target, which gets no datatype, and a
 * list that has been sorted. An array of structures takes one copy for each field. */
#pragma once

#include "base/base.h"

/* A run of GPU memory, and its place in a block of host memory. */
struct gpu_run {
    uintptr_t address;
    int32_t at, bytes;
    int32_t allocation; /* a number; no copy may span two */
    int32_t in_scratch; /* for the caller */
};

/* One copy. On each side, a plane takes a whole number of pitches. */
struct box {
    struct gpu_run first;
    int64_t rows, planes;
    struct box_side {
        int64_t pitch, rows_per_plane;
    } gpu, host;
};

enum { MOST_FIELDS = 32 };

/* Covers some of the runs, from the first on. Returns the number of boxes, and sets `covered`. */
int boxes_find(const struct gpu_run *runs, int count, int64_t most_pitch, struct box boxes[MOST_FIELDS],
               int *covered);

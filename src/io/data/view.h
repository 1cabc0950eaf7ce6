/* Views. The bytes that a view shows are numbered from 0, and such a number is a position; an offset counts
 * the bytes of the file itself. */
#pragma once

#include "io/data/representation.h"

/* From the best to the worst. */
enum run_order { RUNS_ASCEND, RUNS_OVERLAP, RUNS_STEP_BACK };

struct view {
    int64_t displacement;
    struct type *etype, *filetype; /* references, as the program gave them */
    struct type *tile;             /* a reference: the filetype as it lies in the file */
    const struct representation *representation;
    int64_t etype_size;   /* in the file */
    int64_t limit;        /* positions below this have offsets that fit in 63 bits */
    enum run_order order; /* within one tile */
};

int view_create(struct view *view, int64_t displacement, struct type *etype, struct type *filetype,
                const struct representation *representation);
struct view view_share(const struct view *view);
void view_release(struct view *view);

/* The position that is `etypes` from the start. Fails unless the view has `bytes` more from there. */
int view_locate(const struct view *view, int64_t etypes, int64_t bytes, int64_t *position);

/* Whether later positions in this range have greater offsets. They need not in a view for reading. */
bool view_ascends(const struct view *view, int64_t position, int64_t bytes);

/* As buffer_runs, for positions, giving offsets. */
int view_runs(const struct view *view, int64_t position, int64_t bytes, struct run *runs, int room);
int64_t view_offset(const struct view *view, int64_t position);

/* How many etypes start before this offset. */
int64_t view_etypes_before(const struct view *view, int64_t offset);

/* About how many runs so many bytes make. */
int64_t view_run_count(const struct view *view, int64_t bytes);

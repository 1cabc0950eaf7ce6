#include "memory/cuda/boxes.h"

/* With so many rows, a copy's cost is no longer that of starting it. */
enum { ENOUGH_ROWS = 16 };

static int64_t gpu_distance(const struct gpu_run *run, int later) {
    return (int64_t)(run[later].address - run->address);
}

static int64_t host_distance(const struct gpu_run *run, int later) { return run[later].at - run->at; }

/* Whether the run `period` after this one is like it, and as far from it as that after `model` is from that.
 */
static bool repeats(const struct gpu_run *run, const struct gpu_run *model, int period) {
    return run[period].bytes == run->bytes && run[period].allocation == run->allocation &&
           gpu_distance(run, period) == gpu_distance(model, period) &&
           host_distance(run, period) == host_distance(model, period);
}

/* How many times the first `period` runs occur in a row. Each of their `fields` columns has its own stride.
 */
static int count_repeats(const struct gpu_run *runs, int count, int period, int fields) {
    int i = 0;
    for (int field = 0; i + period < count && repeats(&runs[i], &runs[field], period); i++)
        if (++field == fields) field = 0;
    return 1 + i / period;
}

/* The driver takes no rows that overlap, or that go backwards. */
static int count_rows(const struct gpu_run *runs, int count, int fields, int64_t most_pitch) {
    for (const struct gpu_run *run = runs; run < runs + fields; run++)
        if (gpu_distance(run, fields) < run->bytes || gpu_distance(run, fields) > most_pitch ||
            host_distance(run, fields) < run->bytes)
            return 1;
    return count_repeats(runs, count, fields, fields);
}

static bool take_plane_distance(struct box_side *side, int64_t distance, int64_t rows) {
    side->rows_per_plane = distance / side->pitch;
    return distance % side->pitch == 0 && side->rows_per_plane >= rows && side->rows_per_plane <= INT32_MAX;
}

static int count_planes(const struct gpu_run *runs, int count, struct box *boxes, int fields, int rows) {
    int plane = fields * rows;
    if (rows == 1 || 2 * plane > count) return 1;
    for (int i = 0; i < fields; i++)
        if (!take_plane_distance(&boxes[i].gpu, gpu_distance(&runs[i], plane), rows) ||
            !take_plane_distance(&boxes[i].host, host_distance(&runs[i], plane), rows))
            return 1;
    return count_repeats(runs, count, plane, fields);
}

int boxes_find(const struct gpu_run *runs, int count, int64_t most_pitch, struct box boxes[MOST_FIELDS],
               int *covered) {
    int fields = 1, rows = 1;
    for (int tried = 1; tried <= MOST_FIELDS && tried * (rows + 1) <= count && rows < ENOUGH_ROWS; tried++) {
        int found = count_rows(runs, count, tried, most_pitch);
        if (found > rows) rows = found, fields = tried;
    }
    for (int i = 0; i < fields; i++) {
        boxes[i] = (struct box){.first = runs[i], .rows = rows};
        if (rows == 1) break;
        boxes[i].gpu.pitch = gpu_distance(&runs[i], fields);
        boxes[i].host.pitch = host_distance(&runs[i], fields);
    }
    int planes = count_planes(runs, count, boxes, fields, rows);
    for (int i = 0; i < fields; i++) boxes[i].planes = planes;
    *covered = fields * rows * planes;
    return fields;
}

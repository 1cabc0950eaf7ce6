/* Moving small records by byte shuffles.
 *
 * A plan cuts a group of records into steps. The bytes of a step lie within one vector's width of each other
 * in memory, so a load, a shuffle and a store move them all, however many fields and records they belong to.
 * AVX-512's masks keep both directions off the gaps. AVX2 cannot store around gaps, so there plans only pack,
 * and only records that lie so close together that every gap shares a page with data. */
#pragma once

#include "type/kernels/copy.h"

/* Contiguous bytes, at a distance from some base. */
struct run {
    int64_t offset, bytes;
};

struct shuffle;

/* A plan for records made of these runs, to be freed with free(). `stride` is 0 if the records will be picked
 * by offsets. NULL if plain copies would be as fast, or memory has run out. */
struct shuffle *shuffle_plan(const struct run *runs, int count, int64_t stride);

/* Moves the first of `count` records, which lie at `offsets` or else at the plan's stride. Returns how many.
 */
int64_t shuffle_move(const struct shuffle *plan, char *memory, const int64_t *offsets, char *packed,
                     int64_t count, enum direction direction);

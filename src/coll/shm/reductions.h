/* What the reductions on the shared buffer have in common. */
#pragma once

#include "coll/collective.h"
#include "coll/shm/buffer.h"

/* Adds a step_combine of `part`, which is part of `whole` bytes and lies at `at` in the others' slots. */
static inline void plan_combine(struct schedule *schedule, uint64_t round, int64_t at, struct vector part,
                                int64_t whole, int first, int leaves, int span) {
    schedule_add(schedule, step_combine,
                 &(struct step){.data = {.base = part.out, .count = whole},
                                .bytes = part.bytes,
                                .at = (int)at,
                                .rank = first,
                                .round = round,
                                .mine = part.in,
                                .leaves = leaves,
                                .span = span});
}

static inline struct vector part_of(struct vector vector, int64_t offset, int64_t most) {
    return (struct vector){address_add(vector.in, offset), address_add(vector.out, offset),
                           min64(most, vector.bytes - offset)};
}

/* A vector is cut at multiples of this: whole elements, and whole cache lines if that is possible. */
static inline int64_t reduction_unit(const struct schedule *schedule) {
    return CACHE_LINE % schedule->reducer.element_bytes == 0 ? CACHE_LINE : schedule->reducer.element_bytes;
}

/* How much of `bytes` to take in each round, where a slot holds so many `places`. 0 if they do not fit. */
static inline int64_t reduction_piece(const struct schedule *schedule, int64_t bytes, int places) {
    int64_t unit = reduction_unit(schedule), most = SEGMENT_BYTES / places;
    return min64(round_up(piece_for(schedule->shared, bytes, most), unit), most / unit * unit);
}

/* sliced.c, for few ranks, and stages.c. */
void plan_reduction_in_slices(struct schedule *schedule, struct vector vector, int root);
void plan_reduction_in_stages(struct schedule *schedule, struct vector vector, int root);

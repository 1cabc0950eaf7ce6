/* Plans for moving many copies of one small record, in one direction. */
#pragma once

#include "type/kernels/copy.h"

/* Contiguous bytes, at a distance from some base. */
struct run {
    int64_t offset, bytes;
};

struct record {
    const struct run *runs;
    int count;
    int64_t stride; /* 0 if the copies are indexed */
    enum direction direction;
};

/* The head of one allocation, which free() frees. */
struct plan {
    /* Moves most of `count` records, from the first on, and returns how many. They lie at `indices`, or else
     * at the record's stride. */
    int64_t (*move)(const struct plan *plan, char *memory, const int32_t *indices, char *packed,
                    int64_t count);
};

/* By byte shuffles. NULL if plain moves would be as fast, or memory has run out. */
struct plan *plan_shuffle(const struct record *record);

/* By plain moves of fixed sizes. NULL if memory has run out. */
struct plan *plan_fields(const struct record *record);

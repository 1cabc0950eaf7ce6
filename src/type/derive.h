/* What all constructors share: working out a new type's bounds, and keeping its contents. */
#pragma once

#include "type/type.h"

/* One bound of a type map. The stronger source wins, however far out the weaker one lies. */
struct bound {
    int64_t at;
    enum { BOUND_NONE, BOUND_FROM_DATA, BOUND_MARKED } source;
};

/* The sums and extremes of a type map so far. Starts zeroed. */
struct tally {
    int64_t size, elements, external_size;
    struct bound lb, ub;
    int64_t true_lb, true_ub;
    int alignment;
    bool untyped;
    bool overflow; /* once this is set, the rest means nothing */
};

static ALWAYS_INLINE int64_t tally_sum(struct tally *tally, int64_t a, int64_t b) {
    int64_t sum;
    if (unlikely(__builtin_add_overflow(a, b, &sum))) tally->overflow = true;
    return sum;
}

static ALWAYS_INLINE int64_t tally_product(struct tally *tally, int64_t a, int64_t b) {
    int64_t product;
    if (unlikely(__builtin_mul_overflow(a, b, &product))) tally->overflow = true;
    return product;
}

/* From the least to the greatest of some displacements. */
struct span {
    int64_t low, high;
};

/* Of `count` copies of a span, `step` apart. */
static ALWAYS_INLINE struct span span_repeat(struct tally *tally, struct span span, int64_t count,
                                             int64_t step) {
    int64_t reach = tally_product(tally, count - 1, step);
    if (reach < 0) return (struct span){tally_sum(tally, span.low, reach), span.high};
    return (struct span){span.low, tally_sum(tally, span.high, reach)};
}

/* Adds `copies` of a type, whose displacements cover `span`. */
void tally_add(struct tally *tally, const struct type *type, int64_t copies, struct span span);

/* Sets both bounds explicitly. */
static inline void tally_mark(struct tally *tally, int64_t lb, int64_t extent) {
    tally->lb = (struct bound){lb, BOUND_MARKED};
    tally->ub = (struct bound){tally_sum(tally, lb, extent), BOUND_MARKED};
}

/* Completes the bounds. Fails if anything has overflowed. */
int tally_finish(struct tally *tally);

/* A call of a constructor. */
struct derivation {
    int combiner;
    bool large;
    int64_t length, numbers;     /* the length of each array of the contents, and how many numbers it has */
    struct type *old;            /* the one old type, or NULL */
    const MPI_Datatype *members; /* or else those of a struct */
};

/* Makes the new type from a finished tally, taking over the layout. The caller fills in the numbers of its
 * contents, and a struct's unit. */
int type_derive(const struct derivation *derivation, const struct tally *tally, struct layout layout,
                struct type **result);

/* Copies an array of arguments into a type's contents. Returns where the next one goes. */
static inline int64_t *contents_keep(int64_t *next, struct integers values, int64_t length) {
    if (values.width == sizeof(int))
        for (int64_t i = 0; i < length; i++) next[i] = ((const int *)values.values)[i];
    else if (length > 0)
        memcpy(next, values.values, length * sizeof *next);
    return next + length;
}

extern const struct object_class type_class;

/* Sets all that follows from a finished tally and a layout. */
void type_fill(struct type *type, const struct tally *tally, struct layout layout);

/* For a new struct that is its own unit. */
void unit_finish(struct type *unit);

/* The length of a struct's or a pair's block, whose type is contents.types[i]. */
static inline int64_t type_block_length(const struct type *type, int64_t i) {
    return type->basic ? 1 : type->contents.numbers[1 + i];
}

/* A struct has one for each member and a pair has two, but a scalar has none. */
static inline int64_t type_block_count(const struct type *unit) { return unit->contents.type_count; }

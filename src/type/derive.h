/* What all constructors share: working out a new type's bounds, and keeping its recipe. */
#pragma once

#include "type/type.h"

/* Walks over a type recurse once for each level, and must fit in a thread's stack. */
enum { TYPE_MOST_DEPTH = 2048 };

/* Holds any product of two 64-bit numbers, and a sum of two such, so overflow can be checked afterwards. */
__extension__ typedef __int128 wide_int;

static inline bool fits_64_bits(wide_int value) { return value == (int64_t)value; }

/* From the least to the greatest of some displacements. */
struct span {
    wide_int low, high;
};

/* Of `count` places that start at `first` and lie `step` apart. */
static inline struct span span_of(wide_int first, int64_t count, int64_t step) {
    wide_int last = first + (wide_int)(count - 1) * step;
    return first < last ? (struct span){first, last} : (struct span){last, first};
}

/* One bound of a type map. The stronger source wins, however far out the weaker one lies. */
struct bound {
    int64_t at;
    enum { BOUND_NONE, BOUND_FROM_DATA, BOUND_MARKED } source;
};

/* The sums and extremes of a type map so far. Starts zeroed. */
struct tally {
    int64_t size, elements, external_size;
    struct bound lb, ub, true_lb, true_ub;
    int alignment;
    bool untyped;
};

/* Adds `copies` of a type, whose displacements cover `span`. Fails if a size or a bound overflows. */
int tally_add(struct tally *tally, const struct type *type, wide_int copies, struct span span);

/* Sets both bounds explicitly. */
int tally_mark(struct tally *tally, int64_t lb, wide_int extent);

COLD int fail_overflow(void);

/* An argument of a constructor. In a large-count constructor, counts and addresses are large counts. */
struct argument {
    enum { ARGUMENT_INTEGER, ARGUMENT_COUNT, ARGUMENT_ADDRESS } sort;
    int64_t length;
    struct integers values;
};

#define SCALAR_ARGUMENT(sort, value)                                                                         \
    {                                                                                                        \
        ARGUMENT_##sort, 1, { &(int64_t){value}, sizeof(int64_t) }                                           \
    }

/* A call of a constructor. */
struct derivation {
    int combiner;
    bool large;
    const struct argument *arguments;
    int argument_count;
    struct type *old;            /* the one old type, or NULL */
    const MPI_Datatype *members; /* or else those of a struct */
    int64_t member_count;
};

/* Makes the new type, taking over the layout. */
int type_derive(const struct derivation *derivation, const struct tally *tally, struct layout layout,
                struct type **result);

extern const struct object_class type_class;

/* Sets all that follows from a tally and a layout. */
void type_fill(struct type *type, const struct tally *tally, struct layout layout);

/* The length of a struct's or a pair's block, whose type is recipe.types[i]. */
static inline int64_t type_block_length(const struct type *type, int64_t i) {
    return type->basic ? 1 : type->recipe.numbers[1 + i];
}

/* A struct has one for each member and a pair has two, but a scalar has none. */
static inline int64_t type_block_count(const struct type *unit) { return unit->recipe.type_count; }

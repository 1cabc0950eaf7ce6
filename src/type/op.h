/* Reduction operations. "left" is always the operand from the lower ranks. */
#pragma once

#include "type/type.h"

struct op {
    struct object object;
    bool commutative;
};

/* Predefines the operations and chooses their kernels. */
void op_prepare(void);

/* out[i] = left[i] op right[i] for `count` packed elements. `out` may be either operand; none need be aligned. */
typedef void reduce_kernel(void *out, const void *left, const void *right, int64_t count);

/* How to reduce a type's data in packed form. */
struct reducer {
    reduce_kernel *kernel; /* NULL for the program's own operations, which need op_apply */
    int64_t element_bytes;
};

/* For a pair that check_op has passed. */
struct reducer op_reducer(const struct op *op, const struct type *type);

/* inout = in op inout, for `count` items laid out as `type`. Releases the lock to run the program's function. */
void op_apply(struct op *op, struct type *type, const void *in, void *inout, int64_t count);

/* Whether a reduction may apply `op` to `type`. */
int check_op(const char *name, const struct op *op, const struct type *type);

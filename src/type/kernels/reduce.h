/* The loops of the predefined reductions, one for each operation and each way of storing a number.
 *
 * Integers wrap around, and floating-point steps are never fused, so a result does not depend on the kernel
 * set. The one exception is which NaN comes of two different NaNs. */
#pragma once

#include "base/os/cpu.h"

#include "base/base.h"

/* out[i] = left[i] op right[i] for `count` packed elements. `out` may be either operand; none need be
 * aligned. */
typedef void reduce_kernel(void *out, const void *left, const void *right, int64_t count);

enum reduction {
    REDUCE_SUM,
    REDUCE_PROD,
    REDUCE_MIN,
    REDUCE_MAX,
    REDUCE_LAND,
    REDUCE_LOR,
    REDUCE_LXOR,
    REDUCE_BAND,
    REDUCE_BOR,
    REDUCE_BXOR,
    REDUCE_MINLOC,
    REDUCE_MAXLOC,
    REDUCTION_COUNT,
};

enum number_format {
    FORMAT_NONE,
    FORMAT_INT8,
    FORMAT_INT16,
    FORMAT_INT32,
    FORMAT_INT64,
    FORMAT_INT128,
    FORMAT_UINT8,
    FORMAT_UINT16,
    FORMAT_UINT32,
    FORMAT_UINT64,
    FORMAT_HALF,
    FORMAT_FLOAT,
    FORMAT_DOUBLE,
    FORMAT_QUAD,
    FORMAT_EXTENDED, /* C's long double */
    FORMAT_COMPLEX_HALF,
    FORMAT_COMPLEX_FLOAT,
    FORMAT_COMPLEX_DOUBLE,
    FORMAT_COMPLEX_QUAD,
    FORMAT_COMPLEX_EXTENDED,
    /* A value and then its index, with no padding. */
    FORMAT_INT16_INT,
    FORMAT_INT32_INT,
    FORMAT_INT64_INT,
    FORMAT_FLOAT_INT,
    FORMAT_DOUBLE_INT,
    FORMAT_EXTENDED_INT,
    FORMAT_FLOAT_FLOAT,
    FORMAT_DOUBLE_DOUBLE,
    /* The same as C structs, which end in four bytes of padding. */
    FORMAT_INT64_INT_PADDED,
    FORMAT_DOUBLE_INT_PADDED,
    FORMAT_COUNT,
};

/* NULL if the reduction has no meaning for the format. */
reduce_kernel *reduce_kernel_find(enum kernel_set set, enum reduction reduction, enum number_format format);

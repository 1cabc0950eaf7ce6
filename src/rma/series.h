/* What a target does for an origin, through its mailbox or an active message: it moves bytes whose places are
 * given as series, or applies an accumulation to one run. Only series_list needs the library's lock. */
#pragma once

#include "type/op.h"

/* Runs of one length, evenly spaced. This is how a target's datatype travels: a vector is one series however
 * long it is, and an irregular type goes a bounded batch at a time. */
struct series {
    int64_t offset, stride;
    int32_t bytes, count;
};

/* Describes as many of the packed bytes [offset, offset + *bytes) as `room` series can, from the buffer's
 * base. Leaves that number, which must be under 2^31, in `bytes`, and returns the number of series. */
int series_list(const struct buffer *there, int64_t offset, int64_t *bytes, struct series *list, int room);

/* Set once any window of this process has had GPU memory. */
extern INTERNAL atomic_bool rma_has_gpu_memory;

/* This and rma_update_apply also take GPU memory. They return the driver's error, as a CUresult, or 0. */
int series_move(const struct series *list, int count, char *base, char *packed, enum direction direction);

/* An accumulation on one run of whole elements. `compare` and `before` may be NULL. */
struct update {
    char *memory;
    int64_t bytes;
    const struct op *op;
    const struct basic *element;
    const char *operand, *compare;
    char *before;
};

/* For any operation but MPI_NO_OP. */
int rma_update_apply(const struct update *update);

/* The operation with this `reduction`, or NULL if rma_update_apply takes none such. */
void rma_reductions_prepare(void);
const struct op *rma_reduction_op(unsigned number);

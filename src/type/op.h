/* Reduction operations. "left" is always the operand from the lower ranks.
 *
 * A predefined operation is a table with a kernel for each predefined type that it applies to. Kernels work
 * on packed data, so they also serve any derived type whose elements are all of one predefined type. */
#pragma once

#include "type/kernels/reduce.h"
#include "type/type.h"

struct op {
    struct object object;
    bool commutative;
    enum reduction reduction;      /* of an operation that has kernels */
    const char *name;              /* "MPI_SUM"; NULL for the program's own operations */
    reduce_kernel *const *kernels; /* by basic_number; NULL where there is none */
    MPI_User_function *function;   /* the program's own operations have one of these two */
    MPI_User_function_c *large_function;
    bool takes_integer; /* the function is Fortran's, and gets the datatype's integer for its handle */
    MPI_User_function *argument; /* if not NULL, the function's fifth argument; see src/entry/open_mpi.c */
};

extern struct op *const op_sum, *const op_min, *const op_max, *const op_replace, *const op_no_op;

/* Predefines the operations and chooses their kernels. */
void op_prepare(void);

int op_create(MPI_User_function *function, MPI_User_function_c *large_function, bool commutative,
              struct op **op);
int op_free(struct op **op);

/* How to reduce a type's data in packed form. */
struct reducer {
    reduce_kernel *kernel; /* NULL for the program's own operations, which need op_apply */
    int64_t element_bytes;
};

/* For a pair that check_op has passed. */
static inline struct reducer op_reducer(const struct op *op, const struct type *type) {
    const struct basic *element = type->element;
    reduce_kernel *kernel = likely(element) ? op->kernels[element->number] : NULL;
    return (struct reducer){kernel, likely(kernel) ? element->width : type->size};
}

/* inout = in op inout, for two buffers of one count and type, neither on a GPU. Releases the lock to run the
 * program's function, which gets the bases as they are. MPI_REPLACE gives `in`, and MPI_NO_OP `inout`. */
void op_apply(struct op *op, const struct buffer *in, const struct buffer *inout);

int op_reduce_local(const void *in, void *inout, int64_t count, struct type *type, struct op *op);

COLD int check_op_without_kernel(const char *name, const struct op *op, const struct type *type);

/* Whether a reduction may apply `op` to `type`. */
static inline int check_op(const char *name, const struct op *op, const struct type *type) {
    return likely(op_reducer(op, type).kernel || !op->name) ? MPI_SUCCESS
                                                            : check_op_without_kernel(name, op, type);
}

/* The same for a one-sided accumulation, which takes MPI_REPLACE, and MPI_NO_OP if it `fetches`, but none of
 * the program's own operations. */
int check_accumulate_op(const char *name, const struct op *op, const struct type *type, bool fetches);

/* The predefined operations, and the types that each applies to. */
#include "type/op.h"

#include <limits.h>

#define ONLY(class) (1u << CLASS_##class)

/* Beyond the standard, and as programs expect, every kind of integer takes the logical operations. */
enum {
    INTEGERS = ONLY(SIGNED) | ONLY(UNSIGNED) | ONLY(FORTRAN_INTEGER) | ONLY(MULTI_LANGUAGE) | ONLY(CHARACTER),
    REALS = INTEGERS | ONLY(FLOATING) | ONLY(LONG_DOUBLE),
    NUMBERS = REALS | ONLY(COMPLEX) | ONLY(LONG_COMPLEX),
    TRUTHS = INTEGERS | ONLY(LOGICAL),
    BITS = INTEGERS | ONLY(BYTE),
    PAIRS = ONLY(PAIR),
};

static const unsigned allowed_classes[REDUCTION_COUNT] = {
    [REDUCE_SUM] = NUMBERS, [REDUCE_PROD] = NUMBERS, [REDUCE_MIN] = REALS,    [REDUCE_MAX] = REALS,
    [REDUCE_LAND] = TRUTHS, [REDUCE_LOR] = TRUTHS,   [REDUCE_LXOR] = TRUTHS,  [REDUCE_BAND] = BITS,
    [REDUCE_BOR] = BITS,    [REDUCE_BXOR] = BITS,    [REDUCE_MINLOC] = PAIRS, [REDUCE_MAXLOC] = PAIRS,
};

enum { OP_REPLACE = REDUCTION_COUNT, OP_NO_OP, OP_COUNT };

static struct op ops[OP_COUNT];
static reduce_kernel *kernels[OP_COUNT][BASIC_TYPES];

struct op *const op_sum = &ops[REDUCE_SUM], *const op_min = &ops[REDUCE_MIN],
                 *const op_max = &ops[REDUCE_MAX], *const op_replace = &ops[OP_REPLACE],
                 *const op_no_op = &ops[OP_NO_OP];

static enum number_format pair_format(const struct basic *pair) {
    int doublings = __builtin_ctz(pair->value->width);
    if (pair->index->class == CLASS_FLOATING) return FORMAT_FLOAT_FLOAT + doublings - 2;
    if (pair->value->class == CLASS_FLOATING) return FORMAT_FLOAT_INT + doublings - 2;
    return pair->value->class == CLASS_LONG_DOUBLE ? FORMAT_EXTENDED_INT : FORMAT_INT16_INT + doublings - 1;
}

/* Within a family of formats, each is twice as wide as the one before. */
static enum number_format format_of(const struct basic *basic) {
    int doublings = __builtin_ctz(basic->width);
    switch (basic->class) {
    case CLASS_UNSIGNED: return FORMAT_UINT8 + doublings;
    case CLASS_FLOATING: return FORMAT_HALF + doublings - 1;
    case CLASS_COMPLEX: return FORMAT_COMPLEX_HALF + doublings - 2;
    case CLASS_LONG_DOUBLE: return FORMAT_EXTENDED;
    case CLASS_LONG_COMPLEX: return FORMAT_COMPLEX_EXTENDED;
    case CLASS_PAIR: return pair_format(basic);
    case CLASS_CHARACTER: return basic->width > 1 ? FORMAT_NONE : CHAR_MIN < 0 ? FORMAT_INT8 : FORMAT_UINT8;
    default: return FORMAT_INT8 + doublings;
    }
}

static void predefine(int number, const char *name, MPI_Op handle) {
    static const struct object_class predefined_class = {HANDLE_OP, NULL};
    ops[number] = (struct op){.commutative = number < REDUCTION_COUNT,
                              .reduction = number,
                              .name = name,
                              .kernels = kernels[number]};
    object_predefine(&ops[number].object, &predefined_class, handle_decode_op(handle));
}

void op_prepare(void) {
#define PREDEFINE(name) predefine(REDUCE_##name, "MPI_" #name, MPI_##name)
    PREDEFINE(SUM), PREDEFINE(PROD), PREDEFINE(MIN), PREDEFINE(MAX);
    PREDEFINE(LAND), PREDEFINE(LOR), PREDEFINE(LXOR);
    PREDEFINE(BAND), PREDEFINE(BOR), PREDEFINE(BXOR);
    PREDEFINE(MINLOC), PREDEFINE(MAXLOC);
    predefine(OP_REPLACE, "MPI_REPLACE", MPI_REPLACE);
    predefine(OP_NO_OP, "MPI_NO_OP", MPI_NO_OP);
    enum kernel_set set = cpu_kernel_set();
    for (enum reduction reduction = 0; reduction < REDUCTION_COUNT; reduction++)
        for (int type = 0; type < BASIC_TYPES; type++)
            if (allowed_classes[reduction] & 1u << basics[type].class)
                kernels[reduction][type] = reduce_kernel_find(set, reduction, format_of(&basics[type]));
}

/* ---- Checks ---- */

static const char *suitable_types(const struct op *op) {
    switch (allowed_classes[op - ops]) {
    case NUMBERS: return "integers, floating-point and complex numbers";
    case REALS: return "integers and floating-point numbers";
    case TRUTHS: return "integers and logical types";
    case BITS: return "integers and MPI_BYTE";
    default: return "pairs of a value and an index, such as MPI_DOUBLE_INT";
    }
}

int check_op_without_kernel(const char *name, const struct op *op, const struct type *type) {
    if (op == op_replace || op == op_no_op)
        return fail(MPI_ERR_OP, "%s is %s, which only one-sided accumulations take", name, op->name);
    if (type->size == 0 && !type->element) return MPI_SUCCESS;
    if (!type->element)
        return fail(
            MPI_ERR_OP,
            "%s is %s, which needs elements of one type, but %s mixes several; use MPI_Op_create for it",
            name, op->name, type_label(type));
    return fail(MPI_ERR_OP, "%s is %s, which does not apply to %s, only to %s", name, op->name,
                type->element->name, suitable_types(op));
}

int check_accumulate_op(const char *name, const struct op *op, const struct type *type, bool fetches) {
    if (!op->name)
        return fail(MPI_ERR_OP, "%s is from MPI_Op_create, but an accumulation needs a predefined operation",
                    name);
    if (op == op_no_op && !fetches)
        return fail(MPI_ERR_OP, "%s is MPI_NO_OP, which only the accumulations that fetch a result take",
                    name);
    if (!type->element && type->size > 0)
        return fail(MPI_ERR_TYPE, "an accumulation needs elements of one type, but %s mixes several",
                    type_label(type));
    return op == op_replace || op == op_no_op ? MPI_SUCCESS : check_op(name, op, type);
}

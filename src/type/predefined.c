/* The predefined datatypes. */
#include <float.h>

#include "object/attribute.h"
#include "type/calls.h"
#include "type/derive.h"

enum {
#define WIDTHS(name, class, bytes, external) WIDTH_##name = (bytes), EXTERNAL_##name = (external),
    SCALAR_TYPES(WIDTHS)
};

#define SCALAR(name, class, bytes, external)                                                                 \
    [BASIC_##name] = {"MPI_" #name, BASIC_##name, CLASS_##class, bytes, external, NULL, NULL},
#define PAIR(name, value, index)                                                                             \
    [BASIC_##name] = {"MPI_" #name,                                                                          \
                      BASIC_##name,                                                                          \
                      CLASS_PAIR,                                                                            \
                      WIDTH_##value + WIDTH_##index,                                                         \
                      EXTERNAL_##value + EXTERNAL_##index,                                                   \
                      &basics[BASIC_##value],                                                                \
                      &basics[BASIC_##index]},

const struct basic basics[BASIC_TYPES] = {
    [BASIC_LB] = {"MPI_LB", BASIC_LB, CLASS_MARKER, 0, 0, NULL, NULL},
    [BASIC_UB] = {"MPI_UB", BASIC_UB, CLASS_MARKER, 0, 0, NULL, NULL},
    [BASIC_C_FLOAT16] = {"MPIX_C_FLOAT16", BASIC_C_FLOAT16, CLASS_FLOATING, 2, 2, NULL, NULL},
    SCALAR_TYPES(SCALAR) PAIR_TYPES(PAIR)};

struct type predefined_types[BASIC_TYPES];
struct type *const type_byte = &predefined_types[BASIC_BYTE], *const type_int = &predefined_types[BASIC_INT],
                   *const type_int64 = &predefined_types[BASIC_INT64_T];

static void fill_scalar(struct type *type, const struct basic *basic) {
    bool complex = basic->class == CLASS_COMPLEX || basic->class == CLASS_LONG_COMPLEX;
    struct tally tally = {basic->width,
                          1,
                          basic->external_width,
                          {0, BOUND_FROM_DATA},
                          {basic->width, BOUND_FROM_DATA},
                          .true_ub = basic->width,
                          .alignment = complex ? basic->width / 2 : basic->width,
                          .untyped = basic->class == CLASS_BYTE || basic->class == CLASS_PACKED};
    if (basic->class == CLASS_MARKER) {
        tally = (struct tally){0};
        (basic->number == BASIC_LB ? &tally.lb : &tally.ub)->source = BOUND_MARKED;
    }
    type_fill(type, &tally, (struct layout){0, basic->width, NULL});
}

/* A pair's layout is static, so that predefining it cannot fail. */
static void fill_pair(struct type *type, const struct basic *basic) {
    static struct pair {
        struct type *members[2];
        struct node node;
        int64_t offsets[2], starts[3];
    } pairs[BASIC_LB - BASIC_FLOAT_INT];
    struct pair *pair = &pairs[basic->number - BASIC_FLOAT_INT];
    struct type *value = type_predefined(basic->value->number),
                *index = type_predefined(basic->index->number);
    int64_t index_at = round_up(value->size, index->alignment);
    *pair = (struct pair){{value, index},
                          {.kind = NODE_LIST,
                           .references = 1,
                           .count = 2,
                           .runs = 2,
                           .offsets = pair->offsets,
                           .starts = pair->starts,
                           .method = METHOD_BY_RUN},
                          {0, index_at},
                          {0, value->size, basic->width}};
    struct tally tally = {0};
    tally_add(&tally, value, 1, (struct span){0, 0});
    tally_add(&tally, index, 1, (struct span){index_at, index_at});
    tally_finish(&tally);
    type_fill(type, &tally, (struct layout){0, basic->width, index_at > value->size ? &pair->node : NULL});
    type->contents.type_count = 2;
    type->contents.types = pair->members;
}

static void predefine(enum basic_number number, MPI_Datatype handle) {
    const struct basic *basic = &basics[number];
    struct type *type = &predefined_types[number];
    (basic->class == CLASS_PAIR ? fill_pair : fill_scalar)(type, basic);
    type->committed = true;
    type->basic = type->element = basic;
    type->unit = type;
    type->contents.combiner = MPI_COMBINER_NAMED;
    object_predefine(&type->object, &type_class, handle_decode_type(handle));
}

void type_prepare(void) {
    copy_prepare();
#define PREDEFINE(name, ...) predefine(BASIC_##name, MPI_##name);
    SCALAR_TYPES(PREDEFINE)
    PAIR_TYPES(PREDEFINE)
#ifdef MPI_LB
    predefine(BASIC_LB, MPI_LB);
    predefine(BASIC_UB, MPI_UB);
#endif
#ifdef MPIX_C_FLOAT16
    predefine(BASIC_C_FLOAT16, MPIX_C_FLOAT16);
#endif
}

int type_value_index(const struct type *value, const struct type *index, struct type **result) {
    for (const struct basic *pair = basics; pair < basics + BASIC_TYPES; pair++)
        if (pair->value && pair->value == value->basic && pair->index == index->basic)
            *result = object_retain(type_predefined(pair->number));
    return MPI_SUCCESS;
}

int type_match_size(int typeclass, int size, struct type **result) {
    enum basic_number first = BASIC_INTEGER1, last = BASIC_INTEGER16;
    if (typeclass == MPI_TYPECLASS_REAL)
        first = BASIC_REAL2, last = BASIC_REAL16;
    else if (typeclass == MPI_TYPECLASS_COMPLEX)
        first = BASIC_COMPLEX4, last = BASIC_COMPLEX32;
    else if (typeclass != MPI_TYPECLASS_INTEGER)
        return fail(MPI_ERR_ARG, "typeclass is %d, but must be MPI_TYPECLASS_INTEGER, _REAL or _COMPLEX",
                    typeclass);
    for (enum basic_number number = first; number <= last; number++)
        if (basics[number].width == size) {
            *result = object_retain(type_predefined(number));
            return MPI_SUCCESS;
        }
    return fail(MPI_ERR_ARG, "size is %d, but must be a power of two from %d to %d for this typeclass", size,
                basics[first].width, basics[last].width);
}

/* ---- Fortran's parameterised types ---- */

/* The kinds that selected_int_kind and selected_real_kind choose from, in their order. */
static const struct fortran_kind {
    int combiner, precision, range;
    enum basic_number number;
} fortran_kinds[] = {
    {MPI_COMBINER_F90_INTEGER, 0, 2, BASIC_INTEGER1},
    {MPI_COMBINER_F90_INTEGER, 0, 4, BASIC_INTEGER2},
    {MPI_COMBINER_F90_INTEGER, 0, 9, BASIC_INTEGER4},
    {MPI_COMBINER_F90_INTEGER, 0, 18, BASIC_INTEGER8},
    {MPI_COMBINER_F90_INTEGER, 0, 38, BASIC_INTEGER16},
    {MPI_COMBINER_F90_REAL, 6, 37, BASIC_REAL4},
    {MPI_COMBINER_F90_REAL, 15, 307, BASIC_REAL8},
    {MPI_COMBINER_F90_REAL, LDBL_DIG, -(LDBL_MIN_10_EXP), BASIC_LONG_DOUBLE},
    {MPI_COMBINER_F90_REAL, 33, 4931, BASIC_REAL16},
    {MPI_COMBINER_F90_COMPLEX, 6, 37, BASIC_COMPLEX8},
    {MPI_COMBINER_F90_COMPLEX, 15, 307, BASIC_COMPLEX16},
    {MPI_COMBINER_F90_COMPLEX, LDBL_DIG, -(LDBL_MIN_10_EXP), BASIC_C_LONG_DOUBLE_COMPLEX},
    {MPI_COMBINER_F90_COMPLEX, 33, 4931, BASIC_COMPLEX32},
};

/* The program cannot free these, so asking again gives the same one. */
static struct parameterised {
    struct type type;
    int64_t parameters[2]; /* precision and range */
    struct parameterised *next;
} * parameterised_types;

static int parameterise(const struct fortran_kind *kind, int precision, int range, struct type **result) {
    struct parameterised *made = object_create(&type_class, sizeof *made);
    if (!made) return fail_no_memory("a datatype");
    made->parameters[0] = precision;
    made->parameters[1] = range;
    made->next = parameterised_types;
    parameterised_types = made;
    struct type *type = &made->type;
    fill_scalar(type, &basics[kind->number]);
    type->committed = type->object.predefined = true;
    type->basic = type->element = &basics[kind->number];
    type->unit = type_predefined(kind->number);
    type->contents = (struct contents){
        kind->combiner, .numbers = made->parameters + (kind->combiner == MPI_COMBINER_F90_INTEGER)};
    *result = object_retain(type);
    return MPI_SUCCESS;
}

int type_parameterised(int combiner, int precision, int range, struct type **result) {
    if (precision == MPI_UNDEFINED && range == MPI_UNDEFINED)
        return fail(MPI_ERR_ARG, "neither a precision nor a range is given: all are MPI_UNDEFINED");
    for (struct parameterised *made = parameterised_types; made; made = made->next)
        if (made->type.contents.combiner == combiner && made->parameters[0] == precision &&
            made->parameters[1] == range) {
            *result = object_retain(made);
            return MPI_SUCCESS;
        }
    for (const struct fortran_kind *kind = fortran_kinds; kind < fortran_kinds + LENGTH(fortran_kinds);
         kind++)
        if (kind->combiner == combiner && precision <= kind->precision && range <= kind->range)
            return parameterise(kind, precision, range, result);
    if (combiner == MPI_COMBINER_F90_INTEGER)
        return fail(MPI_ERR_ARG, "r is %d, but no kind of integer has a range above 38", range);
    return fail(MPI_ERR_ARG,
                "p is %d and r is %d, but no kind of real has a precision above 33 or a range above 4931",
                precision, range);
}

void type_finish(void) {
    for (struct type *type = predefined_types; type < predefined_types + BASIC_TYPES; type++) {
        type_forget(type);
        attribute_discard_all(&type->object);
        free(type->object.name);
        type->object.name = NULL;
    }
    while (parameterised_types) {
        struct object *object = &parameterised_types->type.object;
        parameterised_types = parameterised_types->next;
        attribute_discard_all(object);
        object->predefined = false;
        while (object->exports > 0) object_free(object);
        object_release(object);
    }
}

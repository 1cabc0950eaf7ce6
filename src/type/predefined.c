/* The predefined datatypes. */
#include "type/type.h"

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

const struct basic basics[BASIC_TYPES] = {[BASIC_LB] = {"MPI_LB", BASIC_LB, CLASS_MARKER, 0, 0, NULL, NULL},
                                          [BASIC_UB] = {"MPI_UB", BASIC_UB, CLASS_MARKER, 0, 0, NULL, NULL},
                                          SCALAR_TYPES(SCALAR) PAIR_TYPES(PAIR)};

struct type predefined_types[BASIC_TYPES];
struct type *const type_byte = &predefined_types[BASIC_BYTE], *const type_int = &predefined_types[BASIC_INT],
                   *const type_int64 = &predefined_types[BASIC_INT64_T],
                   *const type_uint64 = &predefined_types[BASIC_UINT64_T];

static const struct object_class type_class = {HANDLE_TYPE, NULL};

static void predefine(enum basic_number number, MPI_Datatype handle) {
    const struct basic *basic = &basics[number];
    struct type *type = &predefined_types[number];
    int64_t end = basic->width, extent = end;
    if (basic->value) {
        end = max64(basic->value->width, basic->index->width) + basic->index->width;
        extent = 2 * max64(basic->value->width, basic->index->width);
    }
    *type = (struct type){.size = basic->width,
                          .extent = extent,
                          .true_extent = end,
                          .committed = true,
                          .dense = extent == basic->width,
                          .basic = basic,
                          .element = basic};
    object_predefine(&type->object, &type_class, HANDLE_BITS(handle));
}

void type_prepare(void) {
#define PREDEFINE(name, ...) predefine(BASIC_##name, MPI_##name);
    SCALAR_TYPES(PREDEFINE)
    PAIR_TYPES(PREDEFINE)
#ifdef MPI_LB
    predefine(BASIC_LB, MPI_LB);
    predefine(BASIC_UB, MPI_UB);
#endif
}

const char *type_label(const struct type *type) { return type->basic->name; }

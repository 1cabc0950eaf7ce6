/* For programs built with mpicc --check: compares each buffer with what the compiler knew of it. */
#include <inttypes.h>

#include "../../../include/weft/declared.h"
#include "diagnose/check/check.h"

/* The arguments of a call may make other calls, so a declaration counts only for its own call and pointer. */
static _Thread_local struct {
    struct declaration latest[3];
    unsigned count;
} declared;

void diagnose_declare(const struct declaration *declaration) {
    declared.latest[declared.count++ % LENGTH(declared.latest)] = *declaration;
}

void declarations_forget(void) { declared.count = 0; }

/* ---- Types ---- */

enum number_kind { NUMBER_OTHER, NUMBER_INTEGER, NUMBER_FLOATING };

static const struct c_type {
    const char *name;
    enum number_kind kind;
    int width;
} c_types[] = {
#define DESCRIBE(number, type, what) [number] = {#type, NUMBER_##what, sizeof(type)},
    WEFT_C_TYPES(DESCRIBE)};

/* C lets a signed integer be read as unsigned, and a complex number as two real ones. A pair is often given
 * by the address of its value. */
static bool agrees(const struct c_type *c_type, const struct basic *element) {
    if (element->class == CLASS_PAIR) element = element->value;
    switch (element->class) {
    case CLASS_BYTE:
    case CLASS_PACKED:
    case CLASS_MARKER: return true;
    case CLASS_FLOATING:
    case CLASS_LONG_DOUBLE:
        /* C has no half precision, so programs keep that in integers. */
        return c_type->width == element->width && (c_type->kind == NUMBER_FLOATING || element->width == 2);
    case CLASS_COMPLEX:
    case CLASS_LONG_COMPLEX: return c_type->kind == NUMBER_FLOATING && 2 * c_type->width == element->width;
    default: return c_type->kind == NUMBER_INTEGER && c_type->width == element->width;
    }
}

/* Displacements in bytes may lead from the variable that was passed to others. */
static bool may_leave_variable(const struct type *type) {
    while (!type->basic && type->contents.type_count == 1) {
        int combiner = type->contents.combiner;
        if (combiner == MPI_COMBINER_STRUCT || combiner == MPI_COMBINER_HINDEXED ||
            combiner == MPI_COMBINER_HINDEXED_BLOCK || combiner == MPI_COMBINER_HVECTOR)
            return true;
        type = type->contents.types[0];
    }
    return type->contents.type_count > 1;
}

/* Programs send any variable as so many characters. But a count that is no whole number of its elements, or
 * is the length of the array, was meant as a number of elements. */
static bool is_sent_as_bytes(const struct declaration *declaration, const struct c_type *c_type,
                             const struct buffer *data) {
    int64_t bytes = buffer_bytes(data);
    return data->type->element->width == 1 && bytes % c_type->width == 0 &&
           bytes * c_type->width != declaration->size;
}

static void compare(const char *name, const struct declaration *declaration, const struct buffer *data,
                    bool may_be_short) {
    const struct type *type = data->type;
    struct byte_span span;
    if (!buffer_span(data, &span)) return;
    bool is_loose = may_leave_variable(type);
    /* Even then, each item starts within the array. */
    if (is_loose) span.end = (uintptr_t)address_add(data->base, (data->count - 1) * type->extent + 1);
    /* One derived item may describe the longest message of many, and the buffer suit the one that comes. */
    bool is_pattern = may_be_short && !type->basic;
    int64_t needed = (int64_t)(span.end - (uintptr_t)declaration->buffer);
    if (declaration->size >= 0 && needed > declaration->size &&
        (data->count > 1 || !(is_loose || is_pattern)))
        check_fail(CHECK_SIZES, current_call(),
                   "a buffer is too small\n  %s has %" PRId64 " bytes, but the call needs %s%" PRId64
                   " for its %s",
                   name, declaration->size, is_loose ? "at least " : "", needed, type_label(type));
    if (declaration->c_type <= 0 || declaration->c_type >= (int)LENGTH(c_types) || is_loose) return;
    const struct c_type *c_type = &c_types[declaration->c_type];
    if (type->element && !agrees(c_type, type->element) && !is_sent_as_bytes(declaration, c_type, data))
        check_fail(CHECK_C_TYPES, current_call(),
                   "a buffer's type disagrees with its datatype\n  %s holds %s, but the datatype is of %s",
                   name, c_type->name, type->element->name);
}

/* A pointer that is passed twice may have been cast differently, and then neither declaration counts. */
void check_declaration(const char *name, const void *given, const struct buffer *data, enum buffer_use use) {
    const struct declaration *found = NULL;
    for (int i = 0; given && i < min64(declared.count, LENGTH(declared.latest)); i++) {
        const struct declaration *declaration = &declared.latest[i];
        if (declaration->buffer != given || strcmp(declaration->call, current_call().name) != 0) continue;
        if (found && (found->size != declaration->size || found->c_type != declaration->c_type)) return;
        found = declaration;
    }
    if (found) compare(name, found, data, use == USE_RECEIVE);
}

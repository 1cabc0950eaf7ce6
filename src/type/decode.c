/* Telling the program, or the reader of a message, how a type was made. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "object/attribute.h"
#include "type/calls.h"

/* A letter for each parameter that is a number: an integer, a count or an address. A capital is an array. */
static const struct constructor {
    int combiner;
    const char *name, *parameters;
} constructors[] = {
    {MPI_COMBINER_NAMED, "", ""},
    {MPI_COMBINER_DUP, "dup", ""},
    {MPI_COMBINER_CONTIGUOUS, "contiguous", "c"},
    {MPI_COMBINER_VECTOR, "vector", "ccc"},
    {MPI_COMBINER_HVECTOR, "hvector", "cca"},
    {MPI_COMBINER_INDEXED, "indexed", "cCC"},
    {MPI_COMBINER_HINDEXED, "hindexed", "cCA"},
    {MPI_COMBINER_INDEXED_BLOCK, "indexed_block", "ccC"},
    {MPI_COMBINER_HINDEXED_BLOCK, "hindexed_block", "ccA"},
    {MPI_COMBINER_STRUCT, "struct", "cCA"},
    {MPI_COMBINER_SUBARRAY, "subarray", "iCCCi"},
    {MPI_COMBINER_DARRAY, "darray", "iiiCIIIi"},
    {MPI_COMBINER_RESIZED, "resized", "aa"},
    {MPI_COMBINER_F90_INTEGER, "f90_integer", "i"},
    {MPI_COMBINER_F90_REAL, "f90_real", "ii"},
    {MPI_COMBINER_F90_COMPLEX, "f90_complex", "ii"},
};

static const struct constructor *constructor_of(const struct type *type) {
    const struct constructor *constructor = constructors;
    while (constructor->combiner != type->contents.combiner) constructor++;
    return constructor;
}

static const char *given_name(const struct type *type) {
    if (type->object.name && type->object.name[0]) return type->object.name;
    return type->basic ? type->basic->name : NULL;
}

/* Such as "vector(struct(MPI_INT, MPI_DOUBLE))". Each level takes room, which bounds the recursion. */
static void describe(const struct type *type, char *text, size_t room) {
    enum { NAMED_MEMBERS = 4 };
    const char *name = given_name(type);
    size_t used = strlen(text);
    snprintf(text + used, room - used, name ? "%s" : "%s(", name ? name : constructor_of(type)->name);
    if (name) return;
    for (int64_t i = 0; i < type->contents.type_count; i++) {
        used = strlen(text);
        bool cut = i == NAMED_MEMBERS || used > room / 2;
        snprintf(text + used, room - used, "%s%s", i ? ", " : "", cut ? "..." : "");
        if (cut) break;
        describe(type->contents.types[i], text, room);
    }
    used = strlen(text);
    snprintf(text + used, room - used, ")");
}

const char *type_label(const struct type *type) {
    if (type->memory_kind) type = type->contents.types[0];
    /* One message may name several types. */
    static _Thread_local char labels[4][192];
    static _Thread_local unsigned next;
    if (given_name(type)) return given_name(type);
    char *label = labels[next++ % LENGTH(labels)];
    label[0] = '\0';
    describe(type, label, sizeof labels[0]);
    return label;
}

static bool is_named(const struct type *type) { return type->contents.combiner == MPI_COMBINER_NAMED; }

int type_get_name(const struct type *type, char *name, int *length) {
    if (!type) return object_get_name(NULL, "MPI_DATATYPE_NULL", name, length);
    return object_get_name(&type->object, is_named(type) ? type->basic->name : "", name, length);
}

/* The arrays that decoding fills. */
enum sort { INTEGERS, ADDRESSES, LARGE_COUNTS, DATATYPES, SORTS };

static enum sort parameter_sort(const struct contents *contents, char letter) {
    if (letter == 'i' || letter == 'I') return INTEGERS;
    if (contents->large) return LARGE_COUNTS;
    return letter == 'a' || letter == 'A' ? ADDRESSES : INTEGERS;
}

static int64_t parameter_length(const struct contents *contents, char letter) {
    return letter <= 'Z' ? contents->length : 1;
}

/* Fails if the form without large counts was called, but cannot tell all. */
static int count_contents(const struct type *type, bool large, int64_t counts[SORTS]) {
    const struct contents *contents = &type->contents;
    counts[INTEGERS] = counts[ADDRESSES] = counts[LARGE_COUNTS] = 0;
    counts[DATATYPES] = is_named(type) ? 0 : contents->type_count;
    for (const char *letter = constructor_of(type)->parameters; *letter; letter++)
        counts[parameter_sort(contents, *letter)] += parameter_length(contents, *letter);
    if (large || (!contents->large && counts[INTEGERS] <= INT_MAX)) return MPI_SUCCESS;
    return fail(MPI_ERR_TYPE,
                "%s has large counts; decode it with MPI_Type_get_envelope_c and MPI_Type_get_contents_c",
                type_label(type));
}

int type_envelope_large(const struct type *type, int64_t *integers, int64_t *addresses, int64_t *large_counts,
                        int64_t *types, int *combiner) {
    int64_t counts[SORTS];
    TRY(count_contents(type, true, counts));
    *integers = counts[INTEGERS];
    *addresses = counts[ADDRESSES];
    *large_counts = counts[LARGE_COUNTS];
    *types = counts[DATATYPES];
    *combiner = type->contents.combiner;
    return MPI_SUCCESS;
}

int type_envelope(const struct type *type, int *integers, int *addresses, int *types, int *combiner) {
    int64_t counts[SORTS];
    TRY(count_contents(type, false, counts));
    *integers = (int)counts[INTEGERS];
    *addresses = (int)counts[ADDRESSES];
    *types = (int)counts[DATATYPES];
    *combiner = type->contents.combiner;
    return MPI_SUCCESS;
}

static int check_room(const char *what, const void *array, int64_t room, int64_t needed) {
    if (room < needed)
        return fail(MPI_ERR_ARG,
                    "max_%s is %" PRId64 ", but the datatype has %" PRId64
                    "; MPI_Type_get_envelope tells how many",
                    what, room, needed);
    if (needed > 0 && !array)
        return fail(MPI_ERR_ARG, "array_of_%s is a null pointer, but must not be", what);
    return MPI_SUCCESS;
}

int type_contents(const struct type *type, bool large, const struct contents_arrays *arrays) {
    const struct contents *contents = &type->contents;
    if (is_named(type))
        return fail(MPI_ERR_TYPE, "%s is predefined, and so has no contents", type_label(type));
    if (contents->is_relocated)
        return fail(MPI_ERR_TYPE,
                    "the datatype stands for items that lie across the gaps of a Fortran array section, "
                    "and cannot be decoded; MPI_Pack can read them");
    int64_t counts[SORTS];
    TRY(count_contents(type, large, counts));
    TRY(check_room("integers", arrays->integers, arrays->integer_room, counts[INTEGERS]));
    TRY(check_room("addresses", arrays->addresses, arrays->address_room, counts[ADDRESSES]));
    TRY(check_room("large_counts", arrays->large_counts, arrays->large_count_room, counts[LARGE_COUNTS]));
    TRY(check_room("datatypes", arrays->types, arrays->type_room, counts[DATATYPES]));
    struct contents_arrays next = *arrays;
    const int64_t *number = contents->numbers;
    for (const char *letter = constructor_of(type)->parameters; *letter; letter++) {
        enum sort sort = parameter_sort(contents, *letter);
        for (const int64_t *end = number + parameter_length(contents, *letter); number < end; number++)
            if (sort == INTEGERS)
                *next.integers++ = (int)*number;
            else if (sort == ADDRESSES)
                *next.addresses++ = *number;
            else
                *next.large_counts++ = *number;
    }
    for (int64_t i = 0; i < contents->type_count; i++)
        arrays->types[i] = handle_encode_type(object_export(object_retain(contents->types[i])));
    return MPI_SUCCESS;
}

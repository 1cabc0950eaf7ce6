/* Telling the program, or the reader of a message, how a type was made. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "object/attribute.h"
#include "type/calls.h"

static const char *constructor_name(int combiner) {
    switch (combiner) {
    case MPI_COMBINER_DUP: return "dup";
    case MPI_COMBINER_CONTIGUOUS: return "contiguous";
    case MPI_COMBINER_VECTOR: return "vector";
    case MPI_COMBINER_HVECTOR: return "hvector";
    case MPI_COMBINER_INDEXED: return "indexed";
    case MPI_COMBINER_HINDEXED: return "hindexed";
    case MPI_COMBINER_INDEXED_BLOCK: return "indexed_block";
    case MPI_COMBINER_HINDEXED_BLOCK: return "hindexed_block";
    case MPI_COMBINER_SUBARRAY: return "subarray";
    case MPI_COMBINER_DARRAY: return "darray";
    case MPI_COMBINER_RESIZED: return "resized";
    default: return "struct";
    }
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
    snprintf(text + used, room - used, name ? "%s" : "%s(",
             name ? name : constructor_name(type->recipe.combiner));
    if (name) return;
    for (int64_t i = 0; i < type->recipe.type_count; i++) {
        used = strlen(text);
        bool cut = i == NAMED_MEMBERS || used > room / 2;
        snprintf(text + used, room - used, "%s%s", i ? ", " : "", cut ? "..." : "");
        if (cut) break;
        describe(type->recipe.types[i], text, room);
    }
    used = strlen(text);
    snprintf(text + used, room - used, ")");
}

const char *type_label(const struct type *type) {
    /* One message may name several types. */
    static char labels[4][192];
    static unsigned next;
    if (given_name(type)) return given_name(type);
    char *label = labels[next++ % LENGTH(labels)];
    label[0] = '\0';
    describe(type, label, sizeof labels[0]);
    return label;
}

static bool is_named(const struct type *type) { return type->recipe.combiner == MPI_COMBINER_NAMED; }

int type_get_name(const struct type *type, char *name, int *length) {
    return object_get_name(&type->object, is_named(type) ? type->basic->name : "", name, length);
}

int type_envelope_large(const struct type *type, int64_t *integers, int64_t *addresses, int64_t *large_counts,
                        int64_t *types, int *combiner) {
    *integers = type->recipe.integers;
    *addresses = type->recipe.addresses;
    *large_counts = type->recipe.large_counts;
    *types = is_named(type) ? 0 : type->recipe.type_count;
    *combiner = type->recipe.combiner;
    return MPI_SUCCESS;
}

static int check_small(const struct type *type) {
    if (type->recipe.large_counts == 0 && type->recipe.integers <= INT_MAX) return MPI_SUCCESS;
    return fail(
        MPI_ERR_TYPE,
        "%s was made with large counts; decode it with MPI_Type_get_envelope_c and MPI_Type_get_contents_c",
        type_label(type));
}

int type_envelope(const struct type *type, int *integers, int *addresses, int *types, int *combiner) {
    TRY(check_small(type));
    int64_t counts[4];
    type_envelope_large(type, &counts[0], &counts[1], &counts[2], &counts[3], combiner);
    *integers = (int)counts[0];
    *addresses = (int)counts[1];
    *types = (int)counts[3];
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

int type_contents(const struct type *type, bool large, const struct contents *contents) {
    const struct recipe *recipe = &type->recipe;
    if (is_named(type))
        return fail(MPI_ERR_TYPE, "%s is predefined, and so has no contents", type_label(type));
    if (!large) TRY(check_small(type));
    TRY(check_room("integers", contents->integers, contents->integer_room, recipe->integers));
    TRY(check_room("addresses", contents->addresses, contents->address_room, recipe->addresses));
    TRY(check_room("large_counts", contents->large_counts, contents->large_count_room, recipe->large_counts));
    TRY(check_room("datatypes", contents->types, contents->type_room, recipe->type_count));
    const int64_t *next = recipe->numbers;
    for (int64_t i = 0; i < recipe->integers; i++) contents->integers[i] = (int)*next++;
    for (int64_t i = 0; i < recipe->addresses; i++) contents->addresses[i] = *next++;
    for (int64_t i = 0; i < recipe->large_counts; i++) contents->large_counts[i] = *next++;
    for (int64_t i = 0; i < recipe->type_count; i++)
        contents->types[i] = HANDLE_AS(MPI_Datatype, object_export(object_retain(recipe->types[i])));
    return MPI_SUCCESS;
}

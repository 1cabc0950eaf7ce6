#include "type/derive.h"

int fail_overflow(void) {
    return fail(MPI_ERR_ARG,
                "the new datatype's size, extent or a displacement in it does not fit in 64 bits");
}

/* `outward` is -1 for a lower bound and 1 for an upper one. Returns false on overflow. */
static ALWAYS_INLINE bool bound_extend(struct bound *bound, wide_int at, bool marked, bool has_data,
                                       int outward) {
    struct bound offered = {(int64_t)at, marked ? BOUND_MARKED : has_data ? BOUND_FROM_DATA : BOUND_NONE};
    if (offered.source == BOUND_NONE || offered.source < bound->source) return true;
    if (offered.source > bound->source || (outward < 0 ? offered.at < bound->at : offered.at > bound->at))
        *bound = offered;
    return fits_64_bits(at);
}

int tally_add(struct tally *tally, const struct type *type, wide_int copies, struct span span) {
    bool data = type->size > 0;
    if (copies == 0 || !(data || type->lb_marked || type->ub_marked)) return MPI_SUCCESS;
    if (!fits_64_bits(span.low) || !fits_64_bits(span.high)) return fail_overflow();
    if (data && (!fits_64_bits(copies) || !fits_64_bits(tally->size + copies * type->size)))
        return fail_overflow();
    bool fits = bound_extend(&tally->lb, span.low + type->lb, type->lb_marked, data, -1) &&
                bound_extend(&tally->ub, span.high + type->lb + type->extent, type->ub_marked, data, 1) &&
                bound_extend(&tally->true_lb, span.low + type->true_lb, false, data, -1) &&
                bound_extend(&tally->true_ub, span.high + type->true_lb + type->true_extent, false, data, 1);
    if (!fits || !fits_64_bits((wide_int)tally->true_ub.at - tally->true_lb.at)) return fail_overflow();
    if (!data) return MPI_SUCCESS;
    tally->size += (int64_t)copies * type->size;
    tally->elements += (int64_t)copies * type->elements;
    tally->external_size += (int64_t)copies * type->external_size;
    tally->alignment = (int)max64(tally->alignment, type->alignment);
    tally->untyped |= type->untyped;
    return MPI_SUCCESS;
}

int tally_mark(struct tally *tally, int64_t lb, wide_int extent) {
    if (!fits_64_bits(extent) || !fits_64_bits(lb + extent)) return fail_overflow();
    tally->lb = (struct bound){lb, BOUND_MARKED};
    tally->ub = (struct bound){(int64_t)(lb + extent), BOUND_MARKED};
    return MPI_SUCCESS;
}

/* A type map that has only one bound, a marker, has the other in the same place. */
static int64_t tally_lb(const struct tally *tally) { return tally->lb.source ? tally->lb.at : tally->ub.at; }

/* Unless the upper bound is marked, the extent is padded to the strictest alignment, a power of two. */
static wide_int tally_extent(const struct tally *tally) {
    if (tally->ub.source == BOUND_NONE) return 0;
    wide_int extent = (wide_int)tally->ub.at - tally_lb(tally);
    return tally->ub.source == BOUND_MARKED ? extent
                                            : (extent + tally->alignment - 1) & -(wide_int)tally->alignment;
}

void type_fill(struct type *type, const struct tally *tally, struct layout layout) {
    type->size = tally->size;
    type->lb = tally_lb(tally);
    type->extent = (int64_t)tally_extent(tally);
    type->true_lb = tally->true_lb.at;
    type->true_extent = tally->true_ub.at - tally->true_lb.at;
    type->dense = !layout.node && (type->size == type->extent || type->size == 0);
    type->layout = layout;
    node_init_items(&type->items, layout, type->extent);
    type->elements = tally->elements;
    type->external_size = tally->external_size;
    type->untyped = tally->untyped;
    type->lb_marked = tally->lb.source == BOUND_MARKED;
    type->ub_marked = tally->ub.source == BOUND_MARKED;
    type->alignment = tally->alignment;
}

static void type_destroy(struct object *object) {
    struct type *type = (struct type *)object;
    for (int64_t i = 0; i < type->recipe.type_count; i++) object_release(type->recipe.types[i]);
    layout_release(type->layout);
    free(type->items.shuffle);
    free(type);
}

const struct object_class type_class = {HANDLE_TYPE, type_destroy};

static struct type *old_type(const struct derivation *derivation, int64_t i) {
    return derivation->old ? derivation->old : type_of(derivation->members[i]);
}

/* Fills in the counts of each sort. */
static struct recipe recipe_outline(const struct derivation *derivation) {
    struct recipe recipe = {derivation->combiner,
                            .type_count = derivation->old ? 1 : derivation->member_count};
    for (int i = 0; i < derivation->argument_count; i++) {
        const struct argument *argument = &derivation->arguments[i];
        if (derivation->large && argument->sort != ARGUMENT_INTEGER)
            recipe.large_counts += argument->length;
        else if (argument->sort == ARGUMENT_ADDRESS)
            recipe.addresses += argument->length;
        else
            recipe.integers += argument->length;
    }
    return recipe;
}

/* The types and the numbers lie behind the type itself. */
static void recipe_store(struct type *type, const struct derivation *derivation) {
    struct recipe *recipe = &type->recipe;
    recipe->types = (struct type **)(type + 1);
    for (int64_t i = 0; i < recipe->type_count; i++)
        recipe->types[i] = object_retain(old_type(derivation, i));
    int64_t *integers = (int64_t *)(recipe->types + recipe->type_count),
            *others = integers + recipe->integers;
    recipe->numbers = integers;
    for (int i = 0; i < derivation->argument_count; i++) {
        struct argument argument = derivation->arguments[i];
        bool integer =
            argument.sort == ARGUMENT_INTEGER || (argument.sort == ARGUMENT_COUNT && !derivation->large);
        int64_t *next = integer ? integers : others;
        for (int64_t k = 0; k < argument.length; k++) next[k] = integer_at(argument.values, k);
        *(integer ? &integers : &others) += argument.length;
    }
}

/* Members without data do not count, unless there are no others. */
static struct type *struct_unit(struct type *type) {
    struct type *unit = NULL;
    for (int64_t i = 0; i < type->recipe.type_count; i++) {
        struct type *member = type->recipe.types[i];
        if (member->size == 0 || type_block_length(type, i) == 0) continue;
        if (unit && unit != member->unit) return type;
        unit = member->unit;
    }
    return unit ? unit : type->recipe.type_count > 0 ? type->recipe.types[0]->unit : type;
}

static int check_derivation(const struct tally *tally, struct layout layout, int depth) {
    if (!fits_64_bits(tally_extent(tally)) || !fits_64_bits(tally_lb(tally) + tally_extent(tally)))
        return fail_overflow();
    if (depth > TYPE_MOST_DEPTH)
        return fail(MPI_ERR_TYPE, "the new datatype would be nested %d deep, but the limit is %d", depth,
                    TYPE_MOST_DEPTH);
    return layout.size == LAYOUT_FAILED ? fail_no_memory("a datatype's layout") : MPI_SUCCESS;
}

int type_derive(const struct derivation *derivation, const struct tally *tally, struct layout layout,
                struct type **result) {
    struct recipe recipe = recipe_outline(derivation);
    int depth = 1;
    for (int64_t i = 0; i < recipe.type_count; i++)
        depth = (int)max64(depth, old_type(derivation, i)->depth + 1);
    int error = check_derivation(tally, layout, depth);
    int64_t words = recipe.type_count + recipe.integers + recipe.addresses + recipe.large_counts;
    struct type *type = error ? NULL : object_create(&type_class, sizeof *type + words * sizeof(int64_t));
    if (!type) {
        layout_release(layout);
        return error ? error : fail_no_memory("a datatype");
    }
    type_fill(type, tally, layout);
    type->depth = depth;
    type->recipe = recipe;
    recipe_store(type, derivation);
    type->unit = derivation->old ? derivation->old->unit : struct_unit(type);
    type->element = type->unit->basic;
    *result = type;
    return MPI_SUCCESS;
}

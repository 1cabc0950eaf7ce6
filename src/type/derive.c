#include "type/derive.h"

static ALWAYS_INLINE void bound_extend(struct bound *bound, int64_t at, bool marked, bool has_data,
                                       bool lower) {
    struct bound offered = {at, marked ? BOUND_MARKED : BOUND_FROM_DATA};
    if (!(marked || has_data) || offered.source < bound->source) return;
    if (offered.source > bound->source || (lower ? at < bound->at : at > bound->at)) *bound = offered;
}

void tally_add(struct tally *tally, const struct type *type, int64_t copies, struct span span) {
    bool data = type->size > 0, first = tally->size == 0;
    if (copies == 0) return;
    bound_extend(&tally->lb, tally_sum(tally, span.low, type->lb), type->lb_marked, data, true);
    bound_extend(&tally->ub, tally_sum(tally, span.high, type->lb + type->extent), type->ub_marked, data,
                 false);
    if (!data) return;
    int64_t low = tally_sum(tally, span.low, type->true_lb),
            high = tally_sum(tally, span.high, type->true_lb + type->true_extent);
    tally->true_lb = first ? low : min64(tally->true_lb, low);
    tally->true_ub = first ? high : max64(tally->true_ub, high);
    tally->size = tally_sum(tally, tally->size, tally_product(tally, copies, type->size));
    if (tally->overflow) return;
    tally->elements += copies * type->elements;
    tally->external_size += copies * type->external_size;
    tally->alignment = (int)max64(tally->alignment, type->alignment);
    tally->untyped |= type->untyped;
}

int tally_finish(struct tally *tally) {
    /* A type map that has only one bound, a marker, has the other in the same place. */
    if (tally->lb.source == BOUND_NONE) tally->lb.at = tally->ub.at;
    if (tally->ub.source == BOUND_NONE) tally->ub.at = tally->lb.at;
    /* Unless the upper bound is marked, the extent is padded to the strictest alignment, a power of two. */
    if (tally->ub.source == BOUND_FROM_DATA) {
        uint64_t padding =
            ((uint64_t)tally->lb.at - (uint64_t)tally->ub.at) & (uint64_t)(tally->alignment - 1);
        tally->ub.at = tally_sum(tally, tally->ub.at, (int64_t)padding);
    }
    int64_t extent;
    if (tally->overflow || __builtin_sub_overflow(tally->ub.at, tally->lb.at, &extent) ||
        __builtin_sub_overflow(tally->true_ub, tally->true_lb, &extent))
        return fail(MPI_ERR_ARG,
                    "the new datatype's size, extent or a displacement in it does not fit in 64 bits");
    return MPI_SUCCESS;
}

void type_fill(struct type *type, const struct tally *tally, struct layout layout) {
    type->size = tally->size;
    type->lb = tally->lb.at;
    type->extent = tally->ub.at - tally->lb.at;
    type->true_lb = tally->true_lb;
    type->true_extent = tally->true_ub - tally->true_lb;
    type->is_contiguous = !layout.node && (type->size == type->extent || type->size == 0);
    type->layout = layout;
    node_init_items(&type->items, layout, type->extent);
    type->elements = tally->elements;
    type->external_size = tally->external_size;
    type->untyped = tally->untyped;
    type->lb_marked = tally->lb.source == BOUND_MARKED;
    type->ub_marked = tally->ub.source == BOUND_MARKED;
    type->alignment = tally->alignment;
}

/* Releases a type's parts, but adds to `list` those that this would destroy. */
static void release_parts(struct type *type, struct type **list) {
    while (type->contents.type_count > 0) {
        struct type *part = type->contents.types[--type->contents.type_count];
        if (__atomic_load_n(&part->object.references, __ATOMIC_ACQUIRE) > 1 || part->basic) {
            object_release(part);
            continue;
        }
        part->next_to_free = *list;
        *list = part;
    }
}

/* Each part loses its own parts before it is destroyed, so a long chain of types takes no stack. */
static void type_destroy(struct object *object) {
    struct type *type = (struct type *)object, *list = NULL;
    release_parts(type, &list);
    while (list) {
        struct type *part = list;
        list = part->next_to_free;
        release_parts(part, &list);
        object_release(part);
    }
    type_forget(type);
    layout_release(type->layout);
    free(type);
}

const struct object_class type_class = {HANDLE_TYPE, type_destroy};

int type_derive(const struct derivation *derivation, const struct tally *tally, struct layout layout,
                struct type **result) {
    struct type *old = derivation->old;
    int64_t type_count = old ? 1 : derivation->length;
    size_t bytes = sizeof(struct type) + (type_count + derivation->numbers) * sizeof(int64_t);
    struct type *type = layout.size == LAYOUT_FAILED ? NULL : object_create(&type_class, bytes);
    if (!type) {
        layout_release(layout);
        return fail_no_memory("a datatype");
    }
    type_fill(type, tally, layout);
    struct type **types = (struct type **)(type + 1);
    type->contents = (struct contents){derivation->combiner,
                                       derivation->large,
                                       false,
                                       derivation->length,
                                       (int64_t *)(types + type_count),
                                       type_count,
                                       types};
    for (int64_t i = 0; i < type_count; i++)
        types[i] = object_retain(old ? old : type_of(derivation->members[i]));
    if (old) {
        type->unit = old->unit;
        type->element = old->element;
    }
    *result = type;
    return MPI_SUCCESS;
}

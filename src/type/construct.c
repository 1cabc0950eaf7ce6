/* The constructors that place blocks of old types, and the end of a type's life. */
#include "object/attribute.h"
#include "type/calls.h"
#include "type/derive.h"

/* `length` items of a type, one after another. */
static struct layout block_layout(const struct type *type, int64_t length) {
    return layout_repeat(layout_share(type->layout), length, type->extent);
}

static ALWAYS_INLINE void tally_block(struct tally *tally, const struct type *type, int64_t length,
                                      int64_t at) {
    if (length > 0)
        tally_add(tally, type, length, span_repeat(tally, (struct span){at, at}, length, type->extent));
}

int type_contiguous(int64_t count, struct type *old, bool large, struct type **result) {
    struct tally tally = {0};
    tally_block(&tally, old, count, 0);
    TRY(tally_finish(&tally));
    struct derivation derivation = {MPI_COMBINER_CONTIGUOUS, large, .numbers = 1, .old = old};
    TRY(type_derive(&derivation, &tally, block_layout(old, count), result));
    (*result)->contents.numbers[0] = count;
    return MPI_SUCCESS;
}

int type_movable(struct type *old, const struct memory_kind *kind, struct type **result) {
    if (!kind->pin || !kind->unpin)
        return fail(MPI_ERR_ARG, "pin or unpin is a null pointer, but must be a function");
    const struct memory_kind *registered = memory_register(kind);
    if (!registered)
        return fail(MPI_ERR_ARG, "a process may have at most %d pairs of pin and unpin functions",
                    MOST_MEMORY_KINDS);
    TRY(type_contiguous(1, old, false, result));
    (*result)->memory_kind = registered;
    return type_commit(result);
}

int type_vector(int combiner, int64_t count, int64_t length, int64_t stride, struct type *old, bool large,
                struct type **result) {
    struct tally tally = {0};
    int64_t items = tally_product(&tally, count, length), step = 0;
    if (items != 0) {
        if (count > 1)
            step = tally_product(&tally, stride, combiner == MPI_COMBINER_HVECTOR ? 1 : old->extent);
        struct span block = span_repeat(&tally, (struct span){0, 0}, length, old->extent);
        tally_add(&tally, old, items, span_repeat(&tally, block, count, step));
    }
    TRY(tally_finish(&tally));
    struct layout layout = layout_repeat(block_layout(old, items ? length : 0), count, step);
    TRY(type_derive(&(struct derivation){combiner, large, .numbers = 3, .old = old}, &tally, layout, result));
    memcpy((*result)->contents.numbers, (int64_t[]){count, length, stride}, 3 * sizeof(int64_t));
    return MPI_SUCCESS;
}

/* The blocks of any indexed type. */
struct indexed_blocks {
    int64_t count, length_count; /* one length may stand for all */
    struct integers lengths, displacements;
    int64_t unit; /* of the displacements, in bytes */
    struct type *old;
};

static ALWAYS_INLINE int64_t block_length(const struct indexed_blocks *blocks, int64_t i) {
    return integer_at(blocks->lengths, blocks->length_count == 1 ? 0 : i);
}

static void tally_indexed(struct tally *tally, struct indexed_blocks blocks) {
    struct span all = {INT64_MAX, INT64_MIN};
    int64_t items = 0, extent = blocks.old->extent;
    for (int64_t i = 0; i < blocks.count; i++) {
        int64_t length = block_length(&blocks, i);
        if (length == 0) continue;
        int64_t at = tally_product(tally, integer_at(blocks.displacements, i), blocks.unit);
        struct span span = span_repeat(tally, (struct span){at, at}, length, extent);
        all = (struct span){min64(all.low, span.low), max64(all.high, span.high)};
        items = tally_sum(tally, items, length);
    }
    tally_add(tally, blocks.old, items, all);
}

/* The length of every block, or 0 if they differ. */
static int64_t common_length(struct indexed_blocks blocks) {
    int64_t length = blocks.count > 0 ? block_length(&blocks, 0) : 0;
    for (int64_t i = 1; i < blocks.length_count; i++)
        if (integer_at(blocks.lengths, i) != length) return 0;
    return length;
}

/* Of equal blocks, only the outermost two can set a bound. */
static void tally_equal(struct tally *tally, struct indexed_blocks blocks, int64_t length) {
    int64_t least = INT64_MAX, greatest = INT64_MIN;
    for (int64_t i = 0; i < blocks.count; i++) {
        int64_t place = integer_at(blocks.displacements, i);
        least = min64(least, place), greatest = max64(greatest, place);
    }
    int64_t one_end = tally_product(tally, least, blocks.unit),
            other = tally_product(tally, greatest, blocks.unit);
    struct span starts = {min64(one_end, other), max64(one_end, other)};
    tally_add(tally, blocks.old, tally_product(tally, blocks.count, length),
              span_repeat(tally, starts, length, blocks.old->extent));
}

static void add_contiguous_blocks(struct sequence *sequence, struct indexed_blocks blocks) {
    int64_t offset = blocks.old->layout.offset, size = blocks.old->size;
    for (int64_t i = 0; i < blocks.count; i++) {
        int64_t length = block_length(&blocks, i);
        if (length > 0)
            sequence_add_run(sequence, integer_at(blocks.displacements, i) * blocks.unit + offset,
                             length * size);
    }
}

/* Short blocks are best listed item by item: then all parts are alike. */
static void add_sparse_blocks(struct sequence *sequence, struct indexed_blocks blocks, bool by_item) {
    struct layout part = {0};
    int64_t part_length = 0;
    for (int64_t i = 0; i < blocks.count; i++) {
        int64_t length = block_length(&blocks, i), each = by_item ? 1 : length;
        if (length > 0 && each != part_length) {
            layout_release(part);
            part = block_layout(blocks.old, part_length = each);
        }
        for (int64_t k = 0; k < length; k += each)
            sequence_add(sequence,
                         layout_shift(layout_share(part), integer_at(blocks.displacements, i) * blocks.unit +
                                                              k * blocks.old->extent));
    }
    layout_release(part);
}

/* `length` is that of every block, or 0. */
static struct layout indexed_layout(struct indexed_blocks blocks, int64_t length, const struct tally *tally) {
    enum { SHORT_BLOCK = 4 };
    const struct type *old = blocks.old;
    if (tally->size == 0) return (struct layout){0};
    if ((length == 1 || (length > 1 && old->is_contiguous)) && tally->true_ub - tally->true_lb <= INT32_MAX) {
        struct layout block = {old->layout.offset, length * old->size, old->layout.node};
        struct layout indexed = layout_from_indices(block, blocks.displacements, blocks.count, blocks.unit);
        if (indexed.size > 0) return indexed;
    }
    struct sequence sequence = {0};
    sequence_reserve(&sequence, blocks.count);
    if (old->is_contiguous)
        add_contiguous_blocks(&sequence, blocks);
    else
        add_sparse_blocks(&sequence, blocks, tally->size / old->size / SHORT_BLOCK <= blocks.count);
    return sequence_finish(&sequence);
}

static int derive_indexed(int combiner, struct indexed_blocks blocks, bool large, struct type **result) {
    struct type *old = blocks.old;
    blocks.unit =
        combiner == MPI_COMBINER_HINDEXED || combiner == MPI_COMBINER_HINDEXED_BLOCK ? 1 : old->extent;
    struct tally tally = {0};
    int64_t length = common_length(blocks);
    if (length > 0)
        tally_equal(&tally, blocks, length);
    else
        tally_indexed(&tally, blocks);
    TRY(tally_finish(&tally));
    struct derivation derivation = {combiner, large, blocks.count, 1 + blocks.length_count + blocks.count,
                                    .old = old};
    TRY(type_derive(&derivation, &tally, indexed_layout(blocks, length, &tally), result));
    int64_t *numbers = (*result)->contents.numbers;
    numbers[0] = blocks.count;
    contents_keep(contents_keep(numbers + 1, blocks.lengths, blocks.length_count), blocks.displacements,
                  blocks.count);
    return MPI_SUCCESS;
}

int type_indexed(int combiner, int64_t count, struct integers lengths, struct integers displacements,
                 struct type *old, bool large, struct type **result) {
    return derive_indexed(combiner, (struct indexed_blocks){count, count, lengths, displacements, .old = old},
                          large, result);
}

int type_indexed_block(int combiner, int64_t count, int64_t length, struct integers displacements,
                       struct type *old, bool large, struct type **result) {
    return derive_indexed(
        combiner, (struct indexed_blocks){count, 1, {&length, sizeof length}, displacements, .old = old},
        large, result);
}

/* Members without data do not count, unless there are no others. */
static struct type *struct_unit(struct type *type) {
    struct type *unit = NULL;
    for (int64_t i = 0; i < type->contents.type_count; i++) {
        struct type *member = type->contents.types[i];
        if (member->size == 0 || type_block_length(type, i) == 0) continue;
        if (unit && unit != member->unit) return type;
        unit = member->unit;
    }
    return unit ? unit : type->contents.type_count > 0 ? type->contents.types[0]->unit : type;
}

int type_struct(int64_t count, struct integers lengths, struct integers displacements,
                const MPI_Datatype *members, bool large, struct type **result) {
    struct tally tally = {0};
    for (int64_t i = 0; i < count; i++)
        tally_block(&tally, type_of(members[i]), integer_at(lengths, i), integer_at(displacements, i));
    TRY(tally_finish(&tally));
    struct sequence sequence = {0};
    sequence_reserve(&sequence, count);
    for (int64_t i = 0; i < count; i++) {
        struct layout block = layout_shift(block_layout(type_of(members[i]), integer_at(lengths, i)),
                                           integer_at(displacements, i));
        if (block.node)
            sequence_add_flattened(&sequence, block);
        else
            sequence_add(&sequence, block);
    }
    struct derivation derivation = {MPI_COMBINER_STRUCT, large, count, 1 + 2 * count, .members = members};
    TRY(type_derive(&derivation, &tally, sequence_finish(&sequence), result));
    struct type *type = *result;
    type->contents.numbers[0] = count;
    contents_keep(contents_keep(type->contents.numbers + 1, lengths, count), displacements, count);
    type->unit = struct_unit(type);
    type->element = type->unit->basic;
    if (type->unit == type) unit_finish(type);
    return MPI_SUCCESS;
}

int type_resized(struct type *old, int64_t lb, int64_t extent, bool large, struct type **result) {
    struct tally tally = {0};
    tally_block(&tally, old, 1, 0);
    tally_mark(&tally, lb, extent);
    TRY(tally_finish(&tally));
    struct derivation derivation = {MPI_COMBINER_RESIZED, large, .numbers = 2, .old = old};
    TRY(type_derive(&derivation, &tally, layout_share(old->layout), result));
    memcpy((*result)->contents.numbers, (int64_t[]){lb, extent}, 2 * sizeof(int64_t));
    return MPI_SUCCESS;
}

int type_dup(struct type *old, struct type **result) {
    struct tally tally = {0};
    struct type *copy;
    tally_block(&tally, old, 1, 0);
    TRY(tally_finish(&tally));
    TRY(type_derive(&(struct derivation){MPI_COMBINER_DUP, .old = old}, &tally, layout_share(old->layout),
                    &copy));
    copy->committed = old->committed;
    int error = attribute_copy_all(&old->object, &copy->object);
    if (error)
        object_release(copy);
    else
        *result = copy;
    return error;
}

int type_free(struct type **type) {
    struct object *object = &(*type)->object;
    if (object->predefined)
        return fail(MPI_ERR_TYPE, "%s is predefined, and cannot be freed", type_label(*type));
    /* MPI_Type_get_contents gives out further references under the same handle. */
    if (object->attributes && object->exports == 1) TRY(attribute_delete_all(object));
    object_free(object);
    *type = NULL;
    return MPI_SUCCESS;
}

/* The constructors that place blocks of old types, and the end of a type's life. */
#include "object/attribute.h"
#include "type/calls.h"
#include "type/derive.h"

/* `length` items of a type, one after another. */
static struct layout block_layout(const struct type *type, int64_t length) {
    return layout_repeat(layout_share(type->layout), length, type->extent);
}

static int tally_block(struct tally *tally, const struct type *type, int64_t length, wide_int displacement) {
    return tally_add(tally, type, length, span_of(displacement, length, type->extent));
}

int type_contiguous(int64_t count, struct type *old, bool large, struct type **result) {
    struct tally tally = {0};
    TRY(tally_block(&tally, old, count, 0));
    struct argument arguments[] = {SCALAR_ARGUMENT(COUNT, count)};
    struct derivation derivation = {MPI_COMBINER_CONTIGUOUS, large, arguments, LENGTH(arguments), .old = old};
    return type_derive(&derivation, &tally, block_layout(old, count), result);
}

/* Adds blocks of equal length, the first items of which cover `span`. */
static int tally_blocks(struct tally *tally, const struct type *type, int64_t count, int64_t length,
                        struct span span) {
    struct span block = span_of(0, length, type->extent);
    return tally_add(tally, type, (wide_int)count * length,
                     (struct span){span.low + block.low, span.high + block.high});
}

int type_vector(int combiner, int64_t count, int64_t length, int64_t stride, struct type *old, bool large,
                struct type **result) {
    bool in_bytes = combiner == MPI_COMBINER_HVECTOR, empty = count == 0 || length == 0;
    wide_int step = empty || count == 1 ? 0 : (wide_int)stride * (in_bytes ? 1 : old->extent);
    if (!fits_64_bits(step)) return fail_overflow();
    struct tally tally = {0};
    TRY(tally_blocks(&tally, old, count, length, span_of(0, count, (int64_t)step)));
    struct argument arguments[] = {SCALAR_ARGUMENT(COUNT, count), SCALAR_ARGUMENT(COUNT, length),
                                   SCALAR_ARGUMENT(COUNT, stride)};
    if (in_bytes) arguments[2].sort = ARGUMENT_ADDRESS;
    struct derivation derivation = {combiner, large, arguments, LENGTH(arguments), .old = old};
    return type_derive(&derivation, &tally,
                       layout_repeat(block_layout(old, empty ? 0 : length), count, (int64_t)step), result);
}

/* The blocks of any indexed type. */
struct blocks {
    int64_t count;
    struct argument lengths, displacements; /* one length may stand for all */
    struct type *old;
};

static ALWAYS_INLINE int64_t block_length(const struct blocks *blocks, int64_t i) {
    return integer_at(blocks->lengths.values, blocks->lengths.length == 1 ? 0 : i);
}

static ALWAYS_INLINE wide_int block_displacement(const struct blocks *blocks, int64_t i) {
    int64_t unit = blocks->displacements.sort == ARGUMENT_ADDRESS ? 1 : blocks->old->extent;
    return (wide_int)integer_at(blocks->displacements.values, i) * unit;
}

static int tally_indexed(struct tally *tally, const struct blocks *blocks) {
    struct span all = {0, 0};
    wide_int items = 0;
    for (int64_t i = 0; i < blocks->count; i++) {
        int64_t length = block_length(blocks, i);
        if (length == 0) continue;
        struct span span = span_of(block_displacement(blocks, i), length, blocks->old->extent);
        if (items == 0 || span.low < all.low) all.low = span.low;
        if (items == 0 || span.high > all.high) all.high = span.high;
        items += length;
    }
    return tally_add(tally, blocks->old, items, all);
}

static struct layout indexed_layout(const struct blocks *blocks, int64_t size) {
    enum { SHORT_BLOCK = 4 };
    const struct type *old = blocks->old;
    struct sequence sequence = {0};
    if (size == 0) return sequence_finish(&sequence);
    /* Short blocks of items with gaps are best listed item by item: then all parts are alike. */
    bool by_item = !old->dense && size / old->size / SHORT_BLOCK <= blocks->count;
    struct layout block = {0};
    int64_t length = 0;
    for (int64_t i = 0; i < blocks->count; i++) {
        int64_t at = (int64_t)block_displacement(blocks, i), wanted = block_length(blocks, i);
        if (old->dense) {
            sequence_add(&sequence,
                         layout_shift((struct layout){old->layout.offset, wanted * old->size, NULL}, at));
        } else if (by_item) {
            for (int64_t k = 0; k < wanted; k++)
                sequence_add(&sequence, layout_shift(layout_share(old->layout), at + k * old->extent));
        } else if (wanted > 0) {
            if (wanted != length) {
                layout_release(block);
                block = block_layout(old, length = wanted);
            }
            sequence_add(&sequence, layout_shift(layout_share(block), at));
        }
    }
    layout_release(block);
    return sequence_finish(&sequence);
}

static int derive_indexed(int combiner, int64_t count, struct argument lengths, struct integers displacements,
                          struct type *old, bool large, struct type **result) {
    bool in_bytes = combiner == MPI_COMBINER_HINDEXED || combiner == MPI_COMBINER_HINDEXED_BLOCK;
    struct blocks blocks = {
        count, lengths, {in_bytes ? ARGUMENT_ADDRESS : ARGUMENT_COUNT, count, displacements}, old};
    struct tally tally = {0};
    TRY(tally_indexed(&tally, &blocks));
    struct argument arguments[] = {SCALAR_ARGUMENT(COUNT, count), lengths, blocks.displacements};
    struct derivation derivation = {combiner, large, arguments, LENGTH(arguments), .old = old};
    return type_derive(&derivation, &tally, indexed_layout(&blocks, tally.size), result);
}

int type_indexed(int combiner, int64_t count, struct integers lengths, struct integers displacements,
                 struct type *old, bool large, struct type **result) {
    return derive_indexed(combiner, count, (struct argument){ARGUMENT_COUNT, count, lengths}, displacements,
                          old, large, result);
}

int type_indexed_block(int combiner, int64_t count, int64_t length, struct integers displacements,
                       struct type *old, bool large, struct type **result) {
    return derive_indexed(combiner, count, (struct argument)SCALAR_ARGUMENT(COUNT, length), displacements,
                          old, large, result);
}

int type_struct(int64_t count, struct integers lengths, struct integers displacements,
                const MPI_Datatype *members, bool large, struct type **result) {
    struct tally tally = {0};
    for (int64_t i = 0; i < count; i++)
        TRY(tally_block(&tally, type_of(members[i]), integer_at(lengths, i), integer_at(displacements, i)));
    struct sequence sequence = {0};
    for (int64_t i = 0; i < count; i++) {
        struct layout block = block_layout(type_of(members[i]), integer_at(lengths, i));
        sequence_add_flattened(&sequence, layout_shift(block, integer_at(displacements, i)));
    }
    struct argument arguments[] = {SCALAR_ARGUMENT(COUNT, count),
                                   {ARGUMENT_COUNT, count, lengths},
                                   {ARGUMENT_ADDRESS, count, displacements}};
    struct derivation derivation = {
        MPI_COMBINER_STRUCT, large, arguments, LENGTH(arguments), NULL, members, count};
    return type_derive(&derivation, &tally, sequence_finish(&sequence), result);
}

int type_resized(struct type *old, int64_t lb, int64_t extent, bool large, struct type **result) {
    struct tally tally = {0};
    TRY(tally_block(&tally, old, 1, 0));
    TRY(tally_mark(&tally, lb, extent));
    struct argument arguments[] = {SCALAR_ARGUMENT(ADDRESS, lb), SCALAR_ARGUMENT(ADDRESS, extent)};
    struct derivation derivation = {MPI_COMBINER_RESIZED, large, arguments, LENGTH(arguments), .old = old};
    return type_derive(&derivation, &tally, layout_share(old->layout), result);
}

int type_dup(struct type *old, struct type **result) {
    struct tally tally = {0};
    struct type *copy;
    TRY(tally_block(&tally, old, 1, 0));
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

/* The constructors that select cells of a multidimensional array: subarray and darray. */
#include <inttypes.h>

#include "type/calls.h"
#include "type/derive.h"

/* The indices that are chosen along one dimension: `blocks` ranges of `length`, which start at `first` and
 * lie `period` apart, and then one shorter range of `rest`. */
struct axis {
    int64_t size, first, blocks, length, period, rest;
};

/* The cells that are chosen in the dimensions seen so far, from the one that varies fastest. */
struct selection {
    const struct type *old;
    int64_t cells, chosen, first, last;
    struct layout layout;
};

static struct selection selection_start(const struct type *old) {
    return (struct selection){old, .cells = 1, .chosen = 1, .layout = layout_share(old->layout)};
}

/* Takes over `row`, and starts at the axis's first index. */
static struct layout axis_layout(const struct axis *axis, struct layout row, int64_t stride) {
    if (axis->blocks == 0) return layout_repeat(row, axis->rest, stride);
    struct layout rest =
        axis->rest ? layout_repeat(layout_share(row), axis->rest, stride) : (struct layout){0};
    struct layout blocks = layout_repeat(row, axis->length, stride);
    if (axis->blocks > 1) blocks = layout_repeat(blocks, axis->blocks, axis->period * stride);
    if (!axis->rest) return blocks;
    struct sequence sequence = {0};
    sequence_add(&sequence, blocks);
    sequence_add(&sequence, layout_shift(rest, axis->blocks * axis->period * stride));
    return sequence_finish(&sequence);
}

/* Whether `cells` of the old type, `chosen` of them with data, have a size and bounds that fit. */
static bool selection_fits(const struct type *old, wide_int cells, wide_int chosen) {
    if (!fits_64_bits(cells) || !fits_64_bits(chosen * old->size)) return false;
    wide_int extent = cells * old->extent, reach = (extent < 0 ? -extent : extent) + old->true_extent;
    return fits_64_bits(reach) && fits_64_bits(old->true_lb + extent) &&
           fits_64_bits(old->true_lb + extent + old->true_extent);
}

/* Releases the selection if it fails. */
static ALWAYS_INLINE int selection_add(struct selection *selection, const struct axis *axis) {
    int64_t indices = axis->blocks * axis->length + axis->rest, cells = selection->cells;
    if (!selection_fits(selection->old, (wide_int)cells * axis->size,
                        (wide_int)selection->chosen * indices)) {
        layout_release(selection->layout);
        return fail_overflow();
    }
    selection->layout = axis_layout(axis, selection->layout, cells * selection->old->extent);
    selection->cells *= axis->size;
    selection->chosen *= indices;
    if (indices == 0) return MPI_SUCCESS;
    int64_t reach = axis->rest ? axis->blocks * axis->period + axis->rest
                               : (axis->blocks - 1) * axis->period + axis->length;
    selection->first += axis->first * cells;
    selection->last += (axis->first + reach - 1) * cells;
    return MPI_SUCCESS;
}

static int selection_finish(struct selection *selection, const struct derivation *derivation,
                            struct type **result) {
    int64_t extent = selection->old->extent, first = selection->chosen ? selection->first * extent : 0;
    struct tally tally = {0};
    int error = tally_add(&tally, selection->old, selection->chosen,
                          span_of(first, selection->last - selection->first + 1, extent));
    if (!error) error = tally_mark(&tally, 0, (wide_int)selection->cells * extent);
    if (!error) return type_derive(derivation, &tally, layout_shift(selection->layout, first), result);
    layout_release(selection->layout);
    return error;
}

static int check_shape(int dimensions, int order) {
    if (dimensions < 1) return fail(MPI_ERR_ARG, "ndims is %d, but must be at least 1", dimensions);
    if (order != MPI_ORDER_C && order != MPI_ORDER_FORTRAN)
        return fail(MPI_ERR_ARG, "order is %d, but must be MPI_ORDER_C or MPI_ORDER_FORTRAN", order);
    return MPI_SUCCESS;
}

int type_subarray(int dimensions, struct integers sizes, struct integers subsizes, struct integers starts,
                  int order, struct type *old, bool large, struct type **result) {
    TRY(check_shape(dimensions, order));
    for (int d = 0; d < dimensions; d++) {
        int64_t size = integer_at(sizes, d), subsize = integer_at(subsizes, d), start = integer_at(starts, d);
        if (size < 0 || subsize < 0 || start < 0 || start > size - subsize)
            return fail(MPI_ERR_ARG,
                        "in dimension %d, a subarray of size %" PRId64 " starting at %" PRId64
                        " does not lie within an array of size %" PRId64,
                        d, subsize, start, size);
    }
    struct selection selection = selection_start(old);
    for (int i = 0; i < dimensions; i++) {
        int d = order == MPI_ORDER_C ? dimensions - 1 - i : i;
        TRY(selection_add(&selection, &(struct axis){integer_at(sizes, d), integer_at(starts, d),
                                                     .rest = integer_at(subsizes, d)}));
    }
    struct argument arguments[] = {SCALAR_ARGUMENT(INTEGER, dimensions),
                                   {ARGUMENT_COUNT, dimensions, sizes},
                                   {ARGUMENT_COUNT, dimensions, subsizes},
                                   {ARGUMENT_COUNT, dimensions, starts},
                                   SCALAR_ARGUMENT(INTEGER, order)};
    return selection_finish(
        &selection,
        &(struct derivation){MPI_COMBINER_SUBARRAY, large, arguments, LENGTH(arguments), .old = old}, result);
}

static int check_dimension(const struct distribution *distribution, int d) {
    int64_t size = integer_at(distribution->sizes, d);
    int method = distribution->methods[d], block = distribution->blocks[d], processes = distribution->grid[d];
    if (size < 0)
        return fail(MPI_ERR_ARG, "array_of_gsizes[%d] is %" PRId64 ", but must not be negative", d, size);
    if (processes < 1)
        return fail(MPI_ERR_ARG, "array_of_psizes[%d] is %d, but must be at least 1", d, processes);
    if (method == MPI_DISTRIBUTE_NONE) return MPI_SUCCESS;
    if (method != MPI_DISTRIBUTE_BLOCK && method != MPI_DISTRIBUTE_CYCLIC)
        return fail(MPI_ERR_ARG,
                    "array_of_distribs[%d] is %d, but must be MPI_DISTRIBUTE_BLOCK, _CYCLIC or _NONE", d,
                    method);
    if (block == MPI_DISTRIBUTE_DFLT_DARG) return MPI_SUCCESS;
    if (block < 1)
        return fail(MPI_ERR_ARG, "array_of_dargs[%d] is %d, but must be positive or MPI_DISTRIBUTE_DFLT_DARG",
                    d, block);
    if (method == MPI_DISTRIBUTE_BLOCK && (int64_t)block * processes < size)
        return fail(MPI_ERR_ARG, "in dimension %d, %d blocks of %d do not cover an array of size %" PRId64, d,
                    processes, block, size);
    return MPI_SUCCESS;
}

static int check_distribution(const struct distribution *distribution) {
    TRY(check_shape(distribution->dimensions, distribution->order));
    int64_t processes = 1;
    for (int d = 0; d < distribution->dimensions; d++) {
        TRY(check_dimension(distribution, d));
        processes = min64(processes * distribution->grid[d], INT64_C(1) << 31);
    }
    if (processes != distribution->processes)
        return fail(MPI_ERR_ARG, "size is %d, but must be the product of array_of_psizes",
                    distribution->processes);
    if (distribution->rank < 0 || distribution->rank >= processes)
        return fail(MPI_ERR_ARG, "rank is %d, but must be from 0 to %d", distribution->rank,
                    distribution->processes - 1);
    return MPI_SUCCESS;
}

/* Every method is cyclic, with a suitable length of block. */
static struct axis dealt_axis(const struct distribution *distribution, int d, int coordinate) {
    int64_t size = integer_at(distribution->sizes, d), processes = distribution->grid[d],
            length = distribution->blocks[d];
    if (size == 0) return (struct axis){0};
    if (distribution->methods[d] == MPI_DISTRIBUTE_NONE)
        length = size;
    else if (length == MPI_DISTRIBUTE_DFLT_DARG)
        length = distribution->methods[d] == MPI_DISTRIBUTE_CYCLIC ? 1 : (size - 1) / processes + 1;
    int64_t whole = size / length;
    struct axis axis = {size, .length = length,
                        .blocks = whole / processes + (coordinate < whole % processes)};
    if (coordinate == whole % processes) axis.rest = size % length;
    if (axis.blocks || axis.rest) axis.first = coordinate * length;
    if (axis.blocks + (axis.rest > 0) > 1) axis.period = processes * length;
    return axis;
}

int type_darray(const struct distribution *distribution, struct type *old, bool large, struct type **result) {
    TRY(check_distribution(distribution));
    int dimensions = distribution->dimensions;
    bool c_order = distribution->order == MPI_ORDER_C;
    struct selection selection = selection_start(old);
    /* The grid of processes is in C's order, whatever the array's is. `spacing` is between its ranks along d.
     */
    int spacing = c_order ? 1 : distribution->processes;
    for (int i = 0; i < dimensions; i++) {
        int d = c_order ? dimensions - 1 - i : i, processes = distribution->grid[d];
        if (!c_order) spacing /= processes;
        struct axis axis = dealt_axis(distribution, d, distribution->rank / spacing % processes);
        if (c_order) spacing *= processes;
        TRY(selection_add(&selection, &axis));
    }
    struct argument arguments[] = {SCALAR_ARGUMENT(INTEGER, distribution->processes),
                                   SCALAR_ARGUMENT(INTEGER, distribution->rank),
                                   SCALAR_ARGUMENT(INTEGER, dimensions),
                                   {ARGUMENT_COUNT, dimensions, distribution->sizes},
                                   {ARGUMENT_INTEGER, dimensions, {distribution->methods, sizeof(int)}},
                                   {ARGUMENT_INTEGER, dimensions, {distribution->blocks, sizeof(int)}},
                                   {ARGUMENT_INTEGER, dimensions, {distribution->grid, sizeof(int)}},
                                   SCALAR_ARGUMENT(INTEGER, distribution->order)};
    return selection_finish(
        &selection,
        &(struct derivation){MPI_COMBINER_DARRAY, large, arguments, LENGTH(arguments), .old = old}, result);
}

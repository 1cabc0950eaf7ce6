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
struct array_selection {
    int64_t stride; /* the extent of those dimensions */
    int64_t cells;
    int64_t first, last;  /* displacements */
    struct layout layout; /* as if the first were 0 */
};

/* Takes over `row`, and starts at the axis's first index. */
static struct layout cyclic_layout(const struct axis *axis, struct layout row, int64_t stride) {
    struct layout rest =
        axis->rest ? layout_repeat(layout_share(row), axis->rest, stride) : (struct layout){0};
    struct sequence sequence = {0};
    sequence_add(&sequence, layout_repeat(layout_repeat(row, axis->length, stride), axis->blocks,
                                          axis->period * stride));
    if (axis->rest) sequence_add(&sequence, layout_shift(rest, axis->blocks * axis->period * stride));
    return sequence_finish(&sequence);
}

static ALWAYS_INLINE void selection_add(struct array_selection *selection, struct tally *tally,
                                        const struct type *old, const struct axis *axis) {
    int64_t stride = selection->stride, indices = axis->blocks * axis->length + axis->rest;
    selection->stride = tally_product(tally, stride, axis->size);
    selection->cells = tally_product(tally, selection->cells, indices);
    /* The layout must not be built with a size or a place that overflows. */
    tally_product(tally, selection->cells, old->size);
    tally_sum(tally, selection->stride, old->true_lb);
    tally_sum(tally, selection->stride, old->true_lb + old->true_extent);
    tally_sum(tally, selection->stride, stride < 0 ? -old->true_extent : old->true_extent);
    if (tally->overflow) return;
    selection->layout = axis->blocks ? cyclic_layout(axis, selection->layout, stride)
                                     : layout_repeat(selection->layout, axis->rest, stride);
    if (indices == 0) return;
    int64_t reach = axis->rest ? axis->blocks * axis->period + axis->rest
                               : (axis->blocks - 1) * axis->period + axis->length;
    selection->first += axis->first * stride;
    selection->last += (axis->first + reach - 1) * stride;
}

static ALWAYS_INLINE int selection_finish(const struct array_selection *selection, struct tally *tally,
                                          const struct derivation *derivation, struct type **result) {
    int64_t first = selection->first, last = selection->last;
    tally_add(tally, derivation->old, selection->cells,
              (struct span){min64(first, last), max64(first, last)});
    tally_mark(tally, 0, selection->stride);
    int error = tally_finish(tally);
    if (!error) return type_derive(derivation, tally, layout_shift(selection->layout, first), result);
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
    struct tally tally = {0};
    struct array_selection selection = {old->extent, 1, .layout = layout_share(old->layout)};
    for (int i = 0; i < dimensions; i++) {
        int d = order == MPI_ORDER_C ? dimensions - 1 - i : i;
        int64_t size = integer_at(sizes, d), subsize = integer_at(subsizes, d), start = integer_at(starts, d);
        if ((size | subsize | start) < 0 || start > size - subsize) {
            layout_release(selection.layout);
            return fail(MPI_ERR_ARG,
                        "in dimension %d, a subarray of size %" PRId64 " starting at %" PRId64
                        " does not lie within an array of size %" PRId64,
                        d, subsize, start, size);
        }
        selection_add(&selection, &tally, old, &(struct axis){size, start, .rest = subsize});
    }
    struct derivation derivation = {MPI_COMBINER_SUBARRAY, large, dimensions, 2 + 3 * (int64_t)dimensions,
                                    .old = old};
    TRY(selection_finish(&selection, &tally, &derivation, result));
    int64_t *next = (*result)->contents.numbers;
    *next++ = dimensions;
    next = contents_keep(next, sizes, dimensions);
    next = contents_keep(next, subsizes, dimensions);
    *contents_keep(next, starts, dimensions) = order;
    return MPI_SUCCESS;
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
    struct tally tally = {0};
    struct array_selection selection = {old->extent, 1, .layout = layout_share(old->layout)};
    /* The grid of processes is in C's order, whatever the array's. `spacing` is between its ranks along d. */
    int spacing = c_order ? 1 : distribution->processes;
    for (int i = 0; i < dimensions; i++) {
        int d = c_order ? dimensions - 1 - i : i, processes = distribution->grid[d];
        if (!c_order) spacing /= processes;
        struct axis axis = dealt_axis(distribution, d, distribution->rank / spacing % processes);
        if (c_order) spacing *= processes;
        selection_add(&selection, &tally, old, &axis);
    }
    struct derivation derivation = {MPI_COMBINER_DARRAY, large, dimensions, 4 + 4 * (int64_t)dimensions,
                                    .old = old};
    TRY(selection_finish(&selection, &tally, &derivation, result));
    int64_t *next = (*result)->contents.numbers;
    *next++ = distribution->processes;
    *next++ = distribution->rank;
    *next++ = dimensions;
    next = contents_keep(next, distribution->sizes, dimensions);
    const int *arrays[] = {distribution->methods, distribution->blocks, distribution->grid};
    for (size_t i = 0; i < LENGTH(arrays); i++)
        next = contents_keep(next, (struct integers){arrays[i], sizeof(int)}, dimensions);
    *next = distribution->order;
    return MPI_SUCCESS;
}

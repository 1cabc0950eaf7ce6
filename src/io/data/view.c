#include "io/data/view.h"

#include <inttypes.h>

/* The order of a layout's runs, and where the last of them is from its first byte. */
struct course {
    enum run_order order;
    struct run last;
};

static struct course course_of(struct layout layout) {
    const struct node *node = layout.node;
    if (!node) return (struct course){RUNS_ASCEND, {0, layout.size}};
    struct course all = {RUNS_ASCEND, {0, 0}}, inner = all;
    for (int64_t i = 0; i < node->count; i++) {
        /* Each step of a strided node is like the first. */
        if (i == 2 && node->kind == NODE_STRIDED) i = node->count - 1;
        struct layout part = node_part(node, i);
        if (i == 0 || node->kind == NODE_LIST) inner = course_of(part);
        enum run_order step = part.offset < all.last.offset                    ? RUNS_STEP_BACK
                              : part.offset < all.last.offset + all.last.bytes ? RUNS_OVERLAP
                                                                               : RUNS_ASCEND;
        all.order = (enum run_order)max64(all.order, max64(step, inner.order));
        if (!part.node && part.offset == all.last.offset + all.last.bytes)
            all.last.bytes += part.size;
        else
            all.last = (struct run){part.offset + inner.last.offset, inner.last.bytes};
    }
    return all;
}

/* Counts whole tiles only. */
static int64_t position_limit(const struct type *tile, int64_t displacement) {
    if (tile->size == 0) return 0;
    int64_t room = INT64_MAX - displacement - (tile->true_lb + tile->true_extent),
            tiles = INT64_MAX / tile->size;
    if (room < 0) return 0;
    return tile->size * (tile->extent > 0 ? min64(tiles - 1, room / tile->extent) + 1 : tiles);
}

static int check_tile(const struct view *view) {
    const struct type *tile = view->tile;
    if (tile->size == 0) return MPI_SUCCESS;
    if (view->etype_size == 0 || tile->size % view->etype_size != 0)
        return fail(MPI_ERR_TYPE,
                    "filetype %s has %" PRId64
                    " bytes in the file, but must be made of whole etypes, and %s has "
                    "%" PRId64,
                    type_label(view->filetype), tile->size, type_label(view->etype), view->etype_size);
    if (tile->true_lb < 0 || tile->extent < 0)
        return fail(MPI_ERR_IO, "filetype %s has a negative %s, but a view cannot reach backwards",
                    type_label(view->filetype), tile->true_lb < 0 ? "displacement" : "extent");
    return MPI_SUCCESS;
}

static int lay_out(struct view *view) {
    struct type *etype;
    TRY(representation_lay_out(view->representation, view->etype, &etype));
    view->etype_size = etype->size;
    object_release(etype);
    TRY(representation_lay_out(view->representation, view->filetype, &view->tile));
    TRY(check_tile(view));
    const struct type *tile = view->tile;
    view->etype_size = max64(view->etype_size, 1);
    view->limit = position_limit(tile, view->displacement);
    view->order = course_of(tile->layout).order;
    return MPI_SUCCESS;
}

int view_create(struct view *view, int64_t displacement, struct type *etype, struct type *filetype,
                const struct representation *representation) {
    *view = (struct view){displacement, object_retain(etype), object_retain(filetype),
                          .representation = representation};
    int error = lay_out(view);
    if (error) view_release(view);
    return error;
}

struct view view_share(const struct view *view) {
    object_retain(view->etype);
    object_retain(view->filetype);
    object_retain(view->tile);
    return *view;
}

void view_release(struct view *view) {
    object_release(view->etype);
    object_release(view->filetype);
    object_release(view->tile);
    *view = (struct view){0};
}

int view_locate(const struct view *view, int64_t etypes, int64_t bytes, int64_t *position) {
    if (etypes < 0) return fail(MPI_ERR_ARG, "offset is %" PRId64 ", but must not be negative", etypes);
    bool overflows = __builtin_mul_overflow(etypes, view->etype_size, position);
    if (!overflows && (bytes == 0 || *position <= view->limit - bytes)) return MPI_SUCCESS;
    if (view->tile->size == 0)
        return fail(MPI_ERR_ARG, "the view's filetype %s is empty, so there is no place for data in it",
                    type_label(view->filetype));
    return fail(MPI_ERR_ARG, "%" PRId64 " bytes at offset %" PRId64 " of the view would lie beyond byte 2^63",
                bytes, etypes);
}

bool view_ascends(const struct view *view, int64_t position, int64_t bytes) {
    const struct type *tile = view->tile;
    if (bytes == 0) return true;
    bool in_one_tile = position / tile->size == (position + bytes - 1) / tile->size;
    return view->order == RUNS_ASCEND && (in_one_tile || tile->extent >= tile->true_extent);
}

int view_runs(const struct view *view, int64_t position, int64_t bytes, struct run *runs, int room) {
    int count = buffer_runs(HOST_BUFFER(NULL, view->limit / view->tile->size, view->tile), position, bytes,
                            runs, room);
    for (int i = 0; i < count; i++) runs[i].offset += view->displacement;
    return count;
}

int64_t view_offset(const struct view *view, int64_t position) {
    struct run run = {0};
    view_runs(view, position, 1, &run, 1);
    return run.offset;
}

int64_t view_etypes_before(const struct view *view, int64_t offset) {
    int64_t low = 0, high = view->limit / view->etype_size;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (view_offset(view, middle * view->etype_size) < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int64_t view_run_count(const struct view *view, int64_t bytes) {
    const struct type *tile = view->tile;
    if (bytes == 0 || !buffer_layout(HOST_BUFFER(NULL, 1, view->tile)).node) return bytes > 0;
    return (bytes - 1) / (tile->size / layout_run_count(tile->layout)) + 1;
}

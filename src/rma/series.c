#include "rma/series.h"

#include "base/bytes.h"
#include "transport/piece.h"

/* ---- Listing ---- */

struct listing {
    struct series *list;
    int count, room;
    int64_t bytes;
};

static bool series_extend(struct series *series, int64_t offset, int64_t bytes) {
    if (bytes != series->bytes) return false;
    if (series->count == 1) series->stride = offset - series->offset;
    if (offset != series->offset + series->count * series->stride) return false;
    series->count++;
    return true;
}

/* These three return false once the list is full. */
static bool list_one(struct listing *listing, int64_t offset, int64_t bytes, int64_t count, int64_t stride) {
    if (count > 1 || listing->count == 0 ||
        !series_extend(&listing->list[listing->count - 1], offset, bytes)) {
        if (listing->count == listing->room) return false;
        listing->list[listing->count++] = (struct series){offset, stride, (int32_t)bytes, (int32_t)count};
    }
    listing->bytes += count * bytes;
    return true;
}

static NOINLINE bool list_by_run(struct listing *listing, struct layout layout, int64_t offset,
                                 int64_t bytes) {
    struct run runs[64];
    for (int64_t end = offset + bytes; offset < end;) {
        struct run_list found = {runs, 0, LENGTH(runs)};
        layout_list_runs(layout, offset, end - offset, &found);
        for (int i = 0; i < found.count; offset += runs[i++].bytes)
            if (!list_one(listing, runs[i].offset, runs[i].bytes, 1, 0)) return false;
    }
    return true;
}

static bool list_layout(struct listing *listing, struct layout layout, int64_t offset, int64_t bytes) {
    const struct node *node = layout.node;
    if (!node) return list_one(listing, layout.offset + offset, bytes, 1, 0);
    if (node->kind != NODE_STRIDED) return list_by_run(listing, layout, offset, bytes);
    for (int64_t size = node->body.size, taken; bytes > 0; offset += taken, bytes -= taken) {
        struct layout part = layout_shift(node_part(node, offset / size), layout.offset);
        int64_t within = offset % size, whole = part.node || within ? 0 : bytes / size;
        taken = whole ? whole * size : min64(bytes, size - within);
        if (!(whole ? list_one(listing, part.offset, size, whole, node->stride)
                    : list_layout(listing, part, within, taken)))
            return false;
    }
    return true;
}

int series_list(const struct buffer *there, int64_t offset, int64_t *bytes, struct series *list, int room) {
    struct listing listing = {.list = list, .room = room};
    list_layout(&listing, buffer_layout(there), offset, *bytes);
    *bytes = listing.bytes;
    return listing.count;
}

/* ---- Moving ---- */

static inline void copy_run(char *to, const char *from, int64_t bytes) {
    if (bytes <= FEW_BYTES)
        copy_few(to, from, bytes);
    else
        copy_bytes(to, from, bytes);
}

void series_move(const struct series *list, int count, char *base, char *packed, enum direction direction) {
    for (int i = 0; i < count; i++) {
        struct series series = list[i];
        char *memory = address_add(base, series.offset);
        if (series.count == 1)
            copy_run(direction == PACK ? packed : memory, direction == PACK ? memory : packed, series.bytes);
        else if (direction == PACK)
            copy_strided(packed, series.bytes, memory, series.stride, series.count, series.bytes);
        else
            copy_strided(memory, series.stride, packed, series.bytes, series.count, series.bytes);
        packed += (int64_t)series.bytes * series.count;
    }
}

/* ---- Updating ---- */

void rma_update_apply(const struct update *update) {
    char *memory = update->memory;
    if (update->before) copy_run(update->before, memory, update->bytes);
    if (update->compare && memcmp(memory, update->compare, update->bytes) != 0) return;
    reduce_kernel *kernel = update->op->kernels[update->element->number];
    if (kernel)
        kernel(memory, update->operand, memory, update->bytes / update->element->width);
    else
        copy_run(memory, update->operand, update->bytes);
}

static const struct op *ops[REDUCTION_COUNT + 1];

void rma_reductions_prepare(void) {
    const MPI_Op handles[] = {MPI_SUM,  MPI_PROD, MPI_MIN,  MPI_MAX,    MPI_LAND,   MPI_LOR,    MPI_LXOR,
                              MPI_BAND, MPI_BOR,  MPI_BXOR, MPI_MINLOC, MPI_MAXLOC, MPI_REPLACE};
    if (ops[op_replace->reduction]) return;
    for (size_t i = 0; i < LENGTH(handles); i++) {
        const struct op *op = handle_find(HANDLE_OP, handle_decode_op(handles[i]));
        if (op) ops[op->reduction] = op;
    }
}

const struct op *rma_reduction_op(unsigned number) { return number < LENGTH(ops) ? ops[number] : NULL; }

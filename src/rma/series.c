#include "rma/series.h"

#include "base/bytes.h"
#include "memory/cuda/copy.h"
#include "memory/cuda/driver.h"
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

atomic_bool rma_has_gpu_memory;

static inline void copy_run(char *to, const char *from, int64_t bytes) {
    if (bytes <= FEW_BYTES)
        copy_few(to, from, bytes);
    else
        copy_bytes(to, from, bytes);
}

/* In a dynamic window, any run may lie in an attachment of its own. */
static NOINLINE bool series_touch_gpu(const struct series *list, int count, const char *base) {
    enum { SMALLEST_PAGE = 4 * KIB };
    uintptr_t host_page = UINTPTR_MAX;
    for (const struct series *series = list; series < list + count; series++) {
        for (int64_t i = 0; i < series->count; i++) {
            const char *run = address_add(base, series->offset + i * series->stride);
            if ((uintptr_t)run / SMALLEST_PAGE != host_page && memory_is_on_gpu(run)) return true;
            host_page = (uintptr_t)run / SMALLEST_PAGE;
        }
    }
    return false;
}

static NOINLINE int series_move_on_gpu(const struct series *list, int count, char *base, char *packed,
                                       enum direction direction) {
    int64_t bytes = 0;
    for (int i = 0; i < count; i++) bytes += (int64_t)list[i].bytes * list[i].count;
    gpu_copy_begin(packed, bytes, direction == PACK ? FROM_GPU : TO_GPU);
    for (const struct series *series = list; series < list + count; series++)
        for (int64_t i = 0; i < series->count; i++)
            gpu_copy_add(address_add(base, series->offset + i * series->stride), series->bytes);
    return gpu_copy_end().result;
}

int series_move(const struct series *list, int count, char *base, char *packed, enum direction direction) {
    if (unlikely(rma_has_gpu_memory) && series_touch_gpu(list, count, base))
        return series_move_on_gpu(list, count, base, packed, direction);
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
    return 0;
}

/* ---- Updating ---- */

static inline void update_on_host(const struct update *update, char *memory) {
    if (update->before) copy_run(update->before, memory, update->bytes);
    if (update->compare && memcmp(memory, update->compare, update->bytes) != 0) return;
    reduce_kernel *kernel = update->op->kernels[update->element->number];
    if (kernel)
        kernel(memory, update->operand, memory, update->bytes / update->element->width);
    else
        copy_run(memory, update->operand, update->bytes);
}

/* The origin holds the accumulate lock, so nothing comes between the reading and the writing. */
static NOINLINE int update_on_gpu(const struct update *update) {
    const struct series whole = {.bytes = (int32_t)update->bytes, .count = 1};
    char *copy = malloc(update->bytes);
    if (!copy) return CUDA_ERROR_OUT_OF_MEMORY;
    int result = series_move_on_gpu(&whole, 1, update->memory, copy, PACK);
    update_on_host(update, copy);
    if (!result) result = series_move_on_gpu(&whole, 1, update->memory, copy, UNPACK);
    free(copy);
    return result;
}

int rma_update_apply(const struct update *update) {
    if (unlikely(rma_has_gpu_memory) && memory_is_on_gpu(update->memory)) return update_on_gpu(update);
    update_on_host(update, update->memory);
    return 0;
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

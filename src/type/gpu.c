#include "type/gpu.h"

#include <sys/mman.h>

#include "memory/cuda/copy.h"

/* ---- Detecting ----
 *
 * With MPI_BOTTOM, the parts of a datatype may lie anywhere, and each is looked at. With another base the
 * standard wants them in one array or structure, but programs also take differences between the addresses of
 * a few separate ones. So short lists are looked through as well, and of long ones only the ends. */

enum { SMALLEST_PAGE = 4 * KIB, SHORT_LIST = 64, SHORT_LOOP = 4 };

struct gpu_search {
    bool is_from_bottom;
    uintptr_t host_page; /* the last that was asked about */
};

static bool finds_gpu(struct gpu_search *search, const void *base, struct layout layout) {
    const char *start = address_add(base, layout.offset);
    uintptr_t page = (uintptr_t)start / SMALLEST_PAGE;
    const struct node *node = layout.node;
    if (page != search->host_page && cuda_owns(start)) return true;
    search->host_page = page;
    if (!node) return false;
    bool takes_all = node->kind == NODE_STRIDED ? node->count <= SHORT_LOOP
                                                : node->count <= SHORT_LIST || search->is_from_bottom;
    for (int64_t i = 0; i < node->count; i += takes_all ? 1 : node->count - 1)
        if (finds_gpu(search, start, node_part(node, i))) return true;
    return false;
}

/* The blocks of MPI_Alltoallw may have small displacements from MPI_BOTTOM. */
bool gpu_holds_item(const void *base, const struct type *type) {
    if (type->true_extent <= SMALLEST_PAGE) return cuda_owns(address_add(base, type->true_lb));
    return finds_gpu(&(struct gpu_search){(uintptr_t)base < SMALLEST_PAGE, UINTPTR_MAX}, base, type->layout);
}

/* ---- Moving ---- */

void gpu_move(const struct buffer *buffer, int64_t offset, int64_t bytes, char *packed,
              enum direction direction) {
    struct run runs[256];
    gpu_copy_begin(packed, bytes, direction == PACK ? FROM_GPU : TO_GPU);
    for (int64_t end = offset + bytes; offset < end;) {
        int count = buffer_runs(buffer, offset, end - offset, runs, LENGTH(runs));
        for (int i = 0; i < count; offset += runs[i++].bytes)
            gpu_copy_add(address_add(buffer->base, runs[i].offset), runs[i].bytes);
    }
    struct memory_failure failure = gpu_copy_end();
    if (failure.result) memory_log_failure(buffer->base, failure);
}

bool gpu_copy_buffer(const struct buffer *to, const struct buffer *from, int64_t bytes) {
    enum { PIECE = 4 * MIB };
    char *packed = malloc(min64(bytes, PIECE));
    if (!packed) return false;
    for (int64_t offset = 0; offset < bytes; offset += PIECE) {
        buffer_pack(from, offset, min64(PIECE, bytes - offset), packed);
        buffer_unpack(to, offset, min64(PIECE, bytes - offset), packed);
    }
    free(packed);
    return true;
}

/* ---- Images ---- */

/* A sparse datatype may span more addresses than there is memory, so none is reserved. There is a margin,
 * since the program may assign structures together with their padding. */
int host_image_create(struct host_image *image, const struct buffer *original, int64_t offset,
                      int64_t bytes) {
    struct type *type = original->type;
    int64_t first = offset / type->size * type->extent,
            last = (offset + bytes - 1) / type->size * type->extent;
    int64_t low = (type->true_lb + min64(first, last) - CACHE_LINE) & -(int64_t)CACHE_LINE;
    int64_t high = type->true_lb + type->true_extent + max64(first, last) + CACHE_LINE;
    int64_t packed_room = round_up(bytes, CACHE_LINE);
    size_t size = packed_room + high - low;
    char *mapping =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED) return fail_no_memory("a copy of GPU data for the program's function");
    struct buffer laid_out = {address_add(mapping, packed_room - low), original->count, type, NULL};
    *image = (struct host_image){laid_out, original, offset, bytes, mapping, size};
    return MPI_SUCCESS;
}

void host_image_load(const struct host_image *image) {
    buffer_pack(image->original, image->offset, image->bytes, image->mapping);
    buffer_unpack(&image->buffer, image->offset, image->bytes, image->mapping);
}

void host_image_store(const struct host_image *image) {
    buffer_pack(&image->buffer, image->offset, image->bytes, image->mapping);
    buffer_unpack(image->original, image->offset, image->bytes, image->mapping);
}

void host_image_destroy(struct host_image *image) {
    if (image->mapping) munmap(image->mapping, image->mapped_bytes);
}

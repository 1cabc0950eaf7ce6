/* Buffers that have a part in GPU memory. A failure of the driver is logged with the buffer's base; see
 * memory/failure.h. */
#pragma once

#include "type/type.h"

/* Each piece costs a round trip to the GPU, so the largest are best. */
enum { GPU_GRAIN = 64 * KIB };

static inline bool buffer_is_on_gpu(const struct buffer *buffer) {
    return unlikely(buffer->kind == &gpu_memory);
}

/* Whether any part of an item at `base` is. Needs the driver. */
bool gpu_holds_item(const void *base, const struct type *type);

void gpu_move(const struct buffer *buffer, int64_t offset, int64_t bytes, char *packed,
              enum direction direction);

/* As buffer_copy. Returns false, having done nothing, if memory has run out. */
bool gpu_copy_buffer(const struct buffer *to, const struct buffer *from, int64_t bytes);

/* Host memory that is laid out as a buffer is, for a function of the program's that expects to touch the
 * data. Only the packed bytes [offset, offset + bytes) have memory behind them. */
struct host_image {
    struct buffer buffer;
    const struct buffer *original;
    int64_t offset, bytes;
    char *mapping; /* begins with room for the packed bytes */
    size_t mapped_bytes;
};

int host_image_create(struct host_image *image, const struct buffer *original, int64_t offset, int64_t bytes);
void host_image_load(const struct host_image *image);
void host_image_store(const struct host_image *image);

/* Also takes one that is all zero. */
void host_image_destroy(struct host_image *image);

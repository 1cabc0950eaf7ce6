/* The stand-in's streams and copies. Every asynchronous copy is kept as a 3-D one until its stream is waited
 * for. */
#include "gpu/helpers/stand_in.h"

enum { MOST_STREAMS = 64, LAST_DEFAULT_STREAM = 2 };

struct queued_copy {
    struct queued_copy *next;
    struct cuda_copy_3d copy;
};

struct CUstream_st {
    cuda_context context; /* NULL while it is free */
    struct queued_copy *first, *last;
};

/* The first serves as all the default streams, of every context. */
static struct CUstream_st streams[MOST_STREAMS];

static cuda_stream stream_of(cuda_stream handle) {
    if ((uintptr_t)handle <= LAST_DEFAULT_STREAM) {
        stand_in.default_stream_calls++;
        return streams;
    }
    if (!handle->context) undefined("a stream is used after it was destroyed");
    if (handle->context != current_context()) undefined("a stream is used in another context than its own");
    return handle;
}

/* ---- Making copies ---- */

/* Also gives how many bytes follow in the same piece of memory. */
static char *bytes_at(cuda_address address, size_t *bytes) {
    const struct allocation *at = allocation_at(address);
    if (!at) return (char *)address;
    if (*bytes > at->start + at->bytes - address) *bytes = at->start + at->bytes - address;
    return at->data + (address - at->start);
}

static void copy_row(cuda_address to, cuda_address from, size_t bytes) {
    for (size_t done = 0, part; (part = bytes - done); done += part) {
        const char *source = bytes_at(from + done, &part);
        char *target = bytes_at(to + done, &part);
        memcpy(target, source, part);
    }
}

static cuda_address row_of(const struct cuda_side_3d *side, size_t row, size_t plane) {
    cuda_address start = side->memory_type == CU_MEMORYTYPE_HOST ? (uintptr_t)side->host : side->device;
    return start + ((side->z + plane) * side->rows_per_plane + side->y + row) * side->pitch + side->x;
}

static int drain(cuda_stream stream) {
    for (struct queued_copy *queued; (queued = stream->first); free(queued)) {
        const struct cuda_copy_3d *copy = &queued->copy;
        for (size_t plane = 0; plane < copy->planes; plane++)
            for (size_t row = 0; row < copy->rows; row++)
                copy_row(row_of(&copy->to, row, plane), row_of(&copy->from, row, plane), copy->width);
        stream->first = queued->next;
    }
    return CUDA_SUCCESS;
}

/* ---- Starting copies ---- */

static bool side_is_sound(const struct cuda_side_3d *side, const struct cuda_copy_3d *copy, bool is_pitched) {
    if (side->level_of_detail || side->reserved) return false;
    if (is_pitched && (side->pitch < copy->width + side->x || side->pitch > MOST_PITCH)) return false;
    if (copy->planes > 1 && side->rows_per_plane < copy->rows + side->y) return false;
    cuda_address start = row_of(side, 0, 0),
                 end = row_of(side, copy->rows - 1, copy->planes - 1) + copy->width;
    const struct allocation *at = allocation_at(start);
    if (side->memory_type == CU_MEMORYTYPE_HOST) {
        stand_in.pageable_copies += !at;
        return !at || (at->sort == PINNED && range_is_allocated(start, end - start));
    }
    return side->memory_type == CU_MEMORYTYPE_DEVICE && at && at->device == current_context()->device &&
           range_is_allocated(start, end - start);
}

static int enqueue(struct cuda_copy_3d copy, bool is_pitched, cuda_stream handle) {
    cuda_stream stream = stream_of(handle);
    if (copy.width == 0 || copy.rows == 0 || copy.planes == 0) return CUDA_SUCCESS;
    REFUSE_UNLESS(side_is_sound(&copy.from, &copy, is_pitched) && side_is_sound(&copy.to, &copy, is_pitched));
    struct queued_copy *queued = malloc(sizeof *queued);
    if (!queued) return CUDA_ERROR_OUT_OF_MEMORY;
    *queued = (struct queued_copy){NULL, copy};
    *(stream->first ? &stream->last->next : &stream->first) = queued;
    stream->last = queued;
    stand_in.copies++;
    for (size_t plane = 0; copy.to.memory_type == CU_MEMORYTYPE_HOST && plane < copy.planes; plane++)
        for (size_t row = 0; row < copy.rows; row++)
            memset((void *)row_of(&copy.to, row, plane), 0xdb, copy.width);
    return CUDA_SUCCESS;
}

#define ON_HOST(address)                                                                                     \
    { .memory_type = CU_MEMORYTYPE_HOST, .host = (void *)(address) }
#define ON_DEVICE(address)                                                                                   \
    { .memory_type = CU_MEMORYTYPE_DEVICE, .device = (address) }

int cuMemcpyHtoDAsync(cuda_address to, const void *from, size_t bytes, cuda_stream stream) {
    ENTER(true);
    return enqueue((struct cuda_copy_3d){ON_HOST(from), ON_DEVICE(to), bytes, 1, 1}, false, stream);
}

int cuMemcpyDtoHAsync(void *to, cuda_address from, size_t bytes, cuda_stream stream) {
    ENTER(true);
    return enqueue((struct cuda_copy_3d){ON_DEVICE(from), ON_HOST(to), bytes, 1, 1}, false, stream);
}

static struct cuda_side_3d deepen(struct cuda_side_2d side) {
    return (struct cuda_side_3d){side.x,
                                 side.y,
                                 .memory_type = side.memory_type,
                                 .host = side.host,
                                 .device = side.device,
                                 .pitch = side.pitch};
}

int cuMemcpy2DAsync(const struct cuda_copy_2d *copy, cuda_stream stream) {
    ENTER(true);
    return enqueue((struct cuda_copy_3d){deepen(copy->from), deepen(copy->to), copy->width, copy->rows, 1},
                   true, stream);
}

int cuMemcpy3DAsync(const struct cuda_copy_3d *copy, cuda_stream stream) {
    ENTER(true);
    return enqueue(*copy, true, stream);
}

/* It does not wait for the copies of any stream, and so shows what is really in memory. */
int cuMemcpy(cuda_address to, cuda_address from, size_t bytes) {
    ENTER(true);
    REFUSE_UNLESS(!allocation_at(to) || range_is_allocated(to, bytes));
    REFUSE_UNLESS(!allocation_at(from) || range_is_allocated(from, bytes));
    copy_row(to, from, bytes);
    return CUDA_SUCCESS;
}

/* ---- Streams ---- */

int cuStreamCreate(cuda_stream *created, unsigned flags) {
    ENTER(true);
    REFUSE_UNLESS(flags <= CU_STREAM_NON_BLOCKING);
    for (cuda_stream stream = streams + 1; stream < streams + MOST_STREAMS; stream++) {
        if (stream->context) continue;
        stream->context = current_context();
        stand_in.streams++;
        *created = stream;
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

static int destroy(cuda_stream stream) {
    stream->context = NULL;
    stand_in.streams--;
    return drain(stream);
}

int cuStreamDestroy(cuda_stream stream) {
    ENTER(true);
    return destroy(stream_of(stream));
}

void streams_destroy(cuda_context context) {
    for (cuda_stream stream = streams + 1; stream < streams + MOST_STREAMS; stream++)
        if (stream->context == context) destroy(stream);
}

/* A wait that fails leaves nothing to be copied later. */
int cuStreamSynchronize(cuda_stream handle) {
    __attribute__((cleanup(leave))) const int refusal = enter(__func__, true);
    if (refusal && refusal != stand_in.failure) return refusal;
    cuda_stream stream = stream_of(handle);
    for (struct queued_copy *queued = stream->first; refusal && queued; queued = queued->next)
        queued->copy.planes = 0;
    drain(stream);
    return refusal;
}

int cuStreamQuery(cuda_stream stream) {
    ENTER(true);
    return stream_of(stream)->first ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

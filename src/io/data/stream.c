#include "io/data/stream.h"

#include <inttypes.h>

enum { CHUNK_BYTES = 256 * KIB };

static bool converts(const struct file_stream *stream) {
    return stream->representation->form != AS_IN_MEMORY;
}
static bool is_own_chunk(const struct file_stream *stream) {
    return !converts(stream) && buffer_is_contiguous_host(&stream->data);
}

/* Whether the grains are the scalars of a derived type, which have to be packed before they are converted. */
static bool packs_first(const struct file_stream *stream) {
    return stream->representation->form == AS_EXTERNAL32 && stream->grain != stream->data.type;
}

static int choose_grain(struct file_stream *stream) {
    const struct representation *representation = stream->representation;
    struct type *type = stream->data.type;
    if (representation->form == AS_EXTERNAL32) {
        stream->grain = type->unit->basic && buffer_is_contiguous_host(HOST_BUFFER(NULL, 1, type->unit))
                            ? type->unit
                            : type;
        stream->grain_bytes = stream->grain->external_size;
        return MPI_SUCCESS;
    }
    struct measure measure = {.room = INT64_MAX};
    TRY(representation_measure(representation, type->unit, 1, &measure));
    stream->grain = type->unit;
    stream->grain_bytes = INT64_MAX - measure.room;
    if (representation->convert[stream->direction]) return MPI_SUCCESS;
    if (stream->grain_bytes != type->unit->size)
        return fail(MPI_ERR_CONVERSION,
                    "\"%s\" has no conversion function, but gives %s another size than it has",
                    representation->name, type_label(type->unit));
    stream->representation = &representation_native;
    return MPI_SUCCESS;
}

int file_stream_open(struct file_stream *stream, const struct buffer *data,
                     const struct representation *representation, enum transfer_direction direction) {
    int64_t packed = buffer_bytes(data);
    *stream =
        (struct file_stream){*data, packed ? representation : &representation_native, direction, .bytes = 0};
    object_retain(data->type);
    if (converts(stream)) TRY(choose_grain(stream));
    if (!converts(stream)) {
        stream->grain = type_byte;
        stream->grain_bytes = 1;
    }
    int64_t grains = packed / stream->grain->size;
    if (__builtin_mul_overflow(grains, stream->grain_bytes, &stream->bytes))
        return fail(MPI_ERR_COUNT, "%" PRId64 " x %s would be more than 2^63 bytes in \"%s\"", data->count,
                    type_label(data->type), representation->name);
    if (is_own_chunk(stream) || packed == 0) return MPI_SUCCESS;
    grains = min64(grains, max64(CHUNK_BYTES / stream->grain_bytes, 1));
    stream->room = grains * stream->grain_bytes;
    /* Zeroed, so that a conversion function which skips padding puts no stray memory into the file. */
    int64_t bytes =
        round_up(stream->room, CACHE_LINE) + (packs_first(stream) ? grains * stream->grain->size : 0);
    stream->chunk = representation->form == AS_REGISTERED ? calloc(bytes, 1) : malloc(bytes);
    return stream->chunk ? MPI_SUCCESS : fail_no_memory("a file's data");
}

void file_stream_close(struct file_stream *stream) {
    object_release(stream->data.type);
    free(stream->chunk);
}

/* The packed bytes of the whole grains among so many of the stream's. */
static int64_t packed_in(const struct file_stream *stream, int64_t bytes) {
    return bytes / stream->grain_bytes * stream->grain->size;
}

/* The chunk's grains as an array in memory. */
static struct buffer external32_source(const struct file_stream *stream) {
    int64_t first = stream->start / stream->grain_bytes;
    char *base = packs_first(stream) ? stream->chunk + round_up(stream->room, CACHE_LINE)
                                     : address_add(stream->data.base, first * stream->grain->extent);
    return (struct buffer){base, stream->end / stream->grain_bytes - first, stream->grain,
                           packs_first(stream) ? NULL : stream->data.kind};
}

/* Has the program's function convert the whole elements among the chunk's first `bytes`. Sets `packed` to
 * their size in memory. */
static int convert_registered(const struct file_stream *stream, int64_t bytes, int64_t *packed) {
    int64_t each = stream->grain->elements;
    struct measure part = {.room = bytes % stream->grain_bytes};
    if (part.room > 0) TRY(representation_measure(stream->representation, stream->grain, 1, &part));
    int64_t count = bytes / stream->grain_bytes * each + part.elements;
    if (count > 0)
        TRY(representation_convert(stream->representation, stream->direction, &stream->data,
                                   stream->start / stream->grain_bytes * each, count, stream->chunk));
    *packed = type_bytes_of(stream->grain, count);
    return MPI_SUCCESS;
}

static int fill_chunk(struct file_stream *stream) {
    int64_t bytes = stream->end - stream->start, from = packed_in(stream, stream->start),
            packed = packed_in(stream, bytes);
    if (stream->representation->form == AS_REGISTERED) return convert_registered(stream, bytes, &packed);
    if (!converts(stream)) {
        buffer_pack(&stream->data, from, packed, stream->chunk);
        return MPI_SUCCESS;
    }
    struct buffer source = external32_source(stream);
    if (packs_first(stream)) buffer_pack(&stream->data, from, packed, source.base);
    return buffer_pack_external(&source, stream->chunk);
}

/* The end of the file may have left the chunk partly filled. */
static int empty_chunk(struct file_stream *stream) {
    int64_t bytes = stream->passed - stream->start, packed = bytes;
    if (bytes == 0) return MPI_SUCCESS;
    if (stream->representation->form == AS_REGISTERED) {
        TRY(convert_registered(stream, bytes, &packed));
    } else if (converts(stream)) {
        struct buffer target = external32_source(stream);
        TRY(buffer_unpack_external(&target, stream->chunk, bytes, &packed));
        if (packs_first(stream)) buffer_unpack(&stream->data, stream->delivered, packed, target.base);
    } else {
        buffer_unpack(&stream->data, stream->delivered, packed, stream->chunk);
    }
    stream->delivered += packed;
    stream->start = stream->passed;
    return MPI_SUCCESS;
}

/* Data that a GPU has failed to give must not reach the file. */
static int move_chunk(struct file_stream *stream) {
    struct memory_use use = stream->data.kind ? memory_use_any() : (struct memory_use){0};
    TRY(stream->direction == FILE_READ ? empty_chunk(stream) : fill_chunk(stream));
    return memory_use_check(&use);
}

int file_stream_next(struct file_stream *stream, char **memory, int64_t *bytes) {
    if (is_own_chunk(stream)) {
        *memory = buffer_start(&stream->data) + stream->passed;
        *bytes = stream->bytes - stream->passed;
        return MPI_SUCCESS;
    }
    if (stream->passed == stream->end) {
        if (stream->direction == FILE_READ) TRY(move_chunk(stream));
        stream->start = stream->passed;
        stream->end = stream->start + min64(stream->room, stream->bytes - stream->start);
        if (stream->direction == FILE_WRITE) TRY(move_chunk(stream));
    }
    *memory = stream->chunk + (stream->passed - stream->start);
    *bytes = stream->end - stream->passed;
    return MPI_SUCCESS;
}

int file_stream_finish(struct file_stream *stream, int64_t *packed) {
    bool through_chunk = stream->direction == FILE_READ && !is_own_chunk(stream);
    int error = through_chunk ? move_chunk(stream) : MPI_SUCCESS;
    *packed = through_chunk ? stream->delivered : packed_in(stream, stream->passed);
    return error;
}

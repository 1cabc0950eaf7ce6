/* A stream is the program's data as it is in a file: packed, and converted to the representation. It is
 * staged a chunk at a time: a write takes its bytes from the chunk, and a read puts them there. Data that
 * needs neither packing nor converting is used where it lies. */
#pragma once

#include "io/data/representation.h"

struct file_stream {
    struct buffer data; /* holds a reference to the type */
    const struct representation *representation;
    enum transfer_direction direction;
    int64_t bytes, passed; /* in the file's representation */
    int64_t delivered;     /* the packed bytes that a read has given to the program */

    /* The chunk holds whole grains, which are bytes if nothing is converted. */
    struct type *grain;
    int64_t grain_bytes; /* in the file */
    char *chunk;         /* the bytes [start, end) */
    int64_t start, end, room;
};

/* Needs file_stream_close, whether or not it fails. */
int file_stream_open(struct file_stream *stream, const struct buffer *data,
                     const struct representation *representation, enum transfer_direction direction);
void file_stream_close(struct file_stream *stream);

/* Where the next bytes are, and how many are there. Add those that have been moved to `passed`. */
int file_stream_next(struct file_stream *stream, char **memory, int64_t *bytes);

/* Ends the transfer, and says how many of the data's packed bytes have been moved. */
int file_stream_finish(struct file_stream *stream, int64_t *packed);

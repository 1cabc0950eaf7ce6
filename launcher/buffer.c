#include "launcher/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

void *allocated(void *memory) {
    if (memory) return memory;
    say("mpiexec ran out of memory");
    _exit(EXIT_FAILURE);
}

char *text_format(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return allocated(length < 0 ? NULL : text);
}

/* Returns the place after the last byte, where `length` more will fit. */
static char *buffer_reserve(struct byte_queue *buffer, size_t length) {
    size_t dropped = buffer->memory ? (size_t)(buffer->bytes - buffer->memory) : 0;
    if (!buffer->memory || dropped + buffer->length + length > buffer->room) {
        /* Keeping half of the room free bounds how often a byte is moved. */
        if (dropped) memmove(buffer->memory, buffer->bytes, buffer->length);
        if (2 * buffer->length + length >= buffer->room) {
            buffer->room = 2 * (buffer->length + length) + 1;
            buffer->memory = allocated(realloc(buffer->memory, buffer->room));
        }
        buffer->bytes = buffer->memory;
    }
    return buffer->bytes + buffer->length;
}

void buffer_append(struct byte_queue *buffer, const void *bytes, size_t length) {
    if (length) memcpy(buffer_reserve(buffer, length), bytes, length);
    buffer->length += length;
}

int64_t buffer_read(struct byte_queue *buffer, int fd, size_t most) {
    static char bytes[64 * KIB]; /* so that a buffer grows only by what has come */
    ssize_t length = read(fd, bytes, min64((int64_t)most, sizeof bytes));
    if (length > 0) buffer_append(buffer, bytes, length);
    return length;
}

void buffer_drop(struct byte_queue *buffer, size_t length) {
    if (!length) return;
    buffer->length -= length;
    buffer->bytes = buffer->length ? buffer->bytes + length : buffer->memory;
}

void buffer_free(struct byte_queue *buffer) {
    free(buffer->memory);
    *buffer = (struct byte_queue){0};
}

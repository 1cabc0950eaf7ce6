/* Memory, for a program that can only exit when there is none. */
#pragma once

#include "base/base.h"

/* Returns `memory`, or exits with a message if it is NULL. */
void *allocated(void *memory);
PRINTF_LIKE(1) char *text_format(const char *format, ...);

/* A queue of bytes. All zeros is an empty one. */
struct byte_queue {
    char *bytes; /* the oldest */
    size_t length;
    char *memory;
    size_t room;
};

void buffer_append(struct byte_queue *buffer, const void *bytes, size_t length);

/* Appends up to `most` bytes from a descriptor, and returns as `read` does. */
int64_t buffer_read(struct byte_queue *buffer, int fd, size_t most);

/* The bytes that are dropped stay readable until more are added. */
void buffer_drop(struct byte_queue *buffer, size_t length);
void buffer_free(struct byte_queue *buffer);

/* Moving a range of a buffer's packed bytes into and out of a transport's memory. */
#pragma once

#include "transport/shm/copy.h"
#include "type/type.h"

enum { FEW_BYTES = 32 };

/* For at most FEW_BYTES, where a call of memcpy would cost more than the copy. */
static inline void copy_few(char *to, const char *from, int64_t bytes) {
    if (bytes >= 16) {
        memcpy(to, from, 16);
        memcpy(to + bytes - 16, from + bytes - 16, 16);
    } else if (bytes >= 8) {
        memcpy(to, from, 8);
        memcpy(to + bytes - 8, from + bytes - 8, 8);
    } else if (bytes >= 4) {
        memcpy(to, from, 4);
        memcpy(to + bytes - 4, from + bytes - 4, 4);
    } else if (bytes > 0) {
        to[0] = from[0];
        to[bytes / 2] = from[bytes / 2];
        to[bytes - 1] = from[bytes - 1];
    }
}

static inline void piece_pack(const struct buffer *data, int64_t offset, int64_t bytes, char *packed,
                              enum stores stores) {
    if (likely(buffer_is_contiguous_host(data)))
        copy_shared(packed, buffer_start(data) + offset, bytes, stores);
    else
        buffer_pack(data, offset, bytes, packed);
}

/* `total` is the size of the whole message. */
static inline void piece_unpack(const struct buffer *data, int64_t offset, int64_t bytes, const char *packed,
                                int64_t total) {
    if (unlikely(!buffer_is_contiguous_host(data)))
        buffer_unpack(data, offset, bytes, packed);
    else if (bytes <= FEW_BYTES)
        copy_few(buffer_start(data) + offset, packed, bytes);
    else
        copy_arrived(buffer_start(data) + offset, packed, bytes, total);
}

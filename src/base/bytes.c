#include "base/bytes.h"

void copy_bytes_in_pieces(char *to, const char *from, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += STRING_COPY_LEAST)
        memmove(to + at, from + at, (size_t)min64(STRING_COPY_LEAST, bytes - at));
}

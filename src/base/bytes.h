/* Copying a program's data, which may be of any length and lie anywhere. */
#pragma once

#include "base/base.h"

/* From 2 KiB up to the size of the second-level cache, glibc 2.36 copies with "rep movsb". On AMD's
 * Zen 3 that is ten to thirty times slower if the target lies 1 to 31 bytes further into its page than the
 * source, as it does for two arrays from malloc. Shorter pieces are copied with vectors. */
enum { STRING_COPY_LEAST = 2 * KIB, STRING_COPY_MOST = MIB, ALIASING_PERIOD = 4 * KIB, ALIASING_REACH = 32 };

void copy_bytes_in_pieces(char *to, const char *from, int64_t bytes);

/* Does what memmove does. */
static inline void copy_bytes(void *to, const void *from, int64_t bytes) {
    uintptr_t ahead = (uintptr_t)to - (uintptr_t)from;
    if (unlikely(bytes > STRING_COPY_LEAST && (ahead - 1) % ALIASING_PERIOD < ALIASING_REACH - 1 &&
                 bytes <= STRING_COPY_MOST && ahead >= (uintptr_t)bytes))
        copy_bytes_in_pieces(to, from, bytes);
    else
        memmove(to, from, (size_t)bytes);
}

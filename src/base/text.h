/* Building a report in a fixed space. What does not fit is left out. */
#pragma once

#include <stdarg.h>
#include <stdio.h>

#include "base/base.h"

PRINTF_LIKE(3) static inline void text_append(char *text, size_t room, const char *format, ...) {
    size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + used, room - used, format, arguments);
    va_end(arguments);
}

static inline uint64_t text_hash(const char *text) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; *text; text++) hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    return hash;
}

/* Building, comparing and reading short texts. */
#pragma once

#include <stdarg.h>
#include <stdio.h>

#include "base/base.h"

/* What does not fit is left out. */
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

static inline bool text_starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static inline bool text_is_digits(const char *text) { return *text && !text[strspn(text, "0123456789")]; }

/* The value of a text that is a decimal number from 0 to INT32_MAX, else -1. The text may be NULL. */
static inline int text_number(const char *text) {
    long long number = text && text_is_digits(text) ? strtoll(text, NULL, 10) : -1;
    return number <= INT32_MAX ? (int)number : -1;
}

/* The value of a text that is a number from 0 to MOST_SECONDS, perhaps with a fraction, else -1. */
enum { MOST_SECONDS = 1000000000 };
static inline double text_seconds(const char *text) {
    char *end;
    double seconds = strtod(text, &end);
    return !*end && end > text && seconds >= 0 && seconds <= MOST_SECONDS ? seconds : -1;
}

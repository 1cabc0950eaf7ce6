#include "base/base.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

int64_t clock_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

bool (*say_elsewhere)(const char *text);

void say(const char *format, ...) {
    char text[9 * KIB];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (!say_elsewhere || !say_elsewhere(text)) fprintf(stderr, "weft: %s\n", text);
}

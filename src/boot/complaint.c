#include "boot/complaint.h"

#include <stdarg.h>
#include <stdio.h>

const char *complain(const char *format, ...) {
    static char complaint[KIB];
    char text[sizeof complaint];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return memcpy(complaint, text, strlen(text) + 1);
}

/* Weft's programs find the rest of the installation from their own place, so it can be moved. */
#pragma once

#include <limits.h>

#include "base/base.h"

/* For a program in PREFIX/bin: writes PREFIX, or "" if it cannot be told, and returns it. */
static inline const char *installation_prefix(char prefix[PATH_MAX]) {
    if (!realpath("/proc/self/exe", prefix)) *prefix = '\0';
    for (int level = 0; level < 2 && strchr(prefix, '/'); level++) *strrchr(prefix, '/') = '\0';
    return prefix;
}

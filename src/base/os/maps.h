/* A process's memory mappings, from /proc. It allocates nothing, so a signal handler may use it. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/base.h"

struct mapping {
    uintptr_t start, end;
    uint64_t offset; /* in the file */
    bool is_shared;
    const char *path; /* "" if it has none; lasts until the next is read */
};

struct maps {
    int fd;
    size_t used, held;
    char text[PATH_MAX + 256];
};

/* If they cannot be read, there are none. */
void maps_open(struct maps *maps, pid_t process);
bool maps_next(struct maps *maps, struct mapping *mapping);
void maps_close(struct maps *maps);

/* Opens this process's, finds an address and closes them. */
bool maps_find(struct maps *maps, uintptr_t address, struct mapping *mapping);

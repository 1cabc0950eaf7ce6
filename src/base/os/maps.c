#include "base/os/maps.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

void maps_open(struct maps *maps, pid_t process) {
    snprintf(maps->text, sizeof maps->text, process == getpid() ? "/proc/self/maps" : "/proc/%d/maps",
             process);
    maps->fd = open(maps->text, O_RDONLY | O_CLOEXEC);
    maps->used = maps->held = 0;
}

static char *next_line(struct maps *maps) {
    char *end;
    while (!(end = memchr(maps->text + maps->used, '\n', maps->held - maps->used))) {
        memmove(maps->text, maps->text + maps->used, maps->held -= maps->used);
        maps->used = 0;
        ssize_t more =
            maps->fd < 0 ? 0 : read(maps->fd, maps->text + maps->held, sizeof maps->text - maps->held);
        if (more <= 0) return NULL;
        maps->held += (size_t)more;
    }
    char *line = maps->text + maps->used;
    *end = '\0';
    maps->used = (size_t)(end + 1 - maps->text);
    return line;
}

/* A line is "START-END rwxp OFFSET DEVICE INODE PATH". */
bool maps_next(struct maps *maps, struct mapping *mapping) {
    char *rest = next_line(maps);
    if (!rest) return false;
    mapping->start = strtoull(rest, &rest, 16);
    mapping->end = strtoull(rest + 1, &rest, 16);
    mapping->is_shared = rest[strlen(" rwx")] == 's';
    mapping->offset = strtoull(rest + strlen(" rwxp"), &rest, 16);
    mapping->path = strchrnul(rest, '/');
    return true;
}

void maps_close(struct maps *maps) {
    if (maps->fd >= 0) close(maps->fd);
}

bool maps_find(struct maps *maps, uintptr_t address, struct mapping *mapping) {
    bool is_found = false;
    maps_open(maps, getpid());
    while (!is_found && maps_next(maps, mapping))
        is_found = mapping->start <= address && address < mapping->end;
    maps_close(maps);
    return is_found;
}

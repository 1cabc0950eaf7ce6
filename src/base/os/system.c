#include "base/os/system.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

bool system_read(char *text, size_t room, const char *path_format, ...) {
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, text, room - 1);
    if (fd >= 0) close(fd);
    text[max64(length, 0)] = '\0';
    return length > 0;
}

uint64_t system_kernel_identity(void) {
    char text[HOST_NAME_MAX + 2] = "";
    if (!system_read(text, sizeof text, "/proc/sys/kernel/random/boot_id"))
        gethostname(text, sizeof text - 1);
    return text_hash(text);
}

uint64_t system_namespace(const char *kind) {
    char path[32];
    struct stat about;
    snprintf(path, sizeof path, "/proc/self/ns/%s", kind);
    return stat(path, &about) == 0 ? about.st_ino : 0;
}

uint64_t system_inode_of(int fd) {
    struct stat about;
    return fstat(fd, &about) == 0 ? about.st_ino : 0;
}

void system_populate(void *start, size_t bytes) {
#ifdef MADV_POPULATE_WRITE
    size_t skew = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)start - skew, skew + bytes, MADV_POPULATE_WRITE);
#endif
}

#include "io/storage.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* ---- Names ---- */

/* The magic number of the file system that has this path, or 0 if there is no such path. */
static long system_at(const char *path) {
    struct statfs system;
    return statfs(path, &system) == 0 ? (long)system.f_type : 0;
}

/* An NFS client forgets what it knows of a directory's names, present or absent, once it sees that the
 * directory has changed. So this has it look at each directory on the path. */
bool storage_revalidate(const char *path) {
    char directory[PATH_MAX];
    if (snprintf(directory, sizeof directory, "%s%s", *path == '/' ? "" : "./", path) >= PATH_MAX)
        return false;
    strrchr(directory, '/')[1] = '\0';
    long system = system_at(directory);
    if (system && system != NFS_SUPER_MAGIC) return false;
    for (char *end = directory; (end = strchr(end, '/'));) {
        char next = *++end;
        *end = '\0';
        statx(AT_FDCWD, directory, AT_STATX_FORCE_SYNC, STATX_MTIME, &(struct statx){0});
        *end = next;
    }
    return system || system_at(directory) == NFS_SUPER_MAGIC;
}

/* Two changes within one tick of the server's clock give a directory the same time, and then the client
 * misses the second. But it always asks the server to create a name, and forgets the name if that is refused.
 */
static void forget_absence(const char *path) {
    if (mkdir(path, 0) == 0) rmdir(path);
}

/* Another node may have created the file, or put a new one in the place of one that this node remembers.
 * Returns whether the file is on NFS, or would be. */
static bool look_up(const struct opening *opening) {
    long system = system_at(opening->path);
    if (system && system != NFS_SUPER_MAGIC) return false;
    bool is_in_nfs = storage_revalidate(opening->path);
    if ((system = system_at(opening->path))) return system == NFS_SUPER_MAGIC;
    if (is_in_nfs && opening->must_exist) forget_absence(opening->path);
    return is_in_nfs;
}

/* O_DIRECT in the open itself also tells the server to give no delegation, which it would have to recall for
 * each other node. Only regular files take that flag. */
int storage_open(struct storage *storage, const struct opening *opening) {
    int direct = look_up(opening) && !opening->may_cache ? O_DIRECT : 0;
    storage->fd = open(opening->path, opening->flags | direct, opening->permissions);
    if (storage->fd < 0 && direct && errno == EINVAL)
        storage->fd = open(opening->path, opening->flags, opening->permissions);
    struct stat about;
    struct statfs system = {0};
    if (storage->fd < 0 || fstat(storage->fd, &about) < 0) return -1;
    if (S_ISDIR(about.st_mode)) {
        errno = EISDIR;
        return -1;
    }
    if (fstatfs(storage->fd, &system) < 0 && errno != ENOSYS) return -1;
    storage->is_nfs = system.f_type == NFS_SUPER_MAGIC;
    storage->is_volatile = system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC;
    storage->is_direct = storage->is_nfs && S_ISREG(about.st_mode) && !opening->may_cache;
    /* A new file may have been created through a link to another file system. */
    if (storage->is_direct == !!direct) return 0;
    return fcntl(storage->fd, F_SETFL, storage->is_direct ? O_DIRECT : 0);
}

int storage_delete(const char *path) {
    if (unlink(path) == 0) return 0;
    if (errno != ENOENT && errno != ESTALE) return -1;
    storage_revalidate(path);
    return unlink(path);
}

/* ---- Sizes ---- */

int storage_size(const struct storage *storage, int64_t *size) {
    struct statx about;
    int freshness = storage->is_nfs ? AT_STATX_FORCE_SYNC : AT_STATX_SYNC_AS_STAT;
    if (statx(storage->fd, "", AT_EMPTY_PATH | freshness, STATX_SIZE, &about) < 0) return -1;
    *size = (int64_t)about.stx_size;
    return 0;
}

/* An NFS client does not pass on a change to the size that it remembers. */
int storage_resize(const struct storage *storage, int64_t size) {
    int64_t present;
    if (storage->is_nfs && storage_size(storage, &present) < 0) return -1;
    return ftruncate(storage->fd, size);
}

static int extend_with_zeros(const struct storage *storage, int64_t size) {
    int64_t end;
    char *zeros = calloc(1, MIB);
    ssize_t written = zeros ? storage_size(storage, &end) : -1;
    for (; written >= 0 && end < size; end += written)
        written = pwrite(storage->fd, zeros, (size_t)min64(size - end, MIB), end);
    free(zeros);
    return written < 0 ? -1 : 0;
}

/* NFS before 4.2 cannot allocate. The C library would then write one byte in every block, each a round trip.
 */
int storage_allocate(const struct storage *storage, int64_t size) {
    if (size == 0) return 0;
    if (!storage->is_nfs) return (errno = posix_fallocate(storage->fd, 0, size)) ? -1 : 0;
    if (fallocate(storage->fd, 0, 0, size) == 0) return 0;
    return errno == EOPNOTSUPP ? extend_with_zeros(storage, size) : -1;
}

/* Where a path leads, and whether that is served. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "launcher/replica/proxy.h"

#define SHARED_MEMORY "/dev/shm"
#define LOCAL_FOLDERS                                                                                        \
    "/proc:/sys:/dev:/tmp/hsperfdata_*" /* the last has a JVM's counters, by its process id */
#define INSTALLED_FOLDERS                                                                                    \
    "/bin:/sbin:/lib:/lib64:/etc:/usr/bin:/usr/sbin:/usr/lib:/usr/lib64:/usr/libexec:/usr/include:"          \
    "/usr/share:/usr/local/lib"

/* `folders` has colons between its items. One that ends with a star stands for all names that start so. */
static bool is_in(const char *path, const char *folders) {
    for (size_t whole; *folders; folders += whole + (folders[whole] == ':')) {
        size_t length = whole = strcspn(folders, ":");
        if (!length) continue;
        bool is_prefix = folders[length - 1] == '*';
        length -= is_prefix || folders[length - 1] == '/';
        if (strncmp(path, folders, length) == 0 && (is_prefix || !path[length] || path[length] == '/'))
            return true;
    }
    return false;
}

/* Leaves out "." and doubled slashes. A ".." is followed only if `follows_dots`, since it may come after a
 * symbolic link. Returns false if there is no room. */
static bool path_append(char joined[PATH_MAX], const char *path, bool follows_dots) {
    size_t used = strlen(joined);
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (length == 1 && *path == '.') continue;
        if (follows_dots && length == 2 && text_starts_with(path, "..")) {
            while (used && joined[--used] != '/') continue;
        } else {
            if (used + length + 3 >= PATH_MAX) return false;
            joined[used++] = '/';
            memcpy(joined + used, path, length);
            used += length;
        }
        joined[used] = '\0';
    }
    return true;
}

static enum territory territory_of(const struct proxy *proxy, const char *given) {
    char path[PATH_MAX];
    *path = '\0';
    path_append(path, given, true);
    if (is_in(path, proxy->local_paths)) return TERRITORY_LOCAL;
    if (is_in(path, SHARED_MEMORY))
        return text_starts_with(path, SHARED_MEMORY "/sem.") ||
                       table_find(&proxy->shared_memory, text_hash(path))
                   ? TERRITORY_LOCAL
                   : TERRITORY_SERVED;
    if (is_in(path, LOCAL_FOLDERS)) return TERRITORY_LOCAL;
    if (!is_in(path, INSTALLED_FOLDERS)) return TERRITORY_SERVED;
    bool works_there = is_in(proxy->first_folder, INSTALLED_FOLDERS) && is_in(path, proxy->first_folder);
    return works_there ? TERRITORY_SERVED : TERRITORY_INSTALLED;
}

/* shm_open shows itself by O_NOFOLLOW. */
bool target_is_shared_memory(struct proxy *proxy, const struct target *target, int open_flags) {
    const char *path = target->path;
    if (!(open_flags & O_NOFOLLOW) || (open_flags & O_DIRECTORY) ||
        !text_starts_with(path, SHARED_MEMORY "/") || strchr(path + sizeof SHARED_MEMORY, '/'))
        return false;
    if (!table_add(&proxy->shared_memory, text_hash(path), proxy)) allocated(NULL);
    return true;
}

void target_of_file(struct served_file *file, struct target *target) {
    target->file = file;
    target->relative = (uint32_t)strlen(file->path);
    memcpy(target->path, file->path, target->relative + 1);
}

/* The descriptor that a path such as /dev/stdout or /proc/self/fd/5 stands for, or -1. */
static int descriptor_named(const char *path) {
    static const char *const standard[] = {"/dev/stdin", "/dev/stdout", "/dev/stderr"};
    static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};
    for (size_t i = 0; i < LENGTH(standard); i++)
        if (strcmp(path, standard[i]) == 0) return (int)i;
    for (size_t i = 0; i < LENGTH(folders); i++)
        if (text_starts_with(path, folders[i])) return text_number(path + strlen(folders[i]));
    return -1;
}

static bool start_at(const struct proxy *proxy, int directory, struct target *target) {
    char link[64], path[PATH_MAX] = "";
    if (directory == AT_FDCWD) return path_append(target->path, proxy->thread->process->folder, false);
    if ((target->file = served_find(proxy, directory)))
        return path_append(target->path, target->file->path, false);
    snprintf(link, sizeof link, "/proc/%d/fd/%d", proxy->thread->tid, directory);
    return readlink(link, path, sizeof path - 1) > 0 && *path == '/' &&
           path_append(target->path, path, false);
}

/* For a path that goes through the working directory or an open one in /proc: gives the rest of it. */
static const char *past_own_link(const char *path, int *directory) {
    static const char folder[] = "/proc/self/cwd/", descriptors[] = "/proc/self/fd/";
    char *rest = NULL;
    long fd = text_starts_with(path, descriptors) ? strtol(path + strlen(descriptors), &rest, 10) : -1;
    if (fd >= 0 && fd <= INT_MAX && *rest == '/')
        *directory = (int)fd;
    else if (text_starts_with(path, folder))
        *directory = AT_FDCWD, rest = (char *)path + strlen(folder);
    else
        return path;
    return rest + strspn(rest, "/");
}

int target_find(struct proxy *proxy, int directory, const char *path, struct target *target) {
    path = past_own_link(path, &directory);
    int fd = *path ? descriptor_named(path) : directory;
    target->file = NULL;
    *target->path = '\0';
    if (fd >= 0) {
        struct served_file *file = served_find(proxy, fd);
        if (file) target_of_file(file, target);
        return file ? TERRITORY_SERVED : TERRITORY_LOCAL;
    }
    if (*path != '/' && !start_at(proxy, directory, target)) return -EBADF;
    size_t start = strlen(target->path);
    if (!path_append(target->path, path, false)) return -ENAMETOOLONG;
    size_t end = strlen(target->path);
    /* "name/" must be a directory, and is followed if it is a link. */
    if (!end || (end > start && path[strlen(path) - 1] == '/')) memcpy(target->path + end, "/", 2);
    target->relative = target->file ? (uint32_t)start + (target->path[start] == '/') : 0;
    return territory_of(proxy, target->path);
}

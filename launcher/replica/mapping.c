/* mmap of a served file. The placeholder is first replaced by a real file with the contents that the first
 * replica saw, and the kernel then maps that. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "launcher/replica/proxy.h"

/* Gives a descriptor or an outcome. The reads may have to wait for a replica that lags. */
static int64_t copy_contents(struct proxy *proxy, struct served_file *file, int64_t size) {
    int copy = memfd_create("weft-mapping", MFD_CLOEXEC);
    int64_t result = copy < 0 ? -ENOMEM : 1;
    for (int64_t done = 0; done < size && (result > 0 || result == OUTCOME_LATER); done += max64(result, 0)) {
        if (result == OUTCOME_LATER) usleep(1000);
        result =
            served_ask(proxy, file, (struct file_request){FILE_READ, .values = {done, FILE_CHUNK}}, NULL);
        if (result > 0 && write(copy, proxy->answer.bytes, (size_t)result) != result) result = -ENOMEM;
    }
    /* Opened again, it can be mapped only as the file could. */
    char *path = text_format("/proc/self/fd/%d", copy);
    if (result >= 0 && (result = open(path, O_RDONLY | O_CLOEXEC)) < 0) result = -errno;
    free(path);
    if (copy >= 0) close(copy);
    if (result >= 0 || result == OUTCOME_CLOSED) return result;
    return proxy_refuse(proxy, "cannot copy %s for mmap: %s", file->path, strerror((int)-result));
}

static int64_t open_unchanged(struct proxy *proxy, const struct served_file *file,
                              const struct stat *logged) {
    struct stat about;
    int fd = open(file->path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && fstat(fd, &about) == 0 && about.st_size == logged->st_size &&
        about.st_mtim.tv_sec == logged->st_mtim.tv_sec)
        return fd;
    if (fd >= 0) close(fd);
    return proxy_refuse(proxy,
                        "cannot mmap %s: it has been replaced, or this host has another file of that name",
                        file->path);
}

int64_t handle_map(struct proxy *proxy, const struct call_form *form) {
    int fd = (int)argument(proxy, 4);
    struct served_file *file = served_find(proxy, fd);
    if (!file) return OUTCOME_PASS;
    if ((file->flags & O_ACCMODE) != O_RDONLY)
        return proxy_refuse(
            proxy,
            "cannot mmap %s: it is open for writing, and replicas cannot share a mapping that "
            "changes\n  use read and write, or name its folder in WEFT_LOCAL_PATHS if each "
            "process has a file of its own",
            file->path);
    int64_t is_unchanged = served_ask(proxy, file, (struct file_request){.op = FILE_MAP}, NULL);
    if (is_unchanged < 0) return is_unchanged;
    struct stat about;
    memcpy(&about, proxy->answer.bytes, sizeof about);
    if (!S_ISREG(about.st_mode)) return -ENODEV;
    int64_t real =
        is_unchanged ? open_unchanged(proxy, file, &about) : copy_contents(proxy, file, about.st_size);
    if (real < 0) return real;
    lseek((int)real, file->offset, SEEK_SET);
    int error = thread_give(proxy, (int)real, fd, thread_closes_on_exec(proxy, fd));
    close((int)real);
    return error ? error : OUTCOME_PASS;
}

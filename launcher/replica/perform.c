/* Makes the system call that a request stands for. */
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "launcher/replica/server.h"

/* A mapping of a file up to this size is a copy. A larger file is mapped itself, if the job has not changed
 * it and is kept from doing so. */
enum { MOST_COPIED_MAPPING = 32 * MIB };

/* Alignment is the program's matter, and all of a job's calls go through one machine's cache. */
enum {
    KEPT_OPEN_FLAGS = O_ACCMODE | O_CREAT | O_EXCL | O_TRUNC | O_APPEND | O_SYNC | O_NOFOLLOW | O_NOATIME |
                      O_PATH | O_TMPFILE /* which includes O_DIRECTORY */
};

static mode_t own_umask;
static struct timespec job_start_time;

/* Where a name leads, in the form that the *at calls take. */
struct place {
    int directory;
    const char *path;
    struct open_file *file; /* if the name is an open file itself. Then `path` leads to it through /proc. */
    char text[32];
};

void perform_setup(void) {
    umask(own_umask = umask(0));
    clock_gettime(CLOCK_REALTIME, &job_start_time);
}

void call_refuse(struct file_call *call, char *text) {
    free(call->output);
    call->output = text;
    call->reply = (struct file_reply){.verdict = VERDICT_FATAL, .data_bytes = (uint32_t)strlen(text) + 1};
}

static void *output_of(struct file_call *call, int64_t bytes) {
    call->reply.data_bytes = (uint32_t)bytes;
    return call->output = allocated(realloc(call->output, (size_t)bytes + 1));
}

/* For a call whose result is the length of its output. */
static int64_t trimmed(struct file_call *call, int64_t result) {
    call->reply.data_bytes = (uint32_t)max64(result, 0);
    return result;
}

/* ---- Files that the kernel must have itself ---- */

/* File systems keep times less finely than the clock does. */
static bool may_be_from_job(const struct stat *about) {
    return about->st_ctim.tv_sec >= job_start_time.tv_sec - 2;
}

static int64_t map_file(struct file_call *call, int fd) {
    struct stat *about = output_of(call, sizeof *about);
    if (fstat(fd, about) != 0) return -1;
    if (about->st_size <= MOST_COPIED_MAPPING || may_be_from_job(about)) return 0;
    pin_mapped(about);
    return 1;
}

static int64_t run_file(const struct file_call *call) {
    struct stat about;
    bool is_pinned = stat(call->names[0], &about) == 0 && may_be_from_job(&about);
    if (is_pinned) pin_program(call, &about);
    return is_pinned;
}

static bool is_name_pinned(struct file_call *call, const struct place *place) {
    struct stat about;
    return fstatat(place->directory, place->path, &about, AT_SYMLINK_NOFOLLOW) == 0 &&
           pin_prevents(call, &about, false);
}

/* ---- Open files ---- */

/* /dev/stdout and its like would lead to the root's own descriptors. */
static int open_plainly(int directory, const char *path, int flags, mode_t mode, bool is_by_proc) {
    bool creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
    if (flags & O_PATH) flags &= O_PATH | O_DIRECTORY | O_NOFOLLOW;
    struct open_how how = {(uint64_t)flags | O_CLOEXEC, creates && !(flags & O_PATH) ? mode & ALLPERMS : 0,
                           is_by_proc ? 0 : RESOLVE_NO_MAGICLINKS};
    return (int)syscall(SYS_openat2, directory, path, &how, sizeof how);
}

/* A replica may need a file after another has closed it: for a call that only it makes, or because the other
 * was being ended by a signal. */
static bool reopen(struct open_file *file, const char *path) {
    struct stat about;
    int fd = open_plainly(AT_FDCWD, path, file->flags, 0, false);
    if (fd >= 0 && fstat(fd, &about) == 0 && about.st_dev == file->device && about.st_ino == file->inode) {
        lseek(fd, file->offset, SEEK_SET);
        file->fd = fd;
    } else if (fd >= 0) {
        close(fd);
    }
    return file->fd >= 0;
}

static bool find_place(struct file_call *call, int which, struct place *place) {
    const struct file_name *name = &call->request.names[which];
    const char *path = call->names[which], *relative = path + name->relative;
    struct open_file *file = table_find(&call->files->handles, name->handle);
    *place = (struct place){.directory = AT_FDCWD, .path = path};
    if (!name->handle) return true;
    if (*relative) {
        if (file && file->fd >= 0) *place = (struct place){.directory = file->fd, .path = relative};
        return true;
    }
    if (!file || (file->fd < 0 && !reopen(file, path))) {
        call_refuse(call, text_format("the replicas have diverged: this one still uses %s, which another "
                                      "has closed, and which has since been replaced or removed",
                                      path));
        return false;
    }
    place->file = file;
    snprintf(place->text, sizeof place->text, "/proc/self/fd/%d", file->fd);
    place->path = place->text;
    return true;
}

/* The root's own mask is the whole process's, so what it has taken away is given back. */
static void apply_umask(const struct file_call *call, int directory, const char *path, mode_t mode) {
    struct stat about;
    mode_t lacking = mode & ~call->request.umask & own_umask;
    if (lacking && fstatat(directory, path, &about, 0) == 0)
        fchmodat(directory, path, (about.st_mode & ALLPERMS) | lacking, 0);
}

static int64_t keep_open(struct file_call *call, int fd, int flags) {
    struct rank_files *files = call->files;
    struct stat about = {0};
    fstat(fd, &about);
    struct open_file *file = allocated(malloc(sizeof *file));
    *file = (struct open_file){.id = ++files->last_handle,
                               .fd = fd,
                               .flags = flags & ~(O_CREAT | O_EXCL | O_TRUNC),
                               .users = files->running | caller_of(call),
                               .device = about.st_dev,
                               .inode = about.st_ino};
    if (!table_add(&files->handles, file->id, file)) allocated(NULL);
    return (int64_t)file->id;
}

static int64_t open_file(struct file_call *call, const struct place *place) {
    int flags = (int)call->request.values[0] & KEPT_OPEN_FLAGS;
    mode_t mode = (mode_t)call->request.values[1];
    struct stat about;
    bool exists =
        fstatat(place->directory, place->path, &about, flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0) == 0;
    bool is_special = exists && !S_ISREG(about.st_mode) && !S_ISDIR(about.st_mode) && !S_ISLNK(about.st_mode);
    int fd = open_plainly(place->directory, place->path, O_PATH | (flags & O_NOFOLLOW), 0, place->file);
    bool is_magic = fd < 0 && errno == ELOOP && exists;
    if (fd >= 0) close(fd);
    if (is_magic || (is_special && S_ISCHR(about.st_mode))) {
        call->reply.verdict = VERDICT_LOCAL;
        return 0;
    }
    if (is_special && !S_ISSOCK(about.st_mode) && !(flags & (O_PATH | O_EXCL | O_DIRECTORY))) {
        call_refuse(call,
                    text_format("cannot open %s: it is a %s, which replicas cannot share", call->names[0],
                                S_ISFIFO(about.st_mode) ? "named pipe" : "block device"));
        return 0;
    }
    if (exists && ((flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC)) && pin_prevents(call, &about, true))
        return 0;
    fd = open_plainly(place->directory, place->path, flags, mode & ~call->request.umask, place->file);
    if (fd < 0) return -1;
    if (!exists) {
        apply_umask(call, place->directory, place->path, mode);
        leftover_add(call);
    }
    return keep_open(call, fd, flags);
}

/* The other replicas may never come to such a file, if its name had a process id in it. */
static void keep_nameless(struct rank_files *files, const struct open_file *file) {
    uint64_t *slot = &files->nameless[files->nameless_count++ % MOST_NAMELESS];
    struct open_file *oldest = table_find(&files->handles, *slot);
    if (oldest && oldest->fd >= 0) {
        close(oldest->fd);
        oldest->fd = -1;
    }
    *slot = file->id;
}

/* The first replica to close a file closes it for all, so that its locks go and it can be run. One that has
 * no name stays open for a while, since it could not be opened again. */
void perform_release(struct file_call *call) {
    struct rank_files *files = call->files;
    struct open_file *file = table_find(&files->handles, call->request.names[0].handle);
    if (!file) return;
    bool is_closed = call->request.values[0];
    file->users &= ~caller_of(call);
    if (is_closed) file->closers |= caller_of(call);
    bool is_unused = !(file->users & files->running);
    struct stat about;
    if (file->fd >= 0 && (is_unused || (is_closed && fstat(file->fd, &about) == 0 && about.st_nlink > 0))) {
        file->offset = lseek(file->fd, 0, SEEK_CUR);
        if (close(file->fd) != 0)
            call_refuse(call, text_format("cannot close %s: %s", call->names[0], strerror(errno)));
        file->fd = -1;
    }
    if (is_closed && file->fd >= 0) keep_nameless(files, file);
    if (is_unused) free(table_remove(&files->handles, file->id));
}

void perform_release_unused(struct rank_files *files) {
    struct open_file *file;
    for (uint32_t i = 0; (file = table_next(&files->handles, &i));) {
        if (file->users & files->running) continue;
        if (file->fd >= 0) close(file->fd);
        free(table_remove(&files->handles, file->id));
        i--;
    }
}

/* ---- Calls on open files ---- */

static int64_t read_file(struct file_call *call, int fd) {
    const int64_t *values = call->request.values;
    int64_t bytes = min64(max64(values[1], 0), FILE_CHUNK);
    struct iovec part = {output_of(call, bytes), (size_t)bytes};
    return trimmed(call, preadv2(fd, &part, 1, values[0], 0));
}

static int64_t write_file(struct file_call *call, struct open_file *file) {
    const struct file_request *request = &call->request;
    if (request->data_bytes < request->values[2]) {
        call->reply.verdict = VERDICT_SEND_DATA;
        return 0;
    }
    file->has_data = true;
    struct iovec part = {(void *)call->data, request->data_bytes};
    return pwritev2(file->fd, &part, 1, request->values[0], (int)request->values[1]);
}

static int64_t list_directory(struct file_call *call, int fd) {
    enum { STEP = 64 * KIB };
    if (lseek(fd, 0, SEEK_SET) < 0) return -1;
    for (int64_t bytes = 0, room = STEP; room <= MOST_LISTING; room *= 2) {
        char *entries = output_of(call, room);
        for (int64_t more; room - bytes >= STEP; bytes += more)
            if ((more = syscall(SYS_getdents64, fd, entries + bytes, STEP)) <= 0)
                return trimmed(call, more < 0 ? -1 : bytes);
    }
    errno = EOVERFLOW;
    return trimmed(call, -1);
}

/* The rank's other calls go on meanwhile, so a lock is never waited for here. */
static int64_t lock_file(struct file_call *call, int fd) {
    int command = (int)call->request.values[0], result;
    bool waits = call->request.op == FILE_FLOCK ? !(command & LOCK_NB) : command == F_OFD_SETLKW;
    if (call->request.op == FILE_FLOCK) {
        result = flock(fd, command | LOCK_NB);
    } else {
        struct flock *range = memset(output_of(call, sizeof *range), 0, sizeof *range);
        memcpy(range, call->data, (size_t)min64(call->request.data_bytes, sizeof *range));
        result = fcntl(fd, command == F_OFD_GETLK ? F_OFD_GETLK : F_OFD_SETLK, range);
    }
    if (result < 0 && waits && errno == EAGAIN) call->reply.verdict = VERDICT_LATER;
    return result;
}

static int64_t perform_on_file(struct file_call *call, struct open_file *file) {
    const int64_t *values = call->request.values;
    enum file_op op = call->request.op;
    if (file->is_discarded && (op == FILE_WRITE || op == FILE_TRUNCATE || op == FILE_ALLOCATE)) {
        call_refuse(call,
                    text_format("cannot go on writing %s: it has been renamed, and another replica's file "
                                "has got the new name\n  finish writing first, or use a name that has no "
                                "process id in it",
                                call->names[0]));
        return 0;
    }
    switch (op) {
    case FILE_READ: return read_file(call, file->fd);
    case FILE_WRITE: return write_file(call, file);
    case FILE_SEEK: return lseek(file->fd, values[0], (int)values[1]);
    case FILE_LIST: return list_directory(call, file->fd);
    case FILE_MAP: return map_file(call, file->fd);
    case FILE_SET_FLAGS:
        file->flags = (file->flags & ~O_APPEND) | ((int)values[0] & O_APPEND);
        return fcntl(file->fd, F_SETFL, file->flags);
    case FILE_SYNC: return values[0] ? fdatasync(file->fd) : fsync(file->fd);
    case FILE_TRUNCATE: return ftruncate(file->fd, values[0]);
    case FILE_ALLOCATE: return fallocate(file->fd, (int)values[0], values[1], values[2]);
    case FILE_FLOCK:
    case FILE_LOCK: return lock_file(call, file->fd);
    default: errno = EBADF; return -1;
    }
}

/* ---- Calls on names ---- */

/* For the calls that have no *at form. */
static int64_t perform_through_proc(struct file_call *call, const struct place *place) {
    enum file_op op = call->request.op;
    int fd =
        openat(place->directory, place->path, O_PATH | O_CLOEXEC | (op == FILE_RESOLVE ? O_DIRECTORY : 0));
    if (fd < 0) return -1;
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    struct stat about;
    int64_t result = -1;
    if (op == FILE_STATFS)
        result = fstatfs(fd, output_of(call, sizeof(struct statfs)));
    else if (op == FILE_RESOLVE && access(path, X_OK) == 0)
        result = trimmed(call, readlink(path, output_of(call, PATH_MAX), PATH_MAX - 1));
    else if (op == FILE_TRUNCATE && fstat(fd, &about) == 0 && !pin_prevents(call, &about, true))
        result = truncate(path, call->request.values[0]);
    int cause = errno;
    close(fd);
    errno = cause;
    return result;
}

static int64_t make_name(struct file_call *call, const struct place *place) {
    const struct file_request *request = &call->request;
    struct place source;
    int value = (int)request->values[0], result;
    if (!find_place(call, 1, &source)) return 0;
    if (request->op == FILE_RENAME && (is_name_pinned(call, place) || is_name_pinned(call, &source)))
        return 0;
    struct stat about;
    bool existed = fstatat(place->directory, place->path, &about, AT_SYMLINK_NOFOLLOW) == 0;
    if (request->op == FILE_MKDIR)
        result = mkdirat(place->directory, place->path, (mode_t)value & ~request->umask);
    else if (request->op == FILE_SYMLINK)
        result = symlinkat(call->names[1], place->directory, place->path);
    else if (request->op == FILE_LINK)
        result = linkat(source.directory, source.path, place->directory, place->path,
                        source.file ? AT_SYMLINK_FOLLOW : value & AT_SYMLINK_FOLLOW);
    else
        result = renameat2(source.directory, source.path, place->directory, place->path, (unsigned)value);
    if (result != 0) return -1;
    if (request->op == FILE_MKDIR) apply_umask(call, place->directory, place->path, (mode_t)value);
    if (request->op == FILE_RENAME) leftover_forget(call->files, call->names[1]);
    if (existed) call->removed = identity_of(&about);
    if (!existed) leftover_add(call);
    return 0;
}

static int64_t remove_name(struct file_call *call, const struct place *place, int flags) {
    struct stat about;
    bool exists = fstatat(place->directory, place->path, &about, AT_SYMLINK_NOFOLLOW) == 0;
    if (exists && pin_prevents(call, &about, false)) return 0;
    if (unlinkat(place->directory, place->path, flags) != 0) return -1;
    if (exists) call->removed = identity_of(&about);
    leftover_forget(call->files, call->names[0]);
    return 0;
}

static int64_t perform_at(struct file_call *call, const struct place *place) {
    const int64_t *values = call->request.values;
    int directory = place->directory, flags = (int)values[0] & ~AT_EMPTY_PATH;
    const char *path = place->path;
    if (place->file) flags &= ~AT_SYMLINK_NOFOLLOW;
    switch (call->request.op) {
    case FILE_OPEN: return open_file(call, place);
    case FILE_STAT: return fstatat(directory, path, output_of(call, sizeof(struct stat)), flags);
    case FILE_STATX:
        return statx(directory, path, flags, (unsigned)values[1], output_of(call, sizeof(struct statx)));
    case FILE_ACCESS: return faccessat(directory, path, (int)values[1], flags);
    case FILE_READLINK:
        return trimmed(call, readlinkat(directory, path, output_of(call, PATH_MAX), PATH_MAX));
    case FILE_CHMOD: return fchmodat(directory, path, (mode_t)values[1], flags);
    case FILE_CHOWN: return fchownat(directory, path, (uid_t)values[1], (gid_t)values[2], flags);
    case FILE_SET_TIMES: {
        struct timespec times[2];
        bool is_given = call->request.data_bytes == sizeof times;
        return utimensat(directory, path, is_given ? memcpy(times, call->data, sizeof times) : NULL, flags);
    }
    case FILE_RUN: return run_file(call);
    case FILE_UNLINK: return remove_name(call, place, flags);
    case FILE_MKDIR:
    case FILE_RENAME:
    case FILE_LINK:
    case FILE_SYMLINK: return make_name(call, place);
    case FILE_STATFS:
    case FILE_RESOLVE: return perform_through_proc(call, place);
    default: break;
    }
    if (place->file) return perform_on_file(call, place->file);
    errno = EBADF;
    return call->request.op == FILE_TRUNCATE ? perform_through_proc(call, place) : -1;
}

static int64_t perform_without_file(struct file_call *call) {
    const struct file_request *request = &call->request;
    struct timespec now;
    if (request->op == FILE_CLOCK)
        return clock_gettime((clockid_t)request->values[1], &now) == 0 ? now.tv_sec * SECOND + now.tv_nsec
                                                                       : -1;
    if (request->op == FILE_VALUE) {
        memcpy(output_of(call, request->data_bytes), call->data, request->data_bytes);
        return 0;
    }
    int64_t bytes = min64(max64(request->values[1], 0), FILE_CHUNK);
    return trimmed(call, getrandom(output_of(call, bytes), (size_t)bytes, 0));
}

void perform(struct file_call *call) {
    struct place place;
    if (!find_place(call, 0, &place)) return;
    int64_t result = call->request.op >= FILE_RANDOM ? perform_without_file(call) : perform_at(call, &place);
    if (call->reply.verdict == VERDICT_FATAL) return;
    call->reply.result = result < 0 ? -errno : result;
    if (result < 0) call->reply.data_bytes = 0;
    if (result < 0 && errno == EMFILE)
        call_refuse(call, text_format("cannot open %s: mpiexec holds the open files of all ranks, and is at "
                                      "its limit; raise that (ulimit -Hn)",
                                      call->names[0]));
}

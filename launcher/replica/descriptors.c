/* Placeholders, and the calls on them that need more than a plain request. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "launcher/replica/proxy.h"

enum { MOST_TRANSFER = 0x7ffff000 }; /* as Linux has it */

static struct served_file *served_by(const struct proxy *proxy, const struct stat *about) {
    return S_ISSOCK(about->st_mode) ? table_find(&proxy->files, about->st_ino) : NULL;
}

struct served_file *served_find(const struct proxy *proxy, int fd) {
    struct stat about;
    return proxy->files.count && thread_stat(proxy, fd, &about) ? served_by(proxy, &about) : NULL;
}

int64_t served_ask(struct proxy *proxy, struct served_file *file, struct file_request request,
                   const void *data) {
    struct target target;
    target_of_file(file, &target);
    return proxy_ask(proxy, request, &target, NULL, data);
}

static bool is_read_only(const struct served_file *file) { return (file->flags & O_ACCMODE) == O_RDONLY; }

/* ---- Opening and closing ---- */

/* The program's end always has a byte to read, so that poll finds it ready, as it does a file. Anything that
 * is sent to it is refused. */
static bool make_placeholder(int ends[2], struct stat *about) {
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 && write(ends[0], "", 1) == 1 &&
           shutdown(ends[0], SHUT_RD) == 0 && fstat(ends[1], about) == 0;
}

int64_t served_open(struct proxy *proxy, const struct target *target, int flags, mode_t mode) {
    bool is_nameless = (flags & O_TMPFILE) == O_TMPFILE, creates = (flags & O_CREAT) || is_nameless;
    struct file_request request = {
        FILE_OPEN, .values = {flags & ~O_CLOEXEC, creates ? mode : 0, is_nameless ? asker(proxy, 0) : 0},
        .umask = creates ? thread_umask(proxy) : 0};
    int64_t handle = proxy_ask(proxy, request, target, NULL, NULL);
    if (handle < 0) return handle;
    int ends[2];
    struct stat about;
    if (!make_placeholder(ends, &about))
        return proxy_refuse(proxy, "mpiexec has no descriptor for %s: %s", target->path, strerror(errno));
    struct served_file *file = allocated(malloc(sizeof *file));
    *file = (struct served_file){{ends[0], .is_process = false},
                                 about.st_ino,
                                 (uint64_t)handle,
                                 allocated(strdup(target->path)),
                                 .flags = flags & ~(O_CLOEXEC | O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC)};
    if (!table_add(&proxy->files, file->placeholder, file)) allocated(NULL);
    proxy_watch(proxy, &file->watch);
    int error = thread_give(proxy, ends[1], AS_RESULT, flags & O_CLOEXEC);
    close(ends[1]);
    return error ? error : OUTCOME_CLOSED;
}

static int64_t release(struct proxy *proxy, struct served_file *file, bool is_closed) {
    return served_ask(proxy, file, (struct file_request){FILE_RELEASE, .values = {is_closed}}, NULL);
}

void served_forget(struct proxy *proxy, struct served_file *file) {
    if (!file->is_released && release(proxy, file, file->is_closing) == OUTCOME_LATER)
        release(proxy, file, false);
    table_remove(&proxy->files, file->placeholder);
    close(file->watch.fd);
    buffer_free(&file->listing);
    free(file->path);
    free(file);
}

void served_note_fork(struct proxy *proxy) {
    struct served_file *file;
    for (uint32_t i = 0; (file = table_next(&proxy->files, &i));) file->has_copies = true;
}

void served_note_exit(struct proxy *proxy, bool is_under_way) {
    struct served_file *file;
    for (uint32_t i = 0; (file = table_next(&proxy->files, &i));) file->is_closing = is_under_way;
}

/* The form's `source` is the descriptor that is replaced, if there is one. */
int64_t handle_dup(struct proxy *proxy, const struct call_form *form) {
    struct served_file *file = served_find(proxy, (int)argument(proxy, 0));
    if (file) file->has_copies = true;
    if (!form->source.directory || !(file = served_find(proxy, (int)argument(proxy, 1)))) return OUTCOME_PASS;
    file->is_closing = true;
    proxy->thread->closed = file->placeholder;
    return OUTCOME_PASS;
}

/* The only copy is closed at the server before the call returns, so that another rank can have its locks at
 * once. With several copies, only the socket can tell which was the last. */
int64_t handle_close(struct proxy *proxy, const struct call_form *form) {
    struct served_file *file = served_find(proxy, (int)argument(proxy, 0));
    if (!file) return OUTCOME_PASS;
    file->is_closing = true;
    proxy->thread->closed = file->placeholder;
    int64_t outcome = file->has_copies ? 0 : release(proxy, file, true);
    if (outcome < 0) return outcome;
    if (!file->has_copies) file->is_released = true;
    return OUTCOME_PASS;
}

/* ---- Reading and writing ---- */

struct transfer {
    struct iovec parts[IOV_MAX];
    size_t count;
    int64_t bytes;
};

static int describe_transfer(const struct proxy *proxy, bool is_vector, struct transfer *transfer) {
    transfer->count = is_vector ? (uint32_t)argument(proxy, 2) : 1;
    transfer->parts[0] = (struct iovec){(void *)(uintptr_t)argument(proxy, 1), argument(proxy, 2)};
    if (transfer->count > IOV_MAX) return -EINVAL;
    if (is_vector &&
        !thread_read(proxy, argument(proxy, 1), transfer->parts, transfer->count * sizeof(struct iovec)))
        return -EFAULT;
    transfer->bytes = 0;
    for (size_t i = 0; i < transfer->count; i++) {
        if ((ssize_t)transfer->parts[i].iov_len < 0) return -EINVAL;
        transfer->bytes += min64((int64_t)transfer->parts[i].iov_len, MOST_TRANSFER - transfer->bytes);
    }
    return 0;
}

/* Copies the transfer's next `length` bytes to or from the program. */
static bool copy_range(const struct proxy *proxy, const struct transfer *transfer, char *bytes,
                       int64_t length, bool is_to_program) {
    int64_t skipped = proxy->call->done;
    for (const struct iovec *part = transfer->parts; length > 0; part++) {
        int64_t piece = min64((int64_t)part->iov_len - skipped, length);
        uint64_t address = (uintptr_t)part->iov_base + (uint64_t)skipped;
        skipped = max64(0, skipped - (int64_t)part->iov_len);
        if (piece <= 0) continue;
        if (!(is_to_program ? thread_write(proxy, address, bytes, (size_t)piece)
                            : thread_read(proxy, address, bytes, (size_t)piece)))
            return false;
        bytes += piece, length -= piece;
    }
    return true;
}

static int64_t read_chunk(struct proxy *proxy, struct served_file *file, const struct transfer *transfer,
                          int64_t offset, int64_t bytes) {
    bool advances = offset == AT_FILE_OFFSET && is_read_only(file);
    struct file_request request = {FILE_READ, .values = {advances ? file->offset : offset, bytes}};
    int64_t result = served_ask(proxy, file, request, NULL);
    if (result <= 0) return result;
    if (!copy_range(proxy, transfer, proxy->answer.bytes, result, true)) return -EFAULT;
    if (advances) file->offset += result;
    return result;
}

static uint32_t ending_of(const char *data, int64_t bytes) {
    int64_t length = min64(bytes, 16);
    return data[bytes - 1] == '\n' ? ENDS_LINE
                                   : (uint32_t)wire_digest(0, data + bytes - length, (size_t)length);
}

static int64_t write_chunk(struct proxy *proxy, struct served_file *file, const struct transfer *transfer,
                           int64_t offset, int64_t bytes, int flags) {
    if (!copy_range(proxy, transfer, proxy->chunk, bytes, false)) return -EFAULT;
    struct file_request request = {
        FILE_WRITE, proxy->shares_chunk || bytes > OFFERED_BYTES ? 0 : (uint32_t)bytes,
        .values = {offset, flags & (RWF_APPEND | RWF_DSYNC | RWF_SYNC), bytes},
        .digest = wire_digest(0, proxy->chunk, (size_t)bytes), .ending = ending_of(proxy->chunk, bytes)};
    return served_ask(proxy, file, request, proxy->chunk);
}

static bool is_random_device(const struct stat *about) {
    return S_ISCHR(about->st_mode) && (about->st_rdev == makedev(1, 8) || about->st_rdev == makedev(1, 9));
}

/* The form's values are the offset and the flags. */
int64_t handle_transfer(struct proxy *proxy, const struct call_form *form) {
    struct stat about;
    if (!thread_stat(proxy, (int)argument(proxy, 0), &about)) return OUTCOME_PASS;
    if (is_random_device(&about) && form->op == FILE_READ && !form->is_vector)
        return agree_on_random(proxy, argument(proxy, 1), argument(proxy, 2));
    if (proxy_inherited_descriptor(&about) >= 0)
        return proxy_refuse(proxy,
                            "cannot %s the file that mpiexec was given as descriptor %d, since all replicas "
                            "share it; have the program open it by name",
                            form->op == FILE_READ ? "read" : "write", proxy_inherited_descriptor(&about));
    struct served_file *file = served_by(proxy, &about);
    if (!file) return OUTCOME_PASS;
    struct transfer transfer;
    TRY(describe_transfer(proxy, form->is_vector, &transfer));
    int64_t start = form->values[0] ? form_value(proxy, form, 0) : AT_FILE_OFFSET, *done = &proxy->call->done;
    if (form->values[0] && start < (form->values[1] ? AT_FILE_OFFSET : 0)) return -EINVAL;
    while (*done < transfer.bytes) {
        int64_t offset = start == AT_FILE_OFFSET ? start : start + *done;
        int64_t bytes = min64(transfer.bytes - *done, FILE_CHUNK);
        int64_t result = form->op == FILE_READ ? read_chunk(proxy, file, &transfer, offset, bytes)
                                               : write_chunk(proxy, file, &transfer, offset, bytes,
                                                             (int)form_value(proxy, form, 1));
        if (result == OUTCOME_LATER || result == OUTCOME_CLOSED || (result < 0 && !*done)) return result;
        *done += max64(result, 0);
        if (result < bytes) break;
    }
    return *done;
}

int64_t handle_seek(struct proxy *proxy, const struct call_form *form) {
    struct served_file *file = served_find(proxy, (int)argument(proxy, 0));
    if (!file) return OUTCOME_PASS;
    int64_t offset = (int64_t)argument(proxy, 1);
    int whence = (int)argument(proxy, 2);
    if (!is_read_only(file) || (whence != SEEK_SET && whence != SEEK_CUR)) {
        offset = served_ask(proxy, file, (struct file_request){FILE_SEEK, .values = {offset, whence}}, NULL);
        if (offset < 0) return offset;
    } else if ((whence == SEEK_CUR && __builtin_add_overflow(offset, file->offset, &offset)) || offset < 0) {
        return -EINVAL;
    }
    return file->offset = offset;
}

/* A directory is read whole when its offset is 0. Its offsets are then places in that listing. */
int64_t handle_list(struct proxy *proxy, const struct call_form *form) {
    struct served_file *file = served_find(proxy, (int)argument(proxy, 0));
    if (!file) return OUTCOME_PASS;
    struct byte_queue *listing = &file->listing;
    if (!file->offset) {
        int64_t outcome = served_ask(proxy, file, (struct file_request){.op = FILE_LIST}, NULL);
        if (outcome < 0) return outcome;
        buffer_free(listing);
        buffer_append(listing, proxy->answer.bytes, proxy->answer.length);
    }
    int64_t start = file->offset, end = start, room = (uint32_t)argument(proxy, 2);
    int64_t size = (int64_t)listing->length, least = offsetof(struct dirent64, d_name);
    while (end % 8 == 0 && end <= size - least) {
        struct dirent64 *entry = (struct dirent64 *)(void *)(listing->bytes + end);
        if (entry->d_reclen < least || end + entry->d_reclen > min64(size, start + room)) break;
        entry->d_off = end += entry->d_reclen;
    }
    if (end == start) return start < size ? -EINVAL : 0;
    if (!thread_write(proxy, argument(proxy, 1), listing->bytes + start, (size_t)(end - start)))
        return -EFAULT;
    file->offset = end;
    return end - start;
}

/* ---- fcntl ---- */

/* The server is one process for all ranks, so their locks belong to its open files. */
static int64_t lock_range(struct proxy *proxy, struct served_file *file, int command) {
    struct flock given, range;
    if (!thread_read(proxy, argument(proxy, 2), &given, sizeof given)) return -EFAULT;
    memset(&range, 0, sizeof range); /* the padding too, since it is part of the key */
    range.l_type = given.l_type, range.l_whence = given.l_whence;
    range.l_start = given.l_start, range.l_len = given.l_len;
    if (range.l_whence == SEEK_CUR && is_read_only(file))
        range.l_whence = SEEK_SET, range.l_start += file->offset;
    int64_t outcome =
        served_ask(proxy, file, (struct file_request){FILE_LOCK, sizeof range, .values = {command}}, &range);
    if (outcome < 0 || command != F_OFD_GETLK) return outcome;
    return thread_write(proxy, argument(proxy, 2), proxy->answer.bytes, sizeof range) ? 0 : -EFAULT;
}

static int64_t set_flags(struct proxy *proxy, struct served_file *file, int flags) {
    enum { CHANGEABLE = O_APPEND | O_NONBLOCK | O_DIRECT | O_NOATIME };
    struct file_request request = {FILE_SET_FLAGS, .values = {flags & O_APPEND}};
    int64_t outcome = (flags ^ file->flags) & O_APPEND ? served_ask(proxy, file, request, NULL) : 0;
    if (!outcome) file->flags = (file->flags & ~CHANGEABLE) | (flags & CHANGEABLE);
    return outcome;
}

int64_t handle_control(struct proxy *proxy, const struct call_form *form) {
    int command = (int)argument(proxy, 1);
    struct served_file *file =
        command == F_GETFD || command == F_SETFD ? NULL : served_find(proxy, (int)argument(proxy, 0));
    if (!file) return OUTCOME_PASS;
    switch (command) {
    case F_DUPFD:
    case F_DUPFD_CLOEXEC: return handle_dup(proxy, form);
    case F_GETFL: return file->flags;
    case F_SETFL: return set_flags(proxy, file, (int)argument(proxy, 2));
    case F_GETLK:
    case F_OFD_GETLK: return lock_range(proxy, file, F_OFD_GETLK);
    case F_SETLK:
    case F_OFD_SETLK: return lock_range(proxy, file, F_OFD_SETLK);
    case F_SETLKW:
    case F_OFD_SETLKW: return lock_range(proxy, file, F_OFD_SETLKW);
    default: return -EINVAL;
    }
}

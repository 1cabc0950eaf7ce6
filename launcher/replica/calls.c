/* The system calls that a replica is stopped in, and the handlers of those that take paths. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "launcher/replica/proxy.h"

/* The upper half of an int's register may hold anything, and must not get into a key. */
int64_t form_value(const struct proxy *proxy, const struct call_form *form, int index) {
    int at = form->values[index];
    int64_t value = at < 0 ? (int64_t)argument(proxy, -at - 1) : at > 0 ? (int)argument(proxy, at - 1) : 0;
    return index ? value : value | form->implied;
}

static int directory_of(const struct proxy *proxy, struct name_form name) {
    return name.directory ? (int)argument(proxy, name.directory - 1) : AT_FDCWD;
}

/* As target_find. A null path is taken for an empty one, which only some calls allow. */
static int find_name(struct proxy *proxy, struct name_form name, bool may_be_empty, struct target *target) {
    char path[PATH_MAX];
    uint64_t address = name.path ? argument(proxy, name.path - 1) : 0;
    int directory = directory_of(proxy, name);
    *path = '\0';
    if (address) TRY(thread_read_text(proxy, address, path));
    if (!*path && name.path && !may_be_empty) return address ? -ENOENT : -EFAULT;
    if (!*path && directory < 0 && (directory != AT_FDCWD || !name.path)) return -EBADF;
    return target_find(proxy, directory, path, target);
}

/* For a name that is not served. */
static int64_t leave_to_kernel(int territory, bool changes) {
    return territory < 0 ? territory : territory == TERRITORY_INSTALLED && changes ? -EROFS : OUTCOME_PASS;
}

/* ---- Calls on names ---- */

static bool allows_empty_path(const struct proxy *proxy, const struct call_form *form) {
    if (form->op == FILE_SET_TIMES && !argument(proxy, form->name.path - 1)) return true;
    bool has_flags = form->op == FILE_STAT || form->op == FILE_STATX || form->op == FILE_ACCESS ||
                     form->op == FILE_CHOWN || form->op == FILE_SET_TIMES || form->op == FILE_LINK;
    return has_flags && (form_value(proxy, form, 0) & AT_EMPTY_PATH);
}

static struct file_request request_of(const struct proxy *proxy, const struct call_form *form) {
    return (struct file_request){
        form->op,
        .values = {form_value(proxy, form, 0), form_value(proxy, form, 1), form_value(proxy, form, 2)},
        .umask = form->op == FILE_MKDIR ? thread_umask(proxy) : 0};
}

static int64_t handle_plain(struct proxy *proxy, const struct call_form *form) {
    struct target target;
    int territory = find_name(proxy, form->name, allows_empty_path(proxy, form), &target);
    if (territory != TERRITORY_SERVED) return leave_to_kernel(territory, form->op > FILE_OPEN);
    if (form->op < FILE_OPEN && thread_is_in_loader(proxy)) return OUTCOME_PASS;
    int64_t outcome = proxy_ask(proxy, request_of(proxy, form), &target, NULL, NULL);
    if (outcome < 0 || !form->output) return outcome;
    return thread_write(proxy, argument(proxy, form->output - 1), proxy->answer.bytes, proxy->answer.length)
               ? outcome
               : -EFAULT;
}

/* Programs and libraries are opened on this host, by the kernel. */
static int64_t run_locally(struct proxy *proxy, const struct target *target, bool is_program) {
    int64_t is_pinned = proxy_ask(proxy, (struct file_request){.op = FILE_RUN}, target, NULL, NULL);
    if (is_pinned > 0) proxy->thread->running = allocated(strdup(target->path));
    proxy->thread->runs_program = is_program;
    return is_pinned < 0 ? is_pinned : OUTCOME_PASS;
}

static int64_t handle_open(struct proxy *proxy, const struct call_form *form) {
    struct target target;
    int flags = (int)form_value(proxy, form, 0), territory = find_name(proxy, form->name, false, &target);
    if (territory >= 0 && !target.file && strstr(target.path, "/libmpi") && thread_is_in_loader(proxy))
        proxy->thread->process->has_loaded_mpi = true;
    bool changes = (flags & O_ACCMODE) != O_RDONLY || (flags & (O_CREAT | O_TRUNC));
    if (territory != TERRITORY_SERVED) return leave_to_kernel(territory, changes);
    if (thread_is_in_loader(proxy) && !changes) return run_locally(proxy, &target, false);
    if (thread_is_in_loader(proxy) || target_is_shared_memory(proxy, &target, flags)) return OUTCOME_PASS;
    return served_open(proxy, &target, flags, (mode_t)form_value(proxy, form, 1));
}

static int64_t handle_readlink(struct proxy *proxy, const struct call_form *form) {
    struct target target;
    int territory = find_name(proxy, form->name, false, &target), room = (int)argument(proxy, form->output);
    if (territory != TERRITORY_SERVED || room <= 0) return leave_to_kernel(territory, false);
    bool is_descriptor = target.file && !target.path[target.relative]; /* as /proc/self/fd/5 is */
    int64_t length = is_descriptor
                         ? target.relative
                         : proxy_ask(proxy, (struct file_request){.op = FILE_READLINK}, &target, NULL, NULL);
    if (length < 0) return length;
    length = min64(length, room);
    return thread_write(proxy, argument(proxy, form->output - 1),
                        is_descriptor ? target.path : proxy->answer.bytes, (size_t)length)
               ? length
               : -EFAULT;
}

/* Programs copy a file that they cannot rename from one file system to another. */
static int64_t handle_two_names(struct proxy *proxy, const struct call_form *form) {
    struct target target, source = {0};
    int territory = find_name(proxy, form->name, false, &target), other = territory;
    if (form->op == FILE_SYMLINK)
        TRY(thread_read_text(proxy, argument(proxy, form->source.path - 1), source.path));
    else
        other = find_name(proxy, form->source, allows_empty_path(proxy, form), &source);
    if (territory < 0 || other < 0) return min64(territory, other);
    if (territory != other) return -EXDEV;
    if (territory != TERRITORY_SERVED) return leave_to_kernel(territory, true);
    return proxy_ask(proxy, request_of(proxy, form), &target, &source, NULL);
}

/* The form's `output` is where the times are. Each is a number of seconds, and then one of fractions
 * unless `fraction_ns` is 0. */
static int64_t set_times(struct proxy *proxy, const struct call_form *form, int64_t fraction_ns) {
    struct target target;
    int territory = find_name(proxy, form->name, allows_empty_path(proxy, form), &target);
    if (territory != TERRITORY_SERVED) return leave_to_kernel(territory, true);
    uint64_t address = argument(proxy, form->output - 1);
    int64_t words[4] = {0};
    if (address && !thread_read(proxy, address, words, fraction_ns ? sizeof words : sizeof words / 2))
        return -EFAULT;
    struct timespec times[2] = {{words[0], words[1] * fraction_ns},
                                {words[fraction_ns ? 2 : 1], words[3] * fraction_ns}};
    struct file_request request = request_of(proxy, form);
    request.data_bytes = address ? sizeof times : 0;
    return proxy_ask(proxy, request, &target, NULL, times);
}

static int64_t handle_times(struct proxy *proxy, const struct call_form *form) {
    return set_times(proxy, form, 1);
}

#ifdef SYS_open
static int64_t handle_microsecond_times(struct proxy *proxy, const struct call_form *form) {
    return set_times(proxy, form, MICROSECOND);
}

static int64_t handle_second_times(struct proxy *proxy, const struct call_form *form) {
    return set_times(proxy, form, 0);
}
#endif

/* ---- Calls that are not served ---- */

/* Served files have no extended attributes, as on many file systems. */
static int64_t handle_attributes(struct proxy *proxy, const struct call_form *form) {
    struct target target;
    int territory = find_name(proxy, form->name, false, &target);
    return territory == TERRITORY_SERVED ? -EOPNOTSUPP : leave_to_kernel(territory, false);
}

/* Programs then read and write instead. `name` and `source` give the two descriptors. */
static int64_t handle_copy(struct proxy *proxy, const struct call_form *form) {
    bool is_served = served_find(proxy, directory_of(proxy, form->name)) ||
                     served_find(proxy, directory_of(proxy, form->source));
    return is_served ? -EINVAL : OUTCOME_PASS;
}

static int64_t handle_mknod(struct proxy *proxy, const struct call_form *form) {
    struct target target;
    int territory = find_name(proxy, form->name, false, &target);
    if (territory != TERRITORY_SERVED) return leave_to_kernel(territory, true);
    return proxy_refuse(proxy, "cannot mknod %s: replicas cannot share a named pipe or a device",
                        target.path);
}

/* ---- The working directory ---- */

static int64_t resolve_locally(struct proxy *proxy, int directory, const char *path,
                               const struct target *target) {
    char link[64], resolved[PATH_MAX];
    snprintf(link, sizeof link, "/proc/%d/fd/%d", proxy->thread->tid, directory);
    struct stat about;
    if (!realpath(*path ? target->path : link, resolved) || stat(resolved, &about) != 0) return -errno;
    if (!S_ISDIR(about.st_mode)) return -ENOTDIR;
    buffer_drop(&proxy->answer, proxy->answer.length);
    buffer_append(&proxy->answer, resolved, strlen(resolved));
    return 0;
}

/* Changes only the proxy's idea of it. */
int64_t change_folder(struct proxy *proxy, int directory, const char *path) {
    struct target target = {0};
    int territory = *path || directory >= 0 ? target_find(proxy, directory, path, &target) : -EBADF;
    int64_t outcome = territory < 0 ? territory
                      : territory == TERRITORY_SERVED
                          ? proxy_ask(proxy, (struct file_request){.op = FILE_RESOLVE}, &target, NULL, NULL)
                          : resolve_locally(proxy, directory, path, &target);
    if (outcome < 0) return outcome;
    free(proxy->thread->process->folder);
    proxy->thread->process->folder = allocated(strndup(proxy->answer.bytes, proxy->answer.length));
    return 0;
}

/* The preloaded library takes most of these calls itself. Here the kernel follows if it can. */
static int64_t handle_chdir(struct proxy *proxy, const struct call_form *form) {
    char path[PATH_MAX] = "";
    int directory = directory_of(proxy, form->name);
    if (form->name.path) TRY(thread_read_text(proxy, argument(proxy, 0), path));
    int64_t outcome = form->name.path && !*path ? -ENOENT : change_folder(proxy, directory, path);
    if (outcome < 0) return outcome;
    if (!form->name.path) return served_find(proxy, directory) ? 0 : OUTCOME_PASS;
    char *seen = *path == '/' ? NULL : text_format("/proc/%d/cwd/%s", proxy->thread->tid, path);
    bool is_there = access(seen ? seen : path, X_OK) == 0;
    free(seen);
    return is_there ? OUTCOME_PASS : 0;
}

static int64_t handle_getcwd(struct proxy *proxy, const struct call_form *form) {
    const char *folder = proxy->thread->process->folder;
    size_t bytes = strlen(folder) + 1;
    if (bytes > argument(proxy, 1)) return -ERANGE;
    return thread_write(proxy, argument(proxy, 0), folder, bytes) ? (int64_t)bytes : -EFAULT;
}

/* ---- Processes ---- */

static int64_t handle_fork(struct proxy *proxy, const struct call_form *form) {
    uint64_t flags = 0;
    if (form->number == SYS_clone3) thread_read(proxy, argument(proxy, 0), &flags, sizeof flags);
    if (flags & CLONE_THREAD) return OUTCOME_PASS;
    served_note_fork(proxy);
    thread_note_fork(proxy);
    return OUTCOME_PASS;
}

static int64_t handle_exec(struct proxy *proxy, const struct call_form *form) {
    proxy->thread->process->loader_end = 0;
    proxy->thread->name = 0;
    struct target target;
    return find_name(proxy, form->name, false, &target) == TERRITORY_SERVED
               ? run_locally(proxy, &target, true)
               : OUTCOME_PASS;
}

static int64_t handle_exit(struct proxy *proxy, const struct call_form *form) {
    struct traced_process *process = proxy->thread->process;
    thread_forget(proxy, proxy->thread);
    if (form->number != SYS_exit_group) return OUTCOME_PASS;
    process->has_exited = true;
    /* The MPI process may be leaving alone, as after a signal, and must not take the others' locks with it.
     */
    if (process->pid != proxy->place->pid) served_note_exit(proxy, true);
    return OUTCOME_PASS;
}

/* ---- The table ---- */

#define BY_FD .name = {1, 0}
#define BY_PATH .name = {0, 1}
#define BY_AT .name = {1, 2}

const struct call_form call_forms[] = {
    {SYS_read, handle_transfer, .op = FILE_READ},
    {SYS_write, handle_transfer, .op = FILE_WRITE},
    {SYS_ioctl, .handle = handle_preloaded},
    {SYS_openat, handle_open, BY_AT, .values = {3, 4}},
    {SYS_close, .handle = handle_close},
    {SYS_pread64, handle_transfer, FILE_READ, .values = {-4}},
    {SYS_pwrite64, handle_transfer, FILE_WRITE, .values = {-4}},
    {SYS_readv, handle_transfer, FILE_READ, .is_vector = true},
    {SYS_writev, handle_transfer, FILE_WRITE, .is_vector = true},
    {SYS_preadv, handle_transfer, FILE_READ, .values = {-4}, .is_vector = true},
    {SYS_pwritev, handle_transfer, FILE_WRITE, .values = {-4}, .is_vector = true},
    {SYS_preadv2, handle_transfer, FILE_READ, .values = {-4, 6}, .is_vector = true},
    {SYS_pwritev2, handle_transfer, FILE_WRITE, .values = {-4, 6}, .is_vector = true},
    {SYS_lseek, .handle = handle_seek},
    {SYS_getdents64, .handle = handle_list},
    {SYS_fcntl, .handle = handle_control},
    {SYS_mmap, .handle = handle_map},
    {SYS_dup, .handle = handle_dup},
    {SYS_dup3, handle_dup, .source = {2, 0}},
    {SYS_getrandom, .handle = handle_random},

    {SYS_fstat, handle_plain, FILE_STAT, BY_FD, .implied = AT_EMPTY_PATH, .output = 2},
    {SYS_newfstatat, handle_plain, FILE_STAT, BY_AT, .values = {4}, .output = 3},
    {SYS_statx, handle_plain, FILE_STATX, BY_AT, .values = {3, 4}, .output = 5},
    {SYS_statfs, handle_plain, FILE_STATFS, BY_PATH, .output = 2},
    {SYS_fstatfs, handle_plain, FILE_STATFS, BY_FD, .output = 2},
    {SYS_faccessat, handle_plain, FILE_ACCESS, BY_AT, .values = {0, 3}},
    {SYS_faccessat2, handle_plain, FILE_ACCESS, BY_AT, .values = {4, 3}},
    {SYS_readlinkat, handle_readlink, BY_AT, .output = 3},
    {SYS_fsync, handle_plain, FILE_SYNC, BY_FD},
    {SYS_syncfs, handle_plain, FILE_SYNC, BY_FD},
    {SYS_fdatasync, handle_plain, FILE_SYNC, BY_FD, .implied = true},
    {SYS_sync_file_range, handle_plain, FILE_SYNC, BY_FD, .implied = true},
    {SYS_truncate, handle_plain, FILE_TRUNCATE, BY_PATH, .values = {-2}},
    {SYS_ftruncate, handle_plain, FILE_TRUNCATE, BY_FD, .values = {-2}},
    {SYS_fallocate, handle_plain, FILE_ALLOCATE, BY_FD, .values = {2, -3, -4}},
    {SYS_flock, handle_plain, FILE_FLOCK, BY_FD, .values = {2}},
    {SYS_mkdirat, handle_plain, FILE_MKDIR, BY_AT, .values = {3}},
    {SYS_unlinkat, handle_plain, FILE_UNLINK, BY_AT, .values = {3}},
    {SYS_fchmod, handle_plain, FILE_CHMOD, BY_FD, .values = {0, 2}},
    {SYS_fchmodat, handle_plain, FILE_CHMOD, BY_AT, .values = {0, 3}},
    {SYS_fchown, handle_plain, FILE_CHOWN, BY_FD, .values = {0, 2, 3}},
    {SYS_fchownat, handle_plain, FILE_CHOWN, BY_AT, .values = {5, 3, 4}},
    {SYS_utimensat, handle_times, FILE_SET_TIMES, BY_AT, .values = {4}, .output = 3},
    {SYS_renameat, handle_two_names, FILE_RENAME, {3, 4}, .source = {1, 2}},
    {SYS_renameat2, handle_two_names, FILE_RENAME, {3, 4}, {1, 2}, .values = {5}},
    {SYS_linkat, handle_two_names, FILE_LINK, {3, 4}, {1, 2}, .values = {5}},
    {SYS_symlinkat, handle_two_names, FILE_SYMLINK, {2, 3}, .source = {0, 1}},

    {SYS_mknodat, handle_mknod, BY_AT},
    {SYS_sendfile, handle_copy, BY_FD, .source = {2, 0}},
    {SYS_splice, handle_copy, BY_FD, .source = {3, 0}},
    {SYS_copy_file_range, handle_copy, BY_FD, .source = {3, 0}},
    {SYS_setxattr, handle_attributes, BY_PATH},
    {SYS_lsetxattr, handle_attributes, BY_PATH},
    {SYS_fsetxattr, handle_attributes, BY_FD},
    {SYS_getxattr, handle_attributes, BY_PATH},
    {SYS_lgetxattr, handle_attributes, BY_PATH},
    {SYS_fgetxattr, handle_attributes, BY_FD},
    {SYS_listxattr, handle_attributes, BY_PATH},
    {SYS_llistxattr, handle_attributes, BY_PATH},
    {SYS_flistxattr, handle_attributes, BY_FD},
    {SYS_removexattr, handle_attributes, BY_PATH},
    {SYS_lremovexattr, handle_attributes, BY_PATH},
    {SYS_fremovexattr, handle_attributes, BY_FD},
    {.number = SYS_openat2},
    {.number = SYS_open_by_handle_at},
    {.number = SYS_io_setup},
    {.number = SYS_io_uring_setup},

    {SYS_chdir, handle_chdir, BY_PATH},
    {SYS_fchdir, handle_chdir, BY_FD},
    {SYS_getcwd, .handle = handle_getcwd},
    {SYS_clone, .handle = handle_fork},
    {SYS_clone3, .handle = handle_fork},
    {SYS_execve, handle_exec, BY_PATH},
    {SYS_execveat, handle_exec, BY_AT},
    {SYS_exit, .handle = handle_exit},
    {SYS_exit_group, .handle = handle_exit},

#ifdef SYS_open /* older forms, which newer architectures lack */
    {SYS_open, handle_open, BY_PATH, .values = {2, 3}},
    {SYS_creat, handle_open, BY_PATH, .values = {0, 2}, .implied = O_CREAT | O_WRONLY | O_TRUNC},
    {SYS_dup2, handle_dup, .source = {2, 0}},
    {SYS_stat, handle_plain, FILE_STAT, BY_PATH, .output = 2},
    {SYS_lstat, handle_plain, FILE_STAT, BY_PATH, .implied = AT_SYMLINK_NOFOLLOW, .output = 2},
    {SYS_access, handle_plain, FILE_ACCESS, BY_PATH, .values = {0, 2}},
    {SYS_readlink, handle_readlink, BY_PATH, .output = 2},
    {SYS_mkdir, handle_plain, FILE_MKDIR, BY_PATH, .values = {2}},
    {SYS_unlink, handle_plain, FILE_UNLINK, BY_PATH},
    {SYS_rmdir, handle_plain, FILE_UNLINK, BY_PATH, .implied = AT_REMOVEDIR},
    {SYS_chmod, handle_plain, FILE_CHMOD, BY_PATH, .values = {0, 2}},
    {SYS_chown, handle_plain, FILE_CHOWN, BY_PATH, .values = {0, 2, 3}},
    {SYS_lchown, handle_plain, FILE_CHOWN, BY_PATH, .values = {0, 2, 3}, .implied = AT_SYMLINK_NOFOLLOW},
    {SYS_utime, handle_second_times, FILE_SET_TIMES, BY_PATH, .output = 2},
    {SYS_utimes, handle_microsecond_times, FILE_SET_TIMES, BY_PATH, .output = 2},
    {SYS_futimesat, handle_microsecond_times, FILE_SET_TIMES, BY_AT, .output = 3},
    {SYS_rename, handle_two_names, FILE_RENAME, {0, 2}, .source = {0, 1}},
    {SYS_link, handle_two_names, FILE_LINK, {0, 2}, .source = {0, 1}},
    {SYS_symlink, handle_two_names, FILE_SYMLINK, {0, 2}, .source = {0, 1}},
    {SYS_mknod, handle_mknod, BY_PATH},
    {SYS_fork, .handle = handle_fork},
    {SYS_vfork, .handle = handle_fork},
#endif
};

const size_t call_form_count = LENGTH(call_forms);

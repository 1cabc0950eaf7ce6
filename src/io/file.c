/* Opening and closing, and the calls that concern a file as a whole. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/settings.h"
#include "io/outcome.h"
#include "object/error.h"
#include "p2p/failure.h"

/* Runs a system call without the library's lock. Sets `number` to its errno, or to 0 if it succeeds. */
#define UNLOCKED(number, action)                                                                             \
    do {                                                                                                     \
        struct paused_call paused = call_pause();                                                            \
        do (number) = (action) < 0 ? errno : 0;                                                              \
        while ((number) == EINTR);                                                                           \
        call_resume(paused);                                                                                 \
    } while (0)

/* Only after an agreement, so that no rank still uses the shared memory. */
static void drop_shared_memory(struct file *file) {
    collective_buffer_drop(&file->buffer);
    file_shared_drop(file);
}

static void file_destroy(struct object *object) {
    struct file *file = (struct file *)object;
    if (file->storage.fd >= 0) close(file->storage.fd);
    view_release(&file->view);
    object_release(file->comm);
    free(file->name);
    free(file->doomed);
    free(file);
}

static const struct object_class file_class = {HANDLE_FILE, file_destroy};

/* ---- MPI_FILE_NULL ---- */

static struct object null_file = {.class = &file_class, .references = 1, .predefined = true};

struct object *file_null(void) {
    null_file.handle = handle_decode_file(MPI_FILE_NULL);
    if (!null_file.errhandler)
        errhandler_set(&null_file,
                       handle_find(HANDLE_ERRHANDLER, handle_decode_errhandler(MPI_ERRORS_RETURN)));
    return &null_file;
}

void files_finish(void) {
    object_release(null_file.errhandler);
    null_file.errhandler = NULL;
    representations_forget();
}

int check_file_communicator(const char *name, const struct comm *comm) {
    error_blame(file_null());
    return check_intracomm(name, comm);
}

/* ---- Names and modes ---- */

/* Programs written for ROMIO may name the kind of file system. All are reached through POSIX calls. */
static const char *path_of(const char *name) {
    static const char *const prefixes[] = {"ufs:", "nfs:", "xfs:", "lustre:", "gpfs:", "panfs:", "pvfs2:"};
    for (size_t i = 0; i < LENGTH(prefixes); i++)
        if (strncasecmp(name, prefixes[i], strlen(prefixes[i])) == 0) return name + strlen(prefixes[i]);
    return name;
}

static int check_name(const char *name) {
    return *path_of(name) ? MPI_SUCCESS
                          : fail(MPI_ERR_BAD_FILE, "filename is \"%s\", which names no file", name);
}

/* The same number in every ABI, or -1 if the mode has unknown bits. */
static int mode_number(int mode) {
    static const int bits[] = {
        MPI_MODE_RDONLY,     MPI_MODE_WRONLY, MPI_MODE_RDWR,       MPI_MODE_CREATE,
        MPI_MODE_EXCL,       MPI_MODE_APPEND, MPI_MODE_SEQUENTIAL, MPI_MODE_DELETE_ON_CLOSE,
        MPI_MODE_UNIQUE_OPEN};
    int number = 0;
    for (size_t i = 0; i < LENGTH(bits); i++) {
        number = 2 * number + !!(mode & bits[i]);
        mode &= ~bits[i];
    }
    return mode ? -1 : number;
}

/* Without the launcher's file server, every replica would make the change, each at its own time. */
static int refuse_under_replicas(const char *verb, const char *name) {
    if (!job_has_replicas() || strcmp(setting_text(SETTING_LOCAL_PATHS), "/") != 0) return MPI_SUCCESS;
    return fail(MPI_ERR_UNSUPPORTED_OPERATION,
                "cannot %s \"%s\": under --replicas with WEFT_LOCAL_PATHS=/, files can only be read", verb,
                name);
}

static int check_mode(int mode, const char *name) {
    const char *problem = NULL;
    if (mode_number(mode) < 0)
        problem = "has bits that are no MPI_MODE_ constants for files";
    else if (__builtin_popcount(mode & (MPI_MODE_RDONLY | MPI_MODE_WRONLY | MPI_MODE_RDWR)) != 1)
        problem = "must have exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR";
    else if ((mode & MPI_MODE_RDONLY) && (mode & (MPI_MODE_CREATE | MPI_MODE_EXCL)))
        problem = "cannot have MPI_MODE_CREATE or MPI_MODE_EXCL with MPI_MODE_RDONLY";
    else if ((mode & MPI_MODE_RDWR) && (mode & MPI_MODE_SEQUENTIAL))
        problem = "cannot have MPI_MODE_SEQUENTIAL with MPI_MODE_RDWR";
    if (problem) return fail(MPI_ERR_AMODE, "amode %d for \"%s\" %s", mode, name, problem);
    if (!(mode & MPI_MODE_RDONLY)) return refuse_under_replicas("write", name);
    return mode & MPI_MODE_DELETE_ON_CLOSE ? refuse_under_replicas("delete", name) : MPI_SUCCESS;
}

int file_check_direction(const struct file *file, enum transfer_direction direction) {
    if (direction == FILE_WRITE && (file->mode & MPI_MODE_RDONLY))
        return fail(MPI_ERR_READ_ONLY, "cannot change \"%s\": it was opened with MPI_MODE_RDONLY",
                    file->name);
    if (direction == FILE_READ && (file->mode & MPI_MODE_WRONLY))
        return fail(MPI_ERR_ACCESS, "cannot read \"%s\": it was opened with MPI_MODE_WRONLY", file->name);
    return MPI_SUCCESS;
}

int file_check_seekable(const struct file *file) {
    if (!(file->mode & MPI_MODE_SEQUENTIAL)) return MPI_SUCCESS;
    return fail(MPI_ERR_UNSUPPORTED_OPERATION,
                "\"%s\" was opened with MPI_MODE_SEQUENTIAL, which allows only shared and ordered access",
                file->name);
}

/* ---- Opening ---- */

static int open_descriptor(struct file *file, bool may_create) {
    int mode = file->mode, flags = mode & MPI_MODE_RDONLY   ? O_RDONLY
                                   : mode & MPI_MODE_WRONLY ? O_WRONLY
                                                            : O_RDWR;
    if (may_create && (mode & MPI_MODE_CREATE)) flags |= O_CREAT | (mode & MPI_MODE_EXCL ? O_EXCL : 0);
    bool is_undisturbed =
        (mode & MPI_MODE_UNIQUE_OPEN) && ((mode & MPI_MODE_RDONLY) || !file->shared.uses_server);
    struct opening opening = {.path = path_of(file->name),
                              .flags = flags | O_CLOEXEC | O_NOCTTY,
                              .permissions = file->hints.permissions < 0 ? 0666 : file->hints.permissions,
                              .must_exist = !may_create,
                              .may_cache = is_undisturbed};
    int number;
    UNLOCKED(number, storage_open(&file->storage, &opening));
    if (number) return fail_system(number, "open", file->name);
    return mode & MPI_MODE_APPEND ? file_get_size(file, &file->pointer) : MPI_SUCCESS;
}

/* The program may change its directory before it closes the file. */
static int remember_path(struct file *file) {
    const char *path = path_of(file->name);
    char *directory = *path == '/' ? NULL : getcwd(NULL, 0), *joined;
    if (*path != '/' && !directory && errno == ENOMEM) return fail_no_memory("a file's name");
    int length = asprintf(&joined, "%s%s%s", directory ? directory : "", directory ? "/" : "", path);
    free(directory);
    if (length < 0) return fail_no_memory("a file's name");
    file->doomed = joined;
    return MPI_SUCCESS;
}

static int open_first(struct file *file) {
    TRY(file_shared_create(file));
    TRY(open_descriptor(file, true));
    file->shared.words->pointer = file->pointer;
    return MPI_SUCCESS;
}

static int open_later(struct file *file) {
    TRY(file_shared_join(file));
    int error = open_descriptor(file, false);
    if (error != MPI_ERR_NO_SUCH_FILE) return error;
    return fail(
        error,
        "rank 0 has opened the file, but this rank finds none; all must name the same file, on a file "
        "system that they share, and the name here is \"%s\"",
        file->name);
}

/* Or it would stand in the way of a second try. Only with MPI_MODE_EXCL is the file known to be this call's,
 * and after a fault other ranks may have succeeded. */
static void undo_creation(const struct file *file, int error) {
    const int exclusive = MPI_MODE_CREATE | MPI_MODE_EXCL;
    if (file_is_first_rank(file) && file->storage.fd >= 0 && (file->mode & exclusive) == exclusive &&
        !error_is_fault(error))
        unlink(path_of(file->name));
}

/* One rank goes first, so that only it creates the file. */
static int open_together(struct file *file) {
    int error = check_mode(file->mode, file->name);
    TRY(file_agree_on(file, error ? error : check_name(file->name), mode_number(file->mode), "amode"));
    TRY(file_agree(file, file_is_first_rank(file) ? open_first(file) : MPI_SUCCESS));
    TRY(coll_bcast_bytes(&file->shared.region, sizeof file->shared.region, 0, file_team(file)));
    return file_agree(file, file_is_first_rank(file) ? MPI_SUCCESS : open_later(file));
}

static int file_create(const char *name, int mode, struct file **result) {
    struct file *file = *result = object_create(&file_class, sizeof *file);
    if (!file) return fail_no_memory("a file");
    file->storage.fd = -1;
    file->mode = mode;
    list_init(&file->collectives);
    if (!(file->name = strdup(name))) return fail_no_memory("a file's name");
    TRY(errhandler_set(&file->object, errhandler_of(file_null())));
    if (mode & MPI_MODE_DELETE_ON_CLOSE) TRY(remember_path(file));
    return view_create(&file->view, 0, type_byte, type_byte, &representation_native);
}

static int name_communicator(struct comm *comm, const char *name) {
    char label[MPI_MAX_OBJECT_NAME];
    snprintf(label, sizeof label, "the file \"%s\"", name);
    return object_set_name(&comm->object, label);
}

/* The vote that ends the making of the file's communicator also covers all that was allocated before it. */
int file_open(struct comm *comm, const char *name, int mode, const struct info *info, struct file **file) {
    struct comm *own = NULL;
    int error = file_create(name, mode, file);
    if (!error) error = comm_assemble_bare(comm->group, NULL, &own);
    if (!error) error = name_communicator(own, name);
    TRY(object_release_on(comm_conclude(comm, error, &own), file));
    (*file)->comm = own;
    (*file)->shared.uses_server = own->team.size > 1 && !team_shares_memory(&own->team);
    file_hints_init(*file, info);
    error = open_together(*file);
    if (!error) return MPI_SUCCESS;
    undo_creation(*file, error);
    drop_shared_memory(*file);
    return object_release_on(error, file);
}

/* ---- Closing ---- */

static int remove_path(const char *path, const char *name) {
    int number;
    UNLOCKED(number, storage_delete(path));
    return number ? fail_system(number, "delete", name) : MPI_SUCCESS;
}

int file_delete(const char *name) {
    TRY(check_name(name));
    TRY(refuse_under_replicas("delete", name));
    return remove_path(path_of(name), name);
}

/* Network file systems may report a failed write only now. Linux frees the descriptor whatever happens. */
static int close_descriptor(struct file *file) {
    int fd = file->storage.fd;
    file->storage.fd = -1;
    struct paused_call paused = call_pause();
    int number = close(fd) < 0 && errno != EINTR ? errno : 0;
    call_resume(paused);
    return number ? fail_system(number, "finish writing", file->name) : MPI_SUCCESS;
}

static int flush(struct file *file) {
    if (!file->dirty) return MPI_SUCCESS;
    int number;
    file->dirty = false;
    UNLOCKED(number, fdatasync(file->storage.fd));
    /* Devices such as /dev/null have nothing to flush, and say so with EINVAL. */
    if (!number || number == EINVAL) return MPI_SUCCESS;
    file->dirty = true;
    return fail_system(number, "flush", file->name);
}

static bool syncs_on_close(const struct file *file) {
    return file->hints.sync_on_close && !(file->mode & MPI_MODE_DELETE_ON_CLOSE) &&
           !file->storage.is_volatile;
}

int file_close(struct file **closing) {
    struct file *file = *closing;
    TRY(file_await_collectives(file));
    int error =
        file->split.request ? file_split_end(file, file->split.direction, file->split.origin, NULL) : 0;
    int flushed = syncs_on_close(file) ? flush(file) : MPI_SUCCESS, closed = close_descriptor(file);
    error = file_agree(file, error ? error : flushed ? flushed : closed);
    if (file->mode & MPI_MODE_DELETE_ON_CLOSE) {
        int removed = file_is_first_rank(file) ? remove_path(file->doomed, file->name) : MPI_SUCCESS;
        error = file_agree(file, error ? error : removed);
        if (file->storage.is_nfs) storage_revalidate(file->doomed);
    }
    drop_shared_memory(file);
    if (error) error_blame(&file->object);
    object_free(&file->object);
    *closing = NULL;
    return error;
}

/* ---- Size and consistency ---- */

int file_get_size(struct file *file, int64_t *size) {
    int number;
    UNLOCKED(number, storage_size(&file->storage, size));
    return number ? fail_system(number, "find the size of", file->name) : MPI_SUCCESS;
}

static int check_resizing(const struct file *file, int64_t size) {
    if (size < 0) return fail(MPI_ERR_ARG, "size is %" PRId64 ", but must not be negative", size);
    TRY(file_check_direction(file, FILE_WRITE));
    return file_check_seekable(file);
}

static int resize(struct file *file, int64_t size, int (*change)(const struct storage *, int64_t),
                  const char *verb) {
    TRY(file_agree_on(file, check_resizing(file, size), max64(size, 0), "size"));
    int number = 0;
    if (file_is_first_rank(file)) UNLOCKED(number, change(&file->storage, size));
    file->dirty |= file_is_first_rank(file);
    return file_agree(file, number ? fail_system(number, verb, file->name) : MPI_SUCCESS);
}

int file_set_size(struct file *file, int64_t size) { return resize(file, size, storage_resize, "resize"); }

int file_preallocate(struct file *file, int64_t size) {
    return resize(file, size, storage_allocate, "allocate space for");
}

int file_sync(struct file *file) {
    TRY(file_await_collectives(file));
    return file_agree(file, flush(file));
}

int file_set_atomicity(struct file *file, bool atomic) {
    TRY(file_agree_on(file, MPI_SUCCESS, atomic, "flag"));
    file->atomic = atomic;
    return MPI_SUCCESS;
}

#include "io/outcome.h"

#include <errno.h>
#include <stdio.h>

#include "base/reserve.h"
#include "object/error.h"

static int class_of_errno(int number) {
    switch (number) {
    case ENOENT: return MPI_ERR_NO_SUCH_FILE;
    case EEXIST: return MPI_ERR_FILE_EXISTS;
    case EACCES:
    case EPERM: return MPI_ERR_ACCESS;
    case EROFS: return MPI_ERR_READ_ONLY;
    case ENOSPC: return MPI_ERR_NO_SPACE;
    case EDQUOT:
    case EFBIG: return MPI_ERR_QUOTA;
    case EBUSY:
    case ETXTBSY: return MPI_ERR_FILE_IN_USE;
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ENOTDIR: return MPI_ERR_BAD_FILE;
    case ENOMEM: return MPI_ERR_NO_MEM;
    default: return MPI_ERR_IO;
    }
}

int fail_system(int number, const char *verb, const char *name) {
    /* A long name must leave room for the reason, and its end says the most. */
    enum { LONGEST_SHOWN = 200 };
    size_t length = strlen(name), skipped = length > LONGEST_SHOWN ? length - LONGEST_SHOWN : 0;
    return fail(class_of_errno(number), "cannot %s \"%s%s\": %s", verb, skipped ? "..." : "", name + skipped,
                strerror(number));
}

/* The first stands for any class that is not listed. */
static const int fault_classes[] = {
    MPI_ERR_OTHER,
    MPI_ERR_ACCESS,
    MPI_ERR_AMODE,
    MPI_ERR_ARG,
    MPI_ERR_BAD_FILE,
    MPI_ERR_CONVERSION,
    MPI_ERR_COUNT,
    MPI_ERR_FILE_EXISTS,
    MPI_ERR_FILE_IN_USE,
    MPI_ERR_IO,
    MPI_ERR_NO_MEM,
    MPI_ERR_NO_SPACE,
    MPI_ERR_NO_SUCH_FILE,
    MPI_ERR_NOT_SAME,
    MPI_ERR_QUOTA,
    MPI_ERR_READ_ONLY,
    MPI_ERR_TYPE,
    MPI_ERR_UNSUPPORTED_DATAREP,
    MPI_ERR_VALUE_TOO_LARGE,
    MPI_ERR_UNSUPPORTED_OPERATION,
    MPIX_ERR_PROC_FAILED,
    MPIX_ERR_REVOKED,
};

enum { FAULT_CLASSES = LENGTH(fault_classes) };

int64_t file_fault_of(const struct file *file, int error) {
    if (!error) return 0;
    int row = FAULT_CLASSES - 1;
    while (row > 0 && fault_classes[row] != error) row--;
    return (int64_t)(file_team(file)->size - file_team(file)->rank) * FAULT_CLASSES + row;
}

int fail_by_fault(const struct file *file, int64_t fault) {
    char what[ERROR_DETAIL_ROOM];
    int error = fault_classes[fault % FAULT_CLASSES];
    error_describe(error, what, sizeof what);
    return fail(error, "this collective call on \"%s\" failed on rank %d: %s", file->name,
                file_team(file)->size - (int)(fault / FAULT_CLASSES), what);
}

static void describe_collectives(const void *subject, char *text, size_t room) {
    snprintf(text, room, "an earlier collective access to \"%s\"", ((const struct file *)subject)->name);
}

int file_await_collectives(struct file *file) {
    struct wait wait = WAIT(describe_collectives, file);
    while (!list_is_empty(&file->collectives)) TRY(progress_wait(MAIN_VCI, &wait));
    return MPI_SUCCESS;
}

int file_agree_on(struct file *file, int error, int64_t value, const char *what) {
    /* Other threads may fail in the same way while this one waits. */
    char detail[ERROR_DETAIL_ROOM];
    if (error) text_copy(detail, sizeof detail, error_detail(error));
    int64_t greatest[] = {file_fault_of(file, error), value, -value};
    TRY(file_await_collectives(file));
    TRY(coll_allreduce_int64(greatest, LENGTH(greatest), MPI_MAX, file_team(file)));
    reserve_restore();
    if (error) return fail(error, "%s", detail);
    if (greatest[0]) return fail_by_fault(file, greatest[0]);
    if (greatest[1] == -greatest[2]) return MPI_SUCCESS;
    return fail(MPI_ERR_NOT_SAME, "%s must be the same on all ranks that open \"%s\", but differs", what,
                file->name);
}

int file_agree(struct file *file, int error) { return file_agree_on(file, error, 0, ""); }

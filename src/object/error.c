#include "object/error.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/os/site.h"
#include "base/text.h"
#include "boot/boot.h"

#define CLASS(name, text)                                                                                    \
    { MPI_##name, "MPI_" #name, text }
#define EXTENSION(name, text)                                                                                \
    { MPIX_##name, "MPIX_" #name, text }

static const struct {
    int code;
    const char *name, *text;
} classes[] = {
    CLASS(SUCCESS, "no error"),
    CLASS(ERR_ABI, "the ABI cannot be changed in this way"),
    CLASS(ERR_ACCESS, "permission denied"),
    CLASS(ERR_AMODE, "invalid file access mode"),
    CLASS(ERR_ARG, "invalid argument"),
    CLASS(ERR_ASSERT, "invalid assertion"),
    CLASS(ERR_BAD_FILE, "invalid file name"),
    CLASS(ERR_BASE, "invalid base address"),
    CLASS(ERR_BUFFER, "invalid buffer"),
    CLASS(ERR_COMM, "invalid communicator"),
    CLASS(ERR_CONVERSION, "data conversion failed"),
    CLASS(ERR_COUNT, "invalid count"),
    CLASS(ERR_DIMS, "invalid dimensions"),
    CLASS(ERR_DISP, "invalid displacement"),
    CLASS(ERR_DUP_DATAREP, "data representation already defined"),
    CLASS(ERR_ERRHANDLER, "invalid error handler"),
    CLASS(ERR_FILE, "invalid file handle"),
    CLASS(ERR_FILE_EXISTS, "file exists"),
    CLASS(ERR_FILE_IN_USE, "file in use"),
    CLASS(ERR_GROUP, "invalid group"),
    CLASS(ERR_INFO, "invalid info object"),
    CLASS(ERR_INFO_KEY, "invalid info key"),
    CLASS(ERR_INFO_NOKEY, "no such info key"),
    CLASS(ERR_INFO_VALUE, "invalid info value"),
    CLASS(ERR_INTERN, "internal error"),
    CLASS(ERR_IN_STATUS, "a request failed; see its status"),
    CLASS(ERR_IO, "input or output failed"),
    CLASS(ERR_KEYVAL, "invalid attribute key"),
    CLASS(ERR_LASTCODE, "last predefined error code"),
    CLASS(ERR_LOCKTYPE, "invalid lock type"),
    CLASS(ERR_NAME, "no such service name"),
    CLASS(ERR_NOT_SAME, "the ranks of a collective call disagree"),
    CLASS(ERR_NO_MEM, "out of memory"),
    CLASS(ERR_NO_SPACE, "no space left"),
    CLASS(ERR_NO_SUCH_FILE, "no such file"),
    CLASS(ERR_OP, "invalid operation"),
    CLASS(ERR_OTHER, "the call failed"),
    CLASS(ERR_PENDING, "request still pending"),
    CLASS(ERR_PORT, "invalid port"),
    CLASS(ERR_PROC_ABORTED, "a process has aborted"),
    CLASS(ERR_QUOTA, "quota exceeded"),
    CLASS(ERR_RANK, "invalid rank"),
    CLASS(ERR_READ_ONLY, "read-only file"),
    CLASS(ERR_REQUEST, "invalid request"),
    CLASS(ERR_RMA_ATTACH, "memory cannot be attached"),
    CLASS(ERR_RMA_CONFLICT, "conflicting accesses to a window"),
    CLASS(ERR_RMA_FLAVOR, "wrong flavour of window"),
    CLASS(ERR_RMA_RANGE, "access outside the window"),
    CLASS(ERR_RMA_SHARED, "memory cannot be shared"),
    CLASS(ERR_RMA_SYNC, "wrong synchronisation of a window"),
    CLASS(ERR_ROOT, "invalid root"),
    CLASS(ERR_SERVICE, "invalid service name"),
    CLASS(ERR_SESSION, "invalid session"),
    CLASS(ERR_SIZE, "invalid size"),
    CLASS(ERR_SPAWN, "processes could not be started"),
    CLASS(ERR_TAG, "invalid tag"),
    CLASS(ERR_TOPOLOGY, "invalid topology"),
    CLASS(ERR_TRUNCATE, "message truncated"),
    CLASS(ERR_TYPE, "invalid datatype"),
    CLASS(ERR_UNKNOWN, "unknown error"),
    CLASS(ERR_UNSUPPORTED_DATAREP, "unsupported data representation"),
    CLASS(ERR_UNSUPPORTED_OPERATION, "unsupported operation"),
    CLASS(ERR_VALUE_TOO_LARGE, "value too large"),
    CLASS(ERR_WIN, "invalid window"),
    EXTENSION(ERR_PROC_FAILED, "a process has failed"),
    EXTENSION(ERR_PROC_FAILED_PENDING, "a process has failed, and the receive is still pending"),
    EXTENSION(ERR_REVOKED, "communicator revoked"),
    CLASS(T_ERR_CANNOT_INIT, "the tool interface cannot be initialised"),
    CLASS(T_ERR_CVAR_SET_NEVER, "the variable can never be set"),
    CLASS(T_ERR_CVAR_SET_NOT_NOW, "the variable cannot be set now"),
    CLASS(T_ERR_INVALID, "invalid use of the tool interface"),
    CLASS(T_ERR_INVALID_HANDLE, "invalid tool handle"),
    CLASS(T_ERR_INVALID_INDEX, "invalid tool index"),
    CLASS(T_ERR_INVALID_ITEM, "invalid item index"),
    CLASS(T_ERR_INVALID_NAME, "no such variable or category"),
    CLASS(T_ERR_INVALID_SESSION, "invalid tool session"),
    CLASS(T_ERR_MEMORY, "the tool interface is out of memory"),
    CLASS(T_ERR_NOT_ACCESSIBLE, "not accessible now"),
    CLASS(T_ERR_NOT_INITIALIZED, "the tool interface is not initialised"),
    CLASS(T_ERR_NOT_SUPPORTED, "not supported by the tool interface"),
    CLASS(T_ERR_OUT_OF_HANDLES, "no tool handles left"),
    CLASS(T_ERR_OUT_OF_SESSIONS, "no tool sessions left"),
    CLASS(T_ERR_PVAR_NO_ATOMIC, "the variable cannot be read and reset at once"),
    CLASS(T_ERR_PVAR_NO_STARTSTOP, "the variable cannot be started or stopped"),
    CLASS(T_ERR_PVAR_NO_WRITE, "the variable cannot be written or reset"),
};

/* The row of a class; all other codes share the place after the last row. */
enum { NOT_PREDEFINED = LENGTH(classes) };

static size_t class_row(int code) {
    size_t row = 0;
    while (row < NOT_PREDEFINED && classes[row].code != code) row++;
    return row;
}

const char *kind_plural(enum handle_kind kind) {
    switch (kind) {
    case HANDLE_COMM: return "communicators";
    case HANDLE_TYPE: return "datatypes";
    case HANDLE_WIN: return "windows";
    case HANDLE_FILE: return "files";
    default: return "sessions";
    }
}

/* ---- Explanations ----
 * All of them belong to a thread, so they need no lock. */

struct failure {
    int code;
    struct call call;
    char detail[ERROR_DETAIL_ROOM];
};

/* By class. A thread also meets failures that are not its call's, such as those of the requests that it moves
 * on for other threads, so what it has noted is kept apart from what it has returned to the program. */
struct failures {
    struct failure noted[NOT_PREDEFINED + 1], returned[NOT_PREDEFINED + 1];
};

/* The table is on the heap because thread-local storage is taken from every thread's stack. The newest
 * failure is not, because it may be that memory has run out. */
static _Thread_local struct failure newest;
static _Thread_local struct failures *earlier;

static pthread_key_t earlier_key;
static bool has_earlier_key;

/* A thread may call MPI again from another destructor. */
static void forget_earlier(void *table) {
    free(table);
    earlier = NULL;
}

static void create_earlier_key(void) {
    has_earlier_key = pthread_key_create(&earlier_key, forget_earlier) == 0;
}

/* A thread may outlive a library that is unloaded. */
__attribute__((destructor)) static void delete_earlier_key(void) {
    if (has_earlier_key) pthread_key_delete(earlier_key);
    has_earlier_key = false;
}

static bool keeps_earlier(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (earlier) return true;
    pthread_once(&once, create_earlier_key);
    earlier = calloc(1, sizeof *earlier);
    if (has_earlier_key) pthread_setspecific(earlier_key, earlier);
    return earlier;
}

int fail(int error_class, const char *format, ...) {
    /* An argument may be the explanation that this one replaces. */
    struct failure failure = {.code = error_class, .call = current_call()};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure.detail, sizeof failure.detail, format, arguments);
    va_end(arguments);
    if (newest.code && newest.code != error_class && keeps_earlier())
        earlier->noted[class_row(newest.code)] = newest;
    newest = failure;
    return error_class;
}

int fail_no_memory(const char *what) { return fail(MPI_ERR_NO_MEM, "no memory is left for %s", what); }

static const struct failure *noted_failure(int code) {
    const struct failure *failure =
        newest.code == code || !earlier ? &newest : &earlier->noted[class_row(code)];
    return failure->code == code ? failure : NULL;
}

const char *error_detail(int error_class) {
    const struct failure *failure = noted_failure(error_class);
    return failure ? failure->detail : "";
}

void error_publish(int code) {
    const struct failure *failure = noted_failure(code);
    if (failure && keeps_earlier()) earlier->returned[class_row(code)] = *failure;
}

/* ---- The program's own classes and codes ---- */

enum { FIRST_ADDED = MPI_ERR_LASTCODE + 1, MOST_ADDED = 1 << 24 };

struct added_code {
    int error_class;  /* a class has its own code here; 0 once removed */
    int members;      /* of a class, how many other codes belong to it */
    int below, above; /* of a class, the next classes on either side, if any */
    char *text;
};

static struct {
    struct added_code *codes; /* from FIRST_ADDED on */
    int count;
} added;

int error_last_class = MPI_ERR_LASTCODE;

static struct added_code *added_find(int code) {
    if (code < FIRST_ADDED || code - FIRST_ADDED >= added.count) return NULL;
    struct added_code *entry = &added.codes[code - FIRST_ADDED];
    return entry->error_class ? entry : NULL;
}

static bool is_added_class(int code) { return added_find(code) && added_find(code)->error_class == code; }

static int fail_not_added(int code, const char *maker) {
    return fail(MPI_ERR_ARG, "%d did not come from %s, or has been removed", code, maker);
}

static int added_append(int error_class, int *code) {
    if (added.count == MOST_ADDED)
        return fail(MPI_ERR_OTHER, "a program may add at most %d error classes and codes", MOST_ADDED);
    struct added_code *codes = array_extend(added.codes, (size_t)added.count, sizeof *codes);
    if (!codes) return fail_no_memory("an error code");
    added.codes = codes;
    *code = FIRST_ADDED + added.count;
    added.codes[added.count++] = (struct added_code){.error_class = error_class};
    return MPI_SUCCESS;
}

static void added_remove(struct added_code *entry) {
    if (entry->above) added_find(entry->above)->below = entry->below;
    if (entry->below >= FIRST_ADDED) added_find(entry->below)->above = entry->above;
    if (entry->below && !entry->above) error_last_class = entry->below;
    free(entry->text);
    *entry = (struct added_code){0};
    while (added.count > 0 && !added.codes[added.count - 1].error_class) added.count--;
    if (added.count > 0) return;
    free(added.codes);
    added.codes = NULL;
}

int error_add_class(int *error_class) {
    TRY(added_append(FIRST_ADDED + added.count, error_class));
    added_find(*error_class)->below = error_last_class;
    if (error_last_class >= FIRST_ADDED) added_find(error_last_class)->above = *error_class;
    error_last_class = *error_class;
    return MPI_SUCCESS;
}

int error_add_code(int error_class, int *code) {
    bool is_added = is_added_class(error_class);
    if (error_class == MPI_SUCCESS || (!is_added && class_row(error_class) == NOT_PREDEFINED))
        return fail(MPI_ERR_ARG, "errorclass is %d, which is not the class of any error", error_class);
    TRY(added_append(error_class, code));
    if (is_added) added_find(error_class)->members++;
    return MPI_SUCCESS;
}

int error_add_string(int code, const char *text) {
    struct added_code *entry = added_find(code);
    if (!entry) return fail_not_added(code, "MPI_Add_error_class or MPI_Add_error_code");
    if (strnlen(text, MPI_MAX_ERROR_STRING) == MPI_MAX_ERROR_STRING)
        return fail(MPI_ERR_ARG, "string does not fit in MPI_MAX_ERROR_STRING (%d) bytes",
                    MPI_MAX_ERROR_STRING);
    char *copy = strdup(text);
    if (!copy) return fail_no_memory("an error string");
    free(entry->text);
    entry->text = copy;
    return MPI_SUCCESS;
}

static int check_no_string(int code) {
    if (!added_find(code)->text) return MPI_SUCCESS;
    return fail(MPI_ERR_ARG, "%d still has a string; call MPI_Remove_error_string first", code);
}

int error_remove_class(int error_class) {
    if (!is_added_class(error_class)) return fail_not_added(error_class, "MPI_Add_error_class");
    struct added_code *entry = added_find(error_class);
    if (entry->members)
        return fail(MPI_ERR_ARG, "class %d still has %d codes; remove them first", error_class,
                    entry->members);
    TRY(check_no_string(error_class));
    added_remove(entry);
    return MPI_SUCCESS;
}

int error_remove_code(int code) {
    struct added_code *entry = added_find(code);
    if (!entry || entry->error_class == code) return fail_not_added(code, "MPI_Add_error_code");
    TRY(check_no_string(code));
    struct added_code *error_class = added_find(entry->error_class);
    if (error_class) error_class->members--;
    added_remove(entry);
    return MPI_SUCCESS;
}

int error_remove_string(int code) {
    struct added_code *entry = added_find(code);
    if (!entry || !entry->text)
        return fail(MPI_ERR_ARG, "code %d has no string that MPI_Add_error_string gave it", code);
    free(entry->text);
    entry->text = NULL;
    return MPI_SUCCESS;
}

void error_finish(void) {
    while (added.count > 0) added_remove(&added.codes[added.count - 1]);
    if (has_earlier_key) pthread_setspecific(earlier_key, NULL);
    forget_earlier(earlier);
}

/* ---- Queries ---- */

bool error_is_code(int code) { return class_row(code) != NOT_PREDEFINED || added_find(code); }

static int check_code(int code) {
    return error_is_code(code) ? MPI_SUCCESS : fail(MPI_ERR_ARG, "%d is not an error code", code);
}

int error_get_class(int code, int *error_class) {
    TRY(check_code(code));
    const struct added_code *entry = added_find(code);
    *error_class = entry ? entry->error_class : code;
    return MPI_SUCCESS;
}

void error_describe(int code, char *text, size_t room) {
    size_t row = class_row(code);
    const struct added_code *entry = added_find(code);
    if (row != NOT_PREDEFINED)
        snprintf(text, room, "%s (%s)", classes[row].text, classes[row].name);
    else
        snprintf(text, room, "%s (code %d)", entry && entry->text ? entry->text : "the program's own error",
                 code);
}

static void append_failure(const struct failure *failure, char *text, size_t room) {
    char place[SITE_ROOM];
    if (boot.size > 0) text_append(text, room, ": rank %d", boot.rank);
    text_append(text, room, ": %s%s: %s", failure->call.name,
                site_describe(SITE_THIS_PROCESS, (uintptr_t)failure->call.site, place), failure->detail);
}

int error_get_string(int code, char *text, int *length) {
    TRY(check_code(code));
    char full[3 * ERROR_DETAIL_ROOM];
    const struct added_code *entry = added_find(code);
    if (!entry) {
        const struct failure *failure = earlier ? &earlier->returned[class_row(code)] : &newest;
        error_describe(code, full, MPI_MAX_ERROR_STRING);
        if (failure->code == code && failure->call.name) append_failure(failure, full, sizeof full);
    }
    *length = text_copy(text, MPI_MAX_ERROR_STRING, !entry ? full : entry->text ? entry->text : "");
    return MPI_SUCCESS;
}

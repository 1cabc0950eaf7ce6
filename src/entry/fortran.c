#include "entry/fortran.h"

#include <inttypes.h>

#include "base/request_event.h"
#include "io/data/representation.h"
#include "memory/cuda/copy.h"
#include "p2p/calls.h"

/* ---- Attributes ---- */

/* The callbacks of MPI_Keyval_create use only the low half of each integer. */
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "an integer must start with its low half");

typedef void copy_subroutine(int *handle, int *key, void **state, void **value, void **copy, int *keep,
                             int *error);
typedef void delete_subroutine(int *handle, int *key, void **value, void **state, int *error);

static int call_copy(any_function *copy, enum handle_kind kind, uint32_t id, int key, void *state,
                     void *value, void **result, int *keep) {
    int error = MPI_SUCCESS;
    ((copy_subroutine *)copy)(&(int){handle_to_integer(kind, id)}, &key, &state, &value, result, keep,
                              &error);
    return error;
}

static int call_narrow_copy(any_function *copy, enum handle_kind kind, uint32_t id, int key, void *state,
                            void *value, void **result, int *keep) {
    int error = call_copy(copy, kind, id, key, state, value, result, keep);
    *result = (void *)(intptr_t)(int)(intptr_t)*result;
    return error;
}

static int call_delete(any_function *delete, enum handle_kind kind, uint32_t id, int key, void *value,
                       void *state) {
    int error = MPI_SUCCESS;
    ((delete_subroutine *)delete)(&(int){handle_to_integer(kind, id)}, &key, &value, &state, &error);
    return error;
}

int fortran_keyval_create(enum handle_kind kind, size_t width, any_function *copy, any_function *delete,
                          MPI_Aint state, int *key) {
    static const struct keyval_caller wide = {call_copy, call_delete, true},
                                      narrow = {call_narrow_copy, call_delete, true};
    return keyval_create_with(width == sizeof(int) ? &narrow : &wide, kind, copy, delete, (void *)state, key);
}

/* The C name of a predefined key, or MPI_KEYVAL_INVALID. */
static int predefined_key(int key, const int *keys, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (key == keys[i] || key == keys[i] + FORTRAN_KEY_OFFSET) return keys[i];
    return MPI_KEYVAL_INVALID;
}

int fortran_comm_attribute(struct comm *comm, int key, intptr_t *value, int *found) {
    static const int keys[] = {MPI_TAG_UB,        MPI_HOST,         MPI_IO,     MPI_WTIME_IS_GLOBAL,
                               MPI_UNIVERSE_SIZE, MPI_LASTUSEDCODE, MPI_APPNUM, MPIX_FT};
    int predefined = predefined_key(key, keys, LENGTH(keys));
    if (predefined == MPI_KEYVAL_INVALID) return attribute_get_integer(&comm->object, key, value, found);
    void *pointer;
    TRY(comm_get_attribute(comm, predefined, &pointer, found));
    if (*found) *value = *(int *)pointer;
    return MPI_SUCCESS;
}

int fortran_comm_attribute_narrow(struct comm *comm, int key, int *value, int *found) {
    intptr_t wide = 0;
    TRY(fortran_comm_attribute(comm, key, &wide, found));
    if (*found) *value = (int)wide;
    return MPI_SUCCESS;
}

int fortran_win_attribute(struct win *win, int key, intptr_t *value, int *found) {
    static const int keys[] = {MPI_WIN_BASE, MPI_WIN_SIZE, MPI_WIN_DISP_UNIT, MPI_WIN_CREATE_FLAVOR,
                               MPI_WIN_MODEL};
    int predefined = predefined_key(key, keys, LENGTH(keys));
    if (predefined == MPI_KEYVAL_INVALID) return attribute_get_integer(&win->object, key, value, found);
    void *pointer;
    TRY(win_get_attribute(win, predefined, &pointer, found));
    *value = predefined == MPI_WIN_BASE   ? (intptr_t)pointer
             : predefined == MPI_WIN_SIZE ? *(MPI_Aint *)pointer
                                          : *(int *)pointer;
    return MPI_SUCCESS;
}

/* ---- Operations and error handlers ---- */

int fortran_op_create(MPI_User_function *function, MPI_User_function_c *large_function, bool commutative,
                      struct op **op) {
    TRY(op_create(function, large_function, commutative, op));
    (*op)->takes_integer = true;
    return MPI_SUCCESS;
}

int fortran_errhandler_call(any_function *function, enum handle_kind kind, uint32_t id, int code) {
    ((void (*)(int *, int *))function)(&(int){handle_to_integer(kind, id)}, &code);
    return code;
}

/* ---- Generalised requests ---- */

struct generalized {
    any_function *query, *release, *cancel;
    const MPI_Aint *state;
};

static int call_query(void *state, MPI_Status *status) {
    const struct generalized *own = state;
    int error = MPI_SUCCESS;
    ((void (*)(const MPI_Aint *, MPI_Status *, int *))own->query)(own->state, status, &error);
    return error;
}

static int call_release(void *state) {
    struct generalized own = *(struct generalized *)state;
    int error = MPI_SUCCESS;
    free(state);
    ((void (*)(const MPI_Aint *, int *))own.release)(own.state, &error);
    return error;
}

static int call_cancel(void *state, int complete) {
    const struct generalized *own = state;
    int error = MPI_SUCCESS;
    ((void (*)(const MPI_Aint *, int *, int *))own->cancel)(own->state, &complete, &error);
    return error;
}

int fortran_generalized_start(any_function *query, any_function *release, any_function *cancel,
                              const MPI_Aint *state, struct request **request) {
    struct generalized *own = malloc(sizeof *own);
    if (!own) return fail_no_memory("a request");
    *own = (struct generalized){query, release, cancel, state};
    int error = generalized_start(call_query, call_release, call_cancel, own, request);
    if (error) free(own);
    return error;
}

/* ---- Data representations ---- */

/* A representation cannot be removed, so these last as long as the process. */
static struct converters {
    struct converters *next;
    any_function *convert[2], *extent;
    MPI_Aint state;
} * registered;

__attribute__((destructor)) static void converters_forget(void) {
    for (struct converters *next; registered; registered = next) {
        next = registered->next;
        free(registered);
    }
}

/* The count serves as an integer of either width. */
static int call_convert(enum transfer_direction direction, void *user, MPI_Datatype type, MPI_Count count,
                        void *file, MPI_Offset position, struct converters *own) {
    typedef void subroutine(void *, int *, MPI_Count *, void *, MPI_Offset *, MPI_Aint *, int *);
    int handle = handle_c2f_type(type);
    int error = MPI_SUCCESS;
    ((subroutine *)own->convert[direction])(user, &handle, &count, file, &position, &own->state, &error);
    return error;
}

#define CONVERTER(name, direction, count_type)                                                               \
    static int name(void *user, MPI_Datatype type, count_type count, void *file, MPI_Offset position,        \
                    void *own) {                                                                             \
        return call_convert(direction, user, type, count, file, position, own);                              \
    }
CONVERTER(call_read, FILE_READ, int)
CONVERTER(call_write, FILE_WRITE, int)
CONVERTER(call_large_read, FILE_READ, MPI_Count)
CONVERTER(call_large_write, FILE_WRITE, MPI_Count)

static int call_extent(MPI_Datatype type, MPI_Aint *extent, void *state) {
    struct converters *own = state;
    int handle = handle_c2f_type(type);
    int error = MPI_SUCCESS;
    ((void (*)(int *, MPI_Aint *, MPI_Aint *, int *))own->extent)(&handle, extent, &own->state, &error);
    return error;
}

int fortran_representation_register(const char *name, any_function *read, any_function *write,
                                    any_function *extent, MPI_Aint state, bool large) {
    struct converters *own = malloc(sizeof *own);
    if (!own) return fail_no_memory("a data representation");
    *own = (struct converters){registered, {[FILE_READ] = read, [FILE_WRITE] = write}, extent, state};
    if (read) read = large ? (any_function *)call_large_read : (any_function *)call_read;
    if (write) write = large ? (any_function *)call_large_write : (any_function *)call_write;
    int error = representation_register(name, read, write, call_extent, own, large);
    if (error)
        free(own);
    else
        registered = own;
    return error;
}

/* ---- Observed requests ---- */

/* Such a request has a class of its own, which tells the observer and then defers to the original. */
struct observed {
    struct request_class class;
    const struct request_class *original;
    void (*observer)(void *state, int event);
    void *state;
    bool has_told_of_end;
};

static struct observed *observed_of(const struct request *request) {
    return (struct observed *)request->class;
}

static void tell_of_end(const struct request *request) {
    struct observed *own = observed_of(request);
    if (request->phase != REQUEST_COMPLETE || own->has_told_of_end) return;
    own->has_told_of_end = true;
    own->observer(own->state, REQUEST_HAS_ENDED);
}

static int observed_start(struct request *request) {
    struct observed *own = observed_of(request);
    own->has_told_of_end = false;
    own->observer(own->state, REQUEST_WILL_START);
    return own->original->start(request);
}

static int observed_report(struct request *request, MPI_Status *status) {
    struct observed *own = observed_of(request);
    tell_of_end(request);
    request->class = own->original;
    int error = request_report(request, status);
    request->class = &own->class;
    return error;
}

static void observed_destroy(struct request *request) {
    struct observed *own = observed_of(request);
    tell_of_end(request);
    request->class = own->original;
    if (own->original->destroy) own->original->destroy(request);
    own->observer(own->state, REQUEST_IS_GONE);
    free(own);
}

int fortran_request_observe(struct request *request, void (*observer)(void *state, int event), void *state) {
    struct observed *own = malloc(sizeof *own);
    if (!own) return fail_no_memory("a request");
    *own = (struct observed){*request->class, request->class, observer, state, false};
    if (own->class.start) own->class.start = observed_start;
    own->class.report = observed_report;
    own->class.destroy = observed_destroy;
    request->shortcut = SHORTCUT_NONE;
    request->class = &own->class;
    return MPI_SUCCESS;
}

/* ---- Array sections on a GPU ---- */

int fortran_is_on_gpu(const void *address, int *is_on_gpu) {
    memory_look();
    *is_on_gpu = memory_is_on_gpu(address);
    return MPI_SUCCESS;
}

static void add_runs(const char *start, int64_t run, int64_t depth, const int64_t *loops) {
    if (depth == 0) gpu_copy_add(start, run);
    for (int64_t i = 0; depth > 0 && i < loops[2 * depth - 2]; i++)
        add_runs(start + i * loops[2 * depth - 1], run, depth - 1, loops);
}

/* An observer's failure goes to its request. Otherwise the copy lies outside any call that could raise it. */
int fortran_copy_on_gpu(char *base, int64_t run, int depth, const int64_t *loops, char *packed,
                        bool unpacks) {
    int64_t bytes = run;
    for (int64_t i = 0; i < depth; i++) bytes *= loops[2 * i];
    gpu_copy_begin(packed, bytes, unpacks ? TO_GPU : FROM_GPU);
    add_runs(base, run, depth, loops);
    struct memory_failure failure = gpu_copy_end();
    if (!failure.result) return MPI_SUCCESS;
    if (!lock_held()) {
        locks_acquire_all((struct call){.name = "the copy of an array section"});
        error_abort(fail_gpu(failure));
    }
    memory_log_failure(base, failure);
    return MPI_ERR_OTHER;
}

/* ---- Errors ---- */

int fortran_narrow(int64_t value, int *result) {
    *result = (int)value;
    if (*result == value) return MPI_SUCCESS;
    return fail(MPI_ERR_ARG,
                "the result, %" PRId64
                ", does not fit an INTEGER; use MPI_Get_address or MPI_Type_get_extent",
                value);
}

int fortran_fail(const char *title, int subject, int error_class, const char *explanation) {
    static const enum handle_kind kinds[] = {HANDLE_COMM, HANDLE_WIN, HANDLE_FILE, HANDLE_SESSION};
    lock_held()->call.name = title;
    for (size_t i = 0; i < LENGTH(kinds); i++) {
        struct object *owner = handle_find(kinds[i], (uint32_t)subject);
        if (owner) error_blame(owner);
    }
    return fail(error_class, "%s", explanation);
}

#include "base/text.h"
#include "boot/boot.h"
#include "object/error.h"

struct errhandler {
    struct object object;
    enum handle_kind serves; /* this and the rest are zero in the predefined ones */
    errhandler_caller *caller;
    any_function *function;
};

static void errhandler_destroy(struct object *object) { free(object); }

static const struct object_class errhandler_class = {HANDLE_ERRHANDLER, errhandler_destroy};
static struct errhandler errors_are_fatal, errors_abort, errors_return;

static enum job_errhandler initial;

const char *errhandler_initial_name(void) { return job_errhandler_name(initial); }

void errhandler_prepare(void) {
    const char *name = getenv(JOB_ERRHANDLER_VARIABLE);
    if (name && job_errhandler_named(name) < JOB_ERRHANDLERS) initial = job_errhandler_named(name);
    object_predefine(&errors_are_fatal.object, &errhandler_class,
                     handle_decode_errhandler(MPI_ERRORS_ARE_FATAL));
    object_predefine(&errors_abort.object, &errhandler_class, handle_decode_errhandler(MPI_ERRORS_ABORT));
    object_predefine(&errors_return.object, &errhandler_class, handle_decode_errhandler(MPI_ERRORS_RETURN));
}

int errhandler_create(enum handle_kind kind, errhandler_caller *caller, any_function *function,
                      struct errhandler **errhandler) {
    if (!function) return fail(MPI_ERR_ARG, "the handler's function is a null pointer, but must not be");
    struct errhandler *made = object_create(&errhandler_class, sizeof *made);
    if (!made) return fail_no_memory("an error handler");
    *made = (struct errhandler){made->object, kind, caller, function};
    *errhandler = made;
    return MPI_SUCCESS;
}

int errhandler_free(struct errhandler **errhandler) {
    object_free(&(*errhandler)->object);
    *errhandler = NULL;
    return MPI_SUCCESS;
}

int check_errhandler(const char *name, const struct errhandler *errhandler, enum handle_kind kind) {
    if (!errhandler->serves || errhandler->serves == kind) return MPI_SUCCESS;
    return fail(MPI_ERR_ERRHANDLER, "%s was made for %s, not for %s", name, kind_plural(errhandler->serves),
                kind_plural(kind));
}

struct errhandler *errhandler_of(const struct object *object) {
    static struct errhandler *const predefined[] = {[JOB_ERRORS_ARE_FATAL] = &errors_are_fatal,
                                                    [JOB_ERRORS_ABORT] = &errors_abort,
                                                    [JOB_ERRORS_RETURN] = &errors_return};
    if (object && object->errhandler) return object->errhandler;
    return !object || (object->predefined && object->class->kind == HANDLE_COMM) ? predefined[initial]
                                                                                 : &errors_are_fatal;
}

int errhandler_set(struct object *object, struct errhandler *errhandler) {
    TRY(check_errhandler("errhandler", errhandler, object->class->kind));
    object_retain(errhandler);
    object_release(object->errhandler);
    object->errhandler = errhandler;
    return MPI_SUCCESS;
}

/* ---- Raising ---- */

int errhandler_call_c(any_function *function, enum handle_kind kind, uint32_t handle, int code) {
    switch (kind) {
#define CALL(Name, name)                                                                                     \
    ((MPI_##Name##_errhandler_function *)function)(&(MPI_##Name){handle_encode_##name(handle)}, &code)
    case HANDLE_COMM: CALL(Comm, comm); break;
    case HANDLE_WIN: CALL(Win, win); break;
    case HANDLE_FILE: CALL(File, file); break;
    default: CALL(Session, session); break;
#undef CALL
    }
    return code;
}

void error_abort(int code) {
    char report[3 * ERROR_DETAIL_ROOM];
    error_describe(code, report, sizeof report);
    if (*error_detail(code)) text_append(report, sizeof report, "\n  %s", error_detail(code));
    boot_abort_call(EXIT_FAILURE, current_call(), report);
}

/* `object` is NULL if the call that failed was to create it. Returns the code for that call to return. */
static int errhandler_run(struct errhandler *errhandler, struct object *object, int code) {
    if (errhandler == &errors_return) return code;
    if (!errhandler->function) error_abort(code);
    /* The function may free either object, so the call uses copies. */
    struct errhandler copy = *errhandler;
    uint32_t handle = object ? object->handle : handle_null(copy.serves);
    struct paused_call paused = call_pause();
    code = copy.caller(copy.function, copy.serves, handle, code);
    call_resume(paused);
    return code;
}

int errhandler_invoke(struct object *object, int code) {
    struct errhandler *errhandler = errhandler_of(object);
    if (!errhandler->function && errhandler != &errors_return)
        fail(code, "the program raised this error itself");
    errhandler_run(errhandler, object, code);
    return MPI_SUCCESS;
}

/* The lock may be released between the blame and the raise, so each thread keeps its own. It holds a
 * reference to an object, or to a handler that has no object yet. */
static _Thread_local struct blame {
    struct call call;
    struct object *object;
} blame;

void error_forget_blame(void) {
    struct object *object = blame.object;
    blame.object = NULL;
    /* It may have been blamed under another lock than this thread has now. */
    if (object && locks_are_several())
        object_release_later(object);
    else
        object_release(object);
}

void error_blame(struct object *object) {
    object_retain(object);
    error_forget_blame();
    blame = (struct blame){current_call(), object};
}

int error_blame_handler(int error, struct errhandler *errhandler, enum handle_kind kind) {
    if (error && (!errhandler->serves || errhandler->serves == kind)) error_blame(&errhandler->object);
    return error;
}

/* Before MPI 4.0 such errors went to MPI_COMM_WORLD, and programs of that time set only its handler. */
static struct object *default_owner(void) {
    struct object *self = handle_find(HANDLE_COMM, handle_decode_comm(MPI_COMM_SELF));
    return self && self->errhandler ? self : handle_find(HANDLE_COMM, handle_decode_comm(MPI_COMM_WORLD));
}

int error_raise(int code, struct object *owner) {
    error_publish(code);
    /* Widening releases any lock but the main one, and another thread may then end the owner. */
    bool is_exposed = owner && !lock_is_held(MAIN_LOCK) && lock_is_held(&locks[owner->lock]);
    struct object *kept = is_exposed ? object_retain(owner) : NULL;
    struct lock *widened = locks_widen();
    struct blame taken = blame;
    blame.object = NULL;
    /* A call may have recovered from the error for which it laid the blame. */
    if (taken.object && taken.call.name == current_call().name && taken.call.site == current_call().site)
        owner = taken.object;
    if (!owner) owner = default_owner();
    if (owner && owner->class == &errhandler_class)
        code = errhandler_run((struct errhandler *)owner, NULL, code);
    else
        code = errhandler_run(errhandler_of(owner), owner, code);
    object_release(taken.object);
    object_release(kept);
    objects_release_deferred();
    locks_narrow(widened);
    return code;
}

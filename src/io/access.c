/* The forms of reading and writing: where an access starts, and how its outcome reaches the program. */
#include "io/access.h"

#include <inttypes.h>
#include <stdio.h>

#include "io/outcome.h"

/* ---- Starting ---- */

static int64_t etypes_of(const struct file_access *access) { return access->bytes / access->view.etype_size; }

/* Needs file_access_close, whether or not it fails. */
static int access_open(struct file_access *access, struct file *file, const struct file_call *call) {
    *access = (struct file_access){.file = object_retain(file), .view = view_share(&file->view)};
    const struct view *view = &access->view;
    TRY(file_stream_open(&access->stream, call->data, view->representation, call->direction));
    TRY(file_check_direction(file, call->direction));
    if (call->origin != FROM_SHARED_POINTER) TRY(file_check_seekable(file));
    if (access->stream.bytes % view->etype_size != 0)
        return fail(MPI_ERR_TYPE,
                    "%" PRId64 " x %s make %" PRId64
                    " bytes in \"%s\", but only whole etypes can be accessed, and "
                    "%s has %" PRId64,
                    call->data->count, type_label(call->data->type), access->stream.bytes, file->name,
                    type_label(view->etype), view->etype_size);
    /* An empty view is at the end of the file from the start. */
    access->bytes = call->direction == FILE_READ && view->tile->size == 0 ? 0 : access->stream.bytes;
    access->atomic = file->atomic && access->bytes > 0;
    return MPI_SUCCESS;
}

void file_access_close(struct file_access *access) {
    object_release(access->turn);
    file_stream_close(&access->stream);
    view_release(&access->view);
    object_release(access->file);
}

static int locate(struct file_access *access, int64_t etypes) {
    return view_locate(&access->view, etypes, access->bytes, &access->position);
}

/* A pointer moves at once, past all that is asked for, and not at all if the access is refused. */
static int place(struct file_access *access, const struct file_call *call) {
    struct file *file = access->file;
    if (call->origin == FROM_OFFSET) return locate(access, call->offset);
    if (call->origin == FROM_OWN_POINTER) {
        TRY(locate(access, file->pointer));
        file->pointer += etypes_of(access);
        return MPI_SUCCESS;
    }
    int64_t pointer;
    TRY(locate(access, 0));
    TRY(file_shared_pointer_add(file, etypes_of(access), &pointer));
    int error = locate(access, pointer);
    if (error) file_shared_pointer_add(file, -etypes_of(access), &pointer);
    return error;
}

/* Collective. The last rank learns the total, and only once all have come, so it is the one to move the
 * pointer. */
static int place_in_order(struct file_access *access, int error) {
    struct file *file = access->file;
    struct team *team = file_team(file);
    TRY(file_agree(file, error));
    int64_t mine = etypes_of(access), through_mine = mine, start = 0;
    TRY(coll_vital(coll_scan(&mine, HOST_BUFFER(&through_mine, 1, type_int64), op_sum, team, COLL_NOW)));
    if (team->rank == team->size - 1) error = file_shared_pointer_add(file, through_mine, &start);
    TRY(coll_bcast_bytes(&start, sizeof start, team->size - 1, team));
    TRY(error);
    if (__builtin_add_overflow(start, through_mine - mine, &start)) start = INT64_MAX;
    return locate(access, start);
}

/* ---- Independent access ---- */

static void describe_lock(const void *subject, char *text, size_t room) {
    snprintf(text, room, "another atomic access to \"%s\"", ((const struct file *)subject)->name);
}

static int run_alone(struct file_access *access, int64_t *packed) {
    struct wait wait = WAIT(describe_lock, access->file);
    while (!file_access_try_lock(access)) TRY(progress_wait(MAIN_VCI, &wait));
    int error = file_access_independently(access);
    if (error && access->stream.direction == FILE_READ) return error;
    TRY(file_stream_finish(&access->stream, packed));
    return error;
}

int file_access(struct file *file, const struct file_call *call, MPI_Status *status) {
    struct file_access access;
    int64_t packed = 0;
    int error = access_open(&access, file, call);
    if (!error) error = place(&access, call);
    if (!error) error = run_alone(&access, &packed);
    file_access_close(&access);
    if (status) status_set_outcome(status, packed, false);
    return error;
}

static void describe_finished(const void *subject, char *text, size_t room) {
    snprintf(text, room, "an access to a file");
}

static int too_late_to_cancel(struct request *request) { return MPI_SUCCESS; }

/* The system's cache takes or gives the data at the speed of a copy, so the access is made at once. */
int file_access_start(struct file *file, const struct file_call *call, struct request **request) {
    static const struct request_class finished_class = {describe_finished, .cancel = too_late_to_cancel};
    struct file_access access;
    int error = access_open(&access, file, call);
    if (!error) error = place(&access, call);
    if (!error) error = request_create(&finished_class, &file->object, NULL, request);
    if (!error) request_complete(*request, run_alone(&access, &(*request)->bytes));
    file_access_close(&access);
    return error;
}

/* ---- Collective access ---- */

/* There is always a request. If this rank's part is refused, that is returned, and all ranks' requests fail.
 */
static int start_together(struct file *file, const struct file_call *call, struct request **request) {
    struct file_access access;
    int refusal = access_open(&access, file, call);
    if (!refusal && file->split.request)
        refusal = fail(MPI_ERR_IO, "a split collective access to \"%s\" has begun, and must be ended first",
                       file->name);
    if (call->origin == FROM_SHARED_POINTER)
        refusal = place_in_order(&access, refusal);
    else if (!refusal)
        refusal = place(&access, call);
    two_phase_start(&access, refusal, request);
    return refusal;
}

int file_access_all(struct file *file, const struct file_call *call, MPI_Status *status) {
    struct request *request;
    start_together(file, call, &request);
    return request_wait(request, status);
}

int file_access_all_start(struct file *file, const struct file_call *call, struct request **request) {
    return object_release_on(start_together(file, call, request), request);
}

int file_split_begin(struct file *file, const struct file_call *call) {
    struct request *request;
    TRY(file_access_all_start(file, call, &request));
    file->split.request = request;
    file->split.direction = call->direction;
    file->split.origin = call->origin;
    return MPI_SUCCESS;
}

int file_split_end(struct file *file, enum transfer_direction direction, enum origin origin,
                   MPI_Status *status) {
    struct request *request = file->split.request;
    if (!request || file->split.direction != direction || file->split.origin != origin)
        return fail(MPI_ERR_IO, "no split collective access of this kind has begun on \"%s\"", file->name);
    file->split.request = NULL;
    return request_wait(request, status);
}

#include "core/request.h"

#include "object/error.h"

/* The program has freed the request without asking how it ended, and the standard makes such an error fatal.
 */
static COLD void end_memory_use(struct memory_use *use) {
    int error = use->is_checked ? MPI_SUCCESS : memory_use_check(use);
    if (error) error_abort(fail(error, "a request that had been freed has failed: %s", error_detail(error)));
    use->since = 0;
}

static void release_contents(struct request *request) {
    if (unlikely(request->memory_use.since)) end_memory_use(&request->memory_use);
    if (request->class->destroy) request->class->destroy(request);
    owner_release(request->owner);
    if (unlikely(request->error_detail)) {
        free(request->error_detail);
        request->error_detail = NULL;
    }
}

static void destroy(struct object *object) {
    release_contents((struct request *)object);
    free(object);
}

struct request *request_allocate_new(struct vci *vci) {
    static const struct object_class class = {HANDLE_REQUEST, destroy};
    struct request *request = object_create_under(vci->index, &class, sizeof *request);
    if (request) request->vci = vci;
    return request;
}

void request_recycle(struct request *request) {
    if (unlikely(request->vci->free_request_count >= MOST_FREE_REQUESTS)) {
        object_destroy(&request->object);
        return;
    }
    release_contents(request);
    request_return_to_pool(request);
}

void requests_free_pool(struct vci *vci) {
    for (struct request *request; (request = vci->free_requests); vci->free_request_count--) {
        vci->free_requests = request->state;
        handle_destroy(vci->index, request->object.handle);
        free(request);
    }
}

int request_create(const struct request_class *class, struct object *owner, void *state,
                   struct request **request) {
    *request = request_allocate(&vcis[owner ? owner->lock : 0], class, owner);
    if (!*request) return fail_no_memory("a request");
    (*request)->state = state;
    if (!class->start) request_activate(*request);
    return MPI_SUCCESS;
}

void request_complete(struct request *request, int error) {
    if (unlikely(error)) {
        free(request->error_detail);
        request->error_detail = strdup(error_detail(error));
        request->error = error;
    }
    request->vci->troubles += error_is_fault(request->error);
    request_succeed(request);
}

bool request_has_ended(const void *request) { return !request_is_pending(request); }

int request_await(struct request *request, struct wait *wait) {
    int error = MPI_SUCCESS;
    wait->describe = request->class->describe;
    wait->subject = request;
    wait->is_over = request_has_ended;
    while (!error && request_is_pending(request)) error = progress_wait(request->vci, wait);
    wait_end(wait);
    return error;
}

static inline int report_outcome(struct request *request, MPI_Status *status) {
    if (unlikely(request->class->report)) return request->class->report(request, status);
    status_fill(status, request->source, request->tag, request->bytes, request->cancelled);
    if (likely(!request->error)) return MPI_SUCCESS;
    return fail(request->error, "%s", request->error_detail ? request->error_detail : "");
}

int request_report(struct request *request, MPI_Status *status) {
    int error = report_outcome(request, status);
    if (likely(!request->memory_use.since)) return error;
    request->memory_use.is_checked = true;
    return error ? error : memory_use_check(&request->memory_use);
}

int request_wait(struct request *request, MPI_Status *status) {
    int error = request_is_pending(request) ? request_await(request, &(struct wait){0}) : MPI_SUCCESS;
    if (likely(!error)) error = request_report(request, status);
    if (unlikely(error)) owner_keep_for_raise(request->owner);
    request_release(request);
    return error;
}

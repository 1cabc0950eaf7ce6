#include "p2p/engine.h"

static void release_contents(struct request *request) {
    if (request->class->destroy) request->class->destroy(request);
    object_release(request->owner);
    if (unlikely(request->error_detail)) {
        free(request->error_detail);
        request->error_detail = NULL;
    }
}

static void destroy(struct object *object) {
    release_contents((struct request *)object);
    free(object);
}

const struct object_class request_object_class = {HANDLE_REQUEST, destroy};

void request_recycle(struct request *request) {
    if (unlikely(engine.spare_count >= MOST_SPARE_REQUESTS)) {
        object_destroy(&request->object);
        return;
    }
    release_contents(request);
    request_make_spare(request);
}

void request_free_spares(void) {
    for (struct request *request; (request = engine.spare_requests); engine.spare_count--) {
        engine.spare_requests = request->state;
        handle_destroy(request->object.handle);
        free(request);
    }
}

int request_create(const struct request_class *class, struct object *owner, void *state,
                   struct request **request) {
    *request = request_allocate(class, owner);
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
    engine.troubles += error_is_fault(request->error);
    request_succeed(request);
}

int request_await(struct request *request, struct wait *wait) {
    wait->describe = request->class->describe;
    wait->subject = request;
    while (request_is_pending(request)) TRY(progress_wait(wait));
    return MPI_SUCCESS;
}

int request_report(struct request *request, MPI_Status *status) {
    if (unlikely(request->class->report)) return request->class->report(request, status);
    status_fill(status, request->source, request->tag, request->bytes, request->cancelled);
    if (likely(!request->error)) return MPI_SUCCESS;
    return fail(request->error, "%s", request->error_detail ? request->error_detail : "");
}

int request_wait(struct request *request, MPI_Status *status) {
    int error = request_is_pending(request) ? request_await(request, &(struct wait){0}) : MPI_SUCCESS;
    if (likely(!error)) error = request_report(request, status);
    request_release(request);
    return error;
}

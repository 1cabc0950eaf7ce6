/* Requests that the program completes itself. */
#include <stdio.h>

#include "core/completion.h"

struct callbacks {
    MPI_Grequest_query_function *query;
    MPI_Grequest_free_function *free;
    MPI_Grequest_cancel_function *cancel;
    void *state;
    bool abandoned; /* freed by the program before it was complete */
};

static int callback_outcome(int code, const char *which) {
    return code ? fail(code, "the generalised request's %s function returned error code %d", which, code)
                : MPI_SUCCESS;
}

static void describe(const void *subject, char *text, size_t room) {
    snprintf(text, room, "a generalised request, for which MPI_Grequest_complete has not been called");
}

static int cancel(struct request *request) {
    const struct callbacks *callbacks = request->state;
    bool complete = !request_is_pending(request);
    if (!callbacks->cancel) return MPI_SUCCESS;
    struct paused_call paused = call_pause();
    int code = callbacks->cancel(callbacks->state, complete);
    call_resume(paused);
    return callback_outcome(code, "cancel");
}

static int report(struct request *request, MPI_Status *status) {
    const struct callbacks *callbacks = request->state;
    MPI_Status own = {.MPI_SOURCE = MPI_ANY_SOURCE, .MPI_TAG = MPI_ANY_TAG};
    struct paused_call paused = call_pause();
    int code = callbacks->query ? callbacks->query(callbacks->state, &own) : MPI_SUCCESS;
    call_resume(paused);
    status_fill(status, own.MPI_SOURCE, own.MPI_TAG, status_bytes(&own), status_is_cancelled(&own));
    return callback_outcome(code, "query");
}

static int let_go(struct request *request) {
    struct callbacks *callbacks = request->state;
    callbacks->abandoned = request_is_pending(request);
    if (callbacks->abandoned || !callbacks->free) return MPI_SUCCESS;
    struct paused_call paused = call_pause();
    int code = callbacks->free(callbacks->state);
    call_resume(paused);
    return callback_outcome(code, "free");
}

static void destroy(struct request *request) { free(request->state); }

static const struct request_class generalized_class = {describe, .cancel = cancel, .report = report,
                                                       .let_go = let_go, .destroy = destroy};

int generalized_start(MPI_Grequest_query_function *query_function, MPI_Grequest_free_function *free_function,
                      MPI_Grequest_cancel_function *cancel_function, void *state, struct request **request) {
    struct callbacks *callbacks = malloc(sizeof *callbacks);
    if (!callbacks) return fail_no_memory("a request");
    *callbacks = (struct callbacks){query_function, free_function, cancel_function, state, false};
    int error = request_create(&generalized_class, NULL, callbacks, request);
    if (error)
        free(callbacks);
    else /* MPI_Grequest_complete needs the handle even after MPI_Request_free. */
        object_export(object_retain(*request));
    return error;
}

int generalized_complete(struct request *request) {
    if (request->class != &generalized_class || !request_is_pending(request))
        return fail(MPI_ERR_REQUEST, "request must be a generalised request that is not complete yet");
    object_withdraw(&request->object);
    request_complete(request, MPI_SUCCESS);
    int error = ((struct callbacks *)request->state)->abandoned ? let_go(request) : MPI_SUCCESS;
    request_release(request);
    return error;
}

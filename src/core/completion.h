/* The program's requests: starting, cancelling and freeing them, the Wait, Test and Request_get_status
 * families, and generalised requests. */
#pragma once

#include "core/request.h"

/* How a call treats the requests that it is given. */
enum completion {
    COMPLETION_WAIT,
    COMPLETION_TEST,
    COMPLETION_PEEK, /* as a test, but leaves the requests and their handles as they are */
};

/* `done` may be NULL. Requests of several VCIs need all the locks. */
int complete_one(enum completion how, MPI_Request *handle, int *done, MPI_Status *status);
int complete_all(enum completion how, int count, MPI_Request *handles, int *done, MPI_Status *statuses);
int complete_any(enum completion how, int count, MPI_Request *handles, int *index, int *done,
                 MPI_Status *status);
int complete_some(enum completion how, int count, MPI_Request *handles, int *done_count, int *indices,
                  MPI_Status *statuses);

int request_start(struct request *request);
int request_start_all(int count, const MPI_Request *handles);
int request_cancel(struct request *request);
int request_free(struct request **request);

int generalized_start(MPI_Grequest_query_function *query_function, MPI_Grequest_free_function *free_function,
                      MPI_Grequest_cancel_function *cancel_function, void *state, struct request **request);
int generalized_complete(struct request *request);

static inline int status_set_field(int *field, int value) {
    *field = value;
    return MPI_SUCCESS;
}

static inline int status_set_cancelled(MPI_Status *status, bool cancelled) {
    status_set_outcome(status, status_bytes(status), cancelled);
    return MPI_SUCCESS;
}

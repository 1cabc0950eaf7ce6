/* The parts of src/p2p that only the program asks for. */
#pragma once

#include "p2p/p2p.h"

/* ---- Persistent and combined operations ---- */

int send_prepare(const struct buffer *data, int dest, int tag, struct team *team, enum send_mode mode,
                 struct request **request);
int recv_prepare(const struct buffer *data, int source, int tag, struct team *team, struct request **request);

/* Here and in sendrecv_blocking, an `out` of NULL sends what `in` holds now. */
int sendrecv_start(const struct buffer *out, int dest, int send_tag, const struct buffer *in, int source,
                   int receive_tag, struct team *team, struct request **request);

int message_receive(const struct buffer *data, struct message **message, MPI_Status *status);
int message_start_receive(const struct buffer *data, struct message **message, struct request **request);

/* ---- Attached buffers. `place` is the process's, a team's or a session's. ---- */

extern struct send_buffer *process_send_buffer;

int buffered_attach(struct send_buffer **place, void *address, int64_t size);
int buffered_detach(struct send_buffer **place, void **address, int64_t *size);
int buffered_flush(struct send_buffer **place);
int buffered_start_flush(struct send_buffer **place, struct object *owner, struct request **request);

/* ---- The program's requests ---- */

/* How a call treats the requests that it is given. */
enum completion {
    COMPLETION_WAIT,
    COMPLETION_TEST,
    COMPLETION_PEEK, /* as a test, but leaves the requests and their handles as they are */
};

/* `done` may be NULL. */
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

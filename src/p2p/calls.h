/* The parts of src/p2p that only the program asks for. */
#pragma once

#include "core/completion.h"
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

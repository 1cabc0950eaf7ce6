/* Sending and receiving within a team (core/team.h).
 *
 * A message becomes packets (proto/packet.h) on the endpoint of its peer, by one of the protocols in proto/.
 * Its first packet meets a posted receive or waits as unexpected (match/). What cannot finish at once is a
 * request, and moves on whenever any call makes progress. All of the state is in the team's VCI, whose lock
 * the caller holds.
 *
 * Ranks may be MPI_PROC_NULL, a status may be NULL, and a struct buffer need not outlive the call. */
#pragma once

#include "core/request.h"

/* The first is enough for requests, and has no effect outside this process. */
void p2p_prepare(void);
int p2p_start(void);

/* Frees everything. It waits for nobody; quiesce.h has the waits that must come first. */
void p2p_finish(void);

/* Call when the team's owner is destroyed. Drops the messages that can no longer be received. */
void team_retire(struct team *team);

/* For when no rank can continue: buffers a standard send to this VCI that is waiting, now and from now on.
 * Returns false if there is one that it cannot. */
bool fallback_start(struct vci *vci);

int send_blocking(const struct buffer *data, int dest, int tag, struct team *team, enum send_mode mode);
int recv_blocking(const struct buffer *data, int source, int tag, struct team *team, MPI_Status *status);
int sendrecv_blocking(const struct buffer *out, int dest, int send_tag, const struct buffer *in, int source,
                      int receive_tag, struct team *team, MPI_Status *status);

int send_start(const struct buffer *data, int dest, int tag, struct team *team, enum send_mode mode,
               struct request **request);
int recv_start(const struct buffer *data, int source, int tag, struct team *team, struct request **request);

/* A receive whose bytes go to `sink`, straight from the transport's memory. `data` gives only their size. */
int recv_start_into(receive_sink *sink, void *state, const struct buffer *data, int source, int tag,
                    struct team *team, struct request **request);

/* These do the whole operation and return true if it needs no waiting and no request; otherwise they do
 * nothing. They take no wildcard or MPI_PROC_NULL, and recv_at_once only a message that fills `data`. */
bool send_at_once(const struct buffer *data, int dest, int tag, struct team *team);
bool recv_at_once(const struct buffer *data, int source, int tag, struct team *team);

/* With `found` NULL, waits for a message. With `message`, takes it out of the queue for message_receive. */
struct message;
int probe(int source, int tag, struct team *team, int *found, struct message **message, MPI_Status *status);

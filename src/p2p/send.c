/* Sends: choosing how a message starts. */
#include <inttypes.h>

#include "p2p/proto/eager.h"

static ALWAYS_INLINE bool send_for_good(const struct buffer *data, int dest, int tag, struct team *team) {
    next_serial(team->vci); /* deadlock detection takes it for a sign of activity */
    return eager_send_whole(team_peer(team, dest), data, tag, team, 0);
}

bool send_at_once(const struct buffer *data, int dest, int tag, struct team *team) {
    return send_for_good(data, dest, tag, team);
}

bool send_transfer_at_once(struct transfer *send) {
    return eager_send_whole(send->peer, &send->data, send->tag, send->team, send->serial);
}

bool send_push(struct request *request) {
    struct transfer *send = &request->transfer;
    struct peer *peer = send->peer;
    if (unlikely(peer->may_zero_copy) && eager_zero_copy_send(request)) return true;
    if (send->moved == 0 && (send->mode == SEND_SYNCHRONOUS || send->is_unbuffered ||
                             !may_send_eagerly(peer, send->total, peer->eager_limit)))
        return rendezvous_send_rts(request);
    if (!eager_push(send)) return false;
    LOG(LOG_PROTO, "%" PRId64 " bytes with tag %d have gone eagerly to peer %u", send->total, send->tag,
        peer->endpoint.peer);
    list_remove(&send->queued);
    send_finish(request);
    return true;
}

void send_finish(struct request *request) {
    transfer_set_state(&request->transfer, TRANSFER_IDLE);
    if (unlikely(request->being_cancelled)) return;
    transfer_forget(request);
    request_complete(request, MPI_SUCCESS);
}

int send_launch(struct request *request) {
    struct transfer *send = &request->transfer;
    if (unlikely(send->rank == MPI_PROC_NULL)) {
        request_complete(request, MPI_SUCCESS);
        return MPI_SUCCESS;
    }
    send->peer = team_peer(send->team, send->rank);
    send->serial = next_serial(request->vci);
    if (unlikely(send->mode == SEND_BUFFERED)) return buffered_send(request);
    if ((send->mode == SEND_STANDARD && send_transfer_at_once(send)) ||
        (unlikely(send->peer->copies_to_self) && self_send(request))) {
        request_complete(request, MPI_SUCCESS);
        return MPI_SUCCESS;
    }
    if (unlikely(hooks.fault) && failure_refuses_send(request)) return MPI_SUCCESS;
    send->total = buffer_bytes(&send->data);
    send->moved = 0;
    transfer_set_state(send, TRANSFER_QUEUED);
    send->type_hash = 0;
    send->is_unbuffered = false;
    if (unlikely(hooks.check)) hooks.check->inspect(send);
    list_init(&send->queued);
    if (list_is_empty(&send->peer->backlog) && send_push(request)) return MPI_SUCCESS;
    transfer_note_under_way(request);
    backlog_queue(send->peer, &send->peer->backlog, request);
    return MPI_SUCCESS;
}

static NOINLINE int start_in_general(const struct buffer *data, int dest, int tag, struct team *team,
                                     enum send_mode mode, struct request **request) {
    struct request *send = transfer_create(&send_class, data, dest, tag, team);
    if (unlikely(!send)) return fail_no_memory("a request");
    send->transfer.mode = mode;
    request_activate(send);
    int error = send_launch(send);
    if (unlikely(error)) {
        owner_keep_for_raise(send->owner);
        request_complete(send, MPI_SUCCESS);
        request_release(send);
        return error;
    }
    *request = send;
    return MPI_SUCCESS;
}

/* Most sends leave at once. Their request is born complete, and holds only what cancelling needs. */
int send_start(const struct buffer *data, int dest, int tag, struct team *team, enum send_mode mode,
               struct request **request) {
    if (unlikely(mode != SEND_STANDARD || dest < 0 || !team->vci->free_requests))
        return start_in_general(data, dest, tag, team, mode, request);
    struct peer *peer = team_peer(team, dest);
    uint32_t serial = next_serial(team->vci);
    if (!eager_send_whole(peer, data, tag, team, serial))
        return start_in_general(data, dest, tag, team, mode, request);
    struct request *send = *request = request_allocate(team->vci, &sent_class, team->owner);
    request_clear_outcome(send);
    send->phase = REQUEST_COMPLETE;
    send->shortcut = SHORTCUT_SENT;
    send->transfer.team = team;
    send->transfer.rank = dest;
    send->transfer.tag = tag;
    send->transfer.state = TRANSFER_IDLE;
    send->transfer.peer = peer;
    send->transfer.serial = serial;
    return MPI_SUCCESS;
}

static NOINLINE int send_and_wait(const struct buffer *data, int dest, int tag, struct team *team,
                                  enum send_mode mode) {
    struct request *request = NULL;
    TRY(start_in_general(data, dest, tag, team, mode, &request));
    return request_wait(request, NULL);
}

int send_blocking(const struct buffer *data, int dest, int tag, struct team *team, enum send_mode mode) {
    if (likely(mode == SEND_STANDARD && dest >= 0 && send_for_good(data, dest, tag, team)))
        return MPI_SUCCESS;
    return send_and_wait(data, dest, tag, team, mode);
}

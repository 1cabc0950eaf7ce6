/* A message from a process to itself is copied once, if its receive is known and no earlier one is on its
 * way. Short ones take the queues like any other, which keeps this off the fast path. */
#include "p2p/match/unexpected.h"
#include "p2p/proto/protocols.h"

static bool may_overtake_nothing(struct peer *peer) {
    return peer->copies_to_self && !hooks.check && !hooks.fault && list_is_empty(&peer->backlog) &&
           !shm_has_cells_to_self(&peer->endpoint);
}

bool self_send(struct request *request) {
    struct transfer *send = &request->transfer;
    struct envelope envelope = {send->team->context, send->team->rank, send->tag};
    struct match_entry *posted =
        may_overtake_nothing(send->peer) ? match_receive(&request->vci->posted, &envelope) : NULL;
    struct request *receive = posted ? request_of_posted(posted) : NULL;
    if (!receive || receive->transfer.sink) return false;
    match_remove(&request->vci->posted, posted);
    recv_note_match(receive, &envelope, buffer_bytes(&send->data));
    receive->transfer.peer = send->peer;
    if (receive->bytes > 0) buffer_copy(&receive->transfer.data, &send->data, receive->bytes);
    recv_finish(receive);
    return true;
}

bool self_sendrecv(const struct buffer *out, int send_tag, const struct buffer *in, int receive_tag,
                   struct team *team, MPI_Status *status) {
    struct envelope envelope = {team->context, team->rank, send_tag};
    int64_t bytes = buffer_bytes(out);
    if (!envelope_matches(&(struct envelope){team->context, team->rank, receive_tag}, &envelope) ||
        bytes == 0 || !recv_ends_plainly(in, bytes) || !may_overtake_nothing(team_peer(team, team->rank)) ||
        match_receive(&team->vci->posted, &envelope) || unexpected_find(team, team->rank, receive_tag))
        return false;
    buffer_copy(in, out, bytes);
    status_fill(status, team->rank, send_tag, bytes, false);
    return true;
}

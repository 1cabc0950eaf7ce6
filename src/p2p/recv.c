/* The receiver's side of a message: posting, matching, and storing what arrives. */
#include <inttypes.h>

#include "p2p/match/unexpected.h"
#include "p2p/proto/eager.h"

/* ---- Receives that have a request ---- */

void recv_store(struct request *request, int64_t offset, int64_t bytes, const char *packed) {
    struct transfer *receive = &request->transfer;
    bytes = min64(bytes, request->bytes - offset);
    if (unlikely(bytes <= 0)) return;
    if (unlikely(receive->sink))
        receive->sink(request->state, offset, bytes, packed);
    else
        piece_unpack(&receive->data, offset, bytes, packed, request->bytes);
}

static COLD int fail_truncated(const struct request *request) {
    const struct transfer *receive = &request->transfer;
    if (request->tag < 0)
        return fail(MPI_ERR_TRUNCATE,
                    "rank %d of %s sent %" PRId64 " bytes, but this rank expects %" PRId64
                    "; the ranks' counts and datatypes must agree",
                    request->source, team_label(receive->team), receive->total, request->bytes);
    return fail(MPI_ERR_TRUNCATE,
                "rank %d sent %" PRId64 " bytes with tag %d on %s, but the buffer holds %" PRId64 " (%" PRId64
                " x %s)",
                request->source, receive->total, request->tag, team_label(receive->team), request->bytes,
                receive->data.count, type_label(receive->data.type));
}

/* A contiguous buffer may take any bytes. Otherwise a short message shows for free whether the types can
 * match. */
static COLD int check_ending(const struct request *request) {
    const struct transfer *receive = &request->transfer;
    if (receive->total != request->bytes) return fail_truncated(request);
    if (type_elements_in(receive->data.type, request->bytes) != MPI_UNDEFINED) return MPI_SUCCESS;
    return fail(MPI_ERR_TYPE,
                "rank %d sent %" PRId64
                " bytes with tag %d on %s, which end inside an element of %s; the datatypes do not match",
                request->source, receive->total, request->tag, team_label(receive->team),
                type_label(receive->data.type));
}

void recv_finish(struct request *request) {
    struct transfer *receive = &request->transfer;
    transfer_set_state(receive, TRANSFER_IDLE);
    if (likely(recv_ends_plainly(&receive->data, receive->total)))
        request_succeed(request);
    else
        request_complete(request, check_ending(request));
}

void recv_accept(struct request *request, struct peer *peer, const struct description *description,
                 int64_t arrived, const char *data) {
    request->transfer.peer = peer;
    if (unlikely(description->type_hash) && hooks.check)
        hooks.check->compare(request, description->type_hash);
    if (likely(!description->has_key)) recv_store(request, 0, arrived, data);
    if (description->sender_id) {
        rendezvous_accept(request, description, data);
        return;
    }
    request->transfer.moved = arrived;
    if (arrived == description->total)
        recv_finish(request);
    else
        peer->incoming = request;
}

void recv_unexpected(struct request *request, struct unexpected *message) {
    recv_note_match(request, &message->entry.envelope, message->description.total);
    if (unlikely(message->fetch)) {
        fallback_hand_over(message->fetch, request);
        return;
    }
    recv_accept(request, message->peer, &message->description, message->arrived, message->data);
    unexpected_free(message);
}

static ALWAYS_INLINE void launch(struct request *request, struct team *team, int source, int tag) {
    struct transfer *receive = &request->transfer;
    struct vci *vci = team->vci;
    if (unlikely(source == MPI_PROC_NULL)) {
        request->source = MPI_PROC_NULL;
        request_complete(request, MPI_SUCCESS);
        return;
    }
    struct unexpected *message = unexpected_find(team, source, tag);
    if (message) {
        unexpected_remove(message);
        recv_unexpected(request, message);
        return;
    }
    transfer_set_state(receive, TRANSFER_POSTED);
    receive->posted.envelope = (struct envelope){team->context, source, tag};
    match_append(&vci->posted, &receive->posted);
}

void recv_launch(struct request *request) {
    launch(request, request->transfer.team, request->transfer.rank, request->transfer.tag);
}

int recv_start_into(receive_sink *sink, void *state, const struct buffer *data, int source, int tag,
                    struct team *team, struct request **request) {
    *request = transfer_create(&recv_class, data, source, tag, team);
    if (unlikely(!*request)) return fail_no_memory("a request");
    (*request)->transfer.sink = sink;
    (*request)->state = state;
    request_activate(*request);
    recv_launch(*request);
    return MPI_SUCCESS;
}

int recv_start(const struct buffer *data, int source, int tag, struct team *team, struct request **request) {
    struct request *receive = *request = transfer_create(&recv_class, data, source, tag, team);
    if (unlikely(!receive)) return fail_no_memory("a request");
    receive->shortcut = SHORTCUT_RECEIVE;
    request_activate(receive);
    launch(receive, team, source, tag);
    return MPI_SUCCESS;
}

/* ---- Receives that need none ----
 * The next packet from the source is taken if it matches, unless an earlier message or receive does. */

bool recv_at_once(const struct buffer *data, int source, int tag, struct team *team) {
    int64_t bytes = buffer_bytes(data);
    struct unexpected *message = unexpected_find(team, source, tag);
    if (message) {
        if (message->description.sender_id || message->description.total != bytes ||
            message->arrived != bytes)
            return false;
        buffer_unpack(data, 0, bytes, message->data);
        unexpected_remove(message);
        unexpected_free(message);
        return true;
    }
    struct queue_end *reader = team_peer(team, source)->endpoint.from;
    const struct packet *packet = reader ? (const struct packet *)queue_peek(reader) : NULL;
    return packet && eager_take_whole(team->vci, reader, packet,
                                      &(struct envelope){team->context, source, tag}, data, bytes, NULL);
}

static NOINLINE int recv_and_wait(const struct buffer *data, int source, int tag, struct team *team,
                                  MPI_Status *status, struct wait *wait) {
    struct request *request = NULL;
    TRY(recv_start(data, source, tag, team, &request));
    int error = request_await(request, wait);
    if (!error) error = request_report(request, status);
    if (unlikely(error)) owner_keep_for_raise(request->owner);
    request_release(request);
    return error;
}

/* Whether a poll would find nothing to do in shared memory, other than in `except`. */
static inline bool is_idle(const struct vci *vci, const struct queue_end *except) {
    return shm_is_idle(&vci->shm, except) && list_is_empty(&vci->blocked) && list_is_empty(&vci->tasks);
}

/* The network costs more to look at than a queue, so it gets a turn only now and then. What it or a poller
 * brings may change any state, and so ends the inline receive. */
static inline bool has_other_news(struct vci *vci, const struct wait *wait) {
    enum { SPINS_PER_TURN = 16 };
    bool with_remote = wait->steps % SPINS_PER_TURN == 0;
    return unlikely(with_remote || !list_is_empty(&vci->pollers)) && progress_poll_sources(vci, with_remote);
}

/* A source that is always ahead must not hold up all else, so now and then a receive goes the long way. */
static inline bool is_turn_of_others(struct vci *vci, const struct queue_end *reader) {
    enum { CELLS_PER_TURN = 16 };
    return unlikely(reader->at.cell % CELLS_PER_TURN == 0) &&
           (progress_is_due(vci) || !is_idle(vci, reader) || vci->shm.reader_count > WATCHED_QUEUES);
}

int recv_blocking(const struct buffer *data, int source, int tag, struct team *team, MPI_Status *status) {
    struct vci *vci = team->vci;
    struct wait wait = {0};
    struct queue_end *reader;
    vci_assert_held(vci);
    if (likely(source >= 0 && !unexpected_find(team, source, tag) &&
               (reader = team_peer(team, source)->endpoint.from))) {
        const struct cell *cell;
        while (!(cell = queue_peek(reader)) && is_idle(vci, reader) && wait_spin(&wait, vci->lock) &&
               !has_other_news(vci, &wait))
            continue;
        struct envelope wanted = {team->context, source, tag};
        if (cell && !is_turn_of_others(vci, reader) &&
            eager_take_whole(vci, reader, (const struct packet *)cell, &wanted, data, 0, status))
            return MPI_SUCCESS;
    }
    return recv_and_wait(data, source, tag, team, status, &wait);
}

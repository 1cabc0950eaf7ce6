/* The receiver's side of a message: posting, matching, and storing what arrives. */
#include <inttypes.h>

#include "p2p/engine.h"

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

/* A dense buffer may take any bytes. Otherwise a short message shows for free whether the types can match. */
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

static inline bool ends_plainly(const struct buffer *data, int64_t bytes) {
    return bytes == buffer_bytes(data) || (bytes < buffer_bytes(data) && data->type->dense);
}

void recv_finish(struct request *request) {
    struct transfer *receive = &request->transfer;
    receive->step = STEP_NONE;
    if (likely(ends_plainly(&receive->data, receive->total)))
        request_succeed(request);
    else
        request_complete(request, check_ending(request));
}

static inline void note_match(struct request *request, const struct envelope *envelope, int64_t total) {
    request->source = envelope->source;
    request->tag = envelope->tag;
    request->bytes = min64(total, buffer_bytes(&request->transfer.data));
    request->transfer.total = total;
    request->transfer.step = STEP_MATCHED;
}

void recv_note_match(struct request *request, const struct envelope *envelope, int64_t total) {
    note_match(request, envelope, total);
}

/* Takes a message of which `arrived` bytes are here. */
static void accept(struct request *request, struct peer *peer, const struct description *description,
                   int64_t arrived, const char *data) {
    request->transfer.peer = peer;
    if (unlikely(description->stamp) && auditor) auditor->compare(request, description->stamp);
    recv_store(request, 0, arrived, data);
    if (description->sender_id) {
        rendezvous_accept(request, description);
        return;
    }
    request->transfer.moved = arrived;
    if (arrived == description->total)
        recv_finish(request);
    else
        peer->incoming = request;
}

void recv_unexpected(struct request *request, struct unexpected *message) {
    note_match(request, &message->entry.envelope, message->description.total);
    if (unlikely(message->fetch)) {
        fallback_hand_over(message->fetch, request);
        return;
    }
    accept(request, message->peer, &message->description, message->arrived, message->data);
    unexpected_free(message);
}

bool recv_first_packet(const struct packet *packet, const char *data, bool only_if_posted) {
    bool is_inline = packet->cell.label.kind == PACKET_INLINE;
    struct match_entry *posted = match_receive(&engine.posted, &packet->envelope);
    if (unlikely(!posted)) {
        if (only_if_posted) return false;
        struct description whole = {.total = packet->cell.label.inline_bytes,
                                    .piece = packet->cell.label.inline_bytes};
        unexpected_add(packet, is_inline ? &whole : &packet->description, data);
        return true;
    }
    struct request *request = CONTAINER_OF(posted, struct request, transfer.posted);
    match_remove(&engine.posted, posted);
    if (is_inline) {
        note_match(request, &packet->envelope, packet->cell.label.inline_bytes);
        recv_store(request, 0, packet->cell.label.inline_bytes, packet->payload);
        recv_finish(request);
    } else {
        note_match(request, &packet->envelope, packet->description.total);
        accept(request, peer_of(packet->cell.sender), &packet->description, packet->description.piece, data);
    }
    return true;
}

int recv_inline_run(struct queue_end *reader, int most) {
    const struct packet *packet;
    int taken = 0;
    for (; taken < most && !match_is_empty(&engine.posted) &&
           (packet = (const struct packet *)queue_peek(reader));
         taken++) {
        struct request *request =
            CONTAINER_OF(engine.posted.order.next, struct request, transfer.posted.order);
        struct transfer *receive = &request->transfer;
        int64_t bytes = packet->cell.label.inline_bytes;
        if (packet->cell.label.kind != PACKET_INLINE ||
            !envelope_matches(&receive->posted.envelope, &packet->envelope) ||
            unlikely(!receive->data.type->dense || receive->sink || bytes > buffer_bytes(&receive->data)))
            break;
        match_remove(&engine.posted, &receive->posted);
        copy_few(buffer_start(&receive->data), packet->payload, bytes);
        request->source = packet->envelope.source;
        request->tag = packet->envelope.tag;
        request->bytes = bytes;
        receive->step = STEP_NONE;
        request_succeed(request);
        shm_consume(reader, &packet->cell);
    }
    return taken;
}

void recv_more_packet(const struct packet *packet, const char *data) {
    struct peer *peer = peer_of(packet->cell.sender);
    int64_t piece = packet->description.piece;
    struct unexpected *message = peer->incoming_unexpected;
    struct request *request = peer->incoming;
    if (request) {
        recv_store(request, request->transfer.moved, piece, data);
        request->transfer.moved += piece;
        if (request->transfer.moved < request->transfer.total) return;
        peer->incoming = NULL;
        recv_finish(request);
    } else if (message) {
        copy_arrived(message->data + message->arrived, data, piece, message->description.total);
        message->arrived += piece;
        if (message->arrived == message->description.total) peer->incoming_unexpected = NULL;
    }
}

static ALWAYS_INLINE void launch(struct request *request) {
    struct transfer *receive = &request->transfer;
    if (unlikely(receive->rank == MPI_PROC_NULL)) {
        request->source = MPI_PROC_NULL;
        request_complete(request, MPI_SUCCESS);
        return;
    }
    struct unexpected *message = unexpected_find(receive->team, receive->rank, receive->tag);
    if (message) {
        unexpected_remove(message);
        recv_unexpected(request, message);
        return;
    }
    receive->step = STEP_POSTED;
    receive->posted.envelope = (struct envelope){receive->team->context, receive->rank, receive->tag};
    match_append(&engine.posted, &receive->posted);
}

void recv_launch(struct request *request) { launch(request); }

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
    request_activate(receive);
    launch(receive);
    return MPI_SUCCESS;
}

/* ---- Receives that need none ----
 * The next packet from the source is taken if it matches, unless an earlier message or receive does. */

/* Copies out a message that is whole in one packet and has from `least` bytes to the buffer's size. */
static ALWAYS_INLINE bool take_packet(struct queue_end *reader, const struct packet *packet,
                                      const struct envelope *wanted, const struct buffer *data, int64_t least,
                                      MPI_Status *status) {
    bool is_inline = packet->cell.label.kind == PACKET_INLINE;
    if (!is_inline &&
        (packet->cell.label.kind != PACKET_EAGER || packet->description.piece != packet->description.total))
        return false;
    int64_t bytes = is_inline ? packet->cell.label.inline_bytes : packet->description.total;
    if (unlikely(bytes < least || !ends_plainly(data, bytes) ||
                 !envelope_matches(wanted, &packet->envelope) ||
                 match_receive(&engine.posted, &packet->envelope)))
        return false;
    piece_unpack(data, 0, bytes, is_inline ? packet->payload : shm_data(reader, &packet->cell), bytes);

    status_fill(status, packet->envelope.source, packet->envelope.tag, bytes, false);
    shm_consume(reader, &packet->cell);
    return true;
}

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
    struct queue_end *reader = team_peer(team, source)->link.from;
    const struct packet *packet = (const struct packet *)queue_peek(reader);
    return packet &&
           take_packet(reader, packet, &(struct envelope){team->context, source, tag}, data, bytes, NULL);
}

static NOINLINE int recv_and_wait(const struct buffer *data, int source, int tag, struct team *team,
                                  MPI_Status *status, struct wait *wait) {
    struct request *request = NULL;
    TRY(recv_start(data, source, tag, team, &request));
    int error = request_await(request, wait);
    if (!error) error = request_report(request, status);
    request_release(request);
    return error;
}

/* A source that is always ahead must not hold up all else, so now and then a receive goes the long way. */
static inline bool is_turn_of_others(const struct queue_end *reader) {
    enum { CELLS_PER_TURN = 16 };
    return unlikely(reader->at.cell % CELLS_PER_TURN == 0) &&
           (!engine_is_idle(reader) || shm.reader_count > WATCHED_QUEUES);
}

int recv_blocking(const struct buffer *data, int source, int tag, struct team *team, MPI_Status *status) {
    struct wait wait = {0};
    if (likely(source >= 0 && !unexpected_find(team, source, tag))) {
        struct queue_end *reader = team_peer(team, source)->link.from;
        const struct cell *cell;
        while (!(cell = queue_peek(reader)) && engine_is_idle(reader) && wait_spin(&wait)) continue;
        struct envelope wanted = {team->context, source, tag};
        if (cell && !is_turn_of_others(reader) &&
            take_packet(reader, (const struct packet *)cell, &wanted, data, 0, status))
            return MPI_SUCCESS;
    }
    return recv_and_wait(data, source, tag, team, status, &wait);
}

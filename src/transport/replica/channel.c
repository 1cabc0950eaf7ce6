/* Channels, which carry a stream's cells between processes. Their timing differs between replicas, and is not
 * logged.
 *
 * Each replica of the other rank gets the stream from its counterpart here or, once that is gone, from the
 * first replica that is left. A replica that takes over a channel starts with the oldest cell that it has
 * kept, and the receiver drops repeats by their numbers. */
#include "transport/replica/stream.h"

/* A range of a logged message's content, which is this cell's data. */
struct piece {
    struct cell cell;
    uint32_t number, before, history;
    int32_t data_bytes, from, to;
};

struct ack {
    struct cell cell;
    uint32_t arrived, taken;
    uint8_t is_congested;
    uint8_t asks; /* for an acknowledgement, once `sent` cells have arrived */
    uint32_t sent;
};

static bool is_congested(void) {
    return atomic_load_explicit(&replica_transport->client->is_congested, memory_order_relaxed);
}

/* ---- Who serves whom ---- */

static int server_of(int replica) {
    int first = 0;
    while (first < replicas.own && peer_process_is_gone(boot.rank, first)) first++;
    return peer_process_is_gone(boot.rank, replica) ? first : replica;
}

void channels_choose(struct cell_stream *stream) {
    for (int replica = 0; replica < replicas.count; replica++) {
        struct replica_channel *channel = &stream->channels[replica];
        if (!channel_is_open(stream, replica)) {
            *channel = (struct replica_channel){0};
        } else if (!channel->is_served && server_of(replica) == replicas.own) {
            channel->is_served = true;
            channel->unsent = stream->kept.first;
            enlist(&replicas.busy, &stream->in_busy);
        }
    }
}

/* ---- Sending ---- */

static void channel_pass(struct replica_channel *channel) {
    channel->unsent = channel->unsent->next;
    channel->sent_bytes = 0;
}

static bool push_piece(struct replica_channel *channel, struct endpoint *endpoint) {
    const struct logged_message *message = channel->unsent;
    int32_t total = CACHE_LINE + message->bytes, from = channel->sent_bytes;
    int32_t bytes = (int32_t)min64(total - from, endpoint->ordered_limit);
    struct slot slot;
    if (!endpoint_reserve(endpoint, bytes, &slot)) return false;
    copy_shared(slot.data, message->content + from, bytes, STORES_CACHED);
    struct piece *piece = (struct piece *)slot.cell;
    piece->number = message->number;
    piece->before = message->before;
    piece->history = message->history;
    piece->data_bytes = message->bytes;
    piece->from = from;
    piece->to = channel->sent_bytes = from + bytes;
    endpoint_commit(endpoint, &slot, CELL_PIECE);
    if (channel->sent_bytes == total) channel_pass(channel);
    return true;
}

static bool push_ack(const struct cell_stream *stream, struct replica_channel *channel,
                     struct endpoint *endpoint) {
    struct slot slot;
    if (!endpoint_reserve_plain(endpoint, 0, &slot)) return false;
    struct ack *ack = (struct ack *)slot.cell;
    ack->arrived = stream->arrived;
    ack->taken = stream->taken;
    ack->is_congested = stream->has_told_congestion;
    ack->asks = channel->must_be_asked;
    ack->sent = stream->sent;
    endpoint_commit(endpoint, &slot, CELL_ACK);
    channel->is_owed_ack = channel->must_be_asked = false;
    return true;
}

static bool channel_is_busy(const struct replica_channel *channel) {
    return channel->unsent || channel->is_owed_ack || channel->must_be_asked;
}

static bool push_stream(struct cell_stream *stream) {
    bool progressed = false, is_busy = false;
    for (int replica = 0; replica < replicas.count; replica++) {
        struct replica_channel *channel = &stream->channels[replica];
        if (!channel_is_busy(channel)) continue;
        struct endpoint *endpoint = &peer_process_of(stream->rank, replica)->endpoint;
        while (channel->unsent && count_is_before(channel->unsent->number, channel->arrived))
            channel_pass(channel);
        if (channel->is_owed_ack || channel->must_be_asked) progressed |= push_ack(stream, channel, endpoint);
        while (channel->unsent && push_piece(channel, endpoint)) progressed = true;
        is_busy |= channel_is_busy(channel);
    }
    if (is_busy)
        enlist(&replicas.busy, &stream->in_busy);
    else
        delist(&stream->in_busy);
    return progressed;
}

void channels_send_acks(struct cell_stream *stream) {
    stream->untold_weight = 0;
    stream->told_arrived = stream->arrived;
    replicas.has_told_congestion |= stream->has_told_congestion = is_congested();
    for (int replica = 0; replica < replicas.count; replica++)
        stream->channels[replica].is_owed_ack = channel_is_open(stream, replica);
    if (stream->rank == boot.rank) stream_note_news(stream);
    push_stream(stream);
}

bool channels_push(void) {
    if (replicas.has_told_congestion && !is_congested()) {
        replicas.has_told_congestion = false;
        for (struct cell_stream *stream = NULL; (stream = stream_after(stream));)
            if (stream->has_told_congestion) channels_send_acks(stream);
    }
    bool progressed = false;
    for (struct list *link = replicas.busy.next, *next; link != &replicas.busy; link = next) {
        next = link->next;
        progressed |= push_stream(CONTAINER_OF(link, struct cell_stream, in_busy));
    }
    return progressed;
}

static bool has_unsent(const struct cell_stream *stream) {
    for (int replica = 0; replica < replicas.count; replica++)
        if (stream->channels[replica].unsent) return true;
    return false;
}

/* The program may go off to compute once this returns, so no cell is left waiting for room. */
void channels_send(struct cell_stream *stream, struct logged_message *message) {
    for (int replica = 0; replica < replicas.count; replica++)
        if (stream->channels[replica].is_served && !stream->channels[replica].unsent)
            stream->channels[replica].unsent = message;
    push_stream(stream);
    for (struct wait wait = {0}; has_unsent(stream);) peer_processes_wait(&wait);
}

void channels_forget(struct cell_stream *stream, const struct logged_message *message) {
    for (int replica = 0; replica < replicas.count; replica++)
        if (stream->channels[replica].unsent == message) channel_pass(&stream->channels[replica]);
}

/* ---- Receiving ---- */

static void answer_if_awaited(struct cell_stream *stream, struct replica_channel *channel) {
    if (!channel->awaits || count_is_before(stream->arrived, channel->awaited)) return;
    channel->awaits = false;
    channel->is_owed_ack = true;
    enlist(&replicas.busy, &stream->in_busy);
}

void channels_answer(struct cell_stream *stream) {
    for (int replica = 0; replica < replicas.count; replica++)
        answer_if_awaited(stream, &stream->channels[replica]);
}

/* A sender abandons a logged message when it hears that this process has it already. */
static bool take_piece(struct peer_process *sender, const struct piece *piece, const char *data,
                       int64_t bytes) {
    if (piece->from == 0 && (uint32_t)piece->data_bytes <= MOST_CELL_DATA) {
        logged_free(sender->unfinished);
        sender->unfinished = logged_create(piece->data_bytes);
    }
    struct logged_message *message = sender->unfinished;
    if (!message || piece->from < 0 || piece->to < piece->from || piece->to - piece->from > bytes ||
        piece->to > CACHE_LINE + message->bytes)
        return false;
    memcpy(message->content + piece->from, data, (size_t)(piece->to - piece->from));
    if (piece->to < CACHE_LINE + message->bytes) return true;
    sender->unfinished = NULL;
    message->number = piece->number;
    message->before = piece->before;
    message->history = piece->history;
    stream_arrive(stream_of(sender->rank), message);
    return true;
}

static void take_ack(const struct peer_process *sender, const struct ack *ack) {
    struct cell_stream *stream = stream_of(sender->rank);
    struct replica_channel *channel = &stream->channels[sender->replica];
    if (!channel_is_open(stream, sender->replica)) return;
    channel->arrived = ack->arrived;
    channel->taken = ack->taken;
    channel->is_congested = ack->is_congested;
    channel->awaits |= ack->asks != 0;
    if (ack->asks) channel->awaited = ack->sent;
    answer_if_awaited(stream, channel);
    stream_note_news(stream);
}

bool channels_take_cell(struct peer_process *sender, const struct cell *cell, const char *data,
                        int64_t bytes) {
    if (cell->label.kind == CELL_ACK) take_ack(sender, (const struct ack *)cell);
    if (cell->label.kind == CELL_PIECE) return take_piece(sender, (const struct piece *)cell, data, bytes);
    return cell->label.kind == CELL_ACK;
}

/* ---- Resting ---- */

static bool channel_may_lack(const struct cell_stream *stream, int replica) {
    return channel_is_open(stream, replica) &&
           count_is_before(stream->channels[replica].arrived, stream->sent);
}

void channels_rest(void) {
    for (struct cell_stream *stream = NULL; (stream = stream_after(stream));) {
        for (int replica = 0; replica < replicas.count; replica++)
            stream->channels[replica].must_be_asked = channel_may_lack(stream, replica);
        if (stream->told_arrived != stream->arrived) channels_send_acks(stream);
        push_stream(stream);
    }
    struct wait wait = {0};
    for (struct cell_stream *stream = NULL; (stream = stream_after(stream));) {
        for (int replica = 0; replica < replicas.count; replica++)
            while (channel_may_lack(stream, replica) || stream->channels[replica].is_owed_ack)
                peer_processes_wait(&wait);
    }
}

/* How a stream's cells travel between processes, which each of them does in its own time.
 *
 * Each replica of the other rank is served by its counterpart here or, once that is gone, by the first that
 * is left. A new server starts with the oldest cell that it has kept, and repeats are known by their numbers.
 */
#include "transport/replica/stream.h"

/* A range of a letter's content, which is this cell's data. */
struct piece {
    struct cell cell;
    uint32_t number, before, history;
    int32_t data_bytes, from, to;
};

struct receipt {
    struct cell cell;
    uint32_t arrived, taken;
    uint8_t is_congested;
    uint8_t asks; /* for a receipt, once `sent` cells have arrived */
    uint32_t sent;
};

static struct list busy = LIST_EMPTY(busy); /* may have something to send */
static bool has_told_congestion;

static bool is_congested(void) {
    return atomic_load_explicit(&replica_transport->client->is_congested, memory_order_relaxed);
}

/* ---- Who serves whom ---- */

static int server_of(int replica) {
    int first = 0;
    while (first < replicas.own && partner_is_gone(boot.rank, first)) first++;
    return partner_is_gone(boot.rank, replica) ? first : replica;
}

void ways_choose(struct stream *stream) {
    for (int replica = 0; replica < replicas.count; replica++) {
        struct way *way = &stream->ways[replica];
        if (!way_is_open(stream, replica)) {
            *way = (struct way){0};
        } else if (!way->is_served && server_of(replica) == replicas.own) {
            way->is_served = true;
            way->unsent = stream->kept.first;
            enlist(&busy, &stream->in_busy);
        }
    }
}

/* ---- Sending ---- */

static void way_pass(struct way *way) {
    way->unsent = way->unsent->next;
    way->sent_bytes = 0;
}

static bool push_piece(struct way *way, struct endpoint *endpoint) {
    const struct letter *letter = way->unsent;
    int32_t total = CACHE_LINE + letter->bytes, from = way->sent_bytes;
    int32_t bytes = (int32_t)min64(total - from, endpoint->ordered_limit);
    struct slot slot;
    if (!endpoint_reserve(endpoint, bytes, &slot)) return false;
    copy_shared(slot.data, letter->content + from, bytes, STORES_CACHED);
    struct piece *piece = (struct piece *)slot.cell;
    piece->number = letter->number;
    piece->before = letter->before;
    piece->history = letter->history;
    piece->data_bytes = letter->bytes;
    piece->from = from;
    piece->to = way->sent_bytes = from + bytes;
    endpoint_commit(endpoint, &slot, CELL_PIECE);
    if (way->sent_bytes == total) way_pass(way);
    return true;
}

static bool push_receipt(const struct stream *stream, struct way *way, struct endpoint *endpoint) {
    struct slot slot;
    if (!endpoint_reserve_plain(endpoint, 0, &slot)) return false;
    struct receipt *receipt = (struct receipt *)slot.cell;
    receipt->arrived = stream->arrived;
    receipt->taken = stream->taken;
    receipt->is_congested = stream->has_told_congestion;
    receipt->asks = way->must_be_asked;
    receipt->sent = stream->sent;
    endpoint_commit(endpoint, &slot, CELL_RECEIPT);
    way->is_owed_receipt = way->must_be_asked = false;
    return true;
}

static bool way_is_busy(const struct way *way) {
    return way->unsent || way->is_owed_receipt || way->must_be_asked;
}

static bool push_stream(struct stream *stream) {
    bool progressed = false, is_busy = false;
    for (int replica = 0; replica < replicas.count; replica++) {
        struct way *way = &stream->ways[replica];
        if (!way_is_busy(way)) continue;
        struct endpoint *endpoint = &partner_of(stream->rank, replica)->endpoint;
        while (way->unsent && count_is_before(way->unsent->number, way->arrived)) way_pass(way);
        if (way->is_owed_receipt || way->must_be_asked) progressed |= push_receipt(stream, way, endpoint);
        while (way->unsent && push_piece(way, endpoint)) progressed = true;
        is_busy |= way_is_busy(way);
    }
    if (is_busy)
        enlist(&busy, &stream->in_busy);
    else
        delist(&stream->in_busy);
    return progressed;
}

void ways_send_receipts(struct stream *stream) {
    stream->untold_weight = 0;
    stream->told_arrived = stream->arrived;
    has_told_congestion |= stream->has_told_congestion = is_congested();
    for (int replica = 0; replica < replicas.count; replica++)
        stream->ways[replica].is_owed_receipt = way_is_open(stream, replica);
    if (stream->rank == boot.rank) stream_note_news(stream);
    push_stream(stream);
}

bool ways_push(void) {
    if (has_told_congestion && !is_congested()) {
        has_told_congestion = false;
        for (struct stream *stream = NULL; (stream = stream_after(stream));)
            if (stream->has_told_congestion) ways_send_receipts(stream);
    }
    bool progressed = false;
    for (struct list *link = busy.next, *next; link != &busy; link = next) {
        next = link->next;
        progressed |= push_stream(CONTAINER_OF(link, struct stream, in_busy));
    }
    return progressed;
}

static bool has_unsent(const struct stream *stream) {
    for (int replica = 0; replica < replicas.count; replica++)
        if (stream->ways[replica].unsent) return true;
    return false;
}

/* The sender may take its cell for sent and go off to compute, so none is left waiting for room. */
void ways_send(struct stream *stream, struct letter *letter) {
    for (int replica = 0; replica < replicas.count; replica++)
        if (stream->ways[replica].is_served && !stream->ways[replica].unsent)
            stream->ways[replica].unsent = letter;
    push_stream(stream);
    for (struct wait wait = {0}; has_unsent(stream);) partners_wait(&wait);
}

void ways_forget(struct stream *stream, const struct letter *letter) {
    for (int replica = 0; replica < replicas.count; replica++)
        if (stream->ways[replica].unsent == letter) way_pass(&stream->ways[replica]);
}

/* ---- Receiving ---- */

static void answer_if_awaited(struct stream *stream, struct way *way) {
    if (!way->awaits || count_is_before(stream->arrived, way->awaited)) return;
    way->awaits = false;
    way->is_owed_receipt = true;
    enlist(&busy, &stream->in_busy);
}

void ways_answer(struct stream *stream) {
    for (int replica = 0; replica < replicas.count; replica++)
        answer_if_awaited(stream, &stream->ways[replica]);
}

/* A sender abandons a letter when it hears that this process has it already. */
static bool take_piece(struct partner *sender, const struct piece *piece, const char *data, int64_t bytes) {
    if (piece->from == 0 && (uint32_t)piece->data_bytes <= MOST_CELL_DATA) {
        letter_free(sender->unfinished);
        sender->unfinished = letter_create(piece->data_bytes);
    }
    struct letter *letter = sender->unfinished;
    if (!letter || piece->from < 0 || piece->to < piece->from || piece->to - piece->from > bytes ||
        piece->to > CACHE_LINE + letter->bytes)
        return false;
    memcpy(letter->content + piece->from, data, (size_t)(piece->to - piece->from));
    if (piece->to < CACHE_LINE + letter->bytes) return true;
    sender->unfinished = NULL;
    letter->number = piece->number;
    letter->before = piece->before;
    letter->history = piece->history;
    stream_arrive(stream_of(sender->rank), letter);
    return true;
}

static void take_receipt(const struct partner *sender, const struct receipt *receipt) {
    struct stream *stream = stream_of(sender->rank);
    struct way *way = &stream->ways[sender->replica];
    if (!way_is_open(stream, sender->replica)) return;
    way->arrived = receipt->arrived;
    way->taken = receipt->taken;
    way->is_congested = receipt->is_congested;
    way->awaits |= receipt->asks != 0;
    if (receipt->asks) way->awaited = receipt->sent;
    answer_if_awaited(stream, way);
    stream_note_news(stream);
}

bool ways_take_cell(struct partner *sender, const struct cell *cell, const char *data, int64_t bytes) {
    if (cell->label.kind == CELL_RECEIPT) take_receipt(sender, (const struct receipt *)cell);
    if (cell->label.kind == CELL_PIECE) return take_piece(sender, (const struct piece *)cell, data, bytes);
    return cell->label.kind == CELL_RECEIPT;
}

/* ---- Resting ---- */

static bool way_may_lack(const struct stream *stream, int replica) {
    return way_is_open(stream, replica) && count_is_before(stream->ways[replica].arrived, stream->sent);
}

void ways_rest(void) {
    for (struct stream *stream = NULL; (stream = stream_after(stream));) {
        for (int replica = 0; replica < replicas.count; replica++)
            stream->ways[replica].must_be_asked = way_may_lack(stream, replica);
        if (stream->told_arrived != stream->arrived) ways_send_receipts(stream);
        push_stream(stream);
    }
    struct wait wait = {0};
    for (struct stream *stream = NULL; (stream = stream_after(stream));) {
        for (int replica = 0; replica < replicas.count; replica++)
            while (way_may_lack(stream, replica) || stream->ways[replica].is_owed_receipt)
                partners_wait(&wait);
    }
}

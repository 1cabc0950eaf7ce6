/* Moving an announced message once it has been matched.
 *
 * The receiver chooses the method and ASKs for a range of bytes. The sender delivers them through the inbox
 * in DATA packets, or writes them directly while the receiver reads the other half. Bytes at the start that
 * the receiver meant to read itself, and has not, are asked for last.
 *
 * The sender may be computing, far from MPI. So an ASK carries a claim token, and whichever side takes it
 * moves the range: a receiver with nothing to do reads the data itself. The sender's buffer is in use until
 * the sender has delivered every byte, or has been told DONE.
 *
 * Over a carrier there are no claim tokens. Dense data is shipped as a cargo; all else goes in DATA packets.
 */
#include "p2p/proto/validate.h"

enum {
    /* How long a receiver gives its sender to take the claim token. */
    PATIENCE_NS = 100 * MICROSECOND,
    OVERSUBSCRIBED_TIMEOUT_NS = MILLISECOND, /* the sender may only be waiting for a core */
    /* Copying less than this costs less than preparing not to. */
    SMALLEST_CARGO = 16 * KIB,
    /* A longer message would push its swap buffers out of the cache before they could be used again, unless
     * others keep coming back meanwhile. */
    LONGEST_SWAPPED = 2 * MIB,
};

/* ---- The receiver ---- */

static void ask(struct request *request, int64_t from, int64_t to, bool with_token) {
    struct transfer *receive = &request->transfer;
    struct rendezvous *state = &receive->rendezvous;
    state->from = from;
    state->to = to;
    state->token = with_token ? token_issue() : 0;
    if (state->token) list_append(&engine.offers, &receive->queued);
    backlog_send_control(
        receive->peer, PACKET_CTS,
        &(struct control){.to_id = state->partner,
                          .from_id = transfer_id(request),
                          .from = from,
                          .to = to,
                          .address = state->method == METHOD_DIRECT ? buffer_start(&receive->data) : NULL,
                          .token = state->token,
                          .method = state->method,
                          .yes = state->covers_all});
}

static void close_offer(struct transfer *receive) {
    if (!receive->rendezvous.token) return;
    token_retire(receive->rendezvous.token);
    receive->rendezvous.token = 0;
    list_remove(&receive->queued);
}

/* Nothing that was asked for is outstanding. */
static void conclude(struct request *request) {
    struct transfer *receive = &request->transfer;
    struct rendezvous *state = &receive->rendezvous;
    if (state->missing) {
        int64_t missing = state->missing;
        state->missing = 0;
        state->covers_all = true;
        if (state->method == METHOD_DIRECT) state->method = METHOD_CACHED;
        ask(request, 0, missing, false);
        return;
    }
    method_observe(receive, request->bytes);
    if (!state->covers_all)
        backlog_send_control(receive->peer, PACKET_FIN, &(struct control){.to_id = state->partner});
    transfer_forget(request);
    recv_finish(request);
}

static void read_directly(struct transfer *receive, int64_t from, int64_t to) {
    struct rendezvous *state = &receive->rendezvous;
    if (!link_read(&receive->peer->link, buffer_start(&receive->data) + from, state->remote + from,
                   to - from))
        state->missing = to;
}

/* Does nothing if the sender has taken the claim token first. */
static void take_over(struct request *request) {
    struct transfer *receive = &request->transfer;
    struct rendezvous *state = &receive->rendezvous;
    bool taken = token_take(shm.mailbox, state->token);
    close_offer(receive);
    if (!taken) return;
    state->covers_all = false;
    int64_t from = state->missing ? 0 : state->from;
    state->missing = 0;
    read_directly(receive, from, state->to);
    conclude(request);
}

bool rendezvous_take_over(void) {
    struct request *oldest = request_of_queued(engine.offers.next);
    struct rendezvous *state = &oldest->transfer.rendezvous;
    if (state->method != METHOD_DIRECT) {
        if (clock_now() - state->began < (wait_is_oversubscribed() ? OVERSUBSCRIBED_TIMEOUT_NS : PATIENCE_NS))
            return false;
        state->began = 0;
    }
    take_over(oldest);
    return true;
}

static void cargo_received(void *request) { conclude(request); }

static bool ask_for_cargo(struct request *request) {
    struct transfer *receive = &request->transfer;
    struct rendezvous *state = &receive->rendezvous;
    struct link *link = &receive->peer->link;
    struct cargo cargo = {buffer_start(&receive->data), request->bytes, {cargo_received, request}};
    struct control question = {
        .to_id = state->partner, .to = cargo.bytes, .method = METHOD_SHIPPED, .yes = true};
    if (!carried_may_ship(link) || cargo.bytes < SMALLEST_CARGO) return false;
    if (!(state->shipment = link->carrier->expect(link, &cargo, &question.token))) return false;
    state->method = METHOD_SHIPPED;
    state->covers_all = true;
    state->to = cargo.bytes;
    question.from_id = transfer_id(request);
    backlog_send_control(receive->peer, PACKET_CTS, &question);
    return true;
}

void rendezvous_accept(struct request *request, const struct description *description) {
    struct transfer *receive = &request->transfer;
    struct rendezvous *state = &receive->rendezvous;
    int64_t bytes = request->bytes;
    *state = (struct rendezvous){.partner = description->sender_id, .remote = description->address};
    bool is_here = bytes == 0 || description->piece > 0;
    if (is_here || (receive->peer->link.peer == boot.self && !receive->sink)) {
        if (!is_here) buffer_copy(&receive->data, &transfer_find(state->partner)->transfer.data, bytes);
        conclude(request);
        return;
    }
    bool both_dense = state->remote && receive->data.type->dense && !receive->sink;
    bool may_read = both_dense && link_allows_direct(&receive->peer->link);
    if (!receive->peer->link.carrier)
        method_choose(receive, bytes, may_read ? METHODS : state->remote ? METHOD_DIRECT : METHOD_STREAMED);
    else if (both_dense && ask_for_cargo(request))
        return;
    state->began = clock_now();
    int64_t own_share = state->method == METHOD_DIRECT ? bytes / 2 / CACHE_LINE * CACHE_LINE : 0;
    /* In an exchange both cores are busy anyway, and reading is cheaper than writing to another's cache. */
    if (own_share && !list_is_empty(&engine.announced)) {
        read_directly(receive, 0, bytes);
        conclude(request);
        return;
    }
    if (may_read && !own_share && bytes >= BEYOND_ALL_CACHES)
        state->missing = round_up(bytes / 4, MOST_CELL_DATA);
    state->covers_all = !own_share && !state->missing;
    ask(request, own_share + state->missing, bytes, may_read);
    if (own_share) read_directly(receive, 0, own_share);
}

/* About how much data goes through this core's caches together with a message. */
static int64_t traffic_around(int64_t bytes) {
    if (!engine_is_sending() || bytes >= BEYOND_ALL_CACHES) return bytes;
    return bytes * engine.transfers.count *
           (wait_is_oversubscribed() ? waiting.processes / max64(waiting.cores, 1) : 1);
}

static void store_piece(struct request *request, const struct queue_end *reader, const struct packet *packet,
                        const char *packed) {
    const struct buffer *data = &request->transfer.data;
    int64_t offset = packet->control.from, bytes = packet->control.to - offset;
    if (!reader || !data->type->dense || request->transfer.sink) {
        recv_store(request, offset, bytes, packed);
        return;
    }
    char *to = buffer_start(data) + offset;
    int64_t traffic = traffic_around(request->bytes);
    if (!copy_and_give_up(to, reader, &packet->cell, bytes, traffic))
        copy_arrived(to, packed, bytes, traffic);
}

/* One core reads main memory more slowly than another can take the pieces from it. So the start of a huge
 * message is not asked for at first, and the receiver reads some of it whenever it would have to wait. */
static void read_ahead(struct transfer *receive) {
    int64_t to = receive->rendezvous.missing;
    receive->rendezvous.missing = max64(to - MOST_CELL_DATA, 0);
    read_directly(receive, receive->rendezvous.missing, to);
}

void rendezvous_data(const struct queue_end *reader, const struct packet *packet, const char *data) {
    const struct control *piece = &packet->control;
    struct request *request = transfer_find(piece->to_id);
    struct rendezvous *state = &request->transfer.rendezvous;
    close_offer(&request->transfer);
    if (unlikely(state->method == METHOD_SHIPPED)) {
        request->transfer.peer->link.carrier->withdraw(state->shipment);
        state->method = METHOD_CACHED;
    }
    if (piece->method != METHOD_DIRECT) store_piece(request, reader, packet, data);
    state->from = piece->to;
    if (state->from == state->to)
        conclude(request);
    else if (state->missing && !shm_has_second(reader) && list_is_empty(&engine.blocked))
        read_ahead(&request->transfer);
}

/* ---- The sender ---- */

/* The answer takes about as long as packing a piece, so a lone send does that meanwhile, if the piece is
 * likely to be wanted. */
void rendezvous_announced(struct request *request, bool will_be_asked) {
    struct transfer *send = &request->transfer;
    bool is_alone = !engine_is_sending();
    list_append(&engine.announced, &send->queued);
    send->step = STEP_ANNOUNCED;
    if (engine.packed_ahead == request) engine.packed_ahead = NULL;
    if (!will_be_asked || !is_alone || !send->peer->asks_for_cached || send->total > LONGEST_SWAPPED) return;
    int64_t piece =
        min64(piece_size(&send->data, &send->peer->link, send->peer->link.bulk_limit), send->total);
    if (piece == 0 || !swap_can_carry(send->peer->link.peer, piece)) return;
    piece_pack(&send->data, 0, piece, swap_reserve(lines_for(piece)), STORES_CACHED);
    engine.packed_ahead = request;
}

static void note_matched(struct transfer *send) {
    if (send->step == STEP_ANNOUNCED) list_remove(&send->queued);
    send->step = STEP_MATCHED;
}

static void cargo_sent(void *request) { send_finish(request); }

static bool ship(struct request *request, const struct control *question) {
    struct link *link = &request->transfer.peer->link;
    struct cargo cargo = {buffer_start(&request->transfer.data), question->to, {cargo_sent, request}};
    return link->carrier->ship(link, &cargo, question->token);
}

void rendezvous_asked(const struct control *question) {
    struct request *request = transfer_find(question->to_id);
    struct transfer *send = &request->transfer;
    note_matched(send);
    send->peer->asks_for_cached = question->method == METHOD_CACHED;
    bool wants_cargo = question->method == METHOD_SHIPPED;
    if (!wants_cargo && question->token && !token_take(send->peer->link.mailbox, question->token)) return;
    struct rendezvous *state = &send->rendezvous;
    *state = (struct rendezvous){.partner = question->from_id,
                                 .method = question->method,
                                 .covers_all = question->yes,
                                 .from = question->from,
                                 .to = question->to};
    if (wants_cargo && ship(request, question)) return;
    if (wants_cargo) state->method = METHOD_CACHED;
    if (state->method == METHOD_DIRECT &&
        !link_write(&send->peer->link, question->address + state->from,
                    buffer_start(&send->data) + state->from, state->to - state->from))
        state->method = METHOD_CACHED;
    backlog_queue(send->peer, &send->peer->streams, request);
}

static bool fill_slot(struct request *request, int64_t piece, struct slot *slot) {
    struct transfer *send = &request->transfer;
    const struct rendezvous *state = &send->rendezvous;
    struct link *link = &send->peer->link;
    if (engine.packed_ahead == request && state->from == 0 && state->method == METHOD_CACHED) {
        if (!link_claim_bulk(link, 0, STORES_CACHED, slot)) return false;
        swap_load_reserved(slot, lines_for(piece));
        engine.packed_ahead = NULL;
        return true;
    }
    bool suits_swap_buffers = send->total <= LONGEST_SWAPPED || engine.transfers.count > 1;
    enum stores stores = state->method == METHOD_STREAMED ? STORES_NON_TEMPORAL
                         : suits_swap_buffers             ? STORES_CACHED
                                                          : STORES_RECYCLED;
    if (!link_claim_bulk(link, piece, stores, slot)) return false;
    piece_pack(&send->data, state->from, piece, slot->data, stores);
    return true;
}

bool rendezvous_push(struct request *request) {
    struct transfer *send = &request->transfer;
    struct rendezvous *state = &send->rendezvous;
    /* What has been written directly needs only a packet that says so. */
    int64_t most = state->method == METHOD_DIRECT
                       ? 0
                       : piece_size(&send->data, &send->peer->link, send->peer->link.bulk_limit);
    int64_t piece = min64(most, state->to - state->from);
    struct slot slot;
    if (!fill_slot(request, piece, &slot)) return false;
    int64_t to = piece ? state->from + piece : state->to;
    ((struct packet *)slot.cell)->control =
        (struct control){.to_id = state->partner, .from = state->from, .to = to, .method = state->method};
    link_send(&send->peer->link, &slot, PACKET_DATA);
    state->from = to;
    if (state->from < state->to) return true;
    list_remove(&send->queued);
    if (state->covers_all) send_finish(request);
    return true;
}

void rendezvous_done(const struct control *done) {
    struct request *request = transfer_find(done->to_id);
    note_matched(&request->transfer);
    request->transfer.peer->asks_for_cached = false;
    send_finish(request);
}

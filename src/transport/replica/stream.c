/* What a stream is to the layers above: cells that are claimed, sent and handed over alike in all replicas.
 *
 * Receipts arrive at each replica in their own time, so a claim must not depend on them. It depends on the
 * cells that are kept, which are let go only through the log. That bounds what a sender keeps, what a
 * follower has yet to hand over, and how far a leader can run ahead. */
#include "transport/replica/stream.h"

#include "object/object.h"

/* A cell weighs more than its data, so that a window of small ones fits in a ring too. */
enum {
    ORDERED_LIMIT = 32 * KIB,
    CELL_WEIGHT = 512,
    RECEIPT_WEIGHT = 32 * KIB,
    WINDOW = 128 * KIB,
    BULK_WINDOW = MIB,
    ALL_WINDOWS = 16 * MIB,
    CELLS_PER_EVENT = 64,
};

static struct stream **by_rank;
static struct list all = LIST_EMPTY(all);
static struct list news = LIST_EMPTY(news); /* may have something for the log */
static struct letter *claimed;
static int64_t all_kept_weight;

struct stream *stream_after(const struct stream *stream) {
    struct list *next = stream ? stream->in_all.next : all.next;
    return next == &all ? NULL : CONTAINER_OF(next, struct stream, in_all);
}

void stream_note_news(struct stream *stream) { enlist(&news, &stream->in_news); }

static int64_t weight_of(const struct letter *letter) { return letter->bytes + CELL_WEIGHT; }

struct stream *stream_of(int rank) {
    if (by_rank[rank]) return by_rank[rank];
    struct stream *stream = replica_allocate(sizeof *stream + (size_t)replicas.count * sizeof(struct way));
    stream->rank = rank;
    list_append(&all, &stream->in_all);
    list_init(&stream->in_busy);
    list_init(&stream->in_news);
    ways_choose(stream);
    return by_rank[rank] = stream;
}

void streams_note_deaths(void) {
    for (struct stream *stream = NULL; (stream = stream_after(stream));) {
        ways_choose(stream);
        stream_note_news(stream);
    }
}

int streams_start(void) {
    by_rank = calloc((size_t)boot.size, sizeof(struct stream *));
    return by_rank ? MPI_SUCCESS : fail_no_memory("the table of ranks");
}

void streams_finish(void) {
    for (int rank = 0; rank < boot.size; rank++) {
        if (!by_rank[rank]) continue;
        letters_free(&by_rank[rank]->kept);
        letters_free(&by_rank[rank]->untaken);
        free(by_rank[rank]);
    }
    free(by_rank);
}

/* ---- Arriving ---- */

static noreturn void report_other_cells(const struct stream *stream) {
    divergence_report(stream->rank, "they have sent rank %d messages that differ in number, size or tag",
                      boot.rank);
}

void stream_arrive(struct stream *stream, struct letter *letter) {
    if (letter->number != stream->arrived) {
        letter_free(letter);
        return;
    }
    if (letter->before != stream->arrived_history) report_other_cells(stream);
    letter_cell(letter)->sender = map_peer_of_rank(boot.map, stream->rank);
    letter_cell(letter)->payload_bytes = (uint32_t)letter->bytes;
    letters_append(&stream->untaken, letter);
    stream->arrived++;
    stream->arrived_history = letter->history;
    stream_note_news(stream);
    ways_answer(stream);
}

/* ---- Events ---- */

/* The first living replica is the furthest, so its word on congestion is the latest. */
static struct event room_now(const struct stream *stream) {
    bool is_own = stream->rank == boot.rank, congested = is_own && stream->has_told_congestion;
    uint32_t taken = is_own ? stream->taken : stream->sent;
    for (int replica = replicas.count - 1; replica >= 0; replica--) {
        if (!way_is_open(stream, replica)) continue;
        if (count_is_before(stream->ways[replica].taken, taken)) taken = stream->ways[replica].taken;
        congested = stream->ways[replica].is_congested;
    }
    if (count_is_before(taken, stream->let_go)) taken = stream->let_go;
    return (struct event){congested ? EVENT_CONGESTED : EVENT_ROOM, stream->rank, taken, 0};
}

static bool is_new_room(const struct stream *stream, const struct event *room) {
    return stream->endpoint && (room->count != stream->let_go ||
                                (room->kind == EVENT_CONGESTED) != stream->endpoint->is_congested);
}

bool streams_have_news(void) {
    for (; !list_is_empty(&news); delist(news.next)) {
        const struct stream *stream = CONTAINER_OF(news.next, struct stream, in_news);
        if (stream->untaken.first) return true;
        struct event room = room_now(stream);
        if (is_new_room(stream, &room)) return true;
    }
    return false;
}

static struct event cells_now(const struct stream *stream) {
    const struct letter *last = stream->untaken.first;
    for (int count = 1; count < CELLS_PER_EVENT && last->next; count++) last = last->next;
    return (struct event){EVENT_CELLS, stream->rank, last->number + 1, last->history};
}

int streams_list_news(struct event *events, int most) {
    int count = 0;
    for (; count + 2 <= most && !list_is_empty(&news); delist(news.next)) {
        const struct stream *stream = CONTAINER_OF(news.next, struct stream, in_news);
        events[count] = room_now(stream);
        count += is_new_room(stream, &events[count]);
        if (stream->untaken.first) events[count++] = cells_now(stream);
    }
    return count;
}

static void let_go(struct stream *stream, const struct event *room) {
    for (; count_is_before(stream->let_go, room->count); stream->let_go++) {
        struct letter *letter = letters_take(&stream->kept);
        ways_forget(stream, letter);
        stream->kept_weight -= weight_of(letter);
        all_kept_weight -= weight_of(letter);
        stream->is_full = false;
        letter_free(letter);
    }
    atomic_store_explicit(&stream->endpoint->is_congested, room->kind == EVENT_CONGESTED,
                          memory_order_relaxed);
}

/* The leader has had these cells, so every replica of their sender is going to make them. */
static void hand_over(struct stream *stream, const struct event *cells) {
    while (stream->taken != cells->count) {
        for (struct wait wait = {0}; !stream->untaken.first;) partners_wait(&wait);
        struct letter *letter = letters_take(&stream->untaken);
        if (++stream->taken == cells->count && letter->history != cells->history) report_other_cells(stream);
        transport_deliver(replica_transport, letter_cell(letter), letter_data(letter));
        stream->untold_weight += weight_of(letter);
        letter_free(letter);
    }
    if (stream->untold_weight >= RECEIPT_WEIGHT) ways_send_receipts(stream);
    if (stream->untaken.first) stream_note_news(stream);
}

void stream_apply(const struct event *event) {
    if (event->kind == EVENT_CELLS)
        hand_over(stream_of(event->rank), event);
    else
        let_go(stream_of(event->rank), event);
}

/* ---- Endpoints ---- */

void stream_attach(struct endpoint *endpoint) {
    struct stream *stream = endpoint->state = stream_of(boot_rank_of(endpoint->peer));
    stream->endpoint = endpoint;
    endpoint->ordered_limit = ORDERED_LIMIT;
    endpoint->bulk_limit = MOST_CELL_DATA;
}

/* A stream that is refused has sent enough to be sure of a receipt. */
static bool has_room(const struct stream *stream, int64_t bytes) {
    int64_t window = bytes > ORDERED_LIMIT ? BULK_WINDOW : WINDOW;
    return stream->kept_weight < (all_kept_weight < ALL_WINDOWS ? window : RECEIPT_WEIGHT);
}

/* A program that only sends makes no polls, so a full stream asks the log once by itself. */
static void look_for_room(struct stream *stream) {
    struct event room = {0};
    if (log_await_turn()) {
        partners_serve();
        room = room_now(stream);
    }
    log_agree(ENTRY_ROOM, &room, sizeof room, sizeof room);
    let_go(stream, &room);
}

bool stream_claim(struct endpoint *endpoint, int64_t bytes, struct slot *slot) {
    struct stream *stream = endpoint->state;
    if (!has_room(stream, bytes) && !stream->is_full) look_for_room(stream);
    if (!has_room(stream, bytes)) {
        stream->is_full = true;
        return false;
    }
    claimed = letter_create(bytes);
    slot->cell = memset(letter_cell(claimed), 0, CACHE_LINE);
    slot->data = letter_data(claimed);
    return true;
}

static void keep(struct stream *stream, struct letter *letter) {
    struct fingerprint digest =
        replicas.client->digest(letter_cell(letter), letter_data(letter), letter->bytes);
    replicas.sent.shape = digest_mix(replicas.sent.shape, (uint64_t)stream->rank << 32 | digest.shape);
    if (digest.data) {
        replicas.sent.data = digest_mix(replicas.sent.data, digest.data);
        replicas.last_sending = current_call();
    }
    letter->number = stream->sent++;
    letter->before = stream->sent_history;
    letter->history = stream->sent_history = digest_mix(stream->sent_history, digest.shape);
    letters_append(&stream->kept, letter);
    stream->kept_weight += weight_of(letter);
    all_kept_weight += weight_of(letter);
}

void stream_send(struct endpoint *endpoint, struct cell *cell, uint32_t sequence) {
    struct stream *stream = endpoint->state;
    struct letter *letter = claimed;
    keep(stream, letter);
    if (stream->rank == boot.rank) {
        struct letter *copy = letter_create(letter->bytes);
        memcpy(copy, letter, sizeof *letter + CACHE_LINE + (size_t)letter->bytes);
        stream_arrive(stream, copy);
    } else {
        ways_send(stream, letter);
    }
}

/* The cells between this rank and another, in both directions.
 *
 * Each replica of the other rank is served by its counterpart here or, once that is gone, by the first that
 * is left. A new server starts with the oldest cell that it has kept, and repeats are known by their numbers.
 *
 * Receipts arrive at each replica in their own time, so a claim must not depend on them. It depends on the
 * cells that are kept, which are let go only through the log. That bounds what a sender keeps, what a
 * follower has yet to hand over, and how far a leader can run ahead. */
#include "object/object.h"
#include "replica/parts.h"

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

/* The way to one replica of the other rank. */
struct way {
    bool is_served, is_owed_receipt, must_be_asked;
    struct letter *unsent;
    int32_t sent_bytes; /* of `unsent` */

    /* From its receipts. */
    uint32_t arrived, taken, awaited;
    bool is_congested, awaits;
};

struct stream {
    int rank;
    struct link *link;
    struct list in_all, in_busy, in_news; /* the last two may be empty */

    /* Outwards. These are the same in all replicas. */
    struct letters kept;
    int64_t kept_weight;
    uint32_t sent, sent_history, let_go;
    bool is_full; /* and the log has nothing newer */

    /* Inwards. */
    struct letters untaken;
    uint32_t arrived, arrived_history, taken, told_arrived;
    int64_t untold_weight;
    bool has_told_congestion;

    struct way ways[];
};

static struct stream **by_rank;
static struct list all = LIST_EMPTY(all);
static struct list busy = LIST_EMPTY(busy); /* may have something to send */
static struct list news = LIST_EMPTY(news); /* may have something for the log */
static struct letter *claimed;
static int64_t all_kept_weight;
static bool has_told_congestion;

/* The first for NULL, and NULL after the last. */
static struct stream *stream_after(const struct stream *stream) {
    struct list *next = stream ? stream->in_all.next : all.next;
    return next == &all ? NULL : CONTAINER_OF(next, struct stream, in_all);
}

static void enlist(struct list *list, struct list *link) {
    if (list_is_empty(link)) list_append(list, link);
}

static void delist(struct list *link) {
    list_remove(link);
    list_init(link);
}

static int64_t weight_of(const struct letter *letter) { return letter->bytes + CELL_WEIGHT; }
static bool is_congested(void) { return atomic_load_explicit(&shm.mailbox->congested, memory_order_relaxed); }

/* A rank's cells to itself never leave the process. */
static bool way_is_open(const struct stream *stream, int replica) {
    return stream->rank != boot.rank && !partner_is_gone(stream->rank, replica);
}

static int server_of(int replica) {
    int first = 0;
    while (first < replicas.own && partner_is_gone(boot.rank, first)) first++;
    return partner_is_gone(boot.rank, replica) ? first : replica;
}

static void choose_ways(struct stream *stream) {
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

static struct stream *stream_of(int rank) {
    if (by_rank[rank]) return by_rank[rank];
    struct stream *stream = replica_allocate(sizeof *stream + (size_t)replicas.count * sizeof(struct way));
    stream->rank = rank;
    list_append(&all, &stream->in_all);
    list_init(&stream->in_busy);
    list_init(&stream->in_news);
    choose_ways(stream);
    return by_rank[rank] = stream;
}

void streams_note_deaths(void) {
    for (struct stream *stream = NULL; (stream = stream_after(stream));) {
        choose_ways(stream);
        enlist(&news, &stream->in_news);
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

/* ---- Sending to processes ---- */

static void way_pass(struct way *way) {
    way->unsent = way->unsent->next;
    way->sent_bytes = 0;
}

static bool push_piece(struct way *way, struct link *link) {
    const struct letter *letter = way->unsent;
    int32_t total = CACHE_LINE + letter->bytes, from = way->sent_bytes;
    int32_t bytes = (int32_t)min64(total - from, link->ordered_limit);
    struct slot slot;
    if (!link_claim(link, bytes, &slot)) return false;
    copy_shared(slot.data, letter->content + from, bytes, STORES_CACHED);
    struct piece *piece = (struct piece *)slot.cell;
    piece->number = letter->number;
    piece->before = letter->before;
    piece->history = letter->history;
    piece->data_bytes = letter->bytes;
    piece->from = from;
    piece->to = way->sent_bytes = from + bytes;
    link_send(link, &slot, CELL_PIECE);
    if (way->sent_bytes == total) way_pass(way);
    return true;
}

static bool push_receipt(const struct stream *stream, struct way *way, struct link *link) {
    struct slot slot;
    if (!link_claim_queued(link, 0, &slot)) return false;
    struct receipt *receipt = (struct receipt *)slot.cell;
    receipt->arrived = stream->arrived;
    receipt->taken = stream->taken;
    receipt->is_congested = stream->has_told_congestion;
    receipt->asks = way->must_be_asked;
    receipt->sent = stream->sent;
    link_send(link, &slot, CELL_RECEIPT);
    way->is_owed_receipt = way->must_be_asked = false;
    return true;
}

static bool way_is_busy(const struct way *way) {
    return way->unsent || way->is_owed_receipt || way->must_be_asked;
}

static bool stream_push(struct stream *stream) {
    bool progressed = false, is_busy = false;
    for (int replica = 0; replica < replicas.count; replica++) {
        struct way *way = &stream->ways[replica];
        if (!way_is_busy(way)) continue;
        struct link *link = &partner_of(stream->rank, replica)->link;
        while (way->unsent && count_is_before(way->unsent->number, way->arrived)) way_pass(way);
        if (way->is_owed_receipt || way->must_be_asked) progressed |= push_receipt(stream, way, link);
        while (way->unsent && push_piece(way, link)) progressed = true;
        is_busy |= way_is_busy(way);
    }
    if (is_busy)
        enlist(&busy, &stream->in_busy);
    else
        delist(&stream->in_busy);
    return progressed;
}

static void send_receipts(struct stream *stream) {
    stream->untold_weight = 0;
    stream->told_arrived = stream->arrived;
    has_told_congestion |= stream->has_told_congestion = is_congested();
    for (int replica = 0; replica < replicas.count; replica++)
        stream->ways[replica].is_owed_receipt = way_is_open(stream, replica);
    if (stream->rank == boot.rank) enlist(&news, &stream->in_news);
    stream_push(stream);
}

bool streams_push(void) {
    if (has_told_congestion && !is_congested()) {
        has_told_congestion = false;
        for (struct stream *stream = NULL; (stream = stream_after(stream));)
            if (stream->has_told_congestion) send_receipts(stream);
    }
    bool progressed = false;
    for (struct list *link = busy.next, *next; link != &busy; link = next) {
        next = link->next;
        progressed |= stream_push(CONTAINER_OF(link, struct stream, in_busy));
    }
    return progressed;
}

/* ---- Receiving from processes ---- */

static void answer_if_awaited(struct stream *stream, struct way *way) {
    if (!way->awaits || count_is_before(stream->arrived, way->awaited)) return;
    way->awaits = false;
    way->is_owed_receipt = true;
    enlist(&busy, &stream->in_busy);
}

static noreturn void report_other_cells(const struct stream *stream) {
    divergence_report(stream->rank, "they have sent rank %d messages that differ in number, size or tag",
                      boot.rank);
}

static void arrive(struct stream *stream, struct letter *letter) {
    if (letter->number != stream->arrived) {
        letter_free(letter);
        return;
    }
    if (letter->before != stream->arrived_history) report_other_cells(stream);
    letter_cell(letter)->sender = map_peer_of_rank(boot.map, stream->rank);
    atomic_store_explicit(&letter_cell(letter)->stamp, (uint32_t)letter->bytes, memory_order_relaxed);
    letters_append(&stream->untaken, letter);
    stream->arrived++;
    stream->arrived_history = letter->history;
    enlist(&news, &stream->in_news);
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
    arrive(stream_of(sender->rank), letter);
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
    enlist(&news, &stream->in_news);
}

bool stream_take_cell(struct partner *sender, const struct cell *cell, const char *data, int64_t bytes) {
    if (cell->label.kind == CELL_RECEIPT) take_receipt(sender, (const struct receipt *)cell);
    if (cell->label.kind == CELL_PIECE) return take_piece(sender, (const struct piece *)cell, data, bytes);
    return cell->label.kind == CELL_RECEIPT;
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
    return stream->link &&
           (room->count != stream->let_go || (room->kind == EVENT_CONGESTED) != stream->link->is_congested);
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
        for (int replica = 0; replica < replicas.count; replica++)
            if (stream->ways[replica].unsent == letter) way_pass(&stream->ways[replica]);
        stream->kept_weight -= weight_of(letter);
        all_kept_weight -= weight_of(letter);
        stream->is_full = false;
        letter_free(letter);
    }
    atomic_store_explicit(&stream->link->is_congested, room->kind == EVENT_CONGESTED, memory_order_relaxed);
}

/* The leader has had these cells, so every replica of their sender is going to make them. */
static void hand_over(struct stream *stream, const struct event *cells, cell_handler *handle) {
    while (stream->taken != cells->count) {
        for (struct wait wait = {0}; !stream->untaken.first;) partners_wait(&wait);
        struct letter *letter = letters_take(&stream->untaken);
        if (++stream->taken == cells->count && letter->history != cells->history) report_other_cells(stream);
        handle(letter_cell(letter), letter_data(letter));
        stream->untold_weight += weight_of(letter);
        letter_free(letter);
    }
    if (stream->untold_weight >= RECEIPT_WEIGHT) send_receipts(stream);
    if (stream->untaken.first) enlist(&news, &stream->in_news);
}

void stream_apply(const struct event *event, cell_handler *handle) {
    if (event->kind == EVENT_CELLS)
        hand_over(stream_of(event->rank), event, handle);
    else
        let_go(stream_of(event->rank), event);
}

/* ---- Links ---- */

void stream_attach(struct link *link) {
    /* A receive that looks for its cell in a queue must not find one that is meant for this layer. */
    static union {
        struct queue queue;
        char room[sizeof(struct queue) + CACHE_PAIR];
    } nothing;
    static struct queue_end never_written = {.queue = &nothing.queue, .size = {1, 1}};
    struct stream *stream = link->route = stream_of(boot_rank_of(link->peer));
    stream->link = link;
    link->from = &never_written;
    link->ordered_limit = ORDERED_LIMIT;
    link->bulk_limit = MOST_CELL_DATA;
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

bool stream_claim(struct link *link, int64_t bytes, struct slot *slot) {
    struct stream *stream = link->route;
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
        replicas.last_sending = current_call;
    }
    letter->number = stream->sent++;
    letter->before = stream->sent_history;
    letter->history = stream->sent_history = digest_mix(stream->sent_history, digest.shape);
    letters_append(&stream->kept, letter);
    stream->kept_weight += weight_of(letter);
    all_kept_weight += weight_of(letter);
}

static bool has_unsent(const struct stream *stream) {
    for (int replica = 0; replica < replicas.count; replica++)
        if (stream->ways[replica].unsent) return true;
    return false;
}

/* The sender may take its cell for sent and go off to compute, so none is left waiting for room. */
void stream_send(struct link *link) {
    struct stream *stream = link->route;
    struct letter *letter = claimed;
    keep(stream, letter);
    if (stream->rank == boot.rank) {
        struct letter *copy = letter_create(letter->bytes);
        memcpy(copy, letter, sizeof *letter + CACHE_LINE + (size_t)letter->bytes);
        arrive(stream, copy);
        return;
    }
    for (int replica = 0; replica < replicas.count; replica++)
        if (stream->ways[replica].is_served && !stream->ways[replica].unsent)
            stream->ways[replica].unsent = letter;
    stream_push(stream);
    for (struct wait wait = {0}; has_unsent(stream);) partners_wait(&wait);
}

/* ---- Resting ---- */

static bool way_may_lack(const struct stream *stream, int replica) {
    return way_is_open(stream, replica) && count_is_before(stream->ways[replica].arrived, stream->sent);
}

void streams_rest(void) {
    for (struct stream *stream = NULL; (stream = stream_after(stream));) {
        for (int replica = 0; replica < replicas.count; replica++)
            stream->ways[replica].must_be_asked = way_may_lack(stream, replica);
        if (stream->told_arrived != stream->arrived) send_receipts(stream);
        stream_push(stream);
    }
    struct wait wait = {0};
    for (struct stream *stream = NULL; (stream = stream_after(stream));) {
        for (int replica = 0; replica < replicas.count; replica++)
            while (way_may_lack(stream, replica) || stream->ways[replica].is_owed_receipt)
                partners_wait(&wait);
    }
}

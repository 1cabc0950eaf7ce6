/* A stream as the layers above see it: all replicas of a rank reserve, send and deliver the same cells.
 *
 * Acknowledgements reach each replica at a different time, so whether a reservation succeeds must not depend
 * on them. It depends on how many cells are still kept, and those are released only by an entry in the log.
 * That bounds what a sender keeps, what a follower has yet to deliver, and how far a leader can run ahead. */
#include <inttypes.h>

#include "transport/replica/stream.h"

#include "object/object.h"

/* A cell uses more credits than its data has bytes, so that as many small ones as are allowed also fit in a
 * ring. */
enum {
    ORDERED_LIMIT = 32 * KIB,
    CELL_WEIGHT = 512,
    ACK_WEIGHT = 32 * KIB,
    CREDITS = 128 * KIB,
    BULK_CREDITS = MIB,
    ALL_CREDITS = 16 * MIB,
    CELLS_PER_EVENT = 64,
};

struct cell_stream *stream_after(const struct cell_stream *stream) {
    struct list *next = stream ? stream->in_all.next : replicas.streams.next;
    return next == &replicas.streams ? NULL : CONTAINER_OF(next, struct cell_stream, in_all);
}

void stream_note_news(struct cell_stream *stream) { enlist(&replicas.news, &stream->in_news); }

static int64_t weight_of(const struct logged_message *message) { return message->bytes + CELL_WEIGHT; }

struct cell_stream *stream_of(int rank) {
    if (replicas.by_rank[rank]) return replicas.by_rank[rank];
    struct cell_stream *stream =
        replica_allocate(sizeof *stream + (size_t)replicas.count * sizeof(struct replica_channel));
    stream->rank = rank;
    list_append(&replicas.streams, &stream->in_all);
    list_init(&stream->in_busy);
    list_init(&stream->in_news);
    channels_choose(stream);
    return replicas.by_rank[rank] = stream;
}

void streams_note_deaths(void) {
    for (struct cell_stream *stream = NULL; (stream = stream_after(stream));) {
        channels_choose(stream);
        stream_note_news(stream);
    }
}

int streams_start(void) {
    replicas.by_rank = calloc((size_t)boot.size, sizeof(struct cell_stream *));
    return replicas.by_rank ? MPI_SUCCESS : fail_no_memory("the table of ranks");
}

void streams_finish(void) {
    for (int rank = 0; rank < boot.size; rank++) {
        if (!replicas.by_rank[rank]) continue;
        logged_free_all(&replicas.by_rank[rank]->kept);
        logged_free_all(&replicas.by_rank[rank]->untaken);
        free(replicas.by_rank[rank]);
    }
    free(replicas.by_rank);
}

/* ---- Arriving ---- */

static noreturn void report_other_cells(const struct cell_stream *stream) {
    divergence_report(stream->rank, "they have sent rank %d messages that differ in number, size or tag",
                      boot.rank);
}

void stream_arrive(struct cell_stream *stream, struct logged_message *message) {
    if (message->number != stream->arrived) {
        logged_free(message);
        return;
    }
    if (message->before != stream->arrived_history) report_other_cells(stream);
    logged_cell(message)->sender = map_peer_of_rank(boot.map, stream->rank);
    logged_cell(message)->payload_bytes = (uint32_t)message->bytes;
    logged_append(&stream->untaken, message);
    stream->arrived++;
    stream->arrived_history = message->history;
    stream_note_news(stream);
    channels_answer(stream);
}

/* ---- Events ---- */

/* The first living replica is the furthest, so its word on congestion is the latest. */
static struct event room_now(const struct cell_stream *stream) {
    bool is_own = stream->rank == boot.rank, congested = is_own && stream->has_told_congestion;
    uint32_t taken = is_own ? stream->taken : stream->sent;
    for (int replica = replicas.count - 1; replica >= 0; replica--) {
        if (!channel_is_open(stream, replica)) continue;
        if (count_is_before(stream->channels[replica].taken, taken)) taken = stream->channels[replica].taken;
        congested = stream->channels[replica].is_congested;
    }
    if (count_is_before(taken, stream->let_go)) taken = stream->let_go;
    return (struct event){congested ? EVENT_CONGESTED : EVENT_ROOM, stream->rank, taken, 0};
}

static bool is_new_room(const struct cell_stream *stream, const struct event *room) {
    return stream->endpoint && (room->count != stream->let_go ||
                                (room->kind == EVENT_CONGESTED) != stream->endpoint->is_congested);
}

bool streams_have_news(void) {
    for (; !list_is_empty(&replicas.news); delist(replicas.news.next)) {
        const struct cell_stream *stream = CONTAINER_OF(replicas.news.next, struct cell_stream, in_news);
        if (stream->untaken.first) return true;
        struct event room = room_now(stream);
        if (is_new_room(stream, &room)) return true;
    }
    return false;
}

static struct event cells_now(const struct cell_stream *stream) {
    const struct logged_message *last = stream->untaken.first;
    for (int count = 1; count < CELLS_PER_EVENT && last->next; count++) last = last->next;
    return (struct event){EVENT_CELLS, stream->rank, last->number + 1, last->history};
}

int streams_list_news(struct event *events, int most) {
    int count = 0;
    for (; count + 2 <= most && !list_is_empty(&replicas.news); delist(replicas.news.next)) {
        const struct cell_stream *stream = CONTAINER_OF(replicas.news.next, struct cell_stream, in_news);
        events[count] = room_now(stream);
        count += is_new_room(stream, &events[count]);
        if (stream->untaken.first) events[count++] = cells_now(stream);
    }
    return count;
}

static void let_go(struct cell_stream *stream, const struct event *room) {
    for (; count_is_before(stream->let_go, room->count); stream->let_go++) {
        struct logged_message *message = logged_take(&stream->kept);
        channels_forget(stream, message);
        stream->kept_weight -= weight_of(message);
        replicas.kept_weight -= weight_of(message);
        ASSERT(stream->kept_weight >= 0 && replicas.kept_weight >= stream->kept_weight);
        stream->is_full = false;
        logged_free(message);
    }
    atomic_store_explicit(&stream->endpoint->is_congested, room->kind == EVENT_CONGESTED,
                          memory_order_relaxed);
}

/* The leader has had these cells, so every replica of their sender is going to make them. */
static void hand_over(struct cell_stream *stream, const struct event *cells) {
    while (stream->taken != cells->count) {
        for (struct wait wait = {0}; !stream->untaken.first;) peer_processes_wait(&wait);
        struct logged_message *message = logged_take(&stream->untaken);
        if (++stream->taken == cells->count && message->history != cells->history) report_other_cells(stream);
        transport_deliver(replica_transport, logged_cell(message), logged_data(message));
        stream->untold_weight += weight_of(message);
        logged_free(message);
    }
    if (stream->untold_weight >= ACK_WEIGHT) channels_send_acks(stream);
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
    struct cell_stream *stream = endpoint->state = stream_of(boot_rank_of(endpoint->peer));
    stream->endpoint = endpoint;
    endpoint->ordered_limit = ORDERED_LIMIT;
    endpoint->bulk_limit = MOST_CELL_DATA;
}

/* A stream that is refused has sent enough to be sure of an acknowledgement. */
static bool has_room(const struct cell_stream *stream, int64_t bytes) {
    int64_t credits = bytes > ORDERED_LIMIT ? BULK_CREDITS : CREDITS;
    return stream->kept_weight < (replicas.kept_weight < ALL_CREDITS ? credits : ACK_WEIGHT);
}

/* A program that only sends makes no polls, so a full stream asks the log once by itself. */
static void look_for_room(struct cell_stream *stream) {
    struct event room = {0};
    if (replica_log_await_turn()) {
        peer_processes_serve();
        room = room_now(stream);
    }
    replica_log_agree(ENTRY_ROOM, &room, sizeof room, sizeof room);
    let_go(stream, &room);
}

bool stream_reserve(struct endpoint *endpoint, int64_t bytes, struct slot *slot) {
    struct cell_stream *stream = endpoint->state;
    if (!has_room(stream, bytes) && !stream->is_full) look_for_room(stream);
    if (!has_room(stream, bytes)) {
        if (!stream->is_full)
            LOG(LOG_NET, "rank %d: sends wait until its replicas take %" PRId64 " bytes", stream->rank,
                stream->kept_weight);
        stream->is_full = true;
        return false;
    }
    ASSERT(!replicas.reserved);
    replicas.reserved = logged_create(bytes);
    slot->cell = memset(logged_cell(replicas.reserved), 0, CACHE_LINE);
    slot->data = logged_data(replicas.reserved);
    return true;
}

static void keep(struct cell_stream *stream, struct logged_message *message) {
    struct fingerprint digest =
        replicas.client->digest(logged_cell(message), logged_data(message), message->bytes);
    replicas.sent.shape = digest_mix(replicas.sent.shape, (uint64_t)stream->rank << 32 | digest.shape);
    if (digest.data) {
        replicas.sent.data = digest_mix(replicas.sent.data, digest.data);
        replicas.last_sending = current_call();
    }
    message->number = stream->sent++;
    message->before = stream->sent_history;
    message->history = stream->sent_history = digest_mix(stream->sent_history, digest.shape);
    logged_append(&stream->kept, message);
    stream->kept_weight += weight_of(message);
    replicas.kept_weight += weight_of(message);
}

void stream_send(struct endpoint *endpoint, struct cell *cell, uint32_t sequence) {
    struct cell_stream *stream = endpoint->state;
    struct logged_message *message = replicas.reserved;
    ASSERT(message && cell == logged_cell(message));
    replicas.reserved = NULL;
    keep(stream, message);
    if (stream->rank == boot.rank) {
        struct logged_message *copy = logged_create(message->bytes);
        memcpy(copy, message, sizeof *message + CACHE_LINE + (size_t)message->bytes);
        stream_arrive(stream, copy);
    } else {
        channels_send(stream, message);
    }
}

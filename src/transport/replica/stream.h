/* A stream is the cells between this rank and another, in both directions. stream.c keeps its state alike in
 * all replicas, and channel.c carries its cells to and from the other rank's processes. */
#pragma once

#include "transport/replica/parts.h"

/* The channel to one replica of the other rank. */
struct replica_channel {
    bool is_served, is_owed_ack, must_be_asked;
    struct logged_message *unsent;
    int32_t sent_bytes; /* of `unsent` */

    /* From its acknowledgements. */
    uint32_t arrived, taken, awaited;
    bool is_congested, awaits;
};

struct cell_stream {
    int rank;
    struct endpoint *endpoint;
    struct list in_all, in_busy, in_news; /* the last two may be empty */

    /* Outwards. These are the same in all replicas. */
    struct logged_queue kept;
    int64_t kept_weight;
    uint32_t sent, sent_history, let_go;
    bool is_full; /* and the log has nothing newer */

    /* Inwards. */
    struct logged_queue untaken;
    uint32_t arrived, arrived_history, taken, told_arrived;
    int64_t untold_weight;
    bool has_told_congestion;

    struct replica_channel channels[];
};

static inline void enlist(struct list *list, struct list *link) {
    if (list_is_empty(link)) list_append(list, link);
}

static inline void delist(struct list *link) {
    list_remove(link);
    list_init(link);
}

/* A rank's cells to itself never leave the process. */
static inline bool channel_is_open(const struct cell_stream *stream, int replica) {
    return stream->rank != boot.rank && !peer_process_is_gone(stream->rank, replica);
}

/* ---- stream.c ---- */

/* Makes it on first use. */
struct cell_stream *stream_of(int rank);

/* The first for NULL, and NULL after the last. */
struct cell_stream *stream_after(const struct cell_stream *stream);

/* Takes over a whole logged message, which may be a repeat. */
void stream_arrive(struct cell_stream *stream, struct logged_message *message);

/* The stream may have something for the log. */
void stream_note_news(struct cell_stream *stream);

/* ---- channel.c ---- */

/* Takes on the channels that this process must serve now, and closes those to processes that are gone. */
void channels_choose(struct cell_stream *stream);

/* For the logged message that has just been kept, and for the oldest one before it is freed. */
void channels_send(struct cell_stream *stream, struct logged_message *message);
void channels_forget(struct cell_stream *stream, const struct logged_message *message);

/* To all replicas of the other rank, and to those that wait for what has now arrived. */
void channels_send_acks(struct cell_stream *stream);
void channels_answer(struct cell_stream *stream);

/* A stream is the cells between this rank and another, in both directions. stream.c keeps its state alike in
 * all replicas, and way.c carries its cells to and from the other rank's processes. */
#pragma once

#include "transport/replica/parts.h"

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
    struct endpoint *endpoint;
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

static inline void enlist(struct list *list, struct list *link) {
    if (list_is_empty(link)) list_append(list, link);
}

static inline void delist(struct list *link) {
    list_remove(link);
    list_init(link);
}

/* A rank's cells to itself never leave the process. */
static inline bool way_is_open(const struct stream *stream, int replica) {
    return stream->rank != boot.rank && !partner_is_gone(stream->rank, replica);
}

/* ---- stream.c ---- */

/* Makes it on first use. */
struct stream *stream_of(int rank);

/* The first for NULL, and NULL after the last. */
struct stream *stream_after(const struct stream *stream);

/* Takes over a whole letter, which may be a repeat. */
void stream_arrive(struct stream *stream, struct letter *letter);

/* The stream may have something for the log. */
void stream_note_news(struct stream *stream);

/* ---- way.c ---- */

/* Takes on the ways that this process must serve now, and closes those to processes that are gone. */
void ways_choose(struct stream *stream);

/* For the letter that has just been kept, and for the oldest one before it is freed. */
void ways_send(struct stream *stream, struct letter *letter);
void ways_forget(struct stream *stream, const struct letter *letter);

/* To all replicas of the other rank, and to those that wait for what has now arrived. */
void ways_send_receipts(struct stream *stream);
void ways_answer(struct stream *stream);

/* What the files of src/transport/replica offer each other. */
#pragma once

#include "base/list.h"
#include "transport/replica/replica.h"

/* The cells between two processes. */
enum { CELL_PIECE = CELL_FIRST_FREE_KIND, CELL_RECEIPT, CELL_ENTRY, CELL_LOG_RECEIPT };

struct replicas {
    struct transport transport;
    int count, own; /* of each rank, and which of them this process is */
    const struct replica_client *client;
    struct shm *shm;
    struct fingerprint sent;  /* `data` covers only the time since the log's last entry */
    struct call last_sending; /* the call that last added to `sent.data` */
};

extern INTERNAL struct replicas replicas;

/* ---- letter.c ---- */

/* A cell and its data, in this process's own memory. */
struct letter {
    struct letter *next;
    uint32_t number;          /* in its stream */
    uint32_t before, history; /* digests of the stream's shapes, without and with this cell */
    int32_t bytes;            /* of data */
    _Alignas(CACHE_LINE) char content[];
};

struct letters {
    struct letter *first, *last;
};

static inline struct cell *letter_cell(struct letter *letter) {
    return (struct cell *)(void *)letter->content;
}
static inline char *letter_data(struct letter *letter) { return letter->content + CACHE_LINE; }

/* Ends the job if memory has run out, as replica_allocate does, which gives zeros. */
struct letter *letter_create(int64_t bytes);
void *replica_allocate(size_t bytes);
void letter_free(struct letter *letter);
void letter_free_spares(void);

void letters_append(struct letters *letters, struct letter *letter);
struct letter *letters_take(struct letters *letters);
void letters_free(struct letters *letters);

/* ---- partner.c ---- */

/* Another process. */
struct partner {
    struct endpoint endpoint;
    int rank, replica;
    struct letter *unfinished; /* whose pieces are arriving */
};

int partners_start(void);
void partners_set_resting(bool is_resting);
void partners_finish(void);
struct partner *partner_of(int rank, int replica);

/* It has died or exited, and all that it left in shared memory has been taken. */
bool partner_is_gone(int rank, int replica);

/* Takes in and sends what it can, unseen by the layers above. Returns whether anything happened. */
bool partners_serve(void);

/* One step of a wait that only this layer takes part in. */
void partners_wait(struct wait *wait);

/* ---- log.c ---- */

enum entry_kind { ENTRY_POLL, ENTRY_ROOM, ENTRY_VALUE, ENTRY_CLOCK, ENTRY_REST };

bool log_leads(void);
bool log_has_entry(void);

/* Waits until the next input is in the log, or is this replica's to decide. Returns true for the latter. */
bool log_await_turn(void);

/* After log_await_turn: records the leader's value, or gives a follower that value. Returns its size, once it
 * is safe with all living replicas. */
size_t log_agree(enum entry_kind kind, void *value, size_t bytes, size_t room);

/* This and ways_take_cell return false for a cell that makes no sense. `bytes` is the size of `data`, or
 * more. */
bool log_take_cell(struct partner *sender, const struct cell *cell, const char *data, int64_t bytes);
bool log_send_receipts(void);
void log_finish(void);

/* Ends the job, with a report on the replicas of `rank`. */
PRINTF_LIKE(2) noreturn void divergence_report(int rank, const char *format, ...);

/* ---- stream.c ---- */

/* A step of a poll. */
struct event {
    enum event_kind {
        EVENT_ROOM,      /* all replicas of `rank` have taken `count` of this rank's cells */
        EVENT_CONGESTED, /* the same, and the rank is congested */
        EVENT_CELLS, /* hand over the cells from `rank`, until `count` have been, which have this `history` */
        EVENT_FALLBACK,
        EVENT_BLIND, /* the next `count` polls find nothing */
    } kind;
    int32_t rank;
    uint32_t count, history;
};

int streams_start(void);
void streams_finish(void);
void streams_note_deaths(void);

void stream_attach(struct endpoint *endpoint);
bool stream_claim(struct endpoint *endpoint, int64_t bytes, struct slot *slot);
void stream_send(struct endpoint *endpoint, struct cell *cell, uint32_t sequence);

/* For the leader. The second describes up to `most` events, and returns how many. */
bool streams_have_news(void);
int streams_list_news(struct event *events, int most);
void stream_apply(const struct event *event);

/* ---- way.c ---- */

bool ways_take_cell(struct partner *sender, const struct cell *cell, const char *data, int64_t bytes);

/* Sends what there is room for. Returns whether that was anything. */
bool ways_push(void);

/* Waits until every living process has all that this one has made for it. */
void ways_rest(void);

/* What the files of src/transport/replica offer each other. */
#pragma once

#include "base/free_list.h"
#include "base/list.h"
#include "transport/replica/replica.h"

/* The cells between two processes. */
enum { CELL_PIECE = CELL_FIRST_FREE_KIND, CELL_ACK, CELL_ENTRY, CELL_LOG_ACK };

struct logged_queue {
    struct logged_message *first, *last;
};

/* Of a log's entries: how many a replica has, and how many of those it has acted on. */
struct log_counts {
    uint32_t held, used;
};

/* All of this transport's state, which is under the main lock. */
struct replicas {
    struct transport transport;
    enum { REPLICAS_NOT_STARTED, REPLICAS_RUNNING, REPLICAS_RESTING, REPLICAS_FINISHED } phase;
    int count, own; /* of each rank, and which of them this process is */
    const struct replica_client *client;
    struct shm *shm;
    struct fingerprint sent;    /* `data` covers only the time since the log's last entry */
    struct call last_sending;   /* the call that last added to `sent.data` */
    struct free_list free_list; /* of logged messages */

    uint32_t blind_polls, fruitless_polls;
    int64_t last_fruitless_poll;
    int64_t logical_time;
    bool wants_fallback, orders_threads;
    bool has_shown_place; /* by an entry, during the present stall */
    struct {
        int64_t offset, latest; /* from this machine's clock to the rank's; the last time given */
        bool has_offset;
    } clock;

    struct {
        struct logged_queue unused;
        struct log_counts own;
        struct log_counts siblings[JOB_MAX_REPLICAS]; /* of later replicas, as they have said */
        uint32_t owed_acks;                           /* a bit for each earlier replica */
        bool leads, has_warned;
    } log;

    struct transport_client as_client; /* of shared memory and the network */
    struct peer_process **processes;   /* in the order of their peers */
    bool *are_gone;                    /* the same */
    int gone_count;

    struct cell_stream **by_rank;
    struct list streams;
    struct list news, busy;          /* streams that may have something for the log, and something to send */
    struct logged_message *reserved; /* between `reserve` and `commit` */
    int64_t kept_weight;             /* of all streams */
    bool has_told_congestion;        /* on any stream */
};
extern INTERNAL struct replicas replicas;

static inline uint64_t replica_thread_name(void) {
    return replica_is_preloaded() ? weft_preloaded.thread_name() : 0;
}

/* ---- replica.c ---- */

/* Whether a waiting leader should poll. */
bool leader_has_news(const struct wait *wait);

/* ---- turns.c ---- */

/* These bracket the use of the log by a call that may not have a turn. */
bool turn_begin(void);
void turn_end(bool was_begun);
void turns_finish(void);

/* ---- logged.c ---- */

/* A cell and its data, in this process's own memory. */
struct logged_message {
    struct logged_message *next;
    uint32_t number;          /* in its stream */
    uint32_t before, history; /* digests of the stream's shapes, without and with this cell */
    int32_t bytes;            /* of data */
    _Alignas(CACHE_LINE) char content[];
};

static inline struct cell *logged_cell(struct logged_message *message) {
    return (struct cell *)(void *)message->content;
}
static inline char *logged_data(struct logged_message *message) { return message->content + CACHE_LINE; }

/* Ends the job if memory has run out, as replica_allocate does, which gives zeros. */
struct logged_message *logged_create(int64_t bytes);
void *replica_allocate(size_t bytes);
void logged_free(struct logged_message *message);
void logged_finish(void);

void logged_append(struct logged_queue *queue, struct logged_message *message);
struct logged_message *logged_take(struct logged_queue *queue);
void logged_free_all(struct logged_queue *queue);

/* ---- peer_process.c ---- */

/* Another process. */
struct peer_process {
    struct endpoint endpoint;
    int rank, replica;
    struct logged_message *unfinished; /* whose pieces are arriving */
};

int peer_processes_start(void);
void peer_processes_set_resting(bool is_resting);
void peer_processes_finish(void);
struct peer_process *peer_process_of(int rank, int replica);

/* It has died or exited, and all that it left in shared memory has been taken. */
bool peer_process_is_gone(int rank, int replica);

/* Takes in and sends what it can, unseen by the layers above. Returns whether anything happened. */
bool peer_processes_serve(void);

/* One step of a wait that only this layer takes part in. */
void peer_processes_wait(struct wait *wait);

/* ---- log.c ---- */

enum entry_kind { ENTRY_POLL, ENTRY_ROOM, ENTRY_VALUE, ENTRY_CLOCK, ENTRY_REST, ENTRY_TURN };

bool replica_log_leads(void);
bool replica_log_has_entry(void);

/* The value of the next entry, which must be of this kind and size. NULL if there is none yet. */
const void *replica_log_peek(enum entry_kind kind, size_t bytes);

/* Waits until the next input is in the log, or is this replica's to decide. Returns true for the latter. */
bool replica_log_await_turn(void);

/* After replica_log_await_turn: records the leader's value, or gives a follower that value. Returns its size,
 * once it is safe with all living replicas. */
size_t replica_log_agree(enum entry_kind kind, void *value, size_t bytes, size_t room);

/* This and channels_take_cell return false for a cell that makes no sense. `bytes` is the size of `data`, or
 * more. */
bool replica_log_take_cell(struct peer_process *sender, const struct cell *cell, const char *data,
                           int64_t bytes);
bool replica_log_send_acks(void);
void replica_log_finish(void);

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
bool stream_reserve(struct endpoint *endpoint, int64_t bytes, struct slot *slot);
void stream_send(struct endpoint *endpoint, struct cell *cell, uint32_t sequence);

/* For the leader. The second describes up to `most` events, and returns how many. */
bool streams_have_news(void);
int streams_list_news(struct event *events, int most);
void stream_apply(const struct event *event);

/* ---- channel.c ---- */

bool channels_take_cell(struct peer_process *sender, const struct cell *cell, const char *data,
                        int64_t bytes);

/* Sends what there is room for. Returns whether that was anything. */
bool channels_push(void);

/* Waits until every living process has all that this one has made for it. */
void channels_rest(void);

/* Schedules: one rank's part in one collective, as a sequence of steps.
 *
 * An algorithm is straight-line code that adds steps, and never touches data itself. While the schedule is
 * live, a step runs as it is added and is not stored. The forms differ only in what happens to a step that
 * cannot run yet:
 *
 *     blocking      waits for it on the spot, so nothing is ever stored or interpreted;
 *     nonblocking   stores it and all that follow, for a task to run;
 *     persistent    is never live, and runs the stored steps at each start.
 *
 * An error is kept for the end and the steps go on, so that the other ranks are not left waiting. */
#pragma once

#include "coll/coll.h"

enum { NO_ROOT = INT32_MIN, ROOT_OF_EACH_NODE };

struct schedule;
struct step;

/* Does the step, or returns false if that has to wait. */
typedef bool step_action(struct schedule *schedule, const struct step *step);

struct step {
    step_action *run;
    struct buffer data;
    int64_t bytes;
    int rank;
    int at; /* a place in a slot of the shared buffer */
    union {
        struct buffer from; /* of a copy */
        struct {            /* of a message */
            struct team *team;
            struct reducing_sink *sink;
        };
        struct { /* of a reduction */
            const char *left, *right;
        };
        struct { /* on the shared buffer */
            uint64_t round;
            union {
                int64_t offset;
                const char *mine;
                struct varied *varied;
            };
            union {
                struct {
                    int leaves, span;
                };
                int64_t whole;
                bool trades;
            };
        };
    };
};

/* A message that has been started. */
struct pending {
    struct request *request;
    int64_t expected; /* bytes, or -1 for a send */
    int rank;
};

struct schedule {
    struct team *team; /* of the messages being added: the collective's own, its `local` or a level's */
    const struct level *level; /* NULL unless `team` is a level's; see hier/levels.h */
    int tag, root;
    uint8_t mode, forced; /* an enum coll_mode, and an enum algorithm */
    bool live;
    bool lenient;   /* a block may be shorter than its receiver expects */
    bool abandoned; /* a wait failed or memory ran out, so no further step runs */
    int error;
    char *error_detail;
    struct scratch *scratch;
    char *room; /* scratch memory that needs no allocation, and is taken from its end */
    int room_left;
    struct pending *pending;
    int pending_count, pending_room;

    /* A reduction works on packed data, and splits it only at multiples of reducer.element_bytes. */
    struct op *op;
    struct type *type;
    struct reducer reducer;

    struct shared_buffer *shared; /* NULL if this collective has none */
    uint64_t label;               /* of its slots */

    /* For the steps that are being added. */
    bool may_share;     /* `team` is the shared buffer's */
    bool avoids_shared; /* even within a node; see persistent.c */
    bool has_rounds, trades;
    int slot_bytes;

    /* For those that are running. */
    uint64_t round_base; /* is added to their rounds; 0 unless the collective is persistent */
    int awaited;         /* the rank of the whole team whose slot is missing */
    int ready;           /* how many of the slots that the present step needs have been seen */
    char *draft;         /* the slot being written */
    unsigned draft_flags;
};

/* A schedule that outlives its call. It is the `state` of its request. */
struct stored_schedule {
    struct schedule schedule;
    const char *name; /* of the call that made it */
    struct step *steps;
    int64_t count, next;
    int64_t first, end; /* the steps that a run takes */
    struct request *request;
    struct task task;
    struct list turn; /* in the shared buffer's queue; next is NULL otherwise */
    bool awaits_turn;
    bool is_counted; /* in its VCI's `schedules` */

    /* Of a persistent collective. */
    uint64_t rounds;        /* that each run takes on its shared buffer */
    struct area_vote *vote; /* while it is not known whether it gets one */
};

static inline uint64_t step_round(const struct schedule *schedule, const struct step *step) {
    return schedule->round_base + step->round;
}

static inline struct stored_schedule *schedule_stored(struct schedule *schedule) {
    return CONTAINER_OF(schedule, struct stored_schedule, schedule);
}

/* Leaves `root`, `forced`, `lenient`, `shared`, `may_share` and `label` for the caller. Field by field,
 * because clearing the whole would be a noticeable part of a small collective. */
static inline void schedule_init(struct schedule *schedule, struct team *team, enum coll_mode mode, int tag) {
    schedule->team = team;
    schedule->level = NULL;
    schedule->tag = tag;
    schedule->mode = (uint8_t)mode;
    schedule->live = mode != COLL_PERSISTENT;
    schedule->abandoned = false;
    schedule->error = MPI_SUCCESS;
    schedule->scratch = NULL;
    schedule->room_left = 0;
    schedule->pending_count = schedule->pending_room = 0;
    schedule->op = NULL;
    schedule->type = NULL;
    schedule->avoids_shared = schedule->has_rounds = false;
    schedule->round_base = 0;
    schedule->awaited = -1;
    schedule->ready = 0;
}

/* Moves a schedule with no steps yet to the heap, and makes its request. */
int schedule_store(const struct schedule *schedule, struct stored_schedule **result);

/* Call one of these after the last step has been added. */
int schedule_launch(struct stored_schedule *stored, struct request **request);
int schedule_clean_up(struct schedule *schedule);
static inline int schedule_end_blocking(struct schedule *schedule) {
    return schedule->error || schedule->scratch ? schedule_clean_up(schedule) : MPI_SUCCESS;
}

/* Runs a persistent collective that has been started, from its first step. */
void schedule_restart(struct stored_schedule *stored);
void persistent_forget_vote(struct area_vote *vote);

void schedule_defer(struct schedule *schedule, const struct step *step);

static ALWAYS_INLINE void schedule_add(struct schedule *schedule, step_action *run, struct step *step) {
    step->run = run;
    if (!schedule->live || !run(schedule, step)) schedule_defer(schedule, step);
}

/* Keeps the first error, with the explanation that fail() has just noted. */
COLD void schedule_fail(struct schedule *schedule, int error);

/* `given` is -1 if it is only known to be too much. */
COLD void schedule_fail_size(struct schedule *schedule, int rank, int64_t given, int64_t expected);

/* Memory that lasts as long as the schedule. If there is none, the schedule is abandoned, and the result is
 * an address that no step will use. */
char *schedule_scratch(struct schedule *schedule, int64_t bytes);
void scratch_free(struct scratch *scratch);

/* ---- The steps that need no shared buffer ---- */

step_action step_send, step_receive, step_wait, step_copy, step_reduce;

/* These two start a message. Its buffer is in use until the next plan_wait, which ends them all. */
void plan_send(struct schedule *schedule, const struct buffer *data, int rank);
void plan_receive(struct schedule *schedule, const struct buffer *data, int rank);
void plan_wait(struct schedule *schedule);

void plan_message(struct schedule *schedule, step_action *run, const struct buffer *data, int rank,
                  struct reducing_sink *sink);

/* A send, a receive and a wait. Either rank may be MPI_PROC_NULL. */
void plan_exchange(struct schedule *schedule, const struct buffer *out, int to, const struct buffer *in,
                   int from);

/* Checks the sizes as a message would. Does nothing if `from` is MPI_IN_PLACE or is `to` itself. */
void plan_copy(struct schedule *schedule, const struct buffer *to, const struct buffer *from);

/* Keeps the datatype of a buffer that a stored step refers to, but does not have as its `data`. */
void plan_hold(struct schedule *schedule, const struct buffer *data);

/* out = left op right, on packed data. `out` may be either operand. */
void plan_reduce(struct schedule *schedule, char *out, const char *left, const char *right, int64_t bytes);
void reduce_packed(struct schedule *schedule, char *out, const char *left, const char *right, int64_t bytes);

/* Receives the operand of `rank`, waits as plan_wait does, and reduces it with `mine` in the order of the
 * ranks. No send may be using `out`. `spare` keeps the space that this may need, for later calls of at most
 * this size; it starts as NULL. */
void plan_receive_reducing(struct schedule *schedule, char *out, const char *mine, int64_t bytes, int rank,
                           char **spare);
receive_sink reduce_arriving;

/* Collective operations over a team.
 *
 * An algorithm only lists this rank's steps, as a schedule (sched/schedule.h), and the same code runs
 * schedules for the blocking, nonblocking and persistent forms. The steps pass messages (algo/), or use a
 * shared collective buffer (shm/buffer.h). A team that spans
 * nodes does some collectives in two levels, within each node and among the nodes' leaders (hier/levels.h).
 *
 * All ranks of a team start its collectives in the same order. A buffer's base may be MPI_IN_PLACE where MPI
 * allows that, and a buffer that is not significant on this rank is never looked at. On an
 * intercommunicator's team a root is MPI_ROOT, MPI_PROC_NULL or a remote rank. No argument structure need
 * outlive the call. */
#pragma once

#include "core/request.h"
#include "object/info.h"
#include "type/op.h"

enum coll_mode { COLL_BLOCKING, COLL_NONBLOCKING, COLL_PERSISTENT };

struct coll_form {
    enum coll_mode mode;
    struct request **request; /* gets a reference; the request's owner is the team's */
    struct info *info;        /* of a persistent collective, or NULL */
};

#define COLL_NOW (&(const struct coll_form){.mode = COLL_BLOCKING})
#define COLL_LATER(started) (&(const struct coll_form){.mode = COLL_NONBLOCKING, .request = (started)})

/* A buffer with a block for each rank or neighbour. */
struct blocks {
    char *base;
    int64_t count;                 /* of every block, one after the other; unless there are `counts` */
    struct type *type;             /* of every block; unless there are `types` */
    struct integers counts;        /* with `displacements` */
    struct integers displacements; /* in extents of `type`, or with `types` in bytes */
    const MPI_Datatype *types;
    const struct memory_kind *kind; /* of every block; with `types`, each has its own */
};

#define BLOCKS(start, each, of)                                                                              \
    (&(struct blocks){.base = (char *)(start), .count = (each), .type = (of), .kind = buffer_kind(start, of)})
#define BLOCKS_V(start, each, at, of)                                                                        \
    (&(struct blocks){.base = (char *)(start),                                                               \
                      .counts = (each),                                                                      \
                      .displacements = (at),                                                                 \
                      .type = (of),                                                                          \
                      .kind = buffer_kind(start, of)})
#define BLOCKS_W(start, each, at, of)                                                                        \
    (&(struct blocks){.base = (char *)(start), .counts = (each), .displacements = (at), .types = (of)})

static inline bool coll_is_root(const struct team *team, int root) {
    return root == (team->local ? MPI_ROOT : team->rank);
}

static inline int coll_local_size(const struct team *team) {
    return team->local ? team->local->size : team->size;
}

/* The sum of the counts for the ranks of the local group, or INT64_MAX if it is more. */
int64_t coll_total_count(const struct blocks *blocks, const struct team *team);

/* ---- Life cycle ---- */

/* Reads WEFT_ALGORITHMS. Call once, after the settings are loaded; fails if its value is bad. */
int coll_start(void);
void coll_finish(void);

/* Frees what a team's collectives have acquired, and that of `team->local`. It communicates with nobody. Call
 * it when the team's owner is destroyed, and for the predefined teams before p2p_finish. A new team needs
 * only `coll` and `area` set to zero. */
void coll_retire(struct team *team);

/* Takes the keys that force algorithms, such as weft_allreduce=butterfly, from a communicator's info, which
 * may be NULL. Other keys are ignored, and an unknown algorithm is an error. All ranks must give the same
 * ones. */
int coll_set_hints(struct team *team, const struct info *info);

/* Adds the keys that are in force to `info`. */
int coll_get_hints(const struct team *team, struct info *info);

/* ---- Moving data ---- */

int coll_barrier(struct team *team, const struct coll_form *form);
int coll_bcast(const struct buffer *data, int root, struct team *team, const struct coll_form *form);
int coll_gather(const struct buffer *send, const struct blocks *receive, int root, struct team *team,
                const struct coll_form *form);
int coll_gatherv(const struct buffer *send, const struct blocks *receive, int root, struct team *team,
                 const struct coll_form *form);
int coll_scatter(const struct blocks *send, const struct buffer *receive, int root, struct team *team,
                 const struct coll_form *form);
int coll_scatterv(const struct blocks *send, const struct buffer *receive, int root, struct team *team,
                  const struct coll_form *form);

/* These two serve the v and w forms as well. */
int coll_allgather(const struct buffer *send, const struct blocks *receive, struct team *team,
                   const struct coll_form *form);
int coll_alltoall(const struct blocks *send, const struct blocks *receive, struct team *team,
                  const struct coll_form *form);

/* ---- Reductions ----
 * `send` has the count and type of `receive`. There are no scans on an intercommunicator. */

int coll_reduce(const void *send, const struct buffer *receive, struct op *op, int root, struct team *team,
                const struct coll_form *form);
int coll_allreduce(const void *send, const struct buffer *receive, struct op *op, struct team *team,
                   const struct coll_form *form);
int coll_scan(const void *send, const struct buffer *receive, struct op *op, struct team *team,
              const struct coll_form *form);
int coll_exscan(const void *send, const struct buffer *receive, struct op *op, struct team *team,
                const struct coll_form *form);

/* `send` has `count` or `counts`, and no displacements. */
int coll_reduce_scatter(const struct blocks *send, void *receive, struct op *op, struct team *team,
                        const struct coll_form *form);

/* ---- Neighbourhoods ---- */

/* This rank's neighbours in the order of their blocks; any may be MPI_PROC_NULL. Several edges between two
 * ranks pair up in order, except in a Cartesian topology. There both lists are (lower, upper) for each
 * dimension, and block 2d arrives as block 2d + 1 and the reverse, even if a periodic dimension has only one
 * or two ranks. */
struct neighbours {
    int source_count, destination_count;
    const int *sources, *destinations;
    bool cartesian;
};

int coll_neighbour_allgather(const struct buffer *send, const struct blocks *receive,
                             const struct neighbours *neighbours, struct team *team,
                             const struct coll_form *form);
int coll_neighbour_alltoall(const struct blocks *send, const struct blocks *receive,
                            const struct neighbours *neighbours, struct team *team,
                            const struct coll_form *form);

/* ---- Blocking forms for the library's own use ----
 * A rank that left one of these out would keep the others waiting for ever. So they draw on base/reserve.h
 * when memory has run out, and end the job if even that is not enough. */

int coll_bcast_bytes(void *data, int64_t bytes, int root, struct team *team);

/* `mine` may be MPI_IN_PLACE. */
int coll_allgather_bytes(const void *mine, int64_t bytes, void *all, struct team *team);

/* In place. `op` is a predefined handle, such as MPI_MAX. */
int coll_allreduce_int64(int64_t *values, int64_t count, MPI_Op op, struct team *team);

/* For other steps of that kind. The first passes an error on, unless it is lack of memory. The second returns
 * whether to do the step again, now that the reserve is free. The third gives zeroed memory. */
int coll_vital(int error);
bool coll_retries(int error);
void *coll_allocate_vital(size_t bytes, const char *what);

/* ---- Failing together ----
 * A collective constructor first does all that can fail on one rank alone, and then votes on the outcome. */

/* A barrier, over both groups of an intercommunicator. Returns this rank's `error` or, if it has none, one
 * that names a rank that has. */
int coll_agree(struct team *team, int error);

/* Votes are combined by an allreduce that takes the largest of each word, but the union of the bits. */
struct vote {
    int64_t failure;                  /* 0 for success */
    int64_t values[2];                /* for the caller; INT64_MIN as cast */
    uint64_t first_round, busy_areas; /* see coll_offer_areas */
};

struct vote vote_cast(int error);

/* coll_agree, with a vote that was cast for `error`. It is replaced by the count. */
int coll_vote(struct team *team, struct vote *vote, int error);

/* Its parts. On an intercommunicator's team the count is that of the remote group alone. */
int coll_count_votes(struct team *team, const struct vote *mine, struct vote *all,
                     const struct coll_form *form);
void vote_merge(struct vote *vote, const struct vote *other);
int vote_outcome(const struct vote *vote, int error);

/* ---- Areas of shared memory ----
 * A vote can also find the area for a new team's shared buffer. Without one, the team asks again later. */

struct area_offer {
    uint16_t class, areas;
};

/* All ranks give the same `turn`, which should differ from that of other votes under way. An offer that
 * `is_one_of_many` is smaller. */
struct area_offer coll_offer_areas(struct vote *vote, uint32_t turn, bool is_one_of_many);
uint32_t coll_turn(const struct team *team);

/* Every offer ends here. `count` is NULL if the vote has failed. */
struct area_claim coll_claim_area(struct area_offer offer, const struct vote *count);

/* `team` may be NULL. The second is for MPI_COMM_WORLD, which needs no vote. */
void coll_adopt_area(struct team *team, struct area_claim claim);
void coll_adopt_first_area(struct team *team);

/* ---- Counters, for MPI_T ---- */

extern INTERNAL struct coll_counters {
    _Alignas(CACHE_PAIR) uint64_t messages; /* that collectives have sent */
    uint64_t slots;                         /* that they have published in shared memory */

    /* The slots that have been read from another domain, and their bytes, in teams of more than eight. */
    uint64_t crossings[DOMAIN_LEVELS], crossing_bytes[DOMAIN_LEVELS];
} coll_counters[MOST_VCIS];

/* Their sums. Needs all the locks. */
struct coll_counters coll_count(void);

/* What lies between a call and its schedule: one structure for the arguments of any collective, and the
 * planners, which choose an algorithm and add its steps. */
#pragma once

#include "coll/sched/schedule.h"

enum collective_kind {
    KIND_BARRIER,
    KIND_BCAST,
    KIND_GATHER,
    KIND_SCATTER,
    KIND_ALLGATHER,
    KIND_ALLTOALL,
    KIND_REDUCE,
    KIND_ALLREDUCE,
    KIND_REDUCE_SCATTER,
    /* The rest have one algorithm each. */
    KIND_CHOICES,
    KIND_GATHERV = KIND_CHOICES,
    KIND_SCATTERV,
    KIND_SCAN,
    KIND_EXSCAN,
    KIND_NEIGHBOUR_ALLGATHER,
    KIND_NEIGHBOUR_ALLTOALL,
    KIND_COUNT
};

enum algorithm {
    ALGORITHM_AUTO,
    ALGORITHM_SHARED,
    ALGORITHM_LINEAR,
    ALGORITHM_BINOMIAL,
    ALGORITHM_DISSEMINATION,
    ALGORITHM_SIMPLE,
    ALGORITHM_BUTTERFLY,
    ALGORITHM_HALVING,
    ALGORITHM_RING,
    ALGORITHM_PAIRWISE,
    ALGORITHM_BRUCK,
    ALGORITHM_AGGREGATED, /* these two are chosen between nodes, and cannot be forced */
    ALGORITHM_PIPELINED,
    ALGORITHM_COUNT
};

enum { BYTES_DIFFER = -1 };

/* Buffers that this rank does not use are NULL. */
struct collective {
    enum collective_kind kind;
    int root;
    int64_t bytes; /* of the data, or of its largest block, if all ranks know that; else BYTES_DIFFER */
    struct op *op;
    const struct buffer *send, *receive;
    const struct blocks *send_blocks, *receive_blocks;
    const struct neighbours *neighbours;
    bool counts_votes; /* its data is a struct vote, whatever `op` and the datatype say */
};

/* Every collective call that has data goes through here. */
int collective_run(const struct collective *call, struct team *team, const struct coll_form *form);

const char *collective_name(unsigned kind);

/* What --check keeps of a team's calls; see diagnose/check/collectives.c. */
struct collective_record {
    uint64_t history;
    int64_t calls, claimed_call, claimed_at;
    uint8_t own_skips, their_skips;
};

/* Made at a team's first collective. */
struct coll_state {
    uint32_t calls, persistent_calls; /* these number the tags */
    uint32_t label_salt; /* after a fault, another team may be using a rank's area; see slot_has_come */
    bool is_settled;     /* it has its shared buffer, or will never have one */
    bool wants_area;     /* so do its persistent collectives */
    int calls_to_vote, vote_interval; /* while it has found none */
    struct shared_buffer *shared;     /* with levels, that of this node */
    struct levels *levels;            /* NULL for most teams; see hier/levels.h */
    struct scratch *orphans;          /* of abandoned schedules */
    uint8_t hinted[KIND_CHOICES];
    struct collective_record record;

    /* A team has one blocking collective at a time, and a small one finds all its scratch memory here. */
    _Alignas(max_align_t) char room[1024];
};

int coll_state_create(struct team *team);

/* A shared buffer that has no area yet, for the team or its level on this node. Gives NULL if this rank
 * would be alone in it. */
int coll_create_buffer(struct team *team, struct shared_buffer **shared);

extern reduce_kernel vote_kernel;

/* What WEFT_ALGORITHMS forces. */
extern uint8_t algorithms_set[KIND_CHOICES];

/* Changes the entries of `forced` for which `info` has a key, or none if one of them is bad. */
int algorithms_read(const struct info *info, uint8_t forced[KIND_CHOICES]);

/* Whether to use an algorithm that would work for this call. `best` must be the same on all ranks. */
static inline bool chooses(const struct schedule *schedule, enum algorithm algorithm, bool best) {
    return schedule->forced == algorithm || (schedule->forced <= ALGORITHM_SHARED && best);
}

static inline bool chooses_shared(const struct schedule *schedule, bool best) {
    return schedule->may_share &&
           (schedule->forced == ALGORITHM_SHARED || (schedule->forced == ALGORITHM_AUTO && best));
}

COLD void algorithm_log(const struct schedule *schedule, enum algorithm algorithm);
#define LOG_ALGORITHM(schedule, algorithm)                                                                   \
    (unlikely(log_topics) ? algorithm_log(schedule, algorithm) : (void)0)

/* ---- Blocks and ranks ---- */

static inline bool blocks_vary(const struct blocks *blocks) { return blocks->counts.width != 0; }

static inline int64_t block_count(const struct blocks *blocks, int index) {
    return blocks_vary(blocks) ? integer_at(blocks->counts, index) : blocks->count;
}

static inline struct buffer block_at(const struct blocks *blocks, int index) {
    int64_t count = block_count(blocks, index);
    if (count == 0) return (struct buffer){blocks->base, 0, type_byte, NULL};
    int64_t place = blocks_vary(blocks) ? integer_at(blocks->displacements, index) : index * count;
    if (blocks->types) return *BUFFER(address_add(blocks->base, place), count, type_of(blocks->types[index]));
    return (struct buffer){address_add(blocks->base, place * blocks->type->extent), count, blocks->type,
                           blocks->kind};
}

/* A block that can be passed by address. */
#define BLOCK(blocks, index) ((struct buffer[]){block_at(blocks, index)})

static inline int64_t block_bytes(const struct blocks *blocks, int index) {
    return buffer_bytes(BLOCK(blocks, index));
}

static inline struct buffer block_to_send(const struct collective *call, int index) {
    return call->send_blocks ? block_at(call->send_blocks, index) : *call->send;
}

/* The index of the block that is sent in this turn. Blocks between two ranks match in order. So where one
 * rank is both the lower and the upper neighbour, sending upwards first fills the block for the lower one
 * first. */
static inline int neighbour_to_send(const struct neighbours *neighbours, int turn) {
    return neighbours->cartesian ? turn ^ 1 : turn;
}

/* Where blocks differ in size, empty ones are not sent. */
static inline bool block_travels(const struct schedule *schedule, const struct buffer *block) {
    return !schedule->lenient || buffer_bytes(block) > 0;
}

/* The rank `distance` places on, around the team. The distance is at most the team's size, either way. */
static inline int rank_after(const struct team *team, int rank, int distance) {
    int sum = rank + distance;
    return sum < 0 ? sum + team->size : sum >= team->size ? sum - team->size : sum;
}

static inline int64_t divide_up(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }

/* A rank's part of a binomial tree. Places count from the root. The subtree of a place is a run of `reach`
 * places, or fewer at the team's end. Its children are reach/2, reach/4, ... 1 places on, and its parent is
 * `reach` places back. */
struct subtree {
    int place, reach, ranks;
    int parent; /* a rank, or MPI_PROC_NULL */
};

struct subtree subtree_of(const struct team *team, int root);

/* Up to this many ranks, sending to each of them takes less time than a tree's extra hops. */
enum { FEW_RANKS = 8 };

/* Above this many, it pays to forward small blocks in order to send fewer messages. */
enum { MANY_RANKS = 32, BRUCK_BLOCK_BYTES = 256 };

/* ---- Planners ---- */

typedef void planner(struct schedule *schedule, const struct collective *call);

/* algo/rooted.c */
planner plan_barrier, plan_bcast, plan_gather, plan_scatter, plan_gatherv, plan_scatterv, plan_gather_linear,
    plan_scatter_linear;
void plan_bcast_binomial(struct schedule *schedule, const struct buffer *data, int root);

/* algo/exchange.c */
planner plan_allgather, plan_alltoall, plan_exchange_linear, plan_neighbours;

/* algo/reduce.c */
planner plan_reduction, plan_reduce_scatter, plan_scan;

/* algo/inter.c */
planner plan_between_groups;

/* A reduction's data in packed form. `out` may be `in`, and is NULL on a rank that gets no result. */
struct vector {
    const char *in;
    char *out;
    int64_t bytes;
};

/* The data where it is, or else a packed copy. */
const char *plan_packed_input(struct schedule *schedule, const struct buffer *data);

/* Where to build packed data that plan_delivery will then put in `data`. */
char *plan_packed_output(struct schedule *schedule, const struct buffer *data);
void plan_delivery(struct schedule *schedule, const struct buffer *data, const char *packed);

void plan_vector_reduction(struct schedule *schedule, struct vector vector, int root);
void plan_reduce_binomial(struct schedule *schedule, struct vector vector, int root);

/* Gives each rank its block of a packed vector that rank 0 has. */
void plan_scatter_packed(struct schedule *schedule, const char *all, const struct blocks *blocks,
                         const struct buffer *mine);

/* persistent.c */
void persistent_plan_twice(struct stored_schedule *stored, const struct collective *call, planner *plan);

/* shm/: the algorithms on the shared buffer. They return false, having added nothing, if there is none or it
 * is a poor choice. A reduction without a root gives all ranks the result. */
bool plan_shared_varied(struct schedule *schedule, const struct collective *call);
bool plan_shared_scan(struct schedule *schedule, struct vector vector, bool exclusive);
bool plan_shared_moves(struct schedule *schedule, const struct collective *call);
bool plan_shared_reduction(struct schedule *schedule, const struct vector *vector, int root);
bool plan_shared_reduce_scatter(struct schedule *schedule, struct vector vector, const int64_t *starts,
                                int64_t largest);
bool plan_shared_barrier(struct schedule *schedule);
bool plan_shared_bcast(struct schedule *schedule, const struct buffer *data, int root);
void plan_own_block(struct schedule *schedule, const struct collective *call);

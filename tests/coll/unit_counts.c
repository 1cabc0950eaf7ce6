/* Counts the steps and bytes of each algorithm for up to 65,536 ranks, from schedules that are stored but
 * never run. The buffers are addresses with no memory behind them. */
#include "base/settings.h"
#include "coll/collective.h"
#include "coll/shm/buffer.h"
#include "p2p/p2p.h"
#include "support/expect.h"

enum { EACH = 64 }; /* bytes in a block */
static char *const in = (char *)(1ull << 40), *const out = (char *)(1ull << 44);

struct tally {
    int64_t messages, sent, received; /* the last two in bytes */
    int64_t rounds;                   /* waits for messages or slots */
    int64_t slots_read;
    uint64_t signature; /* cancels out over all ranks if every send has its receive */
};

static uint64_t mix(int from, int to, int64_t bytes) {
    uint64_t bits = ((uint64_t)from << 44 ^ (uint64_t)to << 24 ^ (uint64_t)bytes) * 0x9e3779b97f4a7c15u;
    return (bits ^ bits >> 29) * 0xbf58476d1ce4e5b9u;
}

static struct tally count_steps(const struct stored_schedule *stored, int rank) {
    struct tally tally = {0};
    bool started = false;
    for (const struct step *step = stored->steps; step < stored->steps + stored->count; step++) {
        if (step->run == step_send) {
            tally.messages++;
            tally.sent += buffer_bytes(&step->data);
            tally.signature += mix(rank, step->rank, buffer_bytes(&step->data));
        } else if (step->run == step_receive) {
            tally.received += buffer_bytes(&step->data);
            tally.signature -= mix(step->rank, rank, buffer_bytes(&step->data));
        } else if (step->run == step_put) {
            tally.sent += step->bytes;
        } else if (step->run == step_combine) {
            tally.rounds++;
            tally.slots_read += step->span ? step->leaves / step->span : step->leaves;
        }
        if (step->run == step_wait) tally.rounds += started;
        started = step->run != step_wait && (started || step->run == step_send || step->run == step_receive);
    }
    return tally;
}

/* A broadcast or reduction has a block for each rank in all, except in a tree on the shared buffer. */
static int plan(enum collective_kind kind, struct team *team, const struct coll_form *form) {
    struct type *type = type_of(MPI_INT64_T);
    int64_t each = EACH / sizeof(int64_t), all = team->coll->shared ? each : each * team->size;
    int root = team->size / 3;
    switch (kind) {
    case KIND_BARRIER: return coll_barrier(team, form);
    case KIND_BCAST: return coll_bcast(BUFFER(out, all, type), root, team, form);
    case KIND_GATHER: return coll_gather(BUFFER(in, each, type), BLOCKS(out, each, type), root, team, form);
    case KIND_SCATTER: return coll_scatter(BLOCKS(in, each, type), BUFFER(out, each, type), root, team, form);
    case KIND_ALLGATHER: return coll_allgather(BUFFER(in, each, type), BLOCKS(out, each, type), team, form);
    case KIND_ALLTOALL: return coll_alltoall(BLOCKS(in, each, type), BLOCKS(out, each, type), team, form);
    case KIND_REDUCE: return coll_reduce(in, BUFFER(out, all, type), op_sum, root, team, form);
    case KIND_ALLREDUCE: return coll_allreduce(in, BUFFER(out, all, type), op_sum, team, form);
    case KIND_REDUCE_SCATTER: return coll_reduce_scatter(BLOCKS(in, each, type), out, op_sum, team, form);
    default: return coll_scan(in, BUFFER(out, all, type), op_sum, team, form);
    }
}

static struct tally tally_of(enum collective_kind kind, bool is_shared, int rank, int size) {
    struct coll_state state = {.is_settled = true};
    struct team team = {.vci = MAIN_VCI, .rank = rank, .size = size, .coll = &state};
    /* Behind an unfinished collective, a nonblocking one stores all of its steps. */
    struct list unfinished;
    if (is_shared) {
        state.shared = shared_buffer_create(&team, NULL);
        list_append(&state.shared->queue, &unfinished);
    }
    struct request *request;
    EXPECT_EQ(plan(kind, &team,
                   &(struct coll_form){is_shared ? COLL_NONBLOCKING : COLL_PERSISTENT, &request, NULL}),
              0);
    struct tally tally = count_steps(request->state, rank);
    if (is_shared) object_release(request);
    object_release(request);
    free(state.shared);
    return tally;
}

/* a * log2(P) + b * P + c, where the logarithm is rounded up. */
struct bound {
    double logs, ranks, more;
};

/* For the busiest rank, and reached when P is a power of two. Volume is the blocks it sends or receives. */
static const struct algorithm_cost {
    enum collective_kind kind;
    const char *setting;
    struct bound rounds, messages;
    struct bound volume_per_rank; /* times P */
} costs[] = {
    {KIND_BARRIER, "barrier=dissemination", {1, 0, 0}, {1, 0, 0}, {0, 0, 0}},
    {KIND_BCAST, "bcast=linear", {0, 0, 1}, {0, 1, 0}, {0, 1, 0}},
    {KIND_BCAST, "bcast=binomial", {0, 0, 2}, {1, 0, 0}, {1, 0, 0}},
    {KIND_BCAST, "bcast=ring", {0, 1, 1}, {1, 1, 0}, {0, 0, 2}},
    {KIND_GATHER, "gather=linear", {0, 0, 1}, {0, 0, 1}, {0, 0, 1}},
    {KIND_GATHER, "gather=binomial", {0, 0, 2}, {0, 0, 1}, {0, 0, 1}},
    {KIND_SCATTER, "scatter=linear", {0, 0, 1}, {0, 1, 0}, {0, 0, 1}},
    {KIND_SCATTER, "scatter=binomial", {0, 0, 2}, {1, 0, 0}, {0, 0, 1}},
    {KIND_ALLGATHER, "allgather=linear", {0, 0, 1}, {0, 1, 0}, {0, 0, 1}},
    {KIND_ALLGATHER, "allgather=ring", {0, 1, 0}, {0, 1, 0}, {0, 0, 1}},
    {KIND_ALLGATHER, "allgather=bruck", {1, 0, 0}, {1, 0, 0}, {0, 0, 1}},
    {KIND_ALLTOALL, "alltoall=linear", {0, 0, 1}, {0, 1, 0}, {0, 0, 1}},
    {KIND_ALLTOALL, "alltoall=pairwise", {0, 1, 0}, {0, 1, 0}, {0, 0, 1}},
    {KIND_ALLTOALL, "alltoall=bruck", {1, 0, 0}, {1, 0, 0}, {0.5, 0, 0}},
    {KIND_REDUCE, "reduce=binomial", {1, 0, 0}, {0, 0, 1}, {1, 0, 0}},
    {KIND_REDUCE, "reduce=halving", {2, 0, 0}, {1, 0, 1}, {0, 0, 2}},
    {KIND_ALLREDUCE, "allreduce=simple", {1, 0, 2}, {1, 0, 0}, {2, 0, 0}},
    {KIND_ALLREDUCE, "allreduce=butterfly", {1, 0, 0}, {1, 0, 0}, {1, 0, 0}},
    {KIND_ALLREDUCE, "allreduce=halving", {2, 0, 0}, {2, 0, 0}, {0, 0, 2}},
    {KIND_REDUCE_SCATTER, "reduce_scatter=pairwise", {0, 1, 0}, {0, 1, 0}, {0, 0, 1}},
    {KIND_SCAN, "", {1, 0, 0}, {1, 0, 0}, {1, 0, 0}},
};

static int logarithm(int size) { return size == 1 ? 0 : 32 - __builtin_clz((unsigned)size - 1); }

/* Ranks beyond a power of two may cost one step more, and so may rounding. */
static void expect_near(const char *setting, int size, const char *what, double most, struct bound bound) {
    double limit = bound.logs * logarithm(size) + bound.ranks * size + bound.more;
    bool power_of_two = (size & (size - 1)) == 0;
    if (most <= limit + !power_of_two && (size < 1024 || !power_of_two || most >= 0.45 * limit)) return;
    fprintf(stderr, "%s on %d ranks: %g %s, but the bound is %g\n", setting, size, most, what, limit);
    exit(1);
}

static void force(const char *setting) {
    EXPECT(!setting_change(SETTING_ALGORITHMS, setting));
    EXPECT_EQ(coll_start(), 0);
}

static void check_cost(const struct algorithm_cost *cost, int size) {
    struct tally most = {0};
    int samples[] = {0, size / 3, size / 3 + size / 2, size - 1};
    bool all = size <= 100;
    for (int i = 0; i < (all ? size : COUNT_OF(samples)); i++) {
        struct tally tally = tally_of(cost->kind, false, all ? i : samples[i], size);
        most.rounds = max64(most.rounds, tally.rounds);
        most.messages = max64(most.messages, tally.messages);
        most.sent = max64(most.sent, max64(tally.sent, tally.received));
        most.signature += tally.signature;
    }
    if (all) EXPECT_EQ(most.signature, 0);
    expect_near(cost->setting, size, "rounds", (double)most.rounds, cost->rounds);
    expect_near(cost->setting, size, "messages", (double)most.messages, cost->messages);
    expect_near(cost->setting, size, "vectors", (double)most.sent / EACH / size, cost->volume_per_rank);
}

/* Left to choose, no collective of small blocks takes more than logarithmic time in a large team. */
static void check_automatic_choice(int size) {
    force("");
    for (enum collective_kind kind = KIND_BARRIER; kind < KIND_CHOICES; kind++) {
        struct tally tally = tally_of(kind, false, size / 3, size);
        bool large_vector = size >= 1024 && (kind == KIND_REDUCE || kind == KIND_ALLREDUCE);
        EXPECT(tally.rounds <= 2 * logarithm(size) + 2 && tally.messages <= 2 * logarithm(size) + 2);
        if (large_vector) EXPECT(tally.sent <= 3 * (int64_t)EACH * size);
    }
}

/* On the shared buffer a rank reads 8 leaves at each level of the tree, and at most 16 at the top. */
static void check_shared_tree(int size) {
    int levels = 1 + (int)max64(logarithm(size + 1) - 1 - 2, 0) / 3;
    struct tally first = tally_of(KIND_ALLREDUCE, true, 0, size),
                 last = tally_of(KIND_ALLREDUCE, true, size - 1, size);
    EXPECT_EQ(first.rounds, levels);
    EXPECT_EQ(first.sent, levels * EACH);
    EXPECT(first.slots_read <= 8 * levels + 8);
    EXPECT(last.rounds == 1 && last.sent == EACH && last.slots_read <= 16 && last.messages == 0);
    EXPECT_EQ(tally_of(KIND_BARRIER, true, 0, size).rounds, levels);
    EXPECT_EQ(tally_of(KIND_BCAST, true, size / 3, size).sent, EACH);
}

static void check_bad_settings(void) {
    static const char *const bad[][2] = {
        {"allreduce=ring", "the algorithms of allreduce are auto, shared, simple"},
        {"bcast=ring,scan=ring", "\"scan=ring\", but each item must be"},
        {"butterfly", "for one of barrier, bcast"}};
    for (int i = 0; i < COUNT_OF(bad); i++) {
        setting_change(SETTING_ALGORITHMS, bad[i][0]);
        EXPECT_EQ(coll_start(), MPI_ERR_ARG);
        EXPECT(strstr(error_detail(MPI_ERR_ARG), bad[i][1]));
    }
}

int main(void) {
    static const int sizes[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 33, 100, 1024, 5000, 65536};
    EXPECT(!settings_load());
    type_prepare();
    op_prepare();
    p2p_prepare();
    locks_acquire_all((struct call){.name = "main"});
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        for (const struct algorithm_cost *cost = costs; cost < costs + COUNT_OF(costs); cost++) {
            force(cost->setting);
            check_cost(cost, sizes[i]);
        }
        if (sizes[i] > 32) check_automatic_choice(sizes[i]);
        force("");
        if (sizes[i] > 1) check_shared_tree(sizes[i]);
    }
    check_bad_settings();
    return 0;
}

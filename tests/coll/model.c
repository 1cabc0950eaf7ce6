/* Every collective against a serial model, with random roots, counts, datatypes, forms and algorithms,
 * several of them outstanding at a time. A job of 9 tries every size up to 9, and intercommunicators. A job
 * on several nodes also tries random subsets of its ranks in random orders, with vectors that are pipelined.
 */
// run: -n 2
// run: -n 9
// run: -n 33
// run: --split-nodes 3 --map-by node -n 5
// run: --split-nodes 6 -n 14
#include <stdbool.h>

#include "coll/forms.h"
#include "support/random.h"

enum kind {
    BCAST,
    GATHER,
    GATHERV,
    SCATTER,
    SCATTERV,
    ALLGATHER,
    ALLGATHERV,
    ALLTOALL,
    ALLTOALLV,
    ALLTOALLW,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER_BLOCK,
    REDUCE_SCATTER,
    SCAN,
    EXSCAN,
    KINDS
};

enum { MOST_RANKS = 33, MOST_OUTSTANDING = 6, UNTOUCHED = -7 };

/* Ways to describe an even number of doubles. Double i lies at shift + i * stride. */
static struct layout {
    MPI_Datatype type;
    int doubles, stride, shift;
} layouts[5];

static void make_layouts(void) {
    MPI_Datatype pair, spaced, spaced_pair, shifted;
    MPI_Type_contiguous(2, MPI_DOUBLE, &pair);
    MPI_Type_create_resized(MPI_DOUBLE, 0, 3 * sizeof(double), &spaced);
    MPI_Type_contiguous(2, spaced, &spaced_pair);
    MPI_Type_create_indexed_block(1, 2, (int[]){1}, MPI_DOUBLE, &shifted);
    struct layout all[] = {{MPI_DOUBLE, 1, 1, 0},
                           {pair, 2, 1, 0},
                           {spaced, 1, 3, 0},
                           {spaced_pair, 2, 3, 0},
                           {shifted, 2, 1, 1}};
    memcpy(layouts, all, sizeof all);
    for (int i = 1; i < COUNT_OF(layouts); i++) MPI_Type_commit(&layouts[i].type);
}

/* Composes the maps x -> ax + b modulo a prime, each held in one double: associative, but not commutative. */
static double compose(double left, double right) {
    int64_t l = (int64_t)left, r = (int64_t)right, a = (l >> 16) * (r >> 16),
            b = (l >> 16) * (r & 0xffff) + (l & 0xffff);
    return (double)(a % 65521 << 16 | b % 65521);
}

static bool has_long_vectors;
static MPI_Op composition;
static int leaders[MOST_RANKS]; /* the lowest rank on the node of each */

static void compose_all(void *in, void *inout, int *count, MPI_Datatype *type) {
    const struct layout *layout = layouts;
    while (layout->type != *type) layout++;
    for (int i = 0; i < *count * layout->doubles; i++) {
        int at = layout->shift + i * layout->stride;
        ((double *)inout)[at] = compose(((double *)in)[at], ((double *)inout)[at]);
    }
}

/* Members are numbered across both groups. Without a second group, `others` is this one. */
struct place {
    MPI_Comm comm;
    bool inter;
    int me, first, size, first_other, others;
    bool pipelines; /* only broadcasts and allreduces, of 512 KiB or more */
};

/* A buffer of blocks with gaps between them, and what it should hold in the end. */
struct side {
    double *data, *wanted;
    int length;
    const struct layout *layout, *layouts[MOST_RANKS];
    int starts[MOST_RANKS], doubles[MOST_RANKS];
    int counts[MOST_RANKS], places[MOST_RANKS];
    MPI_Count large_counts[MOST_RANKS];
    MPI_Aint large_places[MOST_RANKS];
    MPI_Datatype types[MOST_RANKS];
};

struct trial {
    struct place at;
    uint64_t seed;
    enum kind kind;
    enum form form;
    bool large, in_place, composes;
    int root, doubles;
    struct side send, receive;
    double *initial; /* of the receive buffer */
    MPI_Request request;
};

static uint64_t hash(const struct trial *t, int a, int b, int c) {
    return random_bits(&(struct random){t->seed + ((uint64_t)a << 50) + ((uint64_t)b << 40) + (uint64_t)c});
}

/* Sums of these round differently for different brackets. */
static double datum(const struct trial *t, int from, int block, int index) {
    uint64_t bits = hash(t, from, block, index);
    if (t->composes) return (double)(bits % 65521 << 16 | (bits >> 32) % 65521);
    return (double)(bits >> 11) / (double)((uint64_t)1 << bits % 32);
}

/* How many doubles one member gives another. */
static int amount(const struct trial *t, int from, int to) {
    uint64_t bits;
    switch (t->kind) {
    case GATHERV:
    case ALLGATHERV: bits = hash(t, from, 99, 0); break;
    case SCATTERV:
    case REDUCE_SCATTER: bits = hash(t, to, 99, 0); break;
    case ALLTOALLV:
    case ALLTOALLW: bits = t->in_place ? hash(t, from + to, 99, from * to) : hash(t, from, 99, to); break;
    default: return t->doubles;
    }
    return bits % 4 == 0 ? 0 : (int)(bits / 4 % (uint64_t)(t->doubles + 1)) / 2 * 2;
}

/* Both groups of an intercommunicator must scatter vectors of one length. */
static int share(const struct trial *t, int rank) {
    const struct place *at = &t->at;
    if (!at->inter) return amount(t, 0, rank);
    int even = t->doubles * at->others;
    if (t->kind == REDUCE_SCATTER_BLOCK || at->size == 1 || rank > 1) return even;
    return rank * 2 * even;
}

static double apply(const struct trial *t, double left, double right) {
    return t->composes ? compose(left, right) : left + right;
}

/* The documented order: first enough pairs to leave a power of two, and then a perfect tree. */
static double bracketed(const struct trial *t, double *values, int given) {
    int count = 1;
    while (2 * count <= given) count *= 2;
    for (int leaf = 0, next = 0; leaf < count; leaf++) {
        values[leaf] = values[next++];
        if (leaf < given - count) values[leaf] = apply(t, values[leaf], values[next++]);
    }
    for (; count > 1; count /= 2)
        for (int i = 0; i < count / 2; i++) values[i] = apply(t, values[2 * i], values[2 * i + 1]);
    return values[0];
}

/* Sums go node by node, except between groups. */
static double reduced(const struct trial *t, int first, int ranks, int index) {
    double of_nodes[MOST_RANKS] = {0};
    int nodes = 0;
    for (int leader = 0; leader < ranks; leader++) {
        double values[MOST_RANKS] = {0};
        int count = 0;
        for (int member = 0; member < ranks; member++)
            if (leader == (t->composes || t->at.inter ? 0 : leaders[member]))
                values[count++] = datum(t, first + member, 0, index);
        if (count) of_nodes[nodes++] = bracketed(t, values, count);
    }
    return bracketed(t, of_nodes, nodes);
}

/* `doubles` must be set. Blocks of a v or w form lie in reverse order. */
static void lay_out(const struct trial *t, struct side *side, int blocks, bool varied, int salt) {
    int chooser = t->kind >= REDUCE ? 0 : 2 * t->at.me + salt, end = 0;
    side->layout = &layouts[hash(t, chooser, 98, 0) % COUNT_OF(layouts)];
    for (int i = 0; i < blocks; i++) {
        int block = varied ? blocks - 1 - i : i;
        const struct layout *layout = side->layout;
        if (t->kind == ALLTOALLW) layout = &layouts[hash(t, chooser, 98, block) % COUNT_OF(layouts)];
        side->layouts[block] = layout;
        side->types[block] = side->doubles[block] ? layout->type : MPI_DATATYPE_NULL;
        side->starts[block] = end;
        side->large_counts[block] = side->counts[block] = side->doubles[block] / layout->doubles;
        side->large_places[block] = side->places[block] =
            t->kind == ALLTOALLW ? end * (int)sizeof(double) : end / (layout->doubles * layout->stride);
        end += (side->doubles[block] + 2 * varied) * layout->stride;
    }
    side->length = end + 2;
    side->data = allocate((size_t)side->length, sizeof(double));
    side->wanted = allocate((size_t)side->length, sizeof(double));
    for (int i = 0; i < side->length; i++) side->data[i] = side->wanted[i] = UNTOUCHED;
}

static int position(const struct side *side, int block, int index) {
    return side->starts[block] + side->layouts[block]->shift + index * side->layouts[block]->stride;
}

static bool is_root(const struct trial *t) { return t->at.me == t->root; }
static bool faces_root(const struct trial *t) {
    return t->root >= t->at.first_other && t->root < t->at.first_other + t->at.others;
}

static void prepare_moves(struct trial *t) {
    const struct place *at = &t->at;
    bool gathers = t->kind == GATHER || t->kind == GATHERV,
         scatters = t->kind == SCATTER || t->kind == SCATTERV;
    bool spreads = scatters || t->kind == BCAST, personal = scatters || t->kind >= ALLTOALL;
    bool varied = t->kind == GATHERV || t->kind == SCATTERV || t->kind == ALLGATHERV || t->kind >= ALLTOALLV;
    int sent = personal ? at->others : 1, received = spreads ? 1 : at->others, rank = at->me - at->first;
    for (int i = 0; i < sent; i++) t->send.doubles[i] = amount(t, at->me, at->first_other + i);
    for (int i = 0; i < received; i++)
        t->receive.doubles[i] = amount(t, spreads ? t->root : at->first_other + i, at->me);
    lay_out(t, &t->send, sent, varied && personal, 0);
    lay_out(t, &t->receive, received, varied && !spreads, 1);
    if (gathers || scatters) t->in_place &= is_root(t);

    for (int block = 0; block < sent; block++)
        for (int i = 0; i < t->send.doubles[block]; i++) {
            double value = datum(t, at->me, block, i);
            t->send.data[position(&t->send, block, i)] = t->send.wanted[position(&t->send, block, i)] = value;
            if (t->kind == BCAST ? is_root(t) : t->in_place && !scatters) {
                int to = position(&t->receive, spreads ? 0 : personal ? block : rank, i);
                t->receive.data[to] = t->receive.wanted[to] = value;
            }
        }
    bool receives = gathers ? is_root(t) : !spreads || (faces_root(t) && !(scatters && t->in_place));
    for (int block = 0; receives && block < received; block++)
        for (int i = 0; i < t->receive.doubles[block]; i++)
            t->receive.wanted[position(&t->receive, block, i)] =
                datum(t, spreads ? t->root : at->first_other + block, personal ? rank : 0, i);
}

/* Recursive doubling: the value of the `span` ranks up to `last`, or of as many as there are. */
static double doubled(const struct trial *t, int last, int span, int index) {
    if (span == 1) return datum(t, last, 0, index);
    double right = doubled(t, last, span / 2, index);
    return last < span / 2 ? right
                           : bracketed(t, (double[]){doubled(t, last - span / 2, span / 2, index), right}, 2);
}

static double scanned(const struct trial *t, int rank, int index) {
    if (t->kind == SCAN) return doubled(t, rank, 64, index);
    double value = datum(t, rank - 1, 0, index);
    for (int distance = 2; distance <= rank; distance *= 2)
        value = bracketed(t, (double[]){doubled(t, rank - distance, distance, index), value}, 2);
    return value;
}

static void prepare_reduction(struct trial *t) {
    const struct place *at = &t->at;
    int rank = at->me - at->first, total = t->doubles, mine = total, offset = 0;
    bool scatters = t->kind == REDUCE_SCATTER || t->kind == REDUCE_SCATTER_BLOCK;
    if (scatters) {
        total = 0;
        for (int i = 0; i < at->size; i++) total += share(t, i);
        for (int i = 0; i < rank; i++) offset += share(t, i);
        mine = share(t, rank);
    }
    if (t->kind == REDUCE) t->in_place &= is_root(t);
    t->send.doubles[0] = total;
    t->receive.doubles[0] = t->in_place ? total : mine;
    lay_out(t, &t->send, 1, false, 0);
    lay_out(t, &t->receive, 1, false, 0);
    for (int i = 0; scatters && i < at->size; i++)
        t->receive.large_counts[i] = t->receive.counts[i] = share(t, i) / t->send.layout->doubles;

    for (int i = 0; i < total; i++) {
        int place = position(&t->send, 0, i);
        t->send.data[place] = t->send.wanted[place] = datum(t, at->me, 0, i);
        if (t->in_place) t->receive.data[place] = t->receive.wanted[place] = t->send.data[place];
    }
    int ranks = t->kind == SCAN ? rank + 1 : t->kind == EXSCAN ? rank : at->others;
    for (int i = 0; ranks > 0 && (t->kind != REDUCE || is_root(t)) && i < mine; i++)
        t->receive.wanted[position(&t->receive, 0, i)] =
            t->kind >= SCAN ? scanned(t, rank, i) : reduced(t, at->first_other, ranks, offset + i);
}

static void prepare(struct trial *t, struct place at, struct random *random) {
    static const int scales[] = {1, 4, 8, 40, 300, 2500, 40000};
    *t = (struct trial){.at = at, .seed = random_bits(random), .request = MPI_REQUEST_NULL};
    int members = at.inter ? at.size + at.others : at.size;
    t->kind = (enum kind)random_in(random, 0, at.inter ? REDUCE_SCATTER : EXSCAN);
    if (at.pipelines) t->kind = t->kind % 2 ? BCAST : ALLREDUCE;
    t->form = (enum form)(random_in(random, 0, FORMS) % FORMS);
    t->large = random_in(random, 0, 1);
    t->in_place = random_in(random, 0, 2) == 0 && !at.inter;
    t->composes = random_in(random, 0, 2) == 0;
    t->root = random_in(random, 0, members - 1);
    int scale = scales[random_in(random, 0, COUNT_OF(scales) - 1)];
    if (scale > 40) scale = scale / (t->kind == BCAST ? members : members * members / 2 + 1) + 40;
    t->doubles = 2 * random_in(random, 0, scale);
    /* Just under 2 KiB on many ranks makes the tree on the shared buffer taller, even where ranks share
     * cores. */
    if (members > 32 && (t->kind == REDUCE || t->kind == ALLREDUCE) && scale < 40) t->doubles = 250;
    if (at.pipelines) t->doubles = 65536 + t->doubles % 1000;
    if (has_long_vectors && (t->kind == REDUCE || t->kind == ALLREDUCE || t->kind >= SCAN))
        t->doubles = 2 * random_in(random, 100, 9000);
    (t->kind >= REDUCE ? prepare_reduction : prepare_moves)(t);
    t->initial = allocate((size_t)t->receive.length, sizeof(double));
    memcpy(t->initial, t->receive.data, (size_t)t->receive.length * sizeof(double));
}

#define CALL(Name, Iname, ...)                                                                               \
    CALL_EITHER(t->large, t->form, &t->request, Name, Iname, __VA_ARGS__, t->at.comm)

/* For the forms with arrays. ARGUMENTS takes the names of the members that hold them. */
#define CALL_ARRAYS(Name, Iname, ARGUMENTS)                                                                  \
    (t->large ? CALL_FORM(t->form, &t->request, Name, Iname, _c, ARGUMENTS(large_counts, large_places),      \
                          t->at.comm)                                                                        \
              : CALL_FORM(t->form, &t->request, Name, Iname, , ARGUMENTS(counts, places), t->at.comm))

#define SENT from, s->counts[0], s->layout->type
#define RECEIVED to, r->counts[0], r->layout->type
#define ALLGATHERV_ARGUMENTS(counts_, places) SENT, to, r->counts_, r->places, r->layout->type
#define GATHERV_ARGUMENTS(counts_, places) ALLGATHERV_ARGUMENTS(counts_, places), root
#define SCATTERV_ARGUMENTS(counts_, places) from, s->counts_, s->places, s->layout->type, RECEIVED, root
#define ALLTOALLV_ARGUMENTS(counts, places)                                                                  \
    from, s->counts, s->places, s->layout->type, to, r->counts, r->places, r->layout->type
#define ALLTOALLW_ARGUMENTS(counts, places)                                                                  \
    from, s->counts, s->places, s->types, to, r->counts, r->places, r->types
#define REDUCE_SCATTER_ARGUMENTS(counts, places) from, to, r->counts, r->layout->type, op

static int call(struct trial *t) {
    const struct side *s = &t->send, *r = &t->receive;
    bool scatters = t->kind == SCATTER || t->kind == SCATTERV;
    void *from = t->in_place && !scatters ? MPI_IN_PLACE : s->data;
    void *to = t->in_place && scatters ? MPI_IN_PLACE : r->data;
    int root = faces_root(t) ? t->root - t->at.first_other : is_root(t) ? MPI_ROOT : MPI_PROC_NULL;
    MPI_Op op = t->composes ? composition : MPI_SUM;
    switch (t->kind) {
    case BCAST: return CALL(Bcast, Ibcast, RECEIVED, root);
    case GATHER: return CALL(Gather, Igather, SENT, RECEIVED, root);
    case GATHERV: return CALL_ARRAYS(Gatherv, Igatherv, GATHERV_ARGUMENTS);
    case SCATTER: return CALL(Scatter, Iscatter, SENT, RECEIVED, root);
    case SCATTERV: return CALL_ARRAYS(Scatterv, Iscatterv, SCATTERV_ARGUMENTS);
    case ALLGATHER: return CALL(Allgather, Iallgather, SENT, RECEIVED);
    case ALLGATHERV: return CALL_ARRAYS(Allgatherv, Iallgatherv, ALLGATHERV_ARGUMENTS);
    case ALLTOALL: return CALL(Alltoall, Ialltoall, SENT, RECEIVED);
    case ALLTOALLV: return CALL_ARRAYS(Alltoallv, Ialltoallv, ALLTOALLV_ARGUMENTS);
    case ALLTOALLW: return CALL_ARRAYS(Alltoallw, Ialltoallw, ALLTOALLW_ARGUMENTS);
    case REDUCE: return CALL(Reduce, Ireduce, from, RECEIVED, op, root);
    case ALLREDUCE: return CALL(Allreduce, Iallreduce, from, RECEIVED, op);
    case REDUCE_SCATTER_BLOCK: return CALL(Reduce_scatter_block, Ireduce_scatter_block, from, RECEIVED, op);
    case REDUCE_SCATTER: return CALL_ARRAYS(Reduce_scatter, Ireduce_scatter, REDUCE_SCATTER_ARGUMENTS);
    case SCAN: return CALL(Scan, Iscan, from, RECEIVED, op);
    default: return CALL(Exscan, Iexscan, from, RECEIVED, op);
    }
}

static void verify(const struct trial *t, const struct side *side) {
    for (int i = 0; i < side->length; i++) {
        if (side->data[i] == side->wanted[i]) continue;
        fprintf(stderr,
                "kind %d, form %d, in place %d, %d doubles, root %d, member %d of %d facing %d: ", t->kind,
                t->form, t->in_place, t->doubles, t->root, t->at.me, t->at.size, t->at.others);
        fprintf(stderr, "%s[%d] is %.17g, not %.17g\n", side == &t->send ? "send" : "receive", i,
                side->data[i], side->wanted[i]);
        _Exit(1);
    }
}

/* Odd members go backwards: persistent collectives may start, and all may end, in any order. */
static void complete(struct trial *trials, int count, bool again) {
    int first = trials->at.me % 2 ? count - 1 : 0, step = first ? -1 : 1;
    for (int i = first; i >= 0 && i < count; i += step) {
        struct trial *t = &trials[i];
        if (t->form != PERSISTENT) continue;
        if (again) memcpy(t->receive.data, t->initial, (size_t)t->receive.length * sizeof(double));
        MPI_Start(&t->request);
    }
    for (int i = first; i >= 0 && i < count; i += step) {
        MPI_Wait(&trials[i].request, MPI_STATUS_IGNORE);
        verify(&trials[i], &trials[i].send);
        verify(&trials[i], &trials[i].receive);
    }
}

static void run_batch(struct place at, struct random *random) {
    static struct trial trials[MOST_OUTSTANDING];
    int count = random_in(random, 1, at.pipelines ? 2 : MOST_OUTSTANDING);
    for (int i = 0; i < count; i++) prepare(&trials[i], at, random);
    for (int i = 0; i < count; i++) EXPECT_EQ(call(&trials[i]), MPI_SUCCESS);
    complete(trials, count, false);
    complete(trials, count, true);
    for (struct trial *t = trials; t < trials + count; t++) {
        if (t->form == PERSISTENT) MPI_Request_free(&t->request);
        free(t->send.data), free(t->send.wanted), free(t->receive.data), free(t->receive.wanted),
            free(t->initial);
    }
}

static void find_leaders(MPI_Comm comm, int rank) {
    MPI_Comm node;
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Bcast(&rank, 1, MPI_INT, 0, node);
    MPI_Allgather(&rank, 1, MPI_INT, leaders, 1, MPI_INT, comm);
    MPI_Comm_free(&node);
}

static void try_ranks(int size, int batches, struct random random) {
    MPI_Comm comm;
    int rank = size - 1 - world_rank;
    MPI_Comm_split(WORLD, rank >= 0 ? 0 : MPI_UNDEFINED, rank, &comm);
    if (comm == MPI_COMM_NULL) return;
    find_leaders(comm, rank);
    static const int algorithms[] = {0, 1, 2, 3, 4, 0};
    for (int i = 0; i < (has_long_vectors ? 2 : COUNT_OF(algorithms)); i++) {
        force_algorithms(comm, algorithms[i]);
        for (int batch = 0; batch < batches; batch++)
            run_batch((struct place){comm, false, rank, 0, size, 0, size, false}, &random);
    }
    MPI_Comm_free(&comm);
}

/* Nodes get uneven shares of the ranks, or in every third `turn` one each. In odd turns the ranks are
 * shuffled. */
static void try_placement(int turn, const int *world_leaders, struct random random) {
    int key = 0, eighths = random_in(&random, 3, 8);
    bool joins = false;
    for (int rank = 0; rank < world_size; rank++) {
        bool is_drawn = random_in(&random, 1, 8) <= eighths;
        int place = random_in(&random, 0, 1000);
        if (rank != world_rank) continue;
        joins = turn % 3 == 2 ? world_leaders[rank] == rank : is_drawn;
        key = turn % 2 ? place : rank;
    }
    MPI_Comm comm;
    MPI_Comm_split(WORLD, joins ? 0 : MPI_UNDEFINED, key, &comm);
    if (comm == MPI_COMM_NULL) return;
    struct place at = {.comm = comm};
    MPI_Comm_rank(comm, &at.me);
    MPI_Comm_size(comm, &at.size);
    at.others = at.size;
    find_leaders(comm, at.me);
    for (int batch = 0; batch < 10; batch++) run_batch(at, &random);
    at.pipelines = true;
    run_batch(at, &random);
    MPI_Comm_free(&comm);
}

static void try_groups(int lower, int batches, struct random random) {
    MPI_Comm local, inter;
    bool upper = world_rank >= lower;
    MPI_Comm_split(WORLD, upper, 0, &local);
    MPI_Intercomm_create(local, 0, WORLD, upper ? 0 : lower, 0, &inter);
    struct place at =
        upper ? (struct place){inter, true, world_rank, lower, world_size - lower, 0, lower, false}
              : (struct place){inter, true, world_rank, 0, lower, lower, world_size - lower, false};
    for (int batch = 0; batch < batches; batch++) run_batch(at, &random);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&local);
}

/* An argument gives another seed, and a second one makes the vectors of reductions long. */
int main(int argc, char **argv) {
    start_job();
    EXPECT(world_size <= MOST_RANKS);
    has_long_vectors = argc > 2;
    make_layouts();
    MPI_Op_create(compose_all, 0, &composition);
    struct random seeds = {argc > 1 ? strtoull(argv[1], NULL, 10) : 1};
    bool small = world_size <= 9;
    for (int size = small ? 1 : world_size; size <= world_size; size++)
        try_ranks(size, world_size == 2 ? 25 : 7, (struct random){random_bits(&seeds)});
    for (int lower = 1; small && lower <= world_size / 2; lower++)
        try_groups(lower, 25, (struct random){random_bits(&seeds)});
    int world_leaders[MOST_RANKS];
    find_leaders(WORLD, world_rank);
    memcpy(world_leaders, leaders, sizeof leaders);
    for (int turn = 0; world_leaders[world_size - 1] != 0 && turn < 6; turn++)
        try_placement(turn, world_leaders, (struct random){random_bits(&seeds)});
    for (int i = 1; i < COUNT_OF(layouts); i++) MPI_Type_free(&layouts[i].type);
    MPI_Op_free(&composition);
    return MPI_Finalize();
}

/* The algorithms that use the shared collective buffer. Data that several ranks need is copied in once, and
 * reductions read their operands where they lie. Large data goes in pieces, a round for each, so writing and
 * reading overlap. */
#include "coll/collective.h"
#include "coll/order.h"
#include "coll/shm/buffer.h"

enum {
    RADIX = 8,                         /* of the tree of small reductions */
    OVERSUBSCRIBED_READING = 48 * KIB, /* takes about as long as a round through the scheduler */
    ONE_WAY_BYTES = 64 * KIB,          /* above this, a message to a single reader is faster */
    PAIR_BYTES = 2 * KIB - 1,          /* the same for a pair, whose slots are quick only if traded */
    LEAST_PIECE = 1 * KIB,             /* below this, a round costs more than its bytes */
};

/* How much of `bytes` to move in each round, if a slot can take `most`. Ranks that share cores do not overlap
 * their work, and each round may cost them a trip through the scheduler. */
static int64_t piece_for(const struct shared_buffer *shared, int64_t bytes, int64_t most) {
    if (!shared->oversubscribed)
        most = min64(most, min64(max64(round_up(bytes / 4, KIB), 16 * KIB), 64 * KIB));
    return max64(min64(bytes, most), 1);
}

static inline int64_t rounds_for(int64_t bytes, int64_t piece) {
    return bytes <= piece ? 1 : divide_up(bytes, piece);
}

/* For data that takes a whole slot in each round. `one_way` means that it has a single reader, who writes
 * nothing, so the two cannot trade segments. */
static inline bool chooses_whole_slots(const struct schedule *schedule, int64_t bytes, bool one_way) {
    bool roomy = schedule->shared->segment_bytes >= min64(bytes, 4 * LEAST_PIECE);
    return chooses_shared(schedule, roomy && (!one_way || bytes <= PAIR_BYTES));
}

/* ---- Moving data ---- */

bool plan_shared_bcast(struct schedule *schedule, const struct buffer *data, int root) {
    int64_t bytes = buffer_bytes(data);
    if (!schedule->shared || !chooses_whole_slots(schedule, bytes, schedule->team->size == 2)) return false;
    int64_t piece = piece_for(schedule->shared, bytes, schedule->shared->segment_bytes);
    LOG_ALGORITHM(schedule, ALGORITHM_SHARED);
    uint64_t round = plan_rounds(schedule, rounds_for(bytes, piece), piece);
    int64_t offset = 0;
    do {
        if (schedule->team->rank == root) {
            plan_open(schedule, round, piece);
            plan_put(schedule, 0, data, offset, min64(piece, bytes - offset));
            plan_publish(schedule, round, bytes);
        } else {
            plan_take(schedule, round, root, 0, data, offset, min64(piece, bytes - offset));
        }
        plan_leave(schedule, ++round, 0);
    } while ((offset += piece) < bytes);
    return true;
}

/* Where each rank gets its own block, a slot holds a piece of every block. */
static void post_pieces(struct schedule *schedule, const struct collective *call, uint64_t round,
                        int64_t offset, int64_t piece) {
    const struct team *team = schedule->team;
    int64_t whole = call->send_blocks ? block_bytes(call->send_blocks, 0) : buffer_bytes(call->send);
    int64_t bytes = min64(piece, whole - offset);
    plan_open(schedule, round, bytes);
    if (!call->send_blocks) plan_put(schedule, 0, call->send, offset, bytes);
    for (int distance = 1; call->send_blocks && distance < team->size; distance++)
        plan_put(schedule, (distance - 1) * piece,
                 BLOCK(call->send_blocks, rank_after(team, team->rank, distance)), offset, bytes);
    plan_publish(schedule, round, whole);
}

static void take_pieces(struct schedule *schedule, const struct collective *call, uint64_t round,
                        int64_t offset, int64_t piece) {
    const struct team *team = schedule->team;
    if (call->kind == KIND_SCATTER) {
        plan_take(schedule, round, call->root, (rank_after(team, team->rank, -call->root) - 1) * piece,
                  call->receive, offset, min64(piece, call->bytes - offset));
        return;
    }
    for (int distance = 1; distance < team->size; distance++) {
        int rank = rank_after(team, team->rank, -distance);
        struct buffer block = block_at(call->receive_blocks, rank);
        plan_take(schedule, round, rank, call->send_blocks ? (distance - 1) * piece : 0, &block, offset,
                  min64(piece, buffer_bytes(&block) - offset));
    }
}

static void keep_own_block(struct schedule *schedule, const struct collective *call) {
    int rank = schedule->team->rank;
    const struct buffer *from = call->send_blocks ? BLOCK(call->send_blocks, rank) : call->send;
    const struct buffer *to = call->receive_blocks ? BLOCK(call->receive_blocks, rank) : call->receive;
    if (!from || !to || from->base == MPI_IN_PLACE) return;
    int64_t bytes = buffer_bytes(to);
    if (shared_result_is_uncached(schedule, bytes) && bytes == buffer_bytes(from) &&
        buffer_is_contiguous_host(from) && buffer_is_contiguous_host(to) &&
        buffer_start(from) != buffer_start(to))
        schedule_add(schedule, step_keep_uncached,
                     &(struct step){.data = *BYTES(buffer_start(to), bytes),
                                    .bytes = bytes,
                                    .mine = buffer_start(from)});
    else
        plan_copy(schedule, to, from);
}

/* The shared buffer saves work where a slot has many readers, or is traded for one of the same size. */
static int64_t largest_shared_block(const struct collective *call, int size) {
    if (size > 2) return call->kind == KIND_ALLGATHER ? INT64_MAX : ONE_WAY_BYTES;
    return call->root != NO_ROOT || blocks_vary(call->receive_blocks) ? PAIR_BYTES : INT64_MAX;
}

/* Gather, scatter, allgather and alltoall. A rank writes one round ahead of the one that it reads. */
bool plan_shared_moves(struct schedule *schedule, const struct collective *call) {
    const struct shared_buffer *shared = schedule->shared;
    if (!shared) return false;
    int size = schedule->team->size;
    int parts = call->kind == KIND_SCATTER || call->kind == KIND_ALLTOALL ? size - 1 : 1;
    int64_t most = parts == 1 ? shared->segment_bytes : shared->segment_bytes / parts;
    bool best = call->bytes <= min64(most < LEAST_PIECE ? most : INT64_MAX, largest_shared_block(call, size));
    if (most == 0 || !chooses_shared(schedule, best)) return false;

    bool rooted = call->root != NO_ROOT, root = call->root == schedule->team->rank;
    bool posts = !rooted || root == (call->kind == KIND_SCATTER), takes = !rooted || !posts;
    int64_t piece = piece_for(shared, call->bytes, most), rounds = rounds_for(call->bytes, piece);
    LOG_ALGORITHM(schedule, ALGORITHM_SHARED);
    uint64_t first = plan_rounds(schedule, rounds, parts * piece);
    if (posts) post_pieces(schedule, call, first, 0, piece);
    keep_own_block(schedule, call);
    for (int64_t i = 0; i < rounds; i++) {
        uint64_t round = first + (uint64_t)i;
        if (posts && i + 1 < rounds) post_pieces(schedule, call, round + 1, (i + 1) * piece, piece);
        if (takes) take_pieces(schedule, call, round, i * piece, piece);
        plan_leave(schedule, round + 1, rooted ? 0 : first);
    }
    return true;
}

/* ---- Small reductions ---- */

static inline void post_vector(struct schedule *schedule, uint64_t round, struct vector part, int64_t whole) {
    plan_open(schedule, round, part.bytes);
    plan_put(schedule, 0, BYTES(part.in, part.bytes), 0, part.bytes);
    plan_publish(schedule, round, whole);
}

static inline void combine_vectors(struct schedule *schedule, uint64_t round, struct vector vector,
                                   int64_t whole, int first, int leaves, int span) {
    schedule_add(schedule, step_combine,
                 &(struct step){.data = {.base = vector.out, .count = whole},
                                .bytes = vector.bytes,
                                .rank = first,
                                .round = round,
                                .mine = vector.in,
                                .leaves = leaves,
                                .span = span});
}

/* All ranks post their vectors. While there are too many for one rank to read, the lowest rank of every RADIX
 * posts their result. Whoever wants the whole result then combines the last few itself, so there is no way
 * back down. With no bytes this is a barrier. */
static ALWAYS_INLINE void plan_tree(struct schedule *schedule, struct vector vector, int root) {
    int rank = schedule->team->rank, levels = 0;
    struct reduction_order order = order_of(schedule->team->size);
    /* Where ranks share cores, reading many slots costs less than waiting for another rank's turn. */
    int64_t widest = schedule->shared->oversubscribed
                         ? max64(OVERSUBSCRIBED_READING / max64(vector.bytes, CACHE_LINE), RADIX)
                         : 2 * RADIX;
    for (int slots = order.leaves; slots > widest; slots /= RADIX) levels++;

    LOG_ALGORITHM(schedule, ALGORITHM_SHARED);
    uint64_t first = plan_rounds(schedule, levels + 1, vector.bytes), round = first;
    int leaf = order_leaf(order, rank), span = 0;
    post_vector(schedule, round, vector, vector.bytes);
    for (int leaves = RADIX; levels > 0; levels--, round++, span = leaves, leaves *= RADIX) {
        if (leaf % leaves != 0 || rank != order_rank(order, leaf)) continue;
        if (!vector.out && vector.bytes > 0) vector.out = schedule_scratch(schedule, vector.bytes);
        combine_vectors(schedule, round, vector, vector.bytes, leaf, leaves, span);
        vector.in = vector.out;
        post_vector(schedule, round + 1, vector, vector.bytes);
    }
    bool receives = root == NO_ROOT || root == rank;
    if (receives) combine_vectors(schedule, round, vector, vector.bytes, 0, order.leaves, span);
    plan_leave(schedule, round + 1, receives ? first : 0);
}

bool plan_shared_barrier(struct schedule *schedule) {
    if (!chooses_shared(schedule, true)) return false;
    plan_tree(schedule, (struct vector){0}, NO_ROOT);
    return true;
}

static struct vector part_of(struct vector vector, int64_t offset, int64_t most) {
    return (struct vector){vector.in + offset, address_add(vector.out, offset),
                           min64(most, vector.bytes - offset)};
}

/* Two ranks have to pass each other a vector's worth of bytes however they share the work. So at any size
 * each simply publishes its whole vector, piece by piece. */
static NOINLINE void reduce_pair(struct schedule *schedule, struct vector vector, int64_t piece) {
    int64_t rounds = rounds_for(vector.bytes, piece);
    LOG_ALGORITHM(schedule, ALGORITHM_SHARED);
    uint64_t first = plan_rounds(schedule, rounds, piece);
    for (int64_t i = 0; i <= rounds; i++) {
        uint64_t round = first + (uint64_t)i;
        if (i < rounds && schedule->root != schedule->team->rank)
            post_vector(schedule, round, part_of(vector, i * piece, piece), vector.bytes);
        if (i == 0) continue;
        if (vector.out)
            combine_vectors(schedule, round - 1, part_of(vector, (i - 1) * piece, piece), vector.bytes, 0, 2,
                            0);
        plan_leave(schedule, round, vector.out ? first : 0);
    }
}

/* ---- Large reductions ---- Each rank reduces one block of the vector, a piece in each round. A rank's slot
 * has a place for every rank: in the others' it puts its operands for them, and in its own the piece it
 * reduced in the round before. */

struct sliced {
    struct vector vector;
    const int64_t *starts; /* of the blocks, and the end; NULL if each is `largest` or ends early */
    int64_t largest, piece;
    uint64_t first;
};

/* Part of the vector; `bytes` is not positive if the block has ended. */
struct slice {
    int64_t offset, bytes;
};

static struct slice slice_of(const struct sliced *work, int rank, int64_t index) {
    int64_t start = work->starts ? work->starts[rank] : rank * work->largest;
    int64_t end = work->starts ? work->starts[rank + 1] : min64(start + work->largest, work->vector.bytes);
    int64_t offset = start + index * work->piece;
    return (struct slice){offset, min64(work->piece, end - offset)};
}

/* Two ranks come here only to reduce and scatter. With one place between them they trade the same lines. */
static int64_t place_of(const struct schedule *schedule, const struct sliced *work, int rank) {
    return schedule->team->size == 2 ? 0 : rank * work->piece;
}

static void put_operands(struct schedule *schedule, const struct sliced *work, int64_t index) {
    const struct team *team = schedule->team;
    for (int distance = 1; distance < team->size; distance++) {
        int rank = rank_after(team, team->rank, distance);
        struct slice slice = slice_of(work, rank, index);
        plan_put(schedule, place_of(schedule, work, rank), BYTES(work->vector.in, work->vector.bytes),
                 slice.offset, slice.bytes);
    }
}

static void combine_slice(struct schedule *schedule, const struct sliced *work, int64_t index, char *out) {
    struct slice slice = slice_of(work, schedule->team->rank, index);
    schedule_add(schedule, step_combine,
                 &(struct step){.data = {.base = out, .count = work->vector.bytes},
                                .bytes = slice.bytes,
                                .at = (int)place_of(schedule, work, schedule->team->rank),
                                .round = work->first + (uint64_t)index,
                                .mine = address_add(work->vector.in, slice.offset),
                                .leaves = order_of(schedule->team->size).leaves});
}

static void take_results(struct schedule *schedule, const struct sliced *work, int64_t index) {
    const struct team *team = schedule->team;
    for (int distance = 1; distance < team->size; distance++) {
        int rank = rank_after(team, team->rank, -distance);
        struct slice slice = slice_of(work, rank, index);
        plan_take(schedule, work->first + (uint64_t)index + 1, rank, rank * work->piece,
                  BYTES(work->vector.out, work->vector.bytes), slice.offset, slice.bytes);
    }
}

static NOINLINE void reduce_sliced(struct schedule *schedule, struct sliced work, int root) {
    int rank = schedule->team->rank;
    bool receives = root == NO_ROOT || root == rank;
    int64_t pieces = rounds_for(work.largest, work.piece);
    char *spare = receives ? NULL : schedule_scratch(schedule, work.piece);
    LOG_ALGORITHM(schedule, ALGORITHM_SHARED);
    work.first = plan_rounds(schedule, pieces + 1, schedule->team->size * work.piece);
    for (int64_t i = 0; i <= pieces; i++) {
        plan_open(schedule, work.first + (uint64_t)i, schedule->slot_bytes);
        if (i < pieces) put_operands(schedule, &work, i);
        if (i > 0) {
            struct slice slice = slice_of(&work, rank, i - 1);
            char *out = receives ? address_add(work.vector.out, slice.offset) : spare;
            combine_slice(schedule, &work, i - 1, out);
            if (root != rank) plan_put(schedule, rank * work.piece, BYTES(out, slice.bytes), 0, slice.bytes);
        }
        plan_publish(schedule, work.first + (uint64_t)i, work.vector.bytes);
        if (i > 1 && receives) take_results(schedule, &work, i - 2);
        if (i > 0) plan_leave(schedule, work.first + (uint64_t)i, work.first + (uint64_t)max64(i - 2, 0));
    }
    if (receives) take_results(schedule, &work, pieces - 1);
    plan_leave(schedule, work.first + (uint64_t)pieces + 1, 0);
}

/* Whole elements, and whole cache lines if that is possible. 0 if the shared buffer is too small. */
static int64_t slice_piece(const struct schedule *schedule, int64_t largest, int places) {
    int64_t unit = schedule->reducer.element_bytes, most = schedule->shared->segment_bytes / places;
    if (unit > SHARED_LARGEST_ELEMENT) return 0;
    if (CACHE_LINE % unit == 0 && most >= CACHE_LINE) unit = CACHE_LINE;
    return min64(round_up(piece_for(schedule->shared, largest, most), unit), most / unit * unit);
}

bool plan_shared_reduction(struct schedule *schedule, const struct vector *given, int root) {
    struct vector vector = {given->in, given->out, given->bytes};
    int size = schedule->team->size;
    int64_t unit = schedule->reducer.element_bytes;
    if (!chooses_shared(schedule, true) || unit > SHARED_LARGEST_ELEMENT) return false;
    /* In the tree a rank reads whole vectors; slicing reads less, but takes another round. */
    bool small = vector.bytes <= 2 * KIB ||
                 (schedule->shared->oversubscribed && vector.bytes <= OVERSUBSCRIBED_READING / size);
    if (small && vector.bytes <= schedule->shared->segment_bytes) {
        plan_tree(schedule, vector, root);
        return true;
    }
    if (size == 2) {
        if (!chooses_whole_slots(schedule, vector.bytes, root != NO_ROOT)) return false;
        reduce_pair(schedule, vector, slice_piece(schedule, vector.bytes, 1));
        return true;
    }
    int64_t largest = round_up(divide_up(vector.bytes, size), CACHE_LINE % unit == 0 ? CACHE_LINE : unit);
    int64_t piece = slice_piece(schedule, largest, size);
    if (piece == 0 || !chooses_shared(schedule, piece >= min64(largest, LEAST_PIECE))) return false;
    reduce_sliced(schedule, (struct sliced){vector, NULL, largest, piece, 0}, root);
    return true;
}

bool plan_shared_reduce_scatter(struct schedule *schedule, struct vector vector, const int64_t *starts,
                                int64_t largest) {
    int64_t piece = schedule->shared ? slice_piece(schedule, largest, schedule->team->size) : 0;
    if (piece == 0 || !chooses_shared(schedule, piece >= min64(largest, LEAST_PIECE))) return false;
    LOG_ALGORITHM(schedule, ALGORITHM_SHARED);
    int64_t pieces = rounds_for(largest, piece);
    struct sliced work = {vector, starts, largest, piece,
                          plan_rounds(schedule, pieces, schedule->team->size * piece)};
    for (int64_t i = 0; i <= pieces; i++) {
        if (i < pieces) {
            plan_open(schedule, work.first + (uint64_t)i, min64(piece, largest - i * piece));
            put_operands(schedule, &work, i);
            plan_publish(schedule, work.first + (uint64_t)i, vector.bytes);
        }
        if (i == 0) continue;
        combine_slice(schedule, &work, i - 1, address_add(vector.out, (i - 1) * piece));
        plan_leave(schedule, work.first + (uint64_t)i, work.first);
    }
    return true;
}

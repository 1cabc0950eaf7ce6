/* Moving data through the shared collective buffer, where all ranks know its size. Data that several ranks
 * need is copied in once. Large data goes in pieces, a round for each, so writing and reading overlap. */
#include "coll/collective.h"
#include "coll/shm/buffer.h"

bool plan_shared_bcast(struct schedule *schedule, const struct buffer *data, int root) {
    int64_t bytes = buffer_bytes(data);
    if (!chooses_shared(schedule, schedule->team->size > 2 || bytes <= PAIR_BYTES)) return false;
    int64_t piece = piece_for(schedule->shared, bytes, SEGMENT_BYTES), offset = 0;
    bool is_root = schedule->team->rank == root, relays = false;
    int source =
        unlikely(schedule->shared->has_levels) ? domains_source(schedule->shared, root, &relays) : root;
    LOG_ALGORITHM(schedule, ALGORITHM_SHARED);
    uint64_t round = plan_rounds(schedule, rounds_for(bytes, piece), piece, false);
    do {
        int64_t part = min64(piece, bytes - offset);
        if (!is_root) plan_take(schedule, round, source, 0, data, offset, part);
        if (is_root || relays) plan_post(schedule, round, data, offset, part, bytes);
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
    if (!call->send_blocks) {
        plan_post(schedule, round, call->send, offset, bytes, whole);
        return;
    }
    plan_open(schedule, round, (team->size - 2) * piece + bytes);
    for (int distance = 1; distance < team->size; distance++)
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

void plan_own_block(struct schedule *schedule, const struct collective *call) {
    int rank = schedule->team->rank;
    const struct buffer *from = call->send_blocks ? BLOCK(call->send_blocks, rank) : call->send;
    const struct buffer *to = call->receive_blocks ? BLOCK(call->receive_blocks, rank) : call->receive;
    if (!from || !to || from->base == MPI_IN_PLACE) return;
    int64_t bytes = buffer_bytes(to);
    if (shared_result_is_uncached(schedule->shared, bytes) && bytes == buffer_bytes(from) &&
        buffer_is_contiguous_host(from) && buffer_is_contiguous_host(to) &&
        buffer_start(from) != buffer_start(to))
        schedule_add(schedule, step_keep_uncached,
                     &(struct step){.data = *BYTES(buffer_start(to), bytes),
                                    .bytes = bytes,
                                    .mine = buffer_start(from)});
    else
        plan_copy(schedule, to, from);
}

/* The shared buffer saves work where a slot has many readers, or is traded. */
static int64_t largest_shared_block(const struct collective *call, int size) {
    if (size > 2) return call->kind == KIND_ALLGATHER ? INT64_MAX : ONE_WAY_BYTES;
    return call->root != NO_ROOT ? PAIR_BYTES : INT64_MAX;
}

/* Gather, scatter, allgather and alltoall. A rank writes one round ahead of the one that it reads. */
bool plan_shared_moves(struct schedule *schedule, const struct collective *call) {
    int size = schedule->team->size;
    if (!chooses_shared(schedule, call->bytes <= largest_shared_block(call, size))) return false;
    int parts = call->kind == KIND_SCATTER || call->kind == KIND_ALLTOALL ? size - 1 : 1;
    bool rooted = call->root != NO_ROOT, root = call->root == schedule->team->rank;
    bool posts = !rooted || root == (call->kind == KIND_SCATTER), takes = !rooted || !posts;
    int64_t most = SEGMENT_BYTES / parts;
    if (most > CACHE_LINE) most -= most % CACHE_LINE;
    int64_t piece = piece_for(schedule->shared, call->bytes, most), rounds = rounds_for(call->bytes, piece);
    LOG_ALGORITHM(schedule, ALGORITHM_SHARED);
    uint64_t first = plan_rounds(schedule, rounds, parts * piece, !rooted);
    if (posts) post_pieces(schedule, call, first, 0, piece);
    plan_own_block(schedule, call);
    for (int64_t i = 0; i < rounds; i++) {
        uint64_t round = first + (uint64_t)i;
        if (posts && i + 1 < rounds) post_pieces(schedule, call, round + 1, (i + 1) * piece, piece);
        if (takes) take_pieces(schedule, call, round, i * piece, piece);
        plan_leave(schedule, round + 1, rooted ? 0 : first);
    }
    return true;
}

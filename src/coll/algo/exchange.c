/* The collectives in which every rank both gives and gets blocks, by messages. */
#include "coll/collective.h"

#define BLOCK_FOR(call, index) ((struct buffer[]){block_to_send(call, index)})

static void send_block(struct schedule *schedule, const struct buffer *block, int rank) {
    if (block_travels(schedule, block)) plan_send(schedule, block, rank);
}

static void receive_block(struct schedule *schedule, const struct collective *call, int rank) {
    struct buffer block = block_at(call->receive_blocks, rank);
    if (block_travels(schedule, &block)) plan_receive(schedule, &block, rank);
}

static void copy_own_block(struct schedule *schedule, const struct collective *call) {
    int rank = schedule->team->rank;
    plan_copy(schedule, BLOCK(call->receive_blocks, rank), BLOCK_FOR(call, rank));
}

/* An allgather or an alltoall with all of its messages at once. It serves intercommunicators as well. */
void plan_exchange_linear(struct schedule *schedule, const struct collective *call) {
    LOG_ALGORITHM(schedule, ALGORITHM_LINEAR);
    const struct team *team = schedule->team;
    int start = team->rank % team->size, nearest = team->local ? 0 : 1;
    for (int distance = nearest; distance < team->size; distance++) {
        int rank = rank_after(team, start, distance);
        send_block(schedule, BLOCK_FOR(call, rank), rank);
    }
    for (int distance = nearest; distance < team->size; distance++)
        receive_block(schedule, call, rank_after(team, start, -distance));
    if (!team->local) copy_own_block(schedule, call);
    plan_wait(schedule);
}

/* ---- Allgather ---- */

static void allgather_ring(struct schedule *schedule, const struct collective *call) {
    LOG_ALGORITHM(schedule, ALGORITHM_RING);
    const struct team *team = schedule->team;
    copy_own_block(schedule, call);
    for (int turn = 0; turn < team->size - 1; turn++)
        plan_exchange(schedule, BLOCK(call->receive_blocks, rank_after(team, team->rank, -turn)),
                      rank_after(team, team->rank, 1),
                      BLOCK(call->receive_blocks, rank_after(team, team->rank, -turn - 1)),
                      rank_after(team, team->rank, -1));
}

/* The size of `count` blocks, from this rank's on. */
static int64_t run_bytes(const struct team *team, const struct blocks *blocks, int count) {
    if (!blocks_vary(blocks)) return count * block_bytes(blocks, 0);
    int64_t bytes = 0;
    for (int i = 0; i < count; i++) bytes += block_bytes(blocks, rank_after(team, team->rank, i));
    return bytes;
}

/* Each rank collects the blocks from its own on, doubling their number in every round. */
static void allgather_bruck(struct schedule *schedule, const struct collective *call) {
    LOG_ALGORITHM(schedule, ALGORITHM_BRUCK);
    const struct team *team = schedule->team;
    const struct blocks *blocks = call->receive_blocks;
    char *run = schedule_scratch(schedule, run_bytes(team, blocks, team->size));
    plan_copy(schedule, BYTES(run, run_bytes(team, blocks, 1)), call->send);
    for (int held = 1; held < team->size; held *= 2) {
        int count = (int)min64(held, team->size - held);
        int64_t end = run_bytes(team, blocks, held);
        plan_exchange(schedule, BYTES(run, run_bytes(team, blocks, count)),
                      rank_after(team, team->rank, -held),
                      BYTES(run + end, run_bytes(team, blocks, held + count) - end),
                      rank_after(team, team->rank, held));
    }
    for (int i = 0; i < team->size; i++) {
        struct buffer block = block_at(blocks, rank_after(team, team->rank, i));
        plan_copy(schedule, &block, BYTES(run, buffer_bytes(&block)));
        run += buffer_bytes(&block);
    }
}

void plan_allgather(struct schedule *schedule, const struct collective *call) {
    if (plan_shared_moves(schedule, call)) return;
    if (chooses(schedule, ALGORITHM_LINEAR, schedule->team->size <= FEW_RANKS))
        plan_exchange_linear(schedule, call);
    else if (chooses(schedule, ALGORITHM_BRUCK, call->bytes <= 4 * KIB))
        allgather_bruck(schedule, call);
    else
        allgather_ring(schedule, call);
}

/* ---- Alltoall ---- */

/* In each turn the ranks pair off and swap blocks. In place, that needs room for only one of them. */
static void alltoall_pairwise(struct schedule *schedule, const struct collective *call) {
    LOG_ALGORITHM(schedule, ALGORITHM_PAIRWISE);
    const struct team *team = schedule->team;
    bool in_place = call->send_blocks == call->receive_blocks;
    int64_t largest = 0;
    for (int rank = 0; in_place && rank < team->size; rank++)
        largest = max64(largest, block_bytes(call->send_blocks, rank));
    char *spare = in_place ? schedule_scratch(schedule, largest) : NULL;
    copy_own_block(schedule, call);
    for (int turn = 0; turn < team->size; turn++) {
        int partner = rank_after(team, turn, -team->rank);
        if (partner == team->rank) continue;
        struct buffer block = block_at(call->send_blocks, partner),
                      copy = *BYTES(spare, buffer_bytes(&block));
        if (in_place) plan_copy(schedule, &copy, &block);
        send_block(schedule, in_place ? &copy : &block, partner);
        receive_block(schedule, call, partner);
        plan_wait(schedule);
    }
}

/* Copies the blocks whose index has `bit` set to or from one packed message. Returns its size. */
static int64_t copy_packed(struct schedule *schedule, char *blocks, int64_t each, int bit, char *packed,
                           bool fill) {
    int64_t bytes = 0, size = schedule->team->size;
    for (int64_t first = bit; first < size; first += 2 * (int64_t)bit) {
        int64_t length = min64(bit, size - first) * each;
        struct buffer run = *BYTES(blocks + first * each, length), part = *BYTES(packed + bytes, length);
        plan_copy(schedule, fill ? &part : &run, fill ? &run : &part);
        bytes += length;
    }
    return bytes;
}

/* A block that has to go d ranks on makes one hop for each bit of d, in one message with all the others that
 * do. */
static void alltoall_bruck(struct schedule *schedule, const struct collective *call) {
    LOG_ALGORITHM(schedule, ALGORITHM_BRUCK);
    const struct team *team = schedule->team;
    int64_t each = call->bytes, half = team->size / 2 * each;
    char *blocks = schedule_scratch(schedule, team->size * each + 2 * half);
    char *out = blocks + team->size * each, *in = out + half;
    for (int d = 0; d < team->size; d++)
        plan_copy(schedule, BYTES(blocks + d * each, each),
                  BLOCK(call->send_blocks, rank_after(team, team->rank, d)));
    for (int bit = 1; bit < team->size; bit *= 2) {
        int64_t bytes = copy_packed(schedule, blocks, each, bit, out, true);
        plan_exchange(schedule, BYTES(out, bytes), rank_after(team, team->rank, bit), BYTES(in, bytes),
                      rank_after(team, team->rank, -bit));
        copy_packed(schedule, blocks, each, bit, in, false);
    }
    for (int d = 0; d < team->size; d++)
        plan_copy(schedule, BLOCK(call->receive_blocks, rank_after(team, team->rank, -d)),
                  BYTES(blocks + d * each, each));
}

void plan_alltoall(struct schedule *schedule, const struct collective *call) {
    int size = schedule->team->size;
    bool equal = call->bytes != BYTES_DIFFER;
    bool in_place = call->send_blocks == call->receive_blocks;
    if (equal ? plan_shared_moves(schedule, call) : !in_place && plan_shared_varied(schedule, call)) return;
    if (equal && chooses(schedule, ALGORITHM_BRUCK, size > MANY_RANKS && call->bytes <= BRUCK_BLOCK_BYTES))
        alltoall_bruck(schedule, call);
    else if (in_place || chooses(schedule, ALGORITHM_PAIRWISE, size > MANY_RANKS && call->bytes > 32 * KIB))
        alltoall_pairwise(schedule, call);
    else
        plan_exchange_linear(schedule, call);
}

/* ---- Neighbourhoods ---- */

void plan_neighbours(struct schedule *schedule, const struct collective *call) {
    if (plan_shared_varied(schedule, call)) return;
    LOG_ALGORITHM(schedule, ALGORITHM_LINEAR);
    const struct neighbours *neighbours = call->neighbours;
    for (int i = 0; i < neighbours->destination_count; i++) {
        int index = neighbour_to_send(neighbours, i);
        plan_send(schedule, BLOCK_FOR(call, index), neighbours->destinations[index]);
    }
    for (int i = 0; i < neighbours->source_count; i++)
        plan_receive(schedule, BLOCK(call->receive_blocks, i), neighbours->sources[i]);
    plan_wait(schedule);
}

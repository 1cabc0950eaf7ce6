/* Getting and returning the memory of a board. */

#include "base/os/system.h"
#include "coll/lane.h"
#include "p2p/failure.h"

/* The lanes follow it. */
struct board_header {
    _Alignas(CACHE_PAIR) atomic_int departed;
};

enum {
    JOB_ALLOWANCE = 12 * MIB, /* for all boards together */
    LEAST_ALLOWANCE = 48 * KIB,
    LARGEST_SEGMENT = 256 * KIB, /* half of that for a pair, whose notes have one part */
    SMALLEST_SEGMENT = 256,
};

static _Atomic int64_t lane_bytes_held;

static int64_t lane_bytes_for(int64_t segment_bytes) {
    return (int64_t)sizeof(struct lane) + BOARD_SEGMENTS * segment_bytes;
}

/* A board takes at most three quarters of what this process has left, so later teams get smaller ones. 0 if
 * none fits. */
static int64_t affordable_segment(int ranks) {
    int64_t left = max64(JOB_ALLOWANCE / boot.node.size, LEAST_ALLOWANCE) - lane_bytes_held;
    for (int64_t bytes = LARGEST_SEGMENT >> (ranks == 2); bytes >= SMALLEST_SEGMENT; bytes /= 2)
        if (lane_bytes_for(bytes) <= left * 3 / 4) return bytes;
    return 0;
}

void board_populate(struct board *board) {
    board->is_populated = true;
    /* A pair writes in both lanes. */
    bool pair = board->team->size == 2;
    system_populate(lane_of(board, pair ? 0 : board->team->rank), (size_t)((1 + pair) * board->lane_bytes));
}

/* Sets `memory` on all ranks or on none. */
static int share_memory(struct board *board, struct team *team) {
    const struct team *readers = board->team;
    int64_t bytes = (int64_t)sizeof(struct board_header) + readers->size * board->lane_bytes;
    if (readers->rank == 0) region_create(bytes, &board->address);
    int error = coll_bcast_bytes(&board->address, sizeof board->address,
                                 readers == team ? 0 : ROOT_OF_EACH_NODE, team);
    bool mapped = !error && board->address.bytes && !region_map(&board->address, &board->memory);
    int64_t all_mapped = mapped;
    if (!error) error = coll_allreduce_int64(&all_mapped, 1, MPI_MIN, team);
    if (!error && all_mapped) return MPI_SUCCESS;
    if (mapped) region_unmap(&board->address, board->memory);
    /* After a fault, the others may have succeeded. */
    if (readers->rank == 0 && board->address.bytes && !error_is_fault(error)) region_destroy(&board->address);
    board->memory = NULL;
    return error;
}

int board_create(struct team *team, struct team *readers, bool insists, struct board **result) {
    /* A board takes about half a millisecond to make. Any team but the world's may be about to go, and has to
     * ask twice. */
    struct board *board = insists || team->owner->predefined ? malloc(sizeof *board) : NULL;
    int64_t least[] = {board ? affordable_segment(readers->size) : 0, boot.node.size <= boot.node.cores};
    /* Held from now on, since another thread may be making a board too. */
    int64_t offered = lane_bytes_for(least[0]);
    lane_bytes_held += offered;
    int error = coll_allreduce_int64(least, LENGTH(least), MPI_MIN, team);
    bool wanted = !error && board && least[0] > 0;
    if (wanted) {
        /* Fresh memory holds round 0 everywhere. */
        *board = (struct board){.lane_bytes = lane_bytes_for(least[0]),
                                .segment_bytes = (int)least[0],
                                .oversubscribed = !least[1],
                                .team = readers,
                                .next_round = 1,
                                .all_left = 1};
        error = share_memory(board, team);
    }
    lane_bytes_held -= offered;
    if (!wanted || !board->memory) {
        free(board);
        return error;
    }
    lane_bytes_held += board->lane_bytes;
    board->lanes = (char *)board->memory + sizeof(struct board_header);
    for (int i = 0; i < BOARD_SEGMENTS; i++)
        board->segments[i].start = lane_of(board, readers->rank)->segments + i * least[0];
    list_init(&board->queue);
    *result = board;
    return MPI_SUCCESS;
}

void board_destroy(struct board *board) {
    struct board_header *header = board->memory;
    bool last = atomic_fetch_add(&header->departed, 1) == board->team->size - 1;
    region_unmap(&board->address, board->memory);
    if (last) region_destroy(&board->address);
    lane_bytes_held -= board->lane_bytes;
    free(board);
}

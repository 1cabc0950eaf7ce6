/* The collectives whose sizes only each block's two ends know: the v and w forms, and neighbourhoods.
 *
 * A writer fills as many slots as it needs, one in each round, with whole blocks. A slot starts with a list
 * of its blocks, so a reader looks through a writer's slots until it finds its own, and learns the size
 * there. A large block is only listed, and goes as a message, which may then be a single copy.
 *
 * The number of rounds is not known in advance, so one step does them all. */
#include "coll/collective.h"
#include "coll/shm/area.h"

enum { BY_MESSAGE = -1, FOUND = -1 };

/* In shared memory. The blocks' data follows the entries. */
struct block_list {
    int32_t count, has_more;
    struct block_entry {
        int32_t rank, at, bytes;
    } entries[];
};

struct varied_block {
    struct buffer data;
    int rank;
    int earlier; /* of a receive: the blocks that come from the same rank before it */
    int to_skip; /* those of them that have not been passed yet, or FOUND */
};

struct varied {
    int sends, receives;
    int64_t largest; /* block that a slot takes */
    bool writes, trades, has_duplicates;

    /* The present run. */
    uint64_t round;
    int next_send, next_receive, missing;
    bool must_write;

    struct varied_block blocks[]; /* those to send, and then those to receive */
};

/* ---- Writing ---- */

static int64_t bytes_in_slot(const struct varied *work, const struct varied_block *block) {
    return buffer_bytes(&block->data) <= work->largest ? buffer_bytes(&block->data) : 0;
}

static int64_t list_bytes(int count) {
    return (int64_t)(sizeof(struct block_list) + count * sizeof(struct block_entry));
}

/* All but the smallest blocks start a cache line, so that no two readers want the same one. */
static int64_t place_after(int64_t end, int64_t bytes) {
    return round_up(end, bytes >= 2 * CACHE_PAIR ? CACHE_LINE : (int64_t)sizeof(int32_t));
}

/* Gives the number of blocks for the next slot, and at least their size. */
static int count_fitting(const struct varied *work, int64_t room, int64_t *bytes) {
    int count = 0;
    int64_t data = 0;
    for (const struct varied_block *block = work->blocks + work->next_send;
         block < work->blocks + work->sends; block++, count++) {
        int64_t own = bytes_in_slot(work, block);
        int64_t more = round_up(own, sizeof(int32_t)) + (own >= 2 * CACHE_PAIR ? CACHE_LINE : 0);
        if (count > 0 && list_bytes(count + 1) + data + more > room) break;
        data += more;
    }
    *bytes = list_bytes(count) + data;
    return count;
}

static bool write_slot(struct schedule *schedule, struct varied *work) {
    /* Smaller slots let the first readers start sooner, where they have cores to do so. */
    int64_t room = schedule->shared->oversubscribed || work->trades ? SEGMENT_BYTES : SEGMENT_BYTES / 4,
            bytes;
    int count = count_fitting(work, room, &bytes);
    bool is_first = work->next_send == 0;
    if (!slot_open(schedule, work->round, bytes, bytes, work->trades && is_first)) return false;
    struct block_list *list = (void *)schedule->draft;
    int64_t end = list_bytes(count);
    for (int i = 0; i < count; i++) {
        const struct varied_block *block = &work->blocks[work->next_send++];
        int64_t own = bytes_in_slot(work, block), at = place_after(end, own);
        if (own > 0) slot_write(schedule, at, &block->data, 0, own);
        list->entries[i] = (struct block_entry){block->rank, (int32_t)at,
                                                own < buffer_bytes(&block->data) ? BY_MESSAGE : (int32_t)own};
        end = at + own;
    }
    list->count = count;
    list->has_more = work->next_send < work->sends;
    slot_publish(schedule, work->round, 0);
    work->must_write = false;
    return true;
}

/* ---- Reading ---- */

/* Where every rank gets a block, they are listed in the order of the ranks. */
static const struct block_entry *find_entry(const struct shared_buffer *shared, const struct varied *work,
                                            const struct block_list *list, int *to_skip) {
    const struct block_entry *entries = list->entries;
    if (!work->has_duplicates && list->count > FEW_RANKS) {
        int guess = shared->rank - entries[0].rank + (shared->rank < entries[0].rank ? shared->size : 0);
        if (guess < list->count && entries[guess].rank == shared->rank) return &entries[guess];
    }
    for (const struct block_entry *entry = entries; entry < entries + list->count; entry++)
        if (entry->rank == shared->rank && (*to_skip)-- == 0) return entry;
    return NULL;
}

static bool read_block(struct schedule *schedule, struct varied *work, struct varied_block *block) {
    const struct shared_buffer *shared = schedule->shared;
    if (!slot_has_come(schedule, block->rank, work->round, 0)) return false;
    /* The slot of another collective has no list. */
    bool is_alike = (slot_of(shared, block->rank, work->round)->label ^ schedule->label) <= SLOT_FLAGS;
    const struct block_list *list = (const void *)slot_data(shared, block->rank, work->round);
    int to_skip = block->to_skip;
    const struct block_entry *entry = is_alike ? find_entry(shared, work, list, &to_skip) : NULL;
    domains_note_read(shared, block->rank, entry ? entry->bytes : 0);
    if (!entry && is_alike && list->has_more) {
        block->to_skip = to_skip;
        return true;
    }
    if (entry && entry->bytes == BY_MESSAGE) {
        if (!step_receive(schedule,
                          &(struct step){.data = block->data, .rank = block->rank, .team = schedule->team}))
            return false;
    } else if (entry && entry->bytes > buffer_bytes(&block->data)) {
        schedule_fail_size(schedule, block->rank, entry->bytes, buffer_bytes(&block->data));
    } else if (entry && entry->bytes > 0) {
        slot_read(schedule, &block->data, 0, entry->bytes, (const char *)list + entry->at);
    }
    block->to_skip = FOUND;
    work->missing--;
    return true;
}

/* ---- The steps ---- */

/* It is a step of its own, so that a rank copies its own block while its first slot is being read. */
static bool step_begin(struct schedule *schedule, const struct step *step) {
    struct varied *work = step->varied;
    work->round = step_round(schedule, step);
    work->next_send = work->next_receive = 0;
    work->missing = work->receives;
    work->must_write = work->writes;
    for (int i = work->sends; i < work->sends + work->receives; i++)
        work->blocks[i].to_skip = work->blocks[i].earlier;
    return !work->must_write || write_slot(schedule, work);
}

static bool step_exchange(struct schedule *schedule, const struct step *step) {
    struct varied *work = step->varied;
    uint64_t first = step_round(schedule, step);
    for (;;) {
        if (work->must_write && !write_slot(schedule, work)) return false;
        for (; work->next_receive < work->receives; work->next_receive++) {
            struct varied_block *block = &work->blocks[work->sends + work->next_receive];
            if (block->to_skip != FOUND && !read_block(schedule, work, block)) return false;
        }
        if (work->trades && work->round == first) staging_trade(schedule->shared, first);
        work->next_receive = 0;
        work->must_write = work->next_send < work->sends;
        bool is_over = !work->must_write && work->missing == 0;
        slots_leave(schedule, is_over ? first + VARIED_ROUNDS : ++work->round);
        if (is_over) return true;
    }
}

/* ---- Planning ---- */

/* Only a neighbourhood has empty blocks in its lists, since there they are told apart by their order. */
static void add_block(struct varied *work, struct buffer data, int rank, int *count) {
    if (rank == MPI_PROC_NULL || (!work->has_duplicates && buffer_bytes(&data) == 0)) return;
    work->blocks[work->sends + work->receives] = (struct varied_block){data, rank, 0, 0};
    ++*count;
}

static void list_neighbours(struct shared_buffer *shared, struct varied *work,
                            const struct collective *call) {
    const struct neighbours *neighbours = call->neighbours;
    for (int i = 0; i < neighbours->destination_count; i++) {
        int index = neighbour_to_send(neighbours, i);
        add_block(work, block_to_send(call, index), neighbours->destinations[index], &work->sends);
    }
    for (int i = 0; i < neighbours->source_count; i++)
        add_block(work, block_at(call->receive_blocks, i), neighbours->sources[i], &work->receives);
    struct varied_block *first = work->blocks + work->sends, *end = first + work->receives;
    for (struct varied_block *block = first; block < end; block++)
        block->earlier = shared->members[block->rank].edges++;
    for (struct varied_block *block = first; block < end; block++) shared->members[block->rank].edges = 0;
}

static void list_ranks(const struct team *team, struct varied *work, const struct collective *call) {
    bool is_root = call->root == team->rank;
    for (int distance = 1; call->send_blocks && distance < team->size; distance++) {
        int rank = rank_after(team, team->rank, distance);
        add_block(work, block_at(call->send_blocks, rank), rank, &work->sends);
    }
    if (call->send && !is_root) add_block(work, *call->send, call->root, &work->sends);
    for (int distance = 1; call->receive_blocks && distance < team->size; distance++) {
        int rank = rank_after(team, team->rank, -distance);
        add_block(work, block_at(call->receive_blocks, rank), rank, &work->receives);
    }
    if (call->receive && !is_root) add_block(work, *call->receive, call->root, &work->receives);
}

static void choose_limits(const struct shared_buffer *shared, struct varied *work,
                          const struct collective *call) {
    bool is_root = call->root == shared->rank;
    work->writes = call->root == NO_ROOT || is_root == (call->kind == KIND_SCATTERV);
    /* A rank that is its own neighbour would still be reading the segment that it has given away. */
    work->trades = shared->size == 2 && work->writes && work->receives > 0;
    for (int i = work->sends; work->trades && i < work->sends + work->receives; i++)
        work->trades = work->blocks[i].rank != shared->rank;
    work->largest = shared->size == 2 && !work->trades ? PAIR_BYTES : ONE_WAY_BYTES;
    /* Even a slot for each block must not use up the rounds. */
    if (work->sends >= VARIED_ROUNDS)
        work->largest = SEGMENT_BYTES / 4 / (work->sends / VARIED_ROUNDS + 1) / 4;
}

bool plan_shared_varied(struct schedule *schedule, const struct collective *call) {
    if (!chooses_shared(schedule, true)) return false;
    const struct neighbours *neighbours = call->neighbours;
    int64_t most = neighbours ? (int64_t)neighbours->destination_count + neighbours->source_count
                   : call->send_blocks || call->receive_blocks ? 2 * (schedule->team->size - 1)
                                                               : 1;
    struct varied *work =
        (void *)schedule_scratch(schedule, (int64_t)(sizeof *work + most * sizeof(struct varied_block)));
    if (schedule->abandoned) return true;
    *work = (struct varied){.has_duplicates = neighbours};
    if (neighbours)
        list_neighbours(schedule->shared, work, call);
    else
        list_ranks(schedule->team, work, call);
    choose_limits(schedule->shared, work, call);

    LOG_ALGORITHM(schedule, ALGORITHM_SHARED);
    struct step step = {.round = plan_rounds(schedule, VARIED_ROUNDS, 0, false), .varied = work};
    for (const struct varied_block *block = work->blocks; block < work->blocks + work->sends; block++)
        if (buffer_bytes(&block->data) > work->largest) plan_send(schedule, &block->data, block->rank);
    schedule_add(schedule, step_begin, &step);
    if (!neighbours) plan_own_block(schedule, call);
    schedule_add(schedule, step_exchange, &step);
    for (int i = 0; !schedule->live && i < work->sends + work->receives; i++)
        plan_hold(schedule, &work->blocks[i].data);
    plan_wait(schedule);
    return true;
}

/* Brings the ranks' records to one process. Each rank leaves its own in shared memory, so none waits for
 * another. Nodes pass theirs up a binomial tree during MPI_Finalize, and compare their clocks as they do. */
#include "comm/comm.h"
#include "diagnose/profile/analysis.h"
#include "p2p/p2p.h"
#include "transport/shm/region.h"

enum { CLOCK_TRIALS = 8 };

static struct rank_record *record_at(const struct record_pile *pile, int64_t offset) {
    return (struct rank_record *)(void *)(pile->bytes + offset);
}

static char *pile_extend(struct record_pile *pile, int64_t bytes) {
    if (pile->size + bytes > pile->room) {
        int64_t room = 2 * pile->size + bytes;
        char *more = realloc(pile->bytes, (size_t)room);
        if (!more) return NULL;
        pile->bytes = more;
        pile->room = room;
    }
    pile->size += bytes;
    return pile->bytes + pile->size - bytes;
}

static void take_own_node(struct record_pile *pile) {
    for (int place = 0; place < boot.node.size; place++) {
        const struct job_rank *rank = &boot.node.control->ranks[place];
        struct region_address region = {rank->record_offset, rank->record_bytes,
                                        .creator = boot.node.first_peer + (peer_id)place};
        void *memory;
        if (!region.bytes || region_map(&region, &memory)) continue;
        const struct rank_record *record = memory;
        char *copy = pile_extend(pile, record->bytes);
        if (copy) memcpy(copy, record, (size_t)record->bytes);
        region_unmap(&region, memory);
        region_destroy(&region);
    }
}

/* Records that have crossed a network are not trusted. */
static bool is_sound(const struct rank_record *record, int64_t room) {
    return room >= (int64_t)sizeof *record && record->bytes <= room && record->bytes % sizeof(int64_t) == 0 &&
           record->rank >= 0 && record->rank < boot.size && record->node >= 0 &&
           record->node < boot.map->shape.nodes && record->site_count >= 0 && record->site_count < NO_SITE &&
           record->sample_count >= 0 && record->shift >= 0 && record->shift < 62 &&
           (int64_t)(sizeof *record + record->site_count * sizeof(struct site_record) +
                     record->sample_count * sizeof(struct sample)) <= record->bytes;
}

struct rank_record *pile_next(const struct record_pile *pile, int64_t *offset) {
    if (*offset >= pile->size || !is_sound(record_at(pile, *offset), pile->size - *offset)) return NULL;
    struct rank_record *record = record_at(pile, *offset);
    *offset += record->bytes;
    return record;
}

void profile_report_node(void) {
    struct record_pile pile = {0};
    take_own_node(&pile);
    trace_finish();
    profile_report(&pile);
    free(pile.bytes);
}

/* ---- Between nodes ---- */

static int first_rank_of(int node) { return boot_rank_of(map_node(boot.map, node)->first_peer); }

int profile_tell(int rank, const void *data, int64_t bytes) {
    return send_blocking(BYTES(data, bytes), rank, TAG_PROFILE, &comm_world.team, SEND_STANDARD);
}

int profile_hear(int rank, void *data, int64_t bytes) {
    return recv_blocking(BYTES(data, bytes), rank, TAG_PROFILE, &comm_world.team, NULL);
}

/* The other clock was read half-way through the quickest round trip, as nearly as can be told. */
static int measure_offset(int rank, int64_t *offset) {
    for (int64_t trial = 0, quickest = INT64_MAX; trial < CLOCK_TRIALS; trial++) {
        int64_t asked = profile_clock(), theirs;
        TRY(profile_tell(rank, NULL, 0));
        TRY(profile_hear(rank, &theirs, sizeof theirs));
        int64_t trip = profile_clock() - asked;
        if (trip < quickest) *offset = asked + trip / 2 - theirs;
        quickest = min64(quickest, trip);
    }
    return MPI_SUCCESS;
}

static int take_from(int rank, struct record_pile *pile) {
    int64_t bytes, offset = 0, start = pile->size;
    TRY(profile_hear(rank, &bytes, sizeof bytes));
    if (bytes <= 0) return MPI_SUCCESS;
    TRY(measure_offset(rank, &offset));
    char *room = pile_extend(pile, bytes);
    if (!room) return fail_no_memory("another node's profile");
    TRY(profile_hear(rank, room, bytes));
    for (struct rank_record *record; (record = pile_next(pile, &start));) record->clock_offset += offset;
    return MPI_SUCCESS;
}

static int give_to(int rank, const struct record_pile *pile) {
    TRY(profile_tell(rank, &pile->size, sizeof pile->size));
    if (pile->size == 0) return MPI_SUCCESS;
    for (int trial = 0; trial < CLOCK_TRIALS; trial++) {
        TRY(profile_hear(rank, NULL, 0));
        TRY(profile_tell(rank, &(int64_t){profile_clock()}, sizeof(int64_t)));
    }
    return profile_tell(rank, pile->bytes, pile->size);
}

/* What rank 0 tells each node that has a trace. */
struct trace_order {
    int64_t is_wanted, shift;
};

static int take_traces(const struct record_pile *pile) {
    int64_t at = 0, own_start = ledger()->awaits_gather ? ledger()->trace_began : 0;
    int node = 0;
    for (const struct rank_record *record; (record = pile_next(pile, &at));) {
        if (record->node == node || !record->trace_began) continue;
        node = record->node;
        struct trace_order order = {own_start != 0, record->trace_began + record->clock_offset - own_start};
        TRY(profile_tell(first_rank_of(node), &order, sizeof order));
        if (order.is_wanted) TRY(trace_receive(first_rank_of(node)));
    }
    if (own_start) trace_finish();
    return MPI_SUCCESS;
}

static int give_trace(void) {
    struct trace_order order;
    TRY(profile_hear(first_rank_of(0), &order, sizeof order));
    if (order.is_wanted) return trace_send(first_rank_of(0), order.shift);
    trace_finish();
    return MPI_SUCCESS;
}

static int gather(struct record_pile *pile) {
    int node = boot.map->node, distance = 1;
    if (ledger()->awaits_gather) take_own_node(pile);
    bool has_trace = pile->size > 0 && record_at(pile, 0)->trace_began;
    for (; distance < boot.map->shape.nodes && !(node & distance); distance *= 2)
        if (node + distance < boot.map->shape.nodes) TRY(take_from(first_rank_of(node + distance), pile));
    if (node > 0) TRY(give_to(first_rank_of(node - distance), pile));
    if (node > 0) return has_trace ? give_trace() : MPI_SUCCESS;
    TRY(take_traces(pile));
    profile_report(pile);
    return MPI_SUCCESS;
}

/* Nodes that take no profile have their part in it too, since they cannot know of the others. */
int profile_gather(void) {
    struct record_pile pile = {0};
    int error = gather(&pile);
    free(pile.bytes);
    return error;
}

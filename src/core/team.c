/* Contexts, and what follows from a team's peers. */
#include "core/team.h"

/* From the top, a context holds the peer that drew it, the number of a VCI, and that peer's counter. */
enum { VCI_BITS = 3, COUNTER_BITS = 64 - PEER_BITS - VCI_BITS };
_Static_assert(MOST_VCIS == 1 << VCI_BITS, "a context can name every VCI");

static bool spreads_over_vcis;

int context_create(int count, uint64_t *first) {
    static uint64_t next = CONTEXT_FIRST_CREATED;
    ASSERT(lock_is_held(MAIN_LOCK));
    if ((next + count) >> COUNTER_BITS)
        return fail(MPI_ERR_OTHER, "one process can create at most 2^%d communicators", COUNTER_BITS - 1);
    *first = (uint64_t)boot.self << (VCI_BITS + COUNTER_BITS) | next;
    next += count;
    return MPI_SUCCESS;
}

void contexts_spread(void) { spreads_over_vcis = true; }

/* The main VCI has MPI_COMM_WORLD already, so it gets no turn. */
int context_create_for_comm(uint64_t *first) {
    static uint64_t turn;
    TRY(context_create(COMM_CONTEXTS, first));
    if (spreads_over_vcis) *first |= (1 + turn++ % (MOST_VCIS - 1)) << COUNTER_BITS;
    return MPI_SUCCESS;
}

uint64_t context_on_main_vci(uint64_t context) {
    return context & ~((uint64_t)(MOST_VCIS - 1) << COUNTER_BITS);
}

static bool is_on_this_node(const struct team *team) {
    for (int rank = 0; rank < team->size; rank++)
        if (!node_has(&boot.node, peer_at(&team->peers, rank))) return false;
    return !team->local || is_on_this_node(team->local);
}

void team_set_context(struct team *team, uint64_t context) {
    int index = (int)((context >> COUNTER_BITS) % MOST_VCIS);
    team->context = context;
    team->vci = index && is_on_this_node(team) ? vci_numbered(index) : MAIN_VCI;
    if (!team->local) return;
    team->local->context = context + 1;
    team->local->vci = team->vci;
}

bool peer_shares_memory(peer_id id) { return segment_of(id); }

bool team_shares_memory(const struct team *team) {
    for (int rank = 0; team->vci->remote && rank < team->size; rank++)
        if (!peer_shares_memory(peer_at(&team->peers, rank))) return false;
    return true;
}

/* collective_run, which every collective call passes through, and the state that a team keeps for its
 * collectives. */
#include "coll/collective.h"

#include "base/reserve.h"
#include "coll/hier/levels.h"
#include "coll/shm/buffer.h"

static const struct {
    const char *name;
    planner *plan;
} kinds[KIND_COUNT] = {
    [KIND_BARRIER] = {"barrier", plan_barrier},
    [KIND_BCAST] = {"bcast", plan_bcast},
    [KIND_GATHER] = {"gather", plan_gather},
    [KIND_SCATTER] = {"scatter", plan_scatter},
    [KIND_ALLGATHER] = {"allgather", plan_allgather},
    [KIND_ALLTOALL] = {"alltoall", plan_alltoall},
    [KIND_REDUCE] = {"reduce", plan_reduction},
    [KIND_ALLREDUCE] = {"allreduce", plan_reduction},
    [KIND_REDUCE_SCATTER] = {"reduce_scatter", plan_reduce_scatter},
    [KIND_GATHERV] = {"gatherv", plan_gatherv},
    [KIND_SCATTERV] = {"scatterv", plan_scatterv},
    [KIND_SCAN] = {"scan", plan_scan},
    [KIND_EXSCAN] = {"exscan", plan_scan},
    [KIND_NEIGHBOUR_ALLGATHER] = {"neighbor_allgather", plan_neighbours},
    [KIND_NEIGHBOUR_ALLTOALL] = {"neighbor_alltoall", plan_neighbours},
};

struct coll_counters coll_counters[MOST_VCIS];

struct coll_counters coll_count(void) {
    struct coll_counters sum = {0};
    for (const struct coll_counters *each = coll_counters; each < coll_counters + MOST_VCIS; each++) {
        sum.messages += each->messages;
        sum.slots += each->slots;
        for (int level = 0; level < DOMAIN_LEVELS; level++) {
            sum.crossings[level] += each->crossings[level];
            sum.crossing_bytes[level] += each->crossing_bytes[level];
        }
    }
    return sum;
}

void coll_finish(void) { shared_buffers_finish(); }

const char *collective_name(unsigned kind) { return kind < KIND_COUNT ? kinds[kind].name : "unknown"; }

int coll_state_create(struct team *team) {
    struct levels *levels;
    TRY(levels_create(team, &levels));
    if (!(team->coll = reserve_calloc(sizeof *team->coll))) {
        free(levels);
        return fail_no_memory("a communicator's collectives");
    }
    team->coll->levels = levels;
    return MPI_SUCCESS;
}

void coll_retire(struct team *team) {
    if (team->local) coll_retire(team->local);
    area_release(team->area);
    team->area = (struct area_claim){0};
    if (!team->coll) return;
    if (team->coll->shared) shared_buffer_destroy(team->coll->shared);
    scratch_free(team->coll->orphans);
    free(team->coll->levels);
    free(team->coll);
    team->coll = NULL;
}

/* ---- The shared buffer ---- */

static bool is_on_this_node(const struct team *team) {
    for (int rank = 0; rank < team->size; rank++)
        if (!node_has(&boot.node, peer_at(&team->peers, rank))) return false;
    return true;
}

/* The same on all ranks. */
static bool may_have_buffer(const struct team *team) {
    const struct levels *levels = team->coll->levels;
    return !team->local && team->size > 1 && (levels ? levels->most_ranks > 1 : is_on_this_node(team));
}

int coll_create_buffer(struct team *team, struct shared_buffer **shared) {
    const struct level *node = team->coll->levels ? &team->coll->levels->node : NULL;
    *shared = NULL;
    if (node && node->team.size == 1) return MPI_SUCCESS;
    *shared = shared_buffer_create(node ? &node->team : team, node ? node->ranks : NULL);
    return *shared ? MPI_SUCCESS : fail_no_memory("a communicator's collectives");
}

void coll_adopt_area(struct team *team, struct area_claim claim) {
    if (team && !team->local && team->size > 1)
        team->area = claim;
    else
        area_release(claim);
}

void coll_adopt_first_area(struct team *team) {
    coll_adopt_area(team, (struct area_claim){.first_round = 1});
}

/* A team whose constructor found no area asks again in a blocking collective, which may wait for the other
 * ranks. It does so ever more rarely. */
static int vote_for_area(struct team *team) {
    enum { FIRST_INTERVAL = 8, LONGEST_INTERVAL = 2048 };
    struct coll_state *state = team->coll;
    if (state->calls_to_vote++ < max64(state->vote_interval, FIRST_INTERVAL)) return MPI_SUCCESS;
    state->vote_interval = (int)min64(2 * (int64_t)state->calls_to_vote, LONGEST_INTERVAL);
    state->calls_to_vote = 0;
    struct vote mine = vote_cast(MPI_SUCCESS), count;
    struct area_offer offer = coll_offer_areas(&mine, coll_turn(team), false);
    int error = coll_count_votes(team, &mine, &count, COLL_NOW);
    team->area = coll_claim_area(offer, error ? NULL : &count);
    if (!team->area.first_round)
        LOG(LOG_COLL, "the ranks of %s have no area free in common", team_label(team));
    return error;
}

static NOINLINE int find_buffer(struct team *team, bool may_wait) {
    struct coll_state *state = team->coll;
    if (state->is_settled) return MPI_SUCCESS;
    if (!state->wants_area && !(state->wants_area = may_have_buffer(team))) {
        area_release(team->area);
        team->area = (struct area_claim){0};
        state->is_settled = true;
        return MPI_SUCCESS;
    }
    if (!team->area.first_round && may_wait) TRY(vote_for_area(team));
    if (!team->area.first_round) return MPI_SUCCESS;
    TRY(coll_create_buffer(team, &state->shared));
    state->label_salt = (uint32_t)(team->context * UINT64_C(0x9e3779b97f4a7c15) >> 40);
    if (state->shared)
        shared_buffer_bind(state->shared, team->area);
    else
        area_release(team->area);
    LOG(LOG_COLL, "%s has area %d for its shared buffer", team_label(team), team->area.area);
    team->area = (struct area_claim){0};
    state->is_settled = true;
    return MPI_SUCCESS;
}

uint32_t coll_turn(const struct team *team) { return team->coll ? team->coll->calls : 0; }

/* ---- Running ---- */

/* Each call has its own tag, so that outstanding collectives cannot take each other's messages. A persistent
 * one keeps its tag for good, so these are counted apart. So are an intercommunicator's, which use the
 * context of `team->local` as well. */
static int tag_for(uint32_t number, bool persistent, bool between_groups) {
    return TAG_COLLECTIVE - (int)((number << 2 | (uint32_t)persistent << 1 | between_groups) % (1u << 30));
}

static inline struct type *type_in(const struct buffer *buffer, const struct blocks *blocks) {
    return buffer ? buffer->type : blocks ? blocks->type : NULL;
}

static inline void plan(struct schedule *schedule, const struct collective *call) {
    if (unlikely(schedule->team->coll->levels) && plan_hierarchical(schedule, call)) return;
    (schedule->team->local ? plan_between_groups : kinds[call->kind].plan)(schedule, call);
}

static NOINLINE int run_stored(const struct schedule *schedule, const struct collective *call,
                               struct request **request) {
    struct stored_schedule *stored;
    TRY(schedule_store(schedule, &stored));
    if (schedule->mode == COLL_PERSISTENT && schedule->team->coll->wants_area)
        persistent_plan_twice(stored, call, plan);
    else
        plan(&stored->schedule, call);
    return schedule_launch(stored, request);
}

static NOINLINE int force_by_info(const struct info *info, enum collective_kind kind, uint8_t *forced) {
    uint8_t hinted[KIND_CHOICES] = {0};
    TRY(algorithms_read(info, hinted));
    if (hinted[kind]) *forced = hinted[kind];
    return MPI_SUCCESS;
}

static ALWAYS_INLINE int run(const struct collective *call, struct team *team, const struct coll_form *form) {
    if (unlikely(hooks.collective)) TRY(hooks.collective(call, team, form));
    if (unlikely(!team->coll)) TRY(coll_state_create(team));
    struct coll_state *state = team->coll;
    bool persistent = form->mode == COLL_PERSISTENT;
    uint8_t forced = ALGORITHM_AUTO;
    if (call->kind < KIND_CHOICES) {
        forced = state->hinted[call->kind] ? state->hinted[call->kind] : algorithms_set[call->kind];
        if (form->info) TRY(force_by_info(form->info, call->kind, &forced));
    }
    if (unlikely(!state->shared)) TRY(find_buffer(team, form->mode == COLL_BLOCKING && !call->counts_votes));

    uint32_t number = persistent ? state->persistent_calls++ : state->calls++;
    struct schedule schedule;
    schedule_init(&schedule, team, form->mode, tag_for(number, persistent, team->local));
    schedule.root = call->root;
    schedule.forced = forced;
    schedule.lenient = call->bytes == BYTES_DIFFER;
    schedule.shared = persistent ? NULL : state->shared;
    schedule.may_share = schedule.shared;
    schedule.label = shared_label(number + state->label_salt, call->kind);
    if (call->op) {
        schedule.op = call->op;
        schedule.type = call->receive->type;
        schedule.reducer = unlikely(call->counts_votes) ? (struct reducer){vote_kernel, sizeof(struct vote)}
                                                        : op_reducer(call->op, schedule.type);
        if (schedule.reducer.element_bytes == 0) schedule.reducer.element_bytes = 1;
    }
    if (form->mode != COLL_BLOCKING) return run_stored(&schedule, call, form->request);
    schedule.room = state->room;
    schedule.room_left = sizeof state->room;
    plan(&schedule, call);
    return schedule_end_blocking(&schedule);
}

/* Another thread may free the owner during a wait, or a datatype or the operation. */
static ALWAYS_INLINE int run_holding_owner(const struct collective *call, struct team *team,
                                           const struct coll_form *form) {
    struct object *owner = owner_retain(team->owner);
    struct vci *vci = team->vci;
    int error = run(call, team, form);
    if (form->mode == COLL_BLOCKING && !error) progress_in_passing(vci);
    if (unlikely(error)) owner_keep_for_raise(owner);
    owner_release(owner);
    return error;
}

int collective_run(const struct collective *call, struct team *team, const struct coll_form *form) {
    struct type *sent = object_retain(type_in(call->send, call->send_blocks));
    struct type *received = object_retain(type_in(call->receive, call->receive_blocks));
    object_retain(call->op);
    int error = run_holding_owner(call, team, form);
    object_release(call->op);
    object_release(received);
    object_release(sent);
    return error;
}

/* It has no data, so most of the work above falls away. */
int coll_barrier(struct team *team, const struct coll_form *form) {
    static const struct collective barrier = {.kind = KIND_BARRIER, .root = NO_ROOT};
    return run_holding_owner(&barrier, team, form);
}

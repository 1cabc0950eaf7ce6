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
    [KIND_GATHERV] = {"gatherv", plan_gather_linear},
    [KIND_SCATTERV] = {"scatterv", plan_scatter_linear},
    [KIND_SCAN] = {"scan", plan_scan},
    [KIND_EXSCAN] = {"exscan", plan_scan},
    [KIND_NEIGHBOUR_ALLGATHER] = {"neighbor_allgather", plan_neighbours},
    [KIND_NEIGHBOUR_ALLTOALL] = {"neighbor_alltoall", plan_neighbours},
};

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
    if (!team->coll) return;
    if (team->coll->shared) shared_buffer_destroy(team->coll->shared);
    scratch_free(team->coll->orphans);
    free(team->coll->levels);
    free(team->coll);
    team->coll = NULL;
}

/* ---- Allocating the shared buffer lazily ----
 *
 * That takes three collectives and several system calls, which pays off only for a team in regular use. So
 * each call adds some credit, and the buffer is made once there is enough. It is made within a blocking
 * collective, because that may wait for the other ranks. */

enum { CREDITS_TO_ALLOCATE = 64, BYTES_PER_CREDIT = 64 * KIB, CALLS_BEFORE_RETRY = 2048 };

static NOINLINE int allocate_lazily(const struct collective *call, struct team *team, bool forced,
                                    bool may_wait) {
    struct coll_state *state = team->coll;
    if (team->local || team->size == 1 || call->kind >= KIND_CHOICES || call->bytes == BYTES_DIFFER)
        return MPI_SUCCESS;
    state->credit +=
        forced && state->credit >= 0 ? CREDITS_TO_ALLOCATE : 1 + min64(call->bytes / BYTES_PER_CREDIT, 16);
    if (state->credit < CREDITS_TO_ALLOCATE || !may_wait) return MPI_SUCCESS;
    bool insists = forced || state->has_asked;
    state->credit = -CALLS_BEFORE_RETRY;
    state->has_asked = true;
    if (state->levels && state->levels->most_ranks > 1)
        return shared_buffer_create(team, &state->levels->node.team, insists, &state->shared);
    return team_shares_memory(team) ? shared_buffer_create(team, team, insists, &state->shared) : MPI_SUCCESS;
}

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
    if (!state->shared)
        TRY(allocate_lazily(call, team, forced == ALGORITHM_SHARED, form->mode == COLL_BLOCKING));

    uint32_t number = persistent ? state->persistent_calls++ : state->calls++;
    struct schedule schedule;
    schedule_init(&schedule, team, form->mode, tag_for(number, persistent, team->local));
    schedule.root = call->root;
    schedule.forced = forced;
    schedule.lenient = call->bytes == BYTES_DIFFER;
    schedule.shared = persistent ? NULL : state->shared;
    schedule.label = shared_label(number, call->kind);
    if (call->op) {
        schedule.op = call->op;
        schedule.type = call->receive->type;
        schedule.reducer = op_reducer(call->op, schedule.type);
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

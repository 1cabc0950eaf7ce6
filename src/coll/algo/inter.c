/* Collectives between the two groups of an intercommunicator.
 *
 * Data that is the same for a whole group crosses once, between the groups' first ranks, and trees within
 * each group do the rest. Blocks for single ranks go straight to them. */
#include "coll/collective.h"

/* Reduces this group's data at its first rank, and returns where the result is on that rank. */
static char *reduce_within(struct schedule *schedule, struct team *team, const struct buffer *data) {
    struct vector vector = {plan_packed_input(schedule, data), NULL, buffer_bytes(data)};
    if (team->rank == 0) vector.out = schedule_scratch(schedule, vector.bytes);
    schedule->team = team->local;
    plan_reduce_binomial(schedule, vector, 0);
    schedule->team = team;
    return vector.out;
}

static void bcast_within(struct schedule *schedule, struct team *team, const struct buffer *data) {
    schedule->team = team->local;
    plan_bcast_binomial(schedule, data, 0);
    schedule->team = team;
}

/* The first ranks swap their groups' results. */
static void reduce_across(struct schedule *schedule, struct team *team, const struct buffer *send,
                          const struct buffer *receive) {
    const char *reduced = reduce_within(schedule, team, send);
    if (team->rank == 0) plan_exchange(schedule, BYTES(reduced, buffer_bytes(send)), 0, receive, 0);
}

static void inter_bcast(struct schedule *schedule, struct team *team, const struct collective *call) {
    if (call->root == MPI_ROOT) {
        plan_exchange(schedule, call->receive, 0, NULL, MPI_PROC_NULL);
        return;
    }
    if (team->rank == 0) plan_exchange(schedule, NULL, MPI_PROC_NULL, call->receive, call->root);
    bcast_within(schedule, team, call->receive);
}

static void inter_reduce(struct schedule *schedule, struct team *team, const struct collective *call) {
    if (call->root == MPI_ROOT) {
        plan_exchange(schedule, NULL, MPI_PROC_NULL, call->receive, 0);
        return;
    }
    const char *reduced = reduce_within(schedule, team, call->send);
    if (team->rank == 0)
        plan_exchange(schedule, BYTES(reduced, call->bytes), call->root, NULL, MPI_PROC_NULL);
}

static void inter_reduce_scatter(struct schedule *schedule, struct team *team,
                                 const struct collective *call) {
    int64_t bytes = buffer_bytes(call->send);
    char *all = team->rank == 0 ? schedule_scratch(schedule, bytes) : NULL;
    reduce_across(schedule, team, call->send, BYTES(all, bytes));
    schedule->team = team->local;
    plan_scatter_packed(schedule, all, call->send_blocks, call->receive);
    schedule->team = team;
}

void plan_between_groups(struct schedule *schedule, const struct collective *call) {
    struct team *team = schedule->team;
    const struct buffer *nothing = BYTES(NULL, 0);
    if (call->root == MPI_PROC_NULL) return;
    switch (call->kind) {
    case KIND_BARRIER: /* an allreduce of nothing */
        schedule->reducer = (struct reducer){NULL, 1};
        reduce_across(schedule, team, nothing, nothing);
        bcast_within(schedule, team, nothing);
        break;
    case KIND_ALLREDUCE:
        reduce_across(schedule, team, call->send, call->receive);
        bcast_within(schedule, team, call->receive);
        break;
    case KIND_BCAST: inter_bcast(schedule, team, call); break;
    case KIND_REDUCE: inter_reduce(schedule, team, call); break;
    case KIND_REDUCE_SCATTER: inter_reduce_scatter(schedule, team, call); break;
    case KIND_GATHER:
    case KIND_GATHERV: plan_gather_linear(schedule, call); break;
    case KIND_SCATTER:
    case KIND_SCATTERV: plan_scatter_linear(schedule, call); break;
    default: plan_exchange_linear(schedule, call);
    }
}

/* Persistent collectives on shared memory.
 *
 * Each needs an area of its own, which takes a vote. But an _init call must not wait for other ranks, and its
 * arguments do not outlive it. So it plans the collective twice, with and without a shared buffer, and starts
 * a nonblocking vote. The first start waits for that, and from then on all ranks run the same one of the two.
 */
#include "coll/collective.h"
#include "coll/shm/buffer.h"
#include "object/error.h"

struct area_vote {
    struct task task;
    struct stored_schedule *stored; /* NULL once the program has freed the request */
    struct request *request;
    struct area_offer offer;
    struct vote mine, count;
    int64_t shared_steps; /* they come first */
};

static bool conclude(struct task *task) {
    struct area_vote *vote = CONTAINER_OF(task, struct area_vote, task);
    struct stored_schedule *stored = vote->stored;
    bool has_failed = vote->request->error || vote->count.failure;
    struct area_claim claim = coll_claim_area(vote->offer, has_failed ? NULL : &vote->count);
    struct shared_buffer *shared = stored ? stored->schedule.shared : NULL;
    bool shares = shared && claim.first_round;
    if (shares)
        shared_buffer_bind(shared, claim);
    else
        area_release(claim);
    if (stored) {
        stored->vote = NULL;
        stored->first = shares ? 0 : vote->shared_steps;
        stored->end = shares ? vote->shared_steps : stored->count;
        if (!shares) stored->rounds = 0;
        if (request_is_pending(stored->request)) schedule_restart(stored);
    }
    request_release(vote->request);
    free(vote);
    return true;
}

void persistent_forget_vote(struct area_vote *vote) { vote->stored = NULL; }

/* A rank that has failed to plan still votes, since the others' collectives would be out of step otherwise.
 */
void persistent_plan_twice(struct stored_schedule *stored, const struct collective *call, planner *plan) {
    struct schedule *schedule = &stored->schedule;
    struct team *team = schedule->team;
    struct area_vote *vote = coll_allocate_vital(sizeof *vote, "a persistent collective");
    int error = coll_create_buffer(team, &schedule->shared);
    if (schedule->shared) {
        schedule->may_share = true;
        plan(schedule, call);
        stored->rounds = schedule->shared->next_round - 1;
    }
    *vote = (struct area_vote){.task = {.run = conclude, .suits_any_thread = true},
                               .stored = stored,
                               .mine = vote_cast(error),
                               .shared_steps = stored->count};
    schedule->may_share = false;
    schedule->avoids_shared = true;
    plan(schedule, call);

    stored->vote = vote;
    vote->offer = coll_offer_areas(&vote->mine, team->coll->persistent_calls, true);
    error = coll_count_votes(team, &vote->mine, &vote->count, COLL_LATER(&vote->request));
    if (error) error_abort(error);
    task_await(&vote->task, vote->request);
    if (!vote->task.awaited) conclude(&vote->task);
}

/* Running schedules, and the steps that pass messages. */
#include "coll/sched/schedule.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/reserve.h"
#include "coll/hier/levels.h"
#include "coll/shm/buffer.h"
#include "core/summons.h"
#include "p2p/failure.h"
#include "p2p/p2p.h"

/* ---- Errors and memory ---- */

void schedule_fail(struct schedule *schedule, int error) {
    if (schedule->error) return;
    schedule->error = error;
    schedule->error_detail = strdup(error_detail(error));
}

void schedule_fail_size(struct schedule *schedule, int rank, int64_t given, int64_t expected) {
    char amount[32] = "more";
    if (given >= 0) snprintf(amount, sizeof amount, "%" PRId64, given);
    int error_class = given < 0 || given > expected ? MPI_ERR_TRUNCATE : MPI_ERR_NOT_SAME;
    schedule_fail(schedule, fail(error_class,
                                 "this rank expects %" PRId64
                                 " bytes from rank %d of %s, which gave %s%s; the counts and "
                                 "datatypes of all ranks must describe the same data",
                                 expected, rank, team_label(schedule->team), amount,
                                 given == 0 ? " (or met a mismatch itself)" : ""));
}

static void abandon(struct schedule *schedule, int error) {
    schedule_fail(schedule, error);
    schedule->abandoned = true;
    schedule->live = false;
}

/* Gives up the error, with its explanation noted again. */
static int take_error(struct schedule *schedule) {
    int error = schedule->error;
    if (!error) return MPI_SUCCESS;
    fail(error, "%s", schedule->error_detail ? schedule->error_detail : "");
    free(schedule->error_detail);
    schedule->error = MPI_SUCCESS;
    return error;
}

struct scratch {
    struct scratch *next;
    _Alignas(max_align_t) char memory[];
};

char *schedule_scratch(struct schedule *schedule, int64_t bytes) {
    static char nowhere;
    if (bytes < schedule->room_left) {
        schedule->room_left -= (int)round_up(bytes, _Alignof(max_align_t));
        return schedule->room + schedule->room_left;
    }
    struct scratch *scratch = reserve_malloc(sizeof *scratch + (size_t)bytes);
    if (!scratch) {
        abandon(schedule, fail_no_memory("a collective's working space"));
        return &nowhere;
    }
    scratch->next = schedule->scratch;
    schedule->scratch = scratch;
    return scratch->memory;
}

void scratch_free(struct scratch *scratch) {
    for (struct scratch *next; scratch; scratch = next) {
        next = scratch->next;
        free(scratch);
    }
}

/* Messages that are left unfinished may still use the scratch memory. They keep the team alive, so it takes
 * the memory over. */
static void leave_messages(struct schedule *schedule, struct team *team) {
    if (schedule->pending_count == 0) return;
    while (schedule->pending_count > 0) {
        struct request *request = schedule->pending[--schedule->pending_count].request;
        request->waiter = NULL;
        if (request_is_pending(request) && request->class->cancel) request->class->cancel(request);
        object_release(request);
    }
    struct scratch **end = &team->coll->orphans;
    while (*end) end = &(*end)->next;
    *end = schedule->scratch;
    schedule->scratch = NULL;
}

int schedule_clean_up(struct schedule *schedule) {
    leave_messages(schedule, schedule->team);
    scratch_free(schedule->scratch);
    return take_error(schedule);
}

/* ---- Messages ---- */

static bool make_room_for_message(struct schedule *schedule) {
    if (schedule->pending_count < schedule->pending_room) return true;
    int room = schedule->pending_room ? 2 * schedule->pending_room : 8;
    void *larger = schedule_scratch(schedule, room * (int64_t)sizeof(struct pending));
    if (schedule->abandoned) return false;
    if (schedule->pending_count)
        memcpy(larger, schedule->pending, (size_t)schedule->pending_count * sizeof(struct pending));
    schedule->pending = larger;
    schedule->pending_room = room;
    return true;
}

/* Returns false if the step is to be tried again. A short message needs no request once it can leave or has
 * arrived, so without memory it only waits for that. */
static bool keep_message(struct schedule *schedule, const struct step *step, int error,
                         struct pending pending) {
    enum { SHORT_BYTES = 128 };
    if (likely(!error))
        schedule->pending[schedule->pending_count++] = pending;
    else if (error == MPI_ERR_NO_MEM && (reserve_release() || buffer_bytes(&step->data) <= SHORT_BYTES))
        return false;
    else
        schedule_fail(schedule, error);
    return true;
}

bool step_send(struct schedule *schedule, const struct step *step) {
    struct buffer data = step->data;
    /* What this rank would pass on may be wrong. An empty message makes its receiver fail too. */
    if (unlikely(schedule->error) && !schedule->lenient) data.count = 0;
    coll_counters[step->team->vci->index].messages++;
    if (send_at_once(&data, step->rank, schedule->tag, step->team) || !make_room_for_message(schedule))
        return true;
    struct request *request = NULL;
    int error = send_start(&data, step->rank, schedule->tag, step->team, SEND_STANDARD, &request);
    return keep_message(schedule, step, error, (struct pending){request, -1, step->rank});
}

bool step_receive(struct schedule *schedule, const struct step *step) {
    const struct buffer *data = &step->data;
    if (!step->sink && recv_at_once(data, step->rank, schedule->tag, step->team)) return true;
    if (!make_room_for_message(schedule)) return true;
    struct request *request = NULL;
    int error = step->sink ? recv_start_into(reduce_arriving, step->sink, data, step->rank, schedule->tag,
                                             step->team, &request)
                           : recv_start(data, step->rank, schedule->tag, step->team, &request);
    return keep_message(schedule, step, error, (struct pending){request, buffer_bytes(data), step->rank});
}

static void end_message(struct schedule *schedule, const struct pending *pending) {
    int64_t bytes = pending->request->bytes;
    int error = request_wait(pending->request, NULL);
    if (error == MPI_ERR_TRUNCATE)
        schedule_fail_size(schedule, pending->rank, -1, pending->expected);
    else if (error_is_fault(error))
        abandon(schedule, error); /* the other messages are failing too, and step_wait sees them out */
    else if (error)
        schedule_fail(schedule, error);
    else if (bytes < pending->expected && !schedule->lenient)
        schedule_fail_size(schedule, pending->rank, bytes, pending->expected);
}

bool step_wait(struct schedule *schedule, const struct step *step) {
    schedule->awaited = -1;
    for (; schedule->pending_count > 0; schedule->pending_count--) {
        const struct pending *last = &schedule->pending[schedule->pending_count - 1];
        if (request_is_pending(last->request)) return false;
        end_message(schedule, last);
    }
    return true;
}

bool step_copy(struct schedule *schedule, const struct step *step) {
    int64_t given = buffer_bytes(&step->from), room = buffer_bytes(&step->data);
    if (given > room || (given < room && !schedule->lenient))
        schedule_fail_size(schedule, step->rank, given, room);
    else if (given > 0)
        buffer_copy(&step->data, &step->from, given);
    return true;
}

inline void plan_message(struct schedule *schedule, step_action *run, const struct buffer *data, int rank,
                         struct reducing_sink *sink) {
    const struct level *level = schedule->level;
    schedule_add(schedule, run,
                 &(struct step){.data = *data,
                                .rank = level_rank(level, rank),
                                .team = level ? level->whole : schedule->team,
                                .sink = sink});
}

void plan_send(struct schedule *schedule, const struct buffer *data, int rank) {
    if (rank != MPI_PROC_NULL) plan_message(schedule, step_send, data, rank, NULL);
}

void plan_receive(struct schedule *schedule, const struct buffer *data, int rank) {
    if (rank != MPI_PROC_NULL) plan_message(schedule, step_receive, data, rank, NULL);
}

void plan_wait(struct schedule *schedule) { schedule_add(schedule, step_wait, &(struct step){0}); }

void plan_exchange(struct schedule *schedule, const struct buffer *out, int to, const struct buffer *in,
                   int from) {
    plan_send(schedule, out, to);
    plan_receive(schedule, in, from);
    plan_wait(schedule);
}

void plan_copy(struct schedule *schedule, const struct buffer *to, const struct buffer *from) {
    if (from->base == MPI_IN_PLACE ||
        (from->base == to->base && from->type == to->type && from->count == to->count))
        return;
    schedule_add(schedule, step_copy,
                 &(struct step){
                     .data = *to, .from = *from, .rank = level_rank(schedule->level, schedule->team->rank)});
}

static bool step_hold(struct schedule *schedule, const struct step *step) { return true; }

void plan_hold(struct schedule *schedule, const struct buffer *data) {
    if (!data->type->object.predefined) schedule_add(schedule, step_hold, &(struct step){.data = *data});
}

/* ---- Steps that have to wait ---- */

static void describe_schedule(const void *subject, char *text, size_t room) {
    const struct schedule *schedule = subject;
    char root[32] = "", awaited[48] = "an earlier collective";
    bool awaits_slot = schedule->awaited >= 0 || !schedule->pending_count;
    int rank = awaits_slot ? schedule->awaited : schedule->pending[schedule->pending_count - 1].rank;
    if (schedule->root >= 0 && !schedule->level) snprintf(root, sizeof root, "root=%d, ", schedule->root);
    if (rank >= 0 && hooks.awaited)
        hooks.awaited(schedule->level ? schedule->level->whole : schedule->team, rank);
    if (rank >= 0) snprintf(awaited, sizeof awaited, "rank %d", rank);
    snprintf(text, room, "%s%s, waiting for %s", root, team_label(schedule->team), awaited);
}

/* After a failure a rank is out of step, and must not touch the shared buffer again. Messages that are under
 * way must end first, as they do by themselves. */
static COLD bool is_shut_out(struct schedule *schedule) {
    int error = schedule->pending_count ? MPI_SUCCESS : hooks.fault->error_for_collectives(schedule->team);
    if (error) abandon(schedule, error);
    return error;
}

/* For a step that has just found that it must wait. */
static COLD bool waits_in_vain(struct schedule *schedule, const struct step *step) {
    if (step->run == step_wait || step->run == step_await_turn || schedule->awaited < 0) return false;
    const struct team *team = schedule->level ? schedule->level->whole : schedule->team;
    int error = hooks.fault->error_for(team, schedule->awaited, schedule->tag);
    if (error) abandon(schedule, error);
    return error;
}

static void wait_for_step(struct schedule *schedule, const struct step *step) {
    enum { LOOKS_PER_POLL = 8 };
    struct wait wait = WAIT(describe_schedule, schedule);
    do {
        /* A word in a shared buffer needs no poll, and often comes sooner than one would end. */
        if (step->run != step_wait && (wait.steps + 1) % LOOKS_PER_POLL != 0 &&
            wait_spin(&wait, schedule->team->vci->lock))
            continue;
        if (unlikely(hooks.fault) && waits_in_vain(schedule, step)) {
            /* A pipeline has messages under way, which are failing too but still use the program's memory. */
            const struct step ending = {.run = step_wait};
            if (!step_wait(schedule, &ending)) wait_for_step(schedule, &ending);
            return;
        }
        int error = progress_wait(schedule->team->vci, &wait);
        if (unlikely(error)) {
            abandon(schedule, error);
            return;
        }
        if (unlikely(hooks.fault) && is_shut_out(schedule)) return;
    } while (!step->run(schedule, step));
}

static void store_step(struct stored_schedule *stored, const struct step *step) {
    struct step *steps;
    while (!(steps = array_extend(stored->steps, (size_t)stored->count, sizeof *steps)) && reserve_release())
        continue;
    if (!steps) {
        abandon(&stored->schedule, fail_no_memory("a collective's schedule"));
        return;
    }
    stored->steps = steps;
    stored->steps[stored->count++] = *step;
    stored->schedule.live = false;
    object_retain(step->data.type);
    if (step->run == step_copy) object_retain(step->from.type);
}

void schedule_defer(struct schedule *schedule, const struct step *step) {
    if (unlikely(schedule->abandoned)) return;
    if (schedule->mode == COLL_BLOCKING)
        wait_for_step(schedule, step);
    else
        store_step(schedule_stored(schedule), step);
}

/* ---- Stored schedules ---- */

static void complete(struct stored_schedule *stored) {
    if (stored->turn.next) shared_buffer_pass_turn(stored);
    leave_messages(&stored->schedule, stored->schedule.team);
    struct vci *vci = stored->request->vci;
    bool was_counted = stored->is_counted;
    stored->is_counted = false;
    request_complete(stored->request, take_error(&stored->schedule));
    vci->schedules -= was_counted;
    if (was_counted) summons_show_work(vci);
}

/* Arranges for the task to run when its messages have ended. Returns false if they all have. */
static bool await_messages(struct stored_schedule *stored) {
    for (int i = 0; i < stored->schedule.pending_count; i++)
        task_await(&stored->task, stored->schedule.pending[i].request);
    return stored->task.awaited > 0;
}

/* Arranges for the task to run when the next step may be able to. */
static void await_step(struct stored_schedule *stored) {
    step_action *next = stored->steps[stored->next].run;
    if ((stored->awaits_turn = next == step_await_turn && !shared_buffer_is_turn_of(stored)))
        return; /* shared_buffer_pass_turn will do it */
    if (next != step_wait || !await_messages(stored)) task_schedule(stored->request->vci, &stored->task);
}

static bool run_steps(struct task *task) {
    struct stored_schedule *stored = CONTAINER_OF(task, struct stored_schedule, task);
    int64_t first = stored->next;
    if (unlikely(hooks.fault)) is_shut_out(&stored->schedule);
    for (; stored->next < stored->end && !stored->schedule.abandoned; stored->next++) {
        const struct step *step = &stored->steps[stored->next];
        if (step->run(&stored->schedule, step)) continue;
        if (unlikely(hooks.fault) && waits_in_vain(&stored->schedule, step)) {
            /* As in wait_for_step, messages under way still use the program's memory. */
            if (await_messages(stored)) return true;
            break;
        }
        await_step(stored);
        return stored->next > first;
    }
    complete(stored);
    return true;
}

/* A thread that sleeps in a wait must take on the rest, should this one leave MPI. */
static void end_start(const struct request *request) {
    if (!request_is_pending(request)) {
        progress_in_passing(request->vci);
        return;
    }
    ((struct stored_schedule *)request->state)->is_counted = true;
    request->vci->schedules++;
    summons_show_work(request->vci);
    vci_notify(request->vci);
}

void schedule_restart(struct stored_schedule *stored) {
    struct schedule *schedule = &stored->schedule;
    if (stored->rounds) {
        schedule->round_base = schedule->shared->next_round - 1;
        schedule->shared->next_round += stored->rounds;
    }
    stored->next = stored->first;
    /* The progress thread gets here when it ends the vote that a first start has been waiting for. */
    if (unlikely(!stored->task.suits_any_thread) && locks_is_own_thread())
        task_schedule(stored->request->vci, &stored->task);
    else
        run_steps(&stored->task);
}

static int restart(struct request *request) {
    struct stored_schedule *stored = request->state;
    if (stored->schedule.abandoned && !(hooks.fault && is_shut_out(&stored->schedule)))
        return fail(MPI_ERR_REQUEST, "this collective ran out of memory earlier, and can only be freed");
    if (!stored->vote) schedule_restart(stored);
    end_start(request);
    return MPI_SUCCESS;
}

static void describe_request(const void *subject, char *text, size_t room) {
    const struct stored_schedule *stored = ((const struct request *)subject)->state;
    int length = snprintf(text, room, "%s, ", stored->name);
    if ((size_t)length < room) describe_schedule(&stored->schedule, text + length, room - (size_t)length);
}

static void destroy_request(struct request *request) {
    struct stored_schedule *stored = request->state;
    for (const struct step *step = stored->steps; stored->count-- > 0; step++) {
        object_release(step->data.type);
        if (step->run == step_copy) object_release(step->from.type);
    }
    if (stored->vote) persistent_forget_vote(stored->vote);
    if (stored->schedule.mode == COLL_PERSISTENT && stored->schedule.shared)
        shared_buffer_destroy(stored->schedule.shared);
    object_release(stored->schedule.op);
    object_release(stored->schedule.type);
    scratch_free(stored->schedule.scratch);
    free(stored->steps);
    free(stored);
}

int schedule_store(const struct schedule *schedule, struct stored_schedule **result) {
    static const struct request_class classes[] = {
        [COLL_NONBLOCKING] = {.describe = describe_request, .destroy = destroy_request},
        [COLL_PERSISTENT] = {.describe = describe_request, .destroy = destroy_request, .start = restart},
    };
    struct stored_schedule *stored = reserve_malloc(sizeof *stored);
    if (!stored) return fail_no_memory("a collective's schedule");
    stored->schedule = *schedule;
    stored->name = schedule->team->vci->lock->call.name;
    stored->steps = NULL;
    stored->count = stored->next = stored->first = stored->end = 0;
    stored->task =
        (struct task){.run = run_steps, .suits_any_thread = !schedule->op || schedule->reducer.kernel};
    stored->turn.next = NULL;
    stored->awaits_turn = stored->is_counted = false;
    stored->rounds = 0;
    stored->vote = NULL;
    int error;
    do error = request_create(&classes[schedule->mode], schedule->team->owner, stored, &stored->request);
    while (error && reserve_release());
    if (error) {
        free(stored);
        return error;
    }
    object_retain(schedule->op);
    object_retain(schedule->type);
    if (unlikely(hooks.fault) && schedule->mode == COLL_NONBLOCKING) is_shut_out(&stored->schedule);
    *result = stored;
    return MPI_SUCCESS;
}

int schedule_launch(struct stored_schedule *stored, struct request **request) {
    bool persistent = stored->schedule.mode == COLL_PERSISTENT;
    if (persistent && stored->schedule.abandoned) {
        int error = take_error(&stored->schedule);
        object_release(stored->request);
        return error;
    }
    *request = stored->request;
    if (!stored->schedule.avoids_shared) stored->end = stored->count;
    if (persistent) return MPI_SUCCESS;
    if (stored->count == 0 || stored->schedule.abandoned)
        complete(stored);
    else
        await_step(stored);
    end_start(*request);
    return MPI_SUCCESS;
}

/* Choosing between two-phase and independent I/O for a collective access, and running its chain of steps. */
#include "io/two_phase/collective.h"

#include <stdio.h>

#include "base/reserve.h"
#include "io/outcome.h"

enum {
    /* Beyond these sizes, a system call for each piece costs less than a second copy. */
    LARGEST_WRITTEN_PIECE = 256 * KIB,
    LARGEST_READ_STEP = 4 * KIB,
    /* A few system calls cost less than the further meetings. */
    FEWEST_PIECES_EACH = 4,
};

/* ---- Choosing the method ---- */

/* Also sets `first`, `end`, `bytes` and `pieces`. */
static bool is_worth_aggregating(struct file_collective *collective) {
    double spans = 0, bytes = 0, pieces = 0;
    int ranks = 0;
    collective->first = lowest_reported(collective);
    for (int rank = 0; rank < team_of(collective)->size; rank++) {
        const struct report *report = &collective->all[rank];
        if (report->pieces < 0) return false;
        if (report->pieces == 0) continue;
        collective->end = max64(collective->end, report->end);
        spans += (double)(report->end - report->first);
        bytes += (double)report->bytes;
        pieces += (double)report->pieces;
        ranks++;
    }
    collective->bytes = bytes;
    collective->pieces = pieces;
    double span = (double)(collective->end - collective->first);
    if (ranks < 2 || spans <= span || pieces < FEWEST_PIECES_EACH * ranks) return false;
    return is_writing(collective) ? bytes <= pieces * LARGEST_WRITTEN_PIECE
                                  : span <= pieces * LARGEST_READ_STEP;
}

int two_phase_go_alone(struct file_collective *collective) {
    TRY(file_access_independently(&collective->access));
    return finish_stream(collective);
}

static int choose_method(struct file_collective *collective) {
    if (is_worth_aggregating(collective)) return two_phase_begin_rounds(collective);
    collective->then = two_phase_go_alone;
    return MPI_SUCCESS;
}

static int introduce(struct file_collective *collective) {
    const struct file_access *access = &collective->access;
    const struct file_hints *hints = &access->file->hints;
    struct report *mine = &collective->mine;
    collective->then = choose_method;
    *mine = (struct report){.first = access_next_offset(access),
                            .bytes = access->bytes,
                            .pieces = view_run_count(&access->view, access->bytes),
                            .aggregators = hints->aggregators,
                            .stripe = (int32_t)hints->stripe};
    if (access->bytes > 0) mine->end = view_offset(&access->view, access->position + access->bytes - 1) + 1;
    bool reads_alone = access->file->shared.uses_server && !is_writing(collective);
    if (!hints->aggregate || reads_alone || access->atomic ||
        !view_ascends(&access->view, access->position, access->bytes))
        mine->pieces = -1;
    return MPI_SUCCESS;
}

/* ---- The chain of steps ---- */

static void note_error(struct file_collective *collective, int error) {
    if (!error || collective->error) return;
    collective->error = error;
    text_copy(collective->detail, sizeof collective->detail, error_detail(error));
}

static void finish(struct file_collective *collective) {
    struct file *file = file_of(collective);
    struct request *request = collective->request;
    int error = collective->error;
    if (error) request->bytes = 0;
    /* Marks may be left on the collective buffer, or some ranks may lack it. All have met, so none is using
     * it. */
    if (error) collective_buffer_drop(&file->buffer);
    two_phase_free(&collective->exchange);
    list_remove(&collective->link);
    if (!list_is_empty(&file->collectives))
        task_schedule(MAIN_VCI, &CONTAINER_OF(file->collectives.next, struct file_collective, link)->task);
    file_access_close(&collective->access);
    if (error) fail(error, "%s", collective->detail);
    free(collective);
    reserve_restore();
    request_complete(request, error);
}

/* Returns false if the access is over. */
static bool end_meeting(struct file_collective *collective) {
    int error = coll_vital(request_wait(collective->meeting, NULL));
    collective->meeting = NULL;
    int64_t fault = 0;
    for (int rank = 0; !error && rank < team_of(collective)->size; rank++)
        fault = max64(fault, collective->all[rank].fault);
    if (fault && !collective->error) error = fail_by_fault(file_of(collective), fault);
    note_error(collective, error);
    return !collective->error && collective->then;
}

static int start_meeting(struct file_collective *collective) {
    collective->mine.fault = file_fault_of(file_of(collective), collective->error);
    return coll_allgather(BYTES(&collective->mine, sizeof collective->mine),
                          BLOCKS(collective->all, sizeof collective->mine, type_byte), team_of(collective),
                          COLL_LATER(&collective->meeting));
}

static bool run(struct task *task) {
    struct file_collective *collective = CONTAINER_OF(task, struct file_collective, task);
    while (!collective->meeting || end_meeting(collective)) {
        collective_step *step = collective->then;
        if (step == two_phase_go_alone && !file_access_try_lock(&collective->access)) {
            task_schedule(MAIN_VCI, task);
            return false;
        }
        collective->then = NULL;
        if (!collective->error) note_error(collective, step(collective));
        if (collective->then == two_phase_go_alone && !collective->error) continue;
        int error = collective->meeting ? MPI_SUCCESS : coll_vital(start_meeting(collective));
        note_error(collective, error);
        if (error) break;
        task_await(task, collective->meeting);
        if (task->awaited > 0) return true;
    }
    finish(collective);
    return true;
}

static void describe(const void *subject, char *text, size_t room) {
    const struct request *request = subject;
    snprintf(text, room, "a collective access to \"%s\"", ((const struct file *)request->owner)->name);
}

void two_phase_start(struct file_access *access, int error, struct request **request) {
    static const struct request_class collective_class = {.describe = describe};
    struct file *file = access->file;
    struct file_collective *collective = coll_allocate_vital(
        sizeof *collective + file_team(file)->size * sizeof(struct report), "a collective access to a file");
    while (coll_retries(request_create(&collective_class, &file->object, NULL, request))) continue;
    collective->task.run = run;
    collective->task.suits_any_thread = access->view.representation->form != AS_REGISTERED;
    collective->access = *access;
    collective->request = *request;
    collective->then = introduce;
    note_error(collective, error);
    bool is_next = list_is_empty(&file->collectives);
    list_append(&file->collectives, &collective->link);
    if (is_next) run(&collective->task);
}

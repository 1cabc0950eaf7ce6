/* Collective accesses.
 *
 * The ranks first tell each other what they will touch. If that is large pieces, or separate parts of the
 * file, each goes on by itself. Otherwise they move through the file in rounds. For a write, all put their
 * pieces on a sheet of the stage, and then each aggregator writes one stripe of it; a read is the reverse.
 * Ranks on several nodes send their pieces to the aggregators instead, and each reads by itself.
 *
 * The work is a chain of steps with a meeting after each, at which all ranks exchange reports. So they all
 * take the same decisions, and all stop at the first meeting after any has failed. The chain runs as a task,
 * and so serves the blocking, nonblocking and split forms. */
#include <stdio.h>

#include "io/outcome.h"
#include "io/relay.h"

enum {
    /* Beyond these sizes, a system call for each piece costs less than a second copy. */
    LARGEST_WRITTEN_PIECE = 256 * KIB,
    LARGEST_READ_STEP = 4 * KIB,
    /* A few system calls cost less than the further meetings. */
    FEWEST_PIECES_EACH = 4,
};

struct report {
    int64_t fault;
    int64_t first; /* the rank's lowest untouched offset; in a read's round, where the file ends */

    /* Only at the first meeting. */
    int64_t end, bytes;
    int64_t pieces; /* -1 if the rank cannot use the stage */
    int32_t aggregators, stripe;
};

struct collective;

/* A step sets `then`, unless it is the last. One that sets `meeting` takes that in place of the usual one. */
typedef int collective_step(struct collective *collective);

struct collective {
    struct task task;
    struct list link; /* in the file's list */
    struct access access;
    struct request *request, *meeting;
    collective_step *then; /* the step that follows the meeting; NULL after the last one */
    int error;             /* this rank's first */
    char detail[MPI_MAX_ERROR_STRING];

    int aggregators;
    int64_t stripe;
    int64_t first, end;   /* of all ranks' offsets */
    int64_t round, start; /* the present round, and the offset at which its sheet starts */
    struct relay relay;
    struct report mine, all[];
};

static struct file *file_of(const struct collective *collective) { return collective->access.file; }
static struct team *team_of(const struct collective *collective) { return file_team(file_of(collective)); }
static bool is_writing(const struct collective *collective) {
    return collective->access.stream.direction == FILE_WRITE;
}

static int64_t lowest_reported(const struct collective *collective) {
    int64_t lowest = NOWHERE;
    for (int rank = 0; rank < team_of(collective)->size; rank++)
        lowest = min64(lowest, collective->all[rank].first);
    return lowest;
}

/* ---- Rounds ---- */

static int64_t round_bytes(const struct collective *collective) {
    return collective->aggregators * collective->stripe;
}

static int64_t round_end(const struct collective *collective) {
    return collective->start + min64(round_bytes(collective), collective->end - collective->start);
}

static struct sheet sheet_of(const struct collective *collective) {
    return stage_sheet(&file_of(collective)->stage, collective->round);
}

/* This rank's part of a sheet; empty unless it is an aggregator. Those are spread evenly over the ranks. */
static struct run own_stripe(const struct collective *collective) {
    const struct team *team = team_of(collective);
    int spacing = team->size / collective->aggregators, number = team->rank / spacing;
    if (team->rank % spacing != 0 || number >= collective->aggregators) return (struct run){0, 0};
    return (struct run){number * collective->stripe, collective->stripe};
}

/* Moves this rank's pieces that lie before `end` to or from the sheet. */
static int exchange_pieces(struct collective *collective, int64_t end) {
    struct access *access = &collective->access;
    struct sheet sheet = sheet_of(collective);
    struct batch batch;
    while (access_next_offset(access) < end) {
        TRY(access_next(access, &batch));
        access->stream.passed +=
            is_writing(collective)
                ? sheet_put(sheet, collective->start, end, batch.runs, batch.count, batch.memory)
                : sheet_take(sheet, collective->start, end, batch.runs, batch.count, batch.memory);
    }
    return MPI_SUCCESS;
}

/* Writes part of a sheet that holds the file from `start` on. */
static int write_stripe(struct collective *collective, struct sheet sheet, struct run stripe, int64_t start) {
    struct file *file = file_of(collective);
    struct run run = {stripe.offset, 0};
    int64_t end = stripe.offset + stripe.bytes, moved = 0;
    int fd = file->fd, number = 0;
    struct call paused = call_pause();
    while (!number && (run = sheet_next_marked(sheet, run.offset + run.bytes, end)).bytes > 0)
        number = descriptor_move(fd, FILE_WRITE, sheet.bytes + run.offset,
                                 (struct run){start + run.offset, run.bytes}, &moved);
    sheet_clear(sheet, stripe.offset, end);
    call_resume(paused);
    file->dirty |= moved > 0;
    return number ? fail_transfer(file, FILE_WRITE, number) : MPI_SUCCESS;
}

static collective_step write_round, read_round;

/* Rounds skip what no rank writes. */
static int put_pieces(struct collective *collective, int64_t first) {
    collective->start = first - first % collective->stripe;
    collective->then = write_round;
    TRY(exchange_pieces(collective, round_end(collective)));
    collective->mine.first = access_next_offset(&collective->access);
    return MPI_SUCCESS;
}

/* Writes the sheet that is ready, and fills the other. Most file systems let only one process write to a file
 * at a time, so the ranks differ in which they do first. */
static int write_round(struct collective *collective) {
    struct sheet ready = sheet_of(collective);
    struct run stripe = own_stripe(collective);
    int64_t start = collective->start, first = lowest_reported(collective);
    if (first == NOWHERE) return write_stripe(collective, ready, stripe, start);
    bool writes_first = stripe.offset / collective->stripe % 2 == 0;
    collective->round++;
    if (writes_first) TRY(write_stripe(collective, ready, stripe, start));
    TRY(put_pieces(collective, first));
    return writes_first ? MPI_SUCCESS : write_stripe(collective, ready, stripe, start);
}

static int read_stripe(struct collective *collective) {
    struct run stripe = own_stripe(collective);
    int64_t from = max64(stripe.offset, collective->first - collective->start), moved = 0,
            to = min64(stripe.offset + stripe.bytes, collective->end - collective->start);
    collective->then = read_round;
    collective->mine.first = NOWHERE;
    if (from >= to) return MPI_SUCCESS;
    struct run run = {collective->start + from, to - from};
    char *memory = sheet_of(collective).bytes + from;
    int fd = file_of(collective)->fd;
    struct call paused = call_pause();
    int number = descriptor_move(fd, FILE_READ, memory, run, &moved);
    call_resume(paused);
    if (moved < run.bytes) collective->mine.first = run.offset + moved;
    return number ? fail_transfer(file_of(collective), FILE_READ, number) : MPI_SUCCESS;
}

static int finish_stream(struct collective *collective) {
    return stream_finish(&collective->access.stream, &collective->request->bytes);
}

static int read_round(struct collective *collective) {
    collective->end = min64(collective->end, lowest_reported(collective));
    TRY(exchange_pieces(collective, round_end(collective)));
    collective->round++;
    collective->start = round_end(collective);
    return collective->start < collective->end ? read_stripe(collective) : finish_stream(collective);
}

/* ---- Rounds between nodes ---- */

static collective_step tell_sizes, make_room, trade, write_relayed;

static int pack_parcels(struct collective *collective, int64_t first) {
    collective->start = first - first % collective->stripe;
    collective->then = tell_sizes;
    TRY(relay_pack(&collective->relay, &collective->access,
                   (struct run){collective->start, round_end(collective) - collective->start},
                   collective->stripe, team_of(collective)->size / collective->aggregators));
    collective->mine.first = access_next_offset(&collective->access);
    return MPI_SUCCESS;
}

static int tell_sizes(struct collective *collective) {
    collective->then = make_room;
    return relay_tell_sizes(&collective->relay, team_of(collective), &collective->meeting);
}

/* An aggregator's stage is its own. */
static int make_room(struct collective *collective) {
    struct stage *stage = &file_of(collective)->stage;
    collective->then = trade;
    if (stage->room < own_stripe(collective).bytes) {
        stage_drop(stage);
        TRY(stage_create(stage, collective->stripe));
        TRY(stage_attach(stage, &stage->address, collective->stripe));
    }
    return relay_make_room(&collective->relay, team_of(collective));
}

static int trade(struct collective *collective) {
    collective->then = write_relayed;
    return relay_trade(&collective->relay, team_of(collective), &collective->meeting);
}

static int write_relayed(struct collective *collective) {
    struct run stripe = own_stripe(collective);
    int64_t first = lowest_reported(collective);
    if (stripe.bytes > 0 && stripe.offset < collective->end - collective->start) {
        int64_t start = collective->start + stripe.offset;
        TRY(relay_unpack(&collective->relay, team_of(collective), sheet_of(collective),
                         (struct run){start, min64(stripe.bytes, collective->end - start)}));
        TRY(write_stripe(collective, sheet_of(collective), (struct run){0, stripe.bytes}, start));
    }
    return first == NOWHERE ? MPI_SUCCESS : pack_parcels(collective, first);
}

/* ---- Choosing the way ---- */

static int begin_rounds(struct collective *collective) {
    if (is_writing(collective)) {
        collective->request->bytes = buffer_bytes(&collective->access.stream.data);
        return (file_of(collective)->shared.is_kept ? pack_parcels : put_pieces)(collective,
                                                                                 collective->first);
    }
    collective->start = collective->first - collective->first % collective->stripe;
    return read_stripe(collective);
}

static int attach_stage(struct collective *collective) {
    struct file *file = file_of(collective);
    collective->then = begin_rounds;
    return stage_attach(&file->stage, &file->shared.words->stage, round_bytes(collective));
}

/* Every rank has come to this access, so none still uses the old stage. */
static int replace_stage(struct collective *collective) {
    struct file *file = file_of(collective);
    bool creator = team_of(collective)->rank == 0;
    collective->then = attach_stage;
    stage_drop(&file->stage);
    if (!creator) return MPI_SUCCESS;
    TRY(stage_create(&file->stage, round_bytes(collective)));
    file->shared.words->stage = file->stage.address;
    return MPI_SUCCESS;
}

/* Sets `first` and `end`. The sums are floating point, since they could overflow and need not be exact. */
static bool is_worth_aggregating(struct collective *collective) {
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
    double span = (double)(collective->end - collective->first);
    if (ranks < 2 || spans <= span || pieces < FEWEST_PIECES_EACH * ranks) return false;
    return is_writing(collective) ? bytes <= pieces * LARGEST_WRITTEN_PIECE
                                  : span <= pieces * LARGEST_READ_STEP;
}

static int go_alone(struct collective *collective) {
    TRY(access_directly(&collective->access));
    return finish_stream(collective);
}

static int choose_way(struct collective *collective) {
    if (!is_worth_aggregating(collective)) {
        collective->then = go_alone;
        return MPI_SUCCESS;
    }
    /* The first rank's hints decide. A small access needs only a small stage. */
    collective->aggregators = collective->all[0].aggregators;
    collective->stripe = collective->all[0].stripe;
    while (collective->stripe % (2 * 4 * KIB) == 0 &&
           collective->stripe / 2 >= collective->end - collective->first)
        collective->stripe /= 2;
    const struct file *file = file_of(collective);
    bool is_ready = file->shared.is_kept || file->stage.room >= round_bytes(collective);
    return is_ready ? begin_rounds(collective) : replace_stage(collective);
}

static int introduce(struct collective *collective) {
    const struct access *access = &collective->access;
    const struct file_hints *hints = &access->file->hints;
    struct report *mine = &collective->mine;
    collective->then = choose_way;
    *mine = (struct report){.first = access_next_offset(access),
                            .bytes = access->bytes,
                            .pieces = view_run_count(&access->view, access->bytes),
                            .aggregators = hints->aggregators,
                            .stripe = (int32_t)hints->stripe};
    if (access->bytes > 0) mine->end = view_offset(&access->view, access->position + access->bytes - 1) + 1;
    bool reads_alone = access->file->shared.is_kept && !is_writing(collective);
    if (!hints->aggregate || reads_alone || access->atomic ||
        !view_ascends(&access->view, access->position, access->bytes))
        mine->pieces = -1;
    return MPI_SUCCESS;
}

/* ---- The chain of steps ---- */

static void note_error(struct collective *collective, int error) {
    if (!error || collective->error) return;
    collective->error = error;
    text_copy(collective->detail, sizeof collective->detail, error_detail(error));
}

static void finish(struct collective *collective) {
    struct file *file = file_of(collective);
    struct request *request = collective->request;
    int error = collective->error;
    if (error) request->bytes = 0;
    /* Marks may be left on the stage, or some ranks may lack it. All have met, so none is using it. */
    if (error) stage_drop(&file->stage);
    relay_free(&collective->relay);
    list_remove(&collective->link);
    if (!list_is_empty(&file->collectives))
        task_schedule(&CONTAINER_OF(file->collectives.next, struct collective, link)->task);
    access_close(&collective->access);
    if (error) fail(error, "%s", collective->detail);
    free(collective);
    request_complete(request, error);
}

/* Returns false if the access is over. */
static bool end_meeting(struct collective *collective) {
    int error = request_wait(collective->meeting, NULL);
    collective->meeting = NULL;
    int64_t fault = 0;
    for (int rank = 0; !error && rank < team_of(collective)->size; rank++)
        fault = max64(fault, collective->all[rank].fault);
    if (fault && !collective->error) error = fail_by_fault(file_of(collective), fault);
    note_error(collective, error);
    return !collective->error && collective->then;
}

static int start_meeting(struct collective *collective) {
    collective->mine.fault = fault_of(file_of(collective), collective->error);
    return coll_allgather(BYTES(&collective->mine, sizeof collective->mine),
                          BLOCKS(collective->all, sizeof collective->mine, type_byte), team_of(collective),
                          COLL_LATER(&collective->meeting));
}

static bool run(struct task *task) {
    struct collective *collective = CONTAINER_OF(task, struct collective, task);
    while (!collective->meeting || end_meeting(collective)) {
        collective_step *step = collective->then;
        if (step == go_alone && !access_try_lock(&collective->access)) {
            task_schedule(task);
            return false;
        }
        collective->then = NULL;
        if (!collective->error) note_error(collective, step(collective));
        if (collective->then == go_alone) continue; /* needs no meeting first */
        int error = collective->meeting ? MPI_SUCCESS : start_meeting(collective);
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

int collective_start(struct access *access, int error, struct request **request) {
    static const struct request_class collective_class = {.describe = describe};
    struct file *file = access->file;
    struct collective *collective =
        calloc(1, sizeof *collective + file_team(file)->size * sizeof(struct report));
    int failure = collective ? request_create(&collective_class, &file->object, NULL, request)
                             : fail_no_memory("a collective access to a file");
    if (failure) {
        free(collective);
        access_close(access);
        return failure;
    }
    collective->task.run = run;
    collective->access = *access;
    collective->request = *request;
    collective->then = introduce;
    note_error(collective, error);
    bool is_next = list_is_empty(&file->collectives);
    list_append(&file->collectives, &collective->link);
    if (is_next) run(&collective->task);
    return MPI_SUCCESS;
}

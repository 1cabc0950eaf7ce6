/* The steps of a collective access that moves through the file in rounds. */
#include "io/collective.h"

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
    int fd = file->storage.fd, number = 0;
    struct paused_call paused = call_pause();
    while (!number && (run = sheet_next_marked(sheet, run.offset + run.bytes, end)).bytes > 0)
        number = descriptor_move(fd, FILE_WRITE, sheet.bytes + run.offset,
                                 (struct run){start + run.offset, run.bytes}, &moved);
    sheet_clear(sheet, stripe.offset, end);
    call_resume(paused);
    file->dirty |= moved > 0;
    return number ? fail_transfer(file, FILE_WRITE, number) : MPI_SUCCESS;
}

static collective_step write_round, read_round;

/* Pieces that lie far apart take a round each, but the reports cannot tell them from dense clusters that lie
 * far apart. So a write gets rounds until they have cost as much as a system call for each piece would, and
 * in any case twice as many as its data fills. */
static bool has_used_up_rounds(const struct collective *collective) {
    enum { CALLS_PER_ROUND = 8 };
    double rounds = (double)collective->rounds_written;
    return rounds * CALLS_PER_ROUND > collective->pieces &&
           rounds * (double)round_bytes(collective) > 2 * collective->bytes;
}

/* Whether a write needs another round. If it has had its share, the ranks write the rest by themselves. */
static bool write_goes_on(struct collective *collective, int64_t first) {
    if (first == NOWHERE) return false;
    collective->rounds_written++;
    if (!has_used_up_rounds(collective)) return true;
    collective->then = collective_go_alone;
    return false;
}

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
    if (!write_goes_on(collective, first)) return write_stripe(collective, ready, stripe, start);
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
    int fd = file_of(collective)->storage.fd;
    struct paused_call paused = call_pause();
    int number = descriptor_move(fd, FILE_READ, memory, run, &moved);
    call_resume(paused);
    if (moved < run.bytes) collective->mine.first = run.offset + moved;
    return number ? fail_transfer(file_of(collective), FILE_READ, number) : MPI_SUCCESS;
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
    return coll_vital(relay_tell_sizes(&collective->relay, team_of(collective), &collective->meeting));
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
    return coll_vital(relay_trade(&collective->relay, team_of(collective), &collective->meeting));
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
    return write_goes_on(collective, first) ? pack_parcels(collective, first) : MPI_SUCCESS;
}

/* ---- Setting out ---- */

static int first_round(struct collective *collective) {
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
    collective->then = first_round;
    return stage_attach(&file->stage, &file->shared.words->stage, round_bytes(collective));
}

/* Every rank has come to this access, so none still uses the old stage. */
static int replace_stage(struct collective *collective) {
    struct file *file = file_of(collective);
    collective->then = attach_stage;
    stage_drop(&file->stage);
    if (!file_is_first_rank(file)) return MPI_SUCCESS;
    TRY(stage_create(&file->stage, round_bytes(collective)));
    file->shared.words->stage = file->stage.address;
    return MPI_SUCCESS;
}

int rounds_begin(struct collective *collective) {
    /* The first rank's hints decide. A small access needs only a small stage. */
    collective->aggregators = collective->all[0].aggregators;
    collective->stripe = collective->all[0].stripe;
    while (collective->stripe % (2 * 4 * KIB) == 0 &&
           collective->stripe / 2 >= collective->end - collective->first)
        collective->stripe /= 2;
    const struct file *file = file_of(collective);
    bool is_ready = file->shared.is_kept || file->stage.room >= round_bytes(collective);
    return is_ready ? first_round(collective) : replace_stage(collective);
}

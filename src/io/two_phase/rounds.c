/* The steps of a collective access that moves through the file in rounds. */
#include "io/two_phase/collective.h"

static int64_t round_bytes(const struct file_collective *collective) {
    return collective->aggregators * collective->stripe;
}

static int64_t round_end(const struct file_collective *collective) {
    return collective->start + min64(round_bytes(collective), collective->end - collective->start);
}

static struct buffer_half half_of(const struct file_collective *collective) {
    return collective_buffer_half(&file_of(collective)->buffer, collective->round);
}

/* This rank's part of a buffer half; empty unless it is an aggregator. Those are spread evenly over the
 * ranks. */
static struct run own_stripe(const struct file_collective *collective) {
    const struct team *team = team_of(collective);
    int spacing = team->size / collective->aggregators, number = team->rank / spacing;
    if (team->rank % spacing != 0 || number >= collective->aggregators) return (struct run){0, 0};
    return (struct run){number * collective->stripe, collective->stripe};
}

/* Moves this rank's pieces that lie before `end` to or from the buffer half. */
static int move_pieces(struct file_collective *collective, int64_t end) {
    struct file_access *access = &collective->access;
    struct buffer_half half = half_of(collective);
    struct run_batch batch;
    while (access_next_offset(access) < end) {
        TRY(access_next(access, &batch));
        access->stream.passed +=
            is_writing(collective)
                ? buffer_half_put(half, collective->start, end, batch.runs, batch.count, batch.memory)
                : buffer_half_take(half, collective->start, end, batch.runs, batch.count, batch.memory);
    }
    return MPI_SUCCESS;
}

/* Writes part of a buffer half that holds the file from `start` on. */
static int write_stripe(struct file_collective *collective, struct buffer_half half, struct run stripe,
                        int64_t start) {
    struct file *file = file_of(collective);
    struct run run = {stripe.offset, 0};
    int64_t end = stripe.offset + stripe.bytes, moved = 0;
    int fd = file->storage.fd, number = 0;
    struct paused_call paused = call_pause();
    while (!number && (run = buffer_half_next_marked(half, run.offset + run.bytes, end)).bytes > 0)
        number = file_descriptor_move(fd, FILE_WRITE, half.bytes + run.offset,
                                      (struct run){start + run.offset, run.bytes}, &moved);
    buffer_half_clear(half, stripe.offset, end);
    call_resume(paused);
    file->dirty |= moved > 0;
    return number ? fail_transfer(file, FILE_WRITE, number) : MPI_SUCCESS;
}

static collective_step write_round, read_round;

/* Pieces that lie far apart take a round each, but the reports cannot tell them from tight clusters that lie
 * far apart. So a write goes on in rounds until they have cost as much as a system call for each piece would,
 * and in any case for twice as many rounds as its data would fill. */
static bool has_used_up_rounds(const struct file_collective *collective) {
    enum { CALLS_PER_ROUND = 8 };
    double rounds = (double)collective->rounds_written;
    return rounds * CALLS_PER_ROUND > collective->pieces &&
           rounds * (double)round_bytes(collective) > 2 * collective->bytes;
}

/* Whether a write needs another round. If it has had its share, the ranks write the rest by themselves. */
static bool write_goes_on(struct file_collective *collective, int64_t first) {
    if (first == NOWHERE) return false;
    collective->rounds_written++;
    if (!has_used_up_rounds(collective)) return true;
    collective->then = two_phase_go_alone;
    return false;
}

/* Rounds skip what no rank writes. */
static int put_pieces(struct file_collective *collective, int64_t first) {
    collective->start = first - first % collective->stripe;
    collective->then = write_round;
    TRY(move_pieces(collective, round_end(collective)));
    collective->mine.first = access_next_offset(&collective->access);
    return MPI_SUCCESS;
}

/* Writes the buffer half that is ready, and fills the other. Most file systems let only one process write to
 * a file at a time, so the ranks differ in which they do first. */
static int write_round(struct file_collective *collective) {
    struct buffer_half ready = half_of(collective);
    struct run stripe = own_stripe(collective);
    int64_t start = collective->start, first = lowest_reported(collective);
    if (!write_goes_on(collective, first)) return write_stripe(collective, ready, stripe, start);
    bool writes_first = stripe.offset / collective->stripe % 2 == 0;
    collective->round++;
    if (writes_first) TRY(write_stripe(collective, ready, stripe, start));
    TRY(put_pieces(collective, first));
    return writes_first ? MPI_SUCCESS : write_stripe(collective, ready, stripe, start);
}

static int read_stripe(struct file_collective *collective) {
    struct run stripe = own_stripe(collective);
    int64_t from = max64(stripe.offset, collective->first - collective->start), moved = 0,
            to = min64(stripe.offset + stripe.bytes, collective->end - collective->start);
    collective->then = read_round;
    collective->mine.first = NOWHERE;
    if (from >= to) return MPI_SUCCESS;
    struct run run = {collective->start + from, to - from};
    char *memory = half_of(collective).bytes + from;
    int fd = file_of(collective)->storage.fd;
    struct paused_call paused = call_pause();
    int number = file_descriptor_move(fd, FILE_READ, memory, run, &moved);
    call_resume(paused);
    if (moved < run.bytes) collective->mine.first = run.offset + moved;
    return number ? fail_transfer(file_of(collective), FILE_READ, number) : MPI_SUCCESS;
}

static int read_round(struct file_collective *collective) {
    collective->end = min64(collective->end, lowest_reported(collective));
    TRY(move_pieces(collective, round_end(collective)));
    collective->round++;
    collective->start = round_end(collective);
    return collective->start < collective->end ? read_stripe(collective) : finish_stream(collective);
}

/* ---- Rounds between nodes ---- */

static collective_step tell_sizes, make_room, trade, write_received;

static int pack_messages(struct file_collective *collective, int64_t first) {
    collective->start = first - first % collective->stripe;
    collective->then = tell_sizes;
    TRY(two_phase_pack(&collective->exchange, &collective->access,
                       (struct run){collective->start, round_end(collective) - collective->start},
                       collective->stripe, team_of(collective)->size / collective->aggregators));
    collective->mine.first = access_next_offset(&collective->access);
    return MPI_SUCCESS;
}

static int tell_sizes(struct file_collective *collective) {
    collective->then = make_room;
    return coll_vital(two_phase_tell_sizes(&collective->exchange, team_of(collective), &collective->meeting));
}

/* An aggregator's collective buffer is its own. */
static int make_room(struct file_collective *collective) {
    struct collective_buffer *buffer = &file_of(collective)->buffer;
    collective->then = trade;
    if (buffer->room < own_stripe(collective).bytes) {
        collective_buffer_drop(buffer);
        TRY(collective_buffer_create(buffer, collective->stripe));
        TRY(collective_buffer_attach(buffer, &buffer->address, collective->stripe));
    }
    return two_phase_make_room(&collective->exchange, team_of(collective));
}

static int trade(struct file_collective *collective) {
    collective->then = write_received;
    return coll_vital(two_phase_trade(&collective->exchange, team_of(collective), &collective->meeting));
}

static int write_received(struct file_collective *collective) {
    struct run stripe = own_stripe(collective);
    int64_t first = lowest_reported(collective);
    if (stripe.bytes > 0 && stripe.offset < collective->end - collective->start) {
        int64_t start = collective->start + stripe.offset;
        TRY(two_phase_unpack(&collective->exchange, team_of(collective), half_of(collective),
                             (struct run){start, min64(stripe.bytes, collective->end - start)}));
        TRY(write_stripe(collective, half_of(collective), (struct run){0, stripe.bytes}, start));
    }
    return write_goes_on(collective, first) ? pack_messages(collective, first) : MPI_SUCCESS;
}

/* ---- Starting ---- */

static int first_round(struct file_collective *collective) {
    if (is_writing(collective)) {
        collective->request->bytes = buffer_bytes(&collective->access.stream.data);
        return (file_of(collective)->shared.uses_server ? pack_messages : put_pieces)(collective,
                                                                                      collective->first);
    }
    collective->start = collective->first - collective->first % collective->stripe;
    return read_stripe(collective);
}

static int attach_collective_buffer(struct file_collective *collective) {
    struct file *file = file_of(collective);
    collective->then = first_round;
    return collective_buffer_attach(&file->buffer, &file->shared.words->buffer, round_bytes(collective));
}

/* Every rank has come to this access, so none still uses the old collective buffer. */
static int replace_collective_buffer(struct file_collective *collective) {
    struct file *file = file_of(collective);
    collective->then = attach_collective_buffer;
    collective_buffer_drop(&file->buffer);
    if (!file_is_first_rank(file)) return MPI_SUCCESS;
    TRY(collective_buffer_create(&file->buffer, round_bytes(collective)));
    file->shared.words->buffer = file->buffer.address;
    return MPI_SUCCESS;
}

int two_phase_begin_rounds(struct file_collective *collective) {
    /* The first rank's hints decide. A small access needs only a small collective buffer. */
    collective->aggregators = collective->all[0].aggregators;
    collective->stripe = collective->all[0].stripe;
    while (collective->stripe % (2 * 4 * KIB) == 0 &&
           collective->stripe / 2 >= collective->end - collective->first)
        collective->stripe /= 2;
    const struct file *file = file_of(collective);
    bool is_ready = file->shared.uses_server || file->buffer.room >= round_bytes(collective);
    return is_ready ? first_round(collective) : replace_collective_buffer(collective);
}

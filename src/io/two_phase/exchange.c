#include "io/two_phase/exchange.h"

#include "base/bytes.h"

/* A message is a series of these, each followed by its runs and then by their bytes, padded to a word. */
struct bundle {
    int64_t count, bytes;
    struct run runs[];
};

static int64_t bundle_bytes(int64_t count, int64_t bytes) {
    return (int64_t)(sizeof(struct bundle) + count * sizeof(struct run)) + round_up(bytes, sizeof(int64_t));
}

void two_phase_free(struct two_phase_exchange *exchange) {
    free(exchange->out.memory);
    free(exchange->in.memory);
    free(exchange->out.bytes);
}

static int messages_reserve(struct exchange_messages *messages, int64_t bytes) {
    if (bytes <= messages->room) return MPI_SUCCESS;
    int64_t room = max64(bytes, messages->room + messages->room / 2);
    char *larger = realloc(messages->memory, room);
    if (!larger) return fail_no_memory("the data of a collective write");
    messages->memory = larger;
    messages->room = room;
    return MPI_SUCCESS;
}

static int make_tables(struct two_phase_exchange *exchange, int ranks) {
    int64_t *tables = calloc(4 * (size_t)ranks, sizeof *tables);
    if (!tables) return fail_no_memory("a collective write");
    exchange->out.bytes = tables;
    exchange->out.starts = tables + ranks;
    exchange->in.bytes = tables + 2 * (size_t)ranks;
    exchange->in.starts = tables + 3 * (size_t)ranks;
    return MPI_SUCCESS;
}

/* Appends the access's next runs, as far as they lie before `end`. */
static int pack_bundle(struct exchange_messages *out, int64_t *used, struct file_access *access,
                       int64_t end) {
    struct run_batch batch;
    TRY(access_next(access, &batch));
    int64_t count = 0, bytes = 0;
    for (; count < batch.count && batch.runs[count].offset < end; count++)
        bytes += min64(batch.runs[count].bytes, end - batch.runs[count].offset);
    int64_t length = bundle_bytes(count, bytes);
    TRY(messages_reserve(out, *used + length));
    struct bundle *bundle = (void *)(out->memory + *used);
    memset(out->memory + *used + length - sizeof(int64_t), 0, sizeof(int64_t));
    *bundle = (struct bundle){count, bytes};
    memcpy(bundle->runs, batch.runs, count * sizeof(struct run));
    copy_bytes(bundle->runs + count, batch.memory, bytes);
    access->stream.passed += bytes;
    *used += length;
    return MPI_SUCCESS;
}

int two_phase_pack(struct two_phase_exchange *exchange, struct file_access *access, struct run round,
                   int64_t stripe, int spacing) {
    struct exchange_messages *out = &exchange->out;
    if (!out->bytes) TRY(make_tables(exchange, file_team(access->file)->size));
    memset(out->bytes, 0, file_team(access->file)->size * sizeof *out->bytes);
    for (int64_t done = 0, used = 0, rank = 0; done < round.bytes; done += stripe, rank += spacing) {
        int64_t end = round.offset + min64(done + stripe, round.bytes);
        out->starts[rank] = used;
        while (access_next_offset(access) < end) TRY(pack_bundle(out, &used, access, end));
        out->bytes[rank] = used - out->starts[rank];
    }
    return MPI_SUCCESS;
}

int two_phase_tell_sizes(struct two_phase_exchange *exchange, struct team *team, struct request **request) {
    return coll_alltoall(BLOCKS(exchange->out.bytes, 1, type_int64),
                         BLOCKS(exchange->in.bytes, 1, type_int64), team, COLL_LATER(request));
}

static int fail_damaged(void) {
    return fail(MPI_ERR_INTERN,
                "another rank's part of a collective write is damaged; is it the same library?");
}

int two_phase_make_room(struct two_phase_exchange *exchange, const struct team *team) {
    int64_t total = 0;
    for (int rank = 0; rank < team->size; rank++) {
        exchange->in.starts[rank] = total;
        if (exchange->in.bytes[rank] < 0 || __builtin_add_overflow(total, exchange->in.bytes[rank], &total))
            return fail_damaged();
    }
    return messages_reserve(&exchange->in, total);
}

static struct blocks blocks_of(const struct exchange_messages *messages) {
    struct integers bytes = {messages->bytes, sizeof(int64_t)}, starts = {messages->starts, sizeof(int64_t)};
    return *BLOCKS_V(messages->memory, bytes, starts, type_byte);
}

int two_phase_trade(struct two_phase_exchange *exchange, struct team *team, struct request **request) {
    struct blocks out = blocks_of(&exchange->out), in = blocks_of(&exchange->in);
    return coll_alltoall(&out, &in, team, COLL_LATER(request));
}

/* A run may reach past the stripe, but its data stops there. */
static bool is_sound(const struct bundle *bundle, int64_t left, struct run stripe) {
    if (left < (int64_t)sizeof *bundle || bundle->count < 0 || bundle->count > INT32_MAX ||
        bundle->bytes < 0 || bundle->bytes > left || bundle_bytes(bundle->count, bundle->bytes) > left)
        return false;
    int64_t listed = 0, end = stripe.offset + stripe.bytes;
    for (const struct run *run = bundle->runs; run < bundle->runs + bundle->count; run++) {
        if (run->offset < stripe.offset || run->offset >= end || run->bytes <= 0) return false;
        listed += min64(run->bytes, end - run->offset);
    }
    return listed == bundle->bytes;
}

int two_phase_unpack(const struct two_phase_exchange *exchange, const struct team *team,
                     struct buffer_half half, struct run stripe) {
    const struct exchange_messages *in = &exchange->in;
    for (int64_t at = 0, total = in->starts[team->size - 1] + in->bytes[team->size - 1]; at < total;) {
        const struct bundle *bundle = (const void *)(in->memory + at);
        if (!is_sound(bundle, total - at, stripe)) return fail_damaged();
        buffer_half_put(half, stripe.offset, stripe.offset + stripe.bytes, bundle->runs, (int)bundle->count,
                        (const char *)(bundle->runs + bundle->count));
        at += bundle_bytes(bundle->count, bundle->bytes);
    }
    return MPI_SUCCESS;
}

#include "io/relay.h"

#include "base/bytes.h"

/* A parcel is a series of these, each followed by its runs and then by their bytes, padded to a word. */
struct bundle {
    int64_t count, bytes;
    struct run runs[];
};

static int64_t bundle_bytes(int64_t count, int64_t bytes) {
    return (int64_t)(sizeof(struct bundle) + count * sizeof(struct run)) + round_up(bytes, sizeof(int64_t));
}

void relay_free(struct relay *relay) {
    free(relay->out.memory);
    free(relay->in.memory);
    free(relay->out.bytes);
}

static int parcels_reserve(struct parcels *parcels, int64_t bytes) {
    if (bytes <= parcels->room) return MPI_SUCCESS;
    int64_t room = max64(bytes, parcels->room + parcels->room / 2);
    char *larger = realloc(parcels->memory, room);
    if (!larger) return fail_no_memory("the data of a collective write");
    parcels->memory = larger;
    parcels->room = room;
    return MPI_SUCCESS;
}

static int make_tables(struct relay *relay, int ranks) {
    int64_t *tables = calloc(4 * (size_t)ranks, sizeof *tables);
    if (!tables) return fail_no_memory("a collective write");
    relay->out.bytes = tables;
    relay->out.starts = tables + ranks;
    relay->in.bytes = tables + 2 * (size_t)ranks;
    relay->in.starts = tables + 3 * (size_t)ranks;
    return MPI_SUCCESS;
}

/* Appends the access's next runs, as far as they lie before `end`. */
static int pack_bundle(struct parcels *out, int64_t *used, struct access *access, int64_t end) {
    struct batch batch;
    TRY(access_next(access, &batch));
    int64_t count = 0, bytes = 0;
    for (; count < batch.count && batch.runs[count].offset < end; count++)
        bytes += min64(batch.runs[count].bytes, end - batch.runs[count].offset);
    int64_t length = bundle_bytes(count, bytes);
    TRY(parcels_reserve(out, *used + length));
    struct bundle *bundle = (void *)(out->memory + *used);
    memset(out->memory + *used + length - sizeof(int64_t), 0, sizeof(int64_t));
    *bundle = (struct bundle){count, bytes};
    memcpy(bundle->runs, batch.runs, count * sizeof(struct run));
    copy_bytes(bundle->runs + count, batch.memory, bytes);
    access->stream.passed += bytes;
    *used += length;
    return MPI_SUCCESS;
}

int relay_pack(struct relay *relay, struct access *access, struct run round, int64_t stripe, int spacing) {
    struct parcels *out = &relay->out;
    if (!out->bytes) TRY(make_tables(relay, file_team(access->file)->size));
    memset(out->bytes, 0, file_team(access->file)->size * sizeof *out->bytes);
    for (int64_t done = 0, used = 0, rank = 0; done < round.bytes; done += stripe, rank += spacing) {
        int64_t end = round.offset + min64(done + stripe, round.bytes);
        out->starts[rank] = used;
        while (access_next_offset(access) < end) TRY(pack_bundle(out, &used, access, end));
        out->bytes[rank] = used - out->starts[rank];
    }
    return MPI_SUCCESS;
}

int relay_tell_sizes(struct relay *relay, struct team *team, struct request **request) {
    return coll_alltoall(BLOCKS(relay->out.bytes, 1, type_int64), BLOCKS(relay->in.bytes, 1, type_int64),
                         team, COLL_LATER(request));
}

static int fail_damaged(void) {
    return fail(MPI_ERR_INTERN,
                "another rank's part of a collective write is damaged; is it the same library?");
}

int relay_make_room(struct relay *relay, const struct team *team) {
    int64_t total = 0;
    for (int rank = 0; rank < team->size; rank++) {
        relay->in.starts[rank] = total;
        if (relay->in.bytes[rank] < 0 || __builtin_add_overflow(total, relay->in.bytes[rank], &total))
            return fail_damaged();
    }
    return parcels_reserve(&relay->in, total);
}

static struct blocks blocks_of(const struct parcels *parcels) {
    struct integers bytes = {parcels->bytes, sizeof(int64_t)}, starts = {parcels->starts, sizeof(int64_t)};
    return *BLOCKS_V(parcels->memory, bytes, starts, type_byte);
}

int relay_trade(struct relay *relay, struct team *team, struct request **request) {
    struct blocks out = blocks_of(&relay->out), in = blocks_of(&relay->in);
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

int relay_unpack(const struct relay *relay, const struct team *team, struct sheet sheet, struct run stripe) {
    const struct parcels *in = &relay->in;
    for (int64_t at = 0, total = in->starts[team->size - 1] + in->bytes[team->size - 1]; at < total;) {
        const struct bundle *bundle = (const void *)(in->memory + at);
        if (!is_sound(bundle, total - at, stripe)) return fail_damaged();
        sheet_put(sheet, stripe.offset, stripe.offset + stripe.bytes, bundle->runs, (int)bundle->count,
                  (const char *)(bundle->runs + bundle->count));
        at += bundle_bytes(bundle->count, bundle->bytes);
    }
    return MPI_SUCCESS;
}

/* --check for point-to-point messages: signatures, buffering, and buffers that are in use. */
#include <inttypes.h>

#include "core/hooks.h"
#include "diagnose/parts.h"
#include "p2p/match/unexpected.h"

/* The costly checks are made on the first calls from each place in the program, and then on a few. */
enum { THOROUGH_FIRST = 100, THOROUGH_EVERY = 61 };

struct sampler {
    uint32_t calls[1021];
};

static bool is_sampled(struct sampler *sampler) {
    uint32_t call = sampler->calls[(uintptr_t)current_call().site % LENGTH(sampler->calls)]++;
    return call < THOROUGH_FIRST || call % THOROUGH_EVERY == 0;
}

/* The library's own messages have negative tags, or a communicator that the program does not know. */
static bool is_programs(const struct transfer *transfer) {
    const struct object *owner = transfer->team->owner;
    return transfer->tag >= 0 && owner && owner->class->kind == HANDLE_COMM && owner->exports > 0;
}

/* ---- On the way ---- */

/* A type hash is a hash of the signature, above an element_code. Programs often send anything as MPI_BYTE,
 * and MPI_PACKED matches everything, so those get none. */
enum { ELEMENT_BITS = 8 };

static uint32_t type_hash_of(struct type *type, int64_t bytes) {
    static struct hashed_type {
        const struct type *type;
        int64_t bytes;
        uint32_t type_hash;
    } latest[BASIC_TYPES + 1];
    if (bytes == 0 || type->untyped) return 0;
    struct hashed_type *known = &latest[element_code(type)];
    if (known->type == type && known->bytes == bytes) return known->type_hash;
    struct signature signature = type_signature(type, bytes);
    uint32_t hash = (uint32_t)(signature.hash % 0xfffffd) + 1 + !signature.whole;
    uint32_t type_hash = hash << ELEMENT_BITS | element_code(type);
    if (type->object.predefined) *known = (struct hashed_type){type, bytes, type_hash};
    return type_hash;
}

static void inspect_send(struct transfer *send) {
    static struct sampler sampler;
    if (!is_programs(send)) return;
    send->type_hash = type_hash_of(send->data.type, send->total);
    /* Nothing detects deadlocks between connected jobs, so there this would only make them hang. */
    send->is_unbuffered = send->mode == SEND_STANDARD && can_prove_deadlock() && is_sampled(&sampler);
}

/* A message that is too long is an error anyway, and one that the program may handle. */
static void compare_types(const struct request *request, uint32_t sent) {
    const struct transfer *receive = &request->transfer;
    uint32_t expected = type_hash_of(receive->data.type, receive->total);
    if (!expected || (expected ^ sent) >> ELEMENT_BITS == 0 || receive->total > request->bytes) return;
    check_fail(origin_of(&request->object),
               "the datatypes of a send and its receive differ\n"
               "  rank %d sent %" PRId64 " bytes of %s with tag %d on %s, but the receive is for %" PRId64
               " x %s",
               request->source, receive->total, element_label((uint8_t)sent), request->tag,
               team_label(receive->team), receive->data.count, type_label(receive->data.type));
}

/* The first message that can no longer be received. */
static char lost[JOB_TEXT_ROOM];

static void note_lost(const struct unexpected *message) {
    const struct envelope *envelope = &message->entry.envelope;
    if (envelope->tag < 0 || *lost) return;
    message_describe(envelope, lost, sizeof lost);
    if (envelope->source < JOB_MAX_RANKS)
        text_append(lost, sizeof lost, ", of %" PRId64 " bytes", message->description.total);
}

void check_leftovers(void) {
    for (struct list *all = &MAIN_VCI->unexpected.order, *link = all->next; link != all; link = link->next)
        note_lost((const struct unexpected *)match_entry_of(link));
    if (*lost) check_fail(current_call(), "a message was never received\n  it is the %s", lost);
}

void check_messages_start(void) {
    static const struct check_hooks own = {inspect_send, compare_types, note_lost};
    hooks.check = &own;
}

/* ---- Send buffers ---- */

static uint64_t checksum(const struct buffer *data) {
    enum { LANES = 4 };
    uint64_t words[512], sums[LANES] = {0};
    for (int64_t done = 0, total = buffer_bytes(data); done < total; done += sizeof words) {
        int64_t bytes = min64(total - done, sizeof words), padded = round_up(bytes, sizeof sums);
        memset((char *)words + bytes, 0, padded - bytes);
        buffer_pack(data, done, bytes, words);
        for (const uint64_t *word = words; word < words + padded / sizeof *words; word += LANES)
            for (int i = 0; i < LANES; i++)
                sums[i] = ((sums[i] << 29 | sums[i] >> 35) ^ word[i]) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return sums[0] + 3 * sums[1] + 5 * sums[2] + 7 * sums[3];
}

/* A send has no other use for its `state`, which holds the checksum or else NULL. */
static void *seal_of(const struct request *request) {
    return (void *)(checksum(&request->transfer.data) | 1);
}

static void seal(struct request *request) {
    static struct sampler sampler;
    request->state = is_sampled(&sampler) ? seal_of(request) : NULL;
}

static void unseal(struct request *request) {
    if (request->state && request->state != seal_of(request))
        check_fail(current_call(),
                   "a send buffer was changed while in use\n"
                   "  it belongs to %s, and must stay as it is until that request is complete",
                   CALL_TEXT(origin_of(&request->object)));
    request->state = NULL;
}

/* ---- Receive buffers ---- */

/* The latest receives that the program has not seen complete. Each one's `state` is its place here. */
static struct request *receiving[32];
static size_t reserved; /* how many requests have a place, or have lost it to a later one */

/* Types with gaps may interleave, so they overlap for certain only if they start alike. */
static bool surely_overlap(const struct buffer *a, const struct buffer *b) {
    uintptr_t first = (uintptr_t)buffer_start(a), second = (uintptr_t)buffer_start(b);
    if (!buffer_is_contiguous_host(a) || !buffer_is_contiguous_host(b)) return first == second;
    return first < second + buffer_bytes(b) && second < first + buffer_bytes(a);
}

void check_receive_buffer(const struct buffer *data) {
    for (size_t i = 0; i < LENGTH(receiving) && reserved > 0; i++)
        if (receiving[i] && surely_overlap(data, &receiving[i]->transfer.data))
            check_fail(
                current_call(),
                "two receive buffers overlap\n  the other belongs to %s, whose request is not complete",
                CALL_TEXT(origin_of(&receiving[i]->object)));
}

static void reserve(struct request *request) {
    static size_t turn;
    check_receive_buffer(&request->transfer.data);
    request->state = &receiving[turn++ % LENGTH(receiving)];
    *(struct request **)request->state = request;
    reserved++;
}

static void unreserve(struct request *request) {
    struct request **place = request->state;
    reserved -= place != NULL;
    if (place && *place == request) *place = NULL;
    request->state = NULL;
}

/* ---- Requests ----
 * A watched request gets a class that wraps its own, so that completing it needs no test of its own. */

struct watched_class {
    struct request_class class;
    const struct request_class *plain;
    void (*begin)(struct request *request), (*end)(struct request *request);
};

static const struct watched_class *watched_class_of(const struct request *request) {
    return CONTAINER_OF(request->class, struct watched_class, class);
}

static int watched_start(struct request *request) {
    const struct watched_class *watched = watched_class_of(request);
    watched->begin(request);
    return watched->plain->start(request);
}

static int watched_report(struct request *request, MPI_Status *status) {
    const struct watched_class *watched = watched_class_of(request);
    watched->end(request);
    request->class = watched->plain;
    int error = request_report(request, status);
    request->class = &watched->class;
    return error;
}

/* A program that frees an active request may learn of its completion in other ways. */
static int watched_let_go(struct request *request) {
    const struct watched_class *watched = watched_class_of(request);
    if (watched->end == unreserve) unreserve(request);
    request->class = watched->plain;
    return MPI_SUCCESS;
}

void check_new_request(struct request *request) {
    static struct watched_class classes[2][2];
    const struct request_class *plain = request->class;
    bool sends = plain->cancel == cancel_send;
    if ((!sends && plain->cancel != cancel_receive) || request->transfer.rank == MPI_PROC_NULL ||
        buffer_bytes(&request->transfer.data) == 0)
        return;
    struct watched_class *watched = &classes[sends][plain->start != NULL];
    *watched = (struct watched_class){*plain, plain, sends ? seal : reserve, sends ? unseal : unreserve};
    watched->class.start = plain->start ? watched_start : NULL;
    watched->class.report = watched_report;
    watched->class.let_go = watched_let_go;
    request->class = &watched->class;
    request->shortcut = SHORTCUT_NONE;
    request->state = NULL;
    if (!plain->start) watched->begin(request);
}

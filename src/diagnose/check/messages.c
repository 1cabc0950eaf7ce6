/* --check for point-to-point messages: signatures, buffering, and buffers that are in use. */
#include <inttypes.h>

#include "core/hooks.h"
#include "diagnose/check/check.h"
#include "p2p/match/unexpected.h"

/* ---- On the way ---- */

/* A type hash is a hash of the signature, above an element_code. Programs often send anything as MPI_BYTE,
 * and MPI_PACKED matches everything, so those get none. */
enum { ELEMENT_BITS = 8, UNTYPED_GREETING = ANY_TYPE_HASH + 1 };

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

/* The first message of a partitioned send greets its receive, from a source beyond all peers. It carries the
 * type hash of all the partitions. */
static bool is_greeting(int source) { return source >= ALL_PEERS; }

/* A buffered send and MPI_Sendrecv_replace send a packed copy, so their datatype is found in the call. */
static struct type *programs_type(const struct transfer *send, int64_t *bytes) {
    const struct call_frame *frame = send->data.type == type_byte ? call_innermost() : NULL;
    struct buffer data;
    *bytes = send->total;
    if (!frame) return send->data.type;
    const struct call_facts *facts = &frame->facts;
    if (facts->buffer_count > 0 && facts->dest == send->rank && facts->tag == send->tag && call_team(facts) &&
        (send->team == call_team(facts) || facts->action == ACTION_PSEND) &&
        call_buffer_resolve(facts->buffers, &data) &&
        (buffer_bytes(&data) == send->total || facts->action == ACTION_PSEND)) {
        *bytes = buffer_bytes(&data);
        return data.type;
    }
    for (int i = 0; facts->action == ACTION_START && send->mode == SEND_COPIED && i < facts->request_count;
         i++) {
        const struct request *request = request_of(facts->requests[i]);
        if (request && request->class->cancel == cancel_send && request_is_pending(request) &&
            request->transfer.mode == SEND_BUFFERED && request->transfer.team == send->team &&
            request->transfer.tag == send->tag && buffer_bytes(&request->transfer.data) == send->total)
            return request->transfer.data.type;
    }
    return type_byte;
}

void check_send(struct transfer *send) {
    static struct sampler sampler;
    int64_t bytes;
    struct type *type = programs_type(send, &bytes);
    send->type_hash = type_hash_of(type, bytes);
    if (is_greeting(send->team->rank)) {
        if (!send->type_hash) send->type_hash = UNTYPED_GREETING;
        return;
    }
    /* Nothing detects deadlocks between connected jobs, so there this would only make them hang. */
    send->is_unbuffered = send->mode == SEND_STANDARD && can_prove_deadlock() &&
                          check_is_on(CHECK_BUFFERING) && is_sampled(&sampler);
}

/* Half of a partitioned pair that waits for its other half: a receive for its greeting, or a greeting for
 * MPI_Precv_init to return. Those of one envelope pair up in order. */
struct half_pair {
    struct list link;
    struct envelope envelope;
    uint32_t type_hash;
    bool is_receive;
    struct call call;
    int64_t bytes;
};

static struct list half_pairs = LIST_EMPTY(half_pairs);

static void pair_up(struct half_pair half) {
    struct list *link = half_pairs.next;
    while (link != &half_pairs &&
           memcmp(&((struct half_pair *)link)->envelope, &half.envelope, sizeof half.envelope) != 0)
        link = link->next;
    struct half_pair *other = link == &half_pairs ? NULL : (struct half_pair *)link;
    if (!other || other->is_receive == half.is_receive) {
        if (!(other = malloc(sizeof *other)))
            boot_abort(EXIT_FAILURE, "no memory is left for checking a partitioned send");
        *other = half;
        list_append(&half_pairs, &other->link);
        return;
    }
    const struct half_pair *receive = half.is_receive ? &half : other,
                           *send = half.is_receive ? other : &half;
    if (receive->type_hash && send->type_hash != UNTYPED_GREETING &&
        (receive->type_hash ^ send->type_hash) >> ELEMENT_BITS)
        check_fail(CHECK_SIGNATURES, receive->call,
                   "the datatypes or sizes of a partitioned send and its receive differ\n"
                   "  rank %d sends %s with tag %d, but the receive is for %" PRId64 " bytes of %s",
                   half.envelope.source, element_label((uint8_t)send->type_hash), half.envelope.tag,
                   receive->bytes, element_label((uint8_t)receive->type_hash));
    list_remove(&other->link);
    free(other);
}

void check_partitioned_receive(const struct call_facts *facts) {
    const struct team *team = call_team(facts);
    struct buffer data = *BYTES(NULL, 0);
    if (!team || facts->source == MPI_PROC_NULL) return;
    if (!call_buffer_resolve(facts->buffers, &data)) data.count = 0;
    /* Greetings travel in the communicator's side context. */
    pair_up((struct half_pair){.envelope = {team->context + 1, facts->source, facts->tag},
                               .type_hash = type_hash_of(data.type, buffer_bytes(&data)),
                               .is_receive = true,
                               .call = current_call(),
                               .bytes = buffer_bytes(&data)});
}

void partitioned_receives_free(void) {
    for (struct list *link = half_pairs.next, *next; link != &half_pairs; link = next) {
        next = link->next;
        free(link);
    }
    list_init(&half_pairs);
}

/* A message that is too long is an error anyway, and one that the program may handle. */
void check_match(const struct request *request, uint32_t sent) {
    const struct transfer *receive = &request->transfer;
    if (is_greeting(request->source)) {
        pair_up((struct half_pair){
            .envelope = {receive->team->context, request->source - ALL_PEERS, request->tag},
            .type_hash = sent});
        return;
    }
    uint32_t expected = type_hash_of(receive->data.type, receive->total);
    if (!expected || (expected ^ sent) >> ELEMENT_BITS == 0 || receive->total > request->bytes) return;
    check_fail(CHECK_SIGNATURES, origin_of(&request->object),
               "the datatypes of a send and its receive differ\n"
               "  rank %d sent %" PRId64 " bytes of %s with tag %d on %s, but the receive is for %" PRId64
               " x %s",
               request->source, receive->total, element_label((uint8_t)sent), request->tag,
               team_label(receive->team), receive->data.count, type_label(receive->data.type));
}

/* The first message that can no longer be received. */
static char lost[JOB_TEXT_ROOM];

void check_lost_message(const struct unexpected *message) {
    const struct envelope *envelope = &message->entry.envelope;
    if (envelope->tag < 0 || *lost) return;
    message_describe(envelope, lost, sizeof lost);
    if (envelope->source < JOB_MAX_RANKS)
        text_append(lost, sizeof lost, ", of %" PRId64 " bytes", message->description.total);
}

void check_leftovers(void) {
    for (struct list *all = &MAIN_VCI->unexpected.order, *link = all->next; link != all; link = link->next)
        check_lost_message((const struct unexpected *)match_entry_of(link));
    if (*lost)
        check_fail(CHECK_LEFTOVERS, current_call(), "a message was never received\n  it is the %s", lost);
}

/* ---- Send buffers ---- */

/* A send has no other use for its `state`, which holds the checksum or else NULL. */
static void *seal_of(const struct request *request) {
    return (void *)(buffer_checksum(&request->transfer.data) | 1);
}

static void seal(struct request *request) {
    static struct sampler sampler;
    request->state = check_is_on(CHECK_IN_USE) && is_sampled(&sampler) ? seal_of(request) : NULL;
}

static void unseal(struct request *request) {
    if (request->state && request->state != seal_of(request))
        check_fail(CHECK_IN_USE, current_call(),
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
                CHECK_OVERLAP, current_call(),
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

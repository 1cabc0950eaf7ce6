/* --check for collectives. Each rank sends the next a claim, which says what it has called. So if any two
 * ranks differ, some rank finds out. A blocking call waits for the claim of the rank before it, as any
 * collective may; other calls go on without it.
 *
 * That would take longer than small collectives do. So in a long and tight loop a rank says that it will skip
 * some calls, and its next claim covers those with a hash. */
#include <inttypes.h>

#include "diagnose/check/check.h"
#include "p2p/p2p.h"
#include "transport/replica/replica.h"
#include "transport/shm/shm.h"

enum { CALLS_BEFORE_SKIPPING = 1000, SKIPPED_CALLS = 63, TIGHT_LOOP_NS = 5 * MICROSECOND };

struct claim {
    char name[JOB_CALL_ROOM], op[24];
    uintptr_t site;
    int64_t bytes;
    uint64_t signature; /* 0 if any will do */
    uint64_t counts;    /* a hash of those that all ranks must give alike, or 0 */
    int32_t root;       /* negative if there is none to compare */
    uint8_t kind, mode, element;
    bool varies;      /* it is a v or w form */
    uint8_t skips;    /* no claim comes for this many further calls */
    uint64_t history; /* of the calls before this one */
};

struct comparison {
    struct task task;
    struct call call;
    struct team *team;
    int before; /* the rank that `theirs` comes from */
    struct claim ours, theirs;
    struct request *send, *receive;
};

static struct type *type_in(const struct collective *call) {
    if (call->receive_blocks) return call->receive_blocks->type;
    if (call->send_blocks) return call->send_blocks->type;
    return call->receive ? call->receive->type : call->send ? call->send->type : NULL;
}

/* A reduce-scatter has the same counts on all ranks of a group. */
static bool has_own_counts(const struct collective *call) {
    return call->kind != KIND_REDUCE_SCATTER &&
           (call->kind == KIND_GATHERV || call->kind == KIND_SCATTERV || call->neighbours ||
            (call->receive_blocks && blocks_vary(call->receive_blocks)));
}

/* Within one group of an intercommunicator, and in the v and w forms, the ranks' arguments differ by design.
 * blocks.c compares those. */
static void claim_fill(struct claim *claim, const struct collective *call, const struct team *team,
                       bool is_between_groups) {
    text_copy(claim->name, sizeof claim->name, current_call().name);
    claim->site = (uintptr_t)current_call().site;
    claim->kind = call->kind;
    claim->root = is_between_groups ? -1 : call->root;
    claim->varies = has_own_counts(call);
    for (int i = 0; call->kind == KIND_REDUCE_SCATTER && i < team->size; i++)
        claim->counts =
            (claim->counts + (uint64_t)block_bytes(call->send_blocks, i)) * UINT64_C(0x9e3779b97f4a7c15);
    if (is_between_groups || claim->varies) return;
    if (call->op)
        text_copy(claim->op, sizeof claim->op, call->op->name ? call->op->name : "its own operation");
    claim->bytes = call->bytes;
    struct type *type = call->bytes > 0 ? type_in(call) : NULL;
    if (!type || type->untyped) return;
    claim->signature = type_signature(type, call->bytes).hash;
    claim->element = element_code(type);
}

static const char *difference(const struct claim *a, const struct claim *b) {
    if (a->history != b->history) return "made collective calls that differ, shortly before these";
    if (a->kind != b->kind || a->mode != b->mode || a->varies != b->varies)
        return "make different collective calls";
    if (a->root != b->root) return "give different roots";
    if (strcmp(a->op, b->op) != 0) return "give different operations";
    if (a->bytes != b->bytes || a->counts != b->counts) return "give different amounts of data";
    return a->signature && b->signature && a->signature != b->signature ? "give different datatypes" : NULL;
}

void write_caller(const char *who, int rank, peer_id peer, const char *name, uintptr_t site, char *text,
                  size_t room) {
    const struct job_rank *place =
        node_has(&boot.node, peer) ? &boot.node.control->ranks[peer - boot.node.first_peer] : NULL;
    char where[SITE_ROOM] = "";
    if (place && place->shares_pids) site_describe(place->pid, site, where);
    text_append(text, room, "\n  %s %d calls %s%s", who, rank, name, where);
}

static void claim_write(const struct claim *claim, const struct team *team, int rank, char *text,
                        size_t room) {
    write_caller("rank", rank, peer_at(&team->peers, rank), claim->name, claim->site, text, room);
    if (claim->root >= 0) text_append(text, room, ", root %d", claim->root);
    if (*claim->op) text_append(text, room, ", %s", claim->op);
    if (claim->bytes > 0) text_append(text, room, ", %" PRId64 " bytes", claim->bytes);
    if (claim->signature) text_append(text, room, " of %s", element_label(claim->element));
}

static void compare(const struct comparison *comparison) {
    const char *problem = difference(&comparison->ours, &comparison->theirs);
    if (!problem || comparison->receive->cancelled || comparison->receive->error) return;
    const struct team *team = comparison->team;
    char text[KIB] = "";
    claim_write(&comparison->ours, team, team->rank, text, sizeof text);
    claim_write(&comparison->theirs, team, comparison->before, text, sizeof text);
    check_fail(CHECK_COLLECTIVES, comparison->call, "the ranks of %s %s%s", team_label(team), problem, text);
}

static bool conclude(struct task *task) {
    struct comparison *comparison = CONTAINER_OF(task, struct comparison, task);
    if (comparison->receive) compare(comparison);
    object_release(comparison->send);
    object_release(comparison->receive);
    free(comparison);
    return true;
}

static void describe_comparison(const void *subject, char *text, size_t room) {
    const struct comparison *comparison = subject;
    if (hooks.awaited) hooks.awaited(comparison->team, comparison->before);
    snprintf(text, room, "%s, waiting for rank %d", team_label(comparison->team), comparison->before);
}

static int send_claim(struct comparison *comparison, struct collective_record *record) {
    struct team *team = comparison->team;
    int64_t now = replica_clock();
    bool is_tight = record->calls > CALLS_BEFORE_SKIPPING &&
                    now - record->claimed_at < TIGHT_LOOP_NS * (record->calls - record->claimed_call);
    record->claimed_at = now;
    record->claimed_call = record->calls;
    /* Only in a blocking call is the next rank sure to hear of it in time. */
    if (is_tight && comparison->ours.mode == COLL_BLOCKING)
        record->own_skips = comparison->ours.skips = SKIPPED_CALLS;
    return send_start(BYTES(&comparison->ours, sizeof comparison->ours), rank_after(team, team->rank, 1),
                      TAG_CLAIM, team, SEND_STANDARD, &comparison->send);
}

static int receive_claim(struct comparison *comparison) {
    TRY(recv_start(BYTES(&comparison->theirs, sizeof comparison->theirs), comparison->before, TAG_CLAIM,
                   comparison->team, &comparison->receive));
    struct wait wait = WAIT(describe_comparison, comparison);
    while (comparison->ours.mode == COLL_BLOCKING && request_is_pending(comparison->receive))
        TRY(progress_wait(MAIN_VCI, &wait));
    /* A send that the next rank has not taken must not put off the comparison. */
    if (!request_is_pending(comparison->receive)) compare(comparison);
    task_await(&comparison->task, comparison->receive);
    return MPI_SUCCESS;
}

/* Counts the call, and returns the history before it. */
static uint64_t record_call(struct collective_record *record, const struct collective *call,
                            bool is_between_groups) {
    uint64_t before = record->history, op = call->op && call->op->name ? call->op->reduction + 1 : 0;
    uint64_t arguments = is_between_groups || has_own_counts(call)
                             ? 0
                             : (uint64_t)call->bytes << 32 ^ (uint64_t)max64(call->root, 0) << 12 ^ op << 5;
    record->history = ((before << 29 | before >> 35) ^ arguments ^ call->kind) * UINT64_C(0x9e3779b97f4a7c15);
    record->calls++;
    return before;
}

static bool is_due(uint8_t *skips) {
    if (*skips == 0) return true;
    --*skips;
    return false;
}

static int exchange_claims(const struct collective *call, struct team *team, const struct coll_form *form,
                           bool is_between_groups) {
    struct collective_record *record = &team->coll->record;
    uint64_t history = record_call(record, call, is_between_groups);
    if (team->size == 1) return MPI_SUCCESS;
    bool sends = is_due(&record->own_skips), receives = is_due(&record->their_skips);
    if (!sends && !receives) return MPI_SUCCESS;

    struct comparison *comparison = calloc(1, sizeof *comparison);
    if (!comparison) return fail_no_memory("checking a collective");
    comparison->task.run = conclude;
    comparison->call = current_call();
    comparison->team = team;
    comparison->before = rank_after(team, team->rank, -1);
    comparison->ours.mode = form->mode;
    comparison->ours.history = history;
    claim_fill(&comparison->ours, call, team, is_between_groups);

    /* After an error the memory stays, since a message may be using it. */
    if (sends) TRY(send_claim(comparison, record));
    if (receives) TRY(receive_claim(comparison));
    if (receives && form->mode == COLL_BLOCKING) record->their_skips = comparison->theirs.skips;
    if (sends) task_await(&comparison->task, comparison->send);
    if (!comparison->task.awaited) conclude(&comparison->task);
    return MPI_SUCCESS;
}

/* The claims have compared only one of this rank's two datatypes with those of the others. */
static void check_own_block(const struct collective *call, const struct team *team) {
    struct collective_side given, taken;
    if (collective_sides(call, team, &given, &taken) || !given.count || !taken.count || call->op) return;
    struct buffer sent = side_buffer(&given, team->rank), expected = side_buffer(&taken, team->rank);
    int64_t bytes = buffer_bytes(&sent);
    if (bytes == buffer_bytes(&expected) &&
        (bytes == 0 || sent.type == expected.type || sent.type->untyped || expected.type->untyped ||
         type_signature(sent.type, bytes).hash == type_signature(expected.type, bytes).hash))
        return;
    check_fail(CHECK_COLLECTIVES, current_call(),
               "what is sent to each rank and what is expected from it differ\n  it sends %" PRId64
               " x %s, but expects %" PRId64 " x %s",
               sent.count, type_label(sent.type), expected.count, type_label(expected.type));
}

int check_collective(const struct collective *call, struct team *whole, const struct coll_form *form,
                     bool is_programs) {
    struct team *team = whole->local ? whole->local : whole;
    if (!team_is_within_job(team)) return MPI_SUCCESS;
    if (!team->coll) TRY(coll_state_create(team));
    TRY(exchange_claims(call, team, form, whole->local));
    if (!is_programs) return MPI_SUCCESS;
    if (!whole->local && !has_own_counts(call)) {
        check_own_block(call, team);
        return MPI_SUCCESS;
    }
    if (!team_is_within_job(whole)) return MPI_SUCCESS;
    if (!whole->coll) TRY(coll_state_create(whole));
    /* The two groups of an intercommunicator have the same count only in the team that joins them. */
    int64_t calls = whole->local ? ++whole->coll->record.calls : team->coll->record.calls;
    return calls < CALLS_BEFORE_SKIPPING || is_thorough(calls) ? check_blocks_match(call, whole, form)
                                                               : MPI_SUCCESS;
}

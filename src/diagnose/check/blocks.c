/* --check for the collectives in which ranks give different arguments by design: the v and w forms, those
 * among neighbours, and all on intercommunicators. Each rank tells each of its receivers what it is going to
 * send. That is a message for each pair, so only a sample of the calls is checked. */
#include <inttypes.h>

#include "diagnose/check/check.h"
#include "p2p/p2p.h"

/* The ABIs differ in MPI's constants. */
enum { IS_ROOT = -1, IS_BESIDE_ROOT = -2, HAS_NO_ROOT = -3 };

/* What one rank sends to another, or expects from it. */
struct block_claim {
    char name[JOB_CALL_ROOM];
    uintptr_t site;
    int64_t bytes;
    uint64_t signature; /* 0 if any will do */
    int32_t root;
    uint8_t kind, mode, element, reduction;
};

struct pairing {
    int rank;
    struct block_claim ours, theirs;
    struct request *request;
};

struct block_exchange {
    struct task task;
    struct call call;
    struct team *team;
    int receives, count; /* the receives come first */
    struct pairing pairings[];
};

/* ---- Who sends what to whom ---- */

static bool is_rooted(const struct collective *call) {
    return call->kind == KIND_BCAST || call->kind == KIND_REDUCE || call->kind == KIND_GATHER ||
           call->kind == KIND_GATHERV || call->kind == KIND_SCATTER || call->kind == KIND_SCATTERV;
}

/* Between groups all pairs talk, so that they can compare their roots. */
static int partner_count(const struct collective *call, const struct team *team,
                         const struct collective_side *side, bool sends) {
    if (call->neighbours) return sends ? call->neighbours->destination_count : call->neighbours->source_count;
    if (team->local || !is_rooted(call)) return team->size;
    return side->blocks ? team->size : side->count;
}

static int partner_at(const struct collective *call, const struct team *team, bool sends, int index) {
    if (call->neighbours) return (sends ? call->neighbours->destinations : call->neighbours->sources)[index];
    bool is_with_root = !team->local && is_rooted(call) && sends == (call->kind == KIND_GATHERV);
    return is_with_root ? call->root : index;
}

static struct block_claim claim_for(const struct collective *call, const struct team *team,
                                    const struct coll_form *form, const struct collective_side *side,
                                    int index, int rank) {
    struct block_claim claim = {
        .site = (uintptr_t)current_call().site, .kind = call->kind, .mode = form->mode};
    text_copy(claim.name, sizeof claim.name, current_call().name);
    claim.root = !is_rooted(call)         ? HAS_NO_ROOT
                 : call->root == MPI_ROOT ? IS_ROOT
                 : call->root < 0         ? IS_BESIDE_ROOT
                                          : call->root;
    claim.reduction = !call->op ? 0 : call->op->name ? call->op->reduction + 1 : UINT8_MAX;
    if (side->count == 0 || (team->local && claim.root >= 0 && claim.root != rank)) return claim;
    /* Each group of a reduce-scatter divides the whole vector in its own way. */
    struct buffer data = call->kind == KIND_REDUCE_SCATTER ? *call->send : side_buffer(side, index);
    claim.bytes = buffer_bytes(&data);
    claim.element = element_code(data.type);
    if (claim.bytes && !data.type->untyped) claim.signature = type_signature(data.type, claim.bytes).hash;
    return claim;
}

/* ---- Comparing ---- */

static bool roots_agree(const struct block_exchange *exchange, const struct pairing *pairing) {
    int ours = pairing->ours.root, theirs = pairing->theirs.root;
    if (!exchange->team->local || ours == HAS_NO_ROOT) return true;
    return (ours >= 0) != (theirs >= 0) && (ours == IS_ROOT) == (theirs == exchange->team->rank) &&
           (theirs == IS_ROOT) == (ours == pairing->rank);
}

static void write_pairing(const struct block_exchange *exchange, const struct pairing *pairing, char *text,
                          size_t room) {
    const struct team *team = exchange->team;
    for (int is_ours = 0; is_ours < 2; is_ours++) {
        const struct block_claim *claim = is_ours ? &pairing->ours : &pairing->theirs;
        write_caller(team->local && !is_ours ? "remote rank" : "rank", is_ours ? team->rank : pairing->rank,
                     is_ours ? boot.process : peer_at(&team->peers, pairing->rank), claim->name, claim->site,
                     text, room);
        if (claim->root >= 0) text_append(text, room, ", root %d", claim->root);
        if (claim->root == IS_ROOT) text_append(text, room, ", root MPI_ROOT");
        if (claim->root == IS_BESIDE_ROOT) text_append(text, room, ", root MPI_PROC_NULL");
        text_append(text, room, ", and %s %" PRId64 " bytes", is_ours ? "expects" : "sends", claim->bytes);
        if (claim->signature) text_append(text, room, " of %s", element_label(claim->element));
    }
}

static void compare(const struct block_exchange *exchange, struct pairing *pairing) {
    const struct block_claim *ours = &pairing->ours, *theirs = &pairing->theirs;
    const char *problem = ours->kind != theirs->kind || ours->mode != theirs->mode
                              ? "make different collective calls"
                          : !roots_agree(exchange, pairing) ? "give roots that do not match"
                          : ours->reduction && theirs->reduction && ours->reduction != theirs->reduction
                              ? "give different operations"
                          : ours->bytes != theirs->bytes ? "give different amounts of data"
                          : ours->signature && theirs->signature && ours->signature != theirs->signature
                              ? "give different datatypes"
                              : NULL;
    char text[KIB] = "";
    if (!problem || pairing->request->cancelled || pairing->request->error) return;
    pairing->theirs.name[JOB_CALL_ROOM - 1] = '\0';
    write_pairing(exchange, pairing, text, sizeof text);
    check_fail(CHECK_COLLECTIVES, exchange->call, "the ranks of %s %s%s", team_label(exchange->team), problem,
               text);
}

static void take_arrived(struct block_exchange *exchange, struct pairing *pairing) {
    if (!pairing->request || request_is_pending(pairing->request)) return;
    if (pairing < exchange->pairings + exchange->receives) compare(exchange, pairing);
    object_release(pairing->request);
    pairing->request = NULL;
}

static bool conclude(struct task *task) {
    struct block_exchange *exchange = CONTAINER_OF(task, struct block_exchange, task);
    for (int i = 0; i < exchange->count; i++) take_arrived(exchange, &exchange->pairings[i]);
    free(exchange);
    return true;
}

/* ---- Exchanging ---- */

struct awaited_claim {
    const struct team *team;
    int rank;
};

static void describe_awaited(const void *subject, char *text, size_t room) {
    const struct awaited_claim *awaited = subject;
    if (hooks.awaited) hooks.awaited(awaited->team, awaited->rank);
    snprintf(text, room, "%s, waiting for rank %d", team_label(awaited->team), awaited->rank);
}

static int start_side(struct block_exchange *exchange, const struct collective *call,
                      const struct coll_form *form, const struct collective_side *side, bool sends) {
    struct team *team = exchange->team;
    for (int i = 0; i < partner_count(call, team, side, sends); i++) {
        /* In a Cartesian topology, block 2d arrives as block 2d + 1. */
        int index = !sends && call->neighbours && call->neighbours->cartesian ? i ^ 1 : i;
        int rank = partner_at(call, team, sends, index);
        /* A root whose own data is in place sends itself nothing. */
        bool is_own = !team->local && is_rooted(call) && rank == team->rank;
        if (rank == MPI_PROC_NULL || (is_own && !call->send && !call->receive)) continue;
        struct pairing *pairing = &exchange->pairings[exchange->count++];
        *pairing = (struct pairing){rank, .ours = claim_for(call, team, form, side, index, rank)};
        TRY(sends ? send_start(BYTES(&pairing->ours, sizeof pairing->ours), rank, TAG_BLOCK_CLAIM, team,
                               SEND_STANDARD, &pairing->request)
                  : recv_start(BYTES(&pairing->theirs, sizeof pairing->theirs), rank, TAG_BLOCK_CLAIM, team,
                               &pairing->request));
    }
    return MPI_SUCCESS;
}

int check_blocks_match(const struct collective *call, struct team *team, const struct coll_form *form) {
    struct collective_side given, taken;
    collective_sides(call, team, &given, &taken);
    size_t most =
        (size_t)partner_count(call, team, &given, true) + (size_t)partner_count(call, team, &taken, false);
    struct block_exchange *exchange = malloc(sizeof *exchange + most * sizeof *exchange->pairings);
    if (!exchange) return fail_no_memory("checking a collective");
    *exchange = (struct block_exchange){.task.run = conclude, .call = current_call(), .team = team};

    /* After an error the memory stays, since a message may be using it. */
    TRY(start_side(exchange, call, form, &taken, false));
    exchange->receives = exchange->count;
    TRY(start_side(exchange, call, form, &given, true));
    for (int i = 0; i < exchange->receives && form->mode == COLL_BLOCKING; i++) {
        struct pairing *pairing = &exchange->pairings[i];
        struct awaited_claim awaited = {team, pairing->rank};
        struct wait wait = WAIT(describe_awaited, &awaited);
        while (request_is_pending(pairing->request)) TRY(progress_wait(MAIN_VCI, &wait));
        take_arrived(exchange, pairing);
    }
    for (int i = 0; i < exchange->count; i++)
        if (exchange->pairings[i].request) task_await(&exchange->task, exchange->pairings[i].request);
    if (!exchange->task.awaited) conclude(&exchange->task);
    return MPI_SUCCESS;
}

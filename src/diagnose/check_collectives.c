/* --check for collectives. Each rank tells the next what it has called, so if any two differ, some rank
 * notices. A blocking call waits to hear from the rank before it, as any collective may; others go on. */
#include <inttypes.h>

#include "base/site.h"
#include "diagnose/parts.h"
#include "p2p/p2p.h"
#include "shm/shm.h"

enum { TAG_CLAIM = TAG_COLLECTIVE + 1 };

struct claim {
    char name[JOB_CALL_ROOM], op[24];
    uintptr_t site;
    int64_t bytes;
    uint64_t signature; /* 0 if any will do */
    int32_t root;       /* negative if there is none to compare */
    uint8_t kind, mode, element;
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

/* Within one group of an intercommunicator, the ranks' arguments differ by design. */
static void claim_fill(struct claim *claim, const struct collective *call, bool is_between_groups) {
    text_copy(claim->name, sizeof claim->name, current_call.name);
    claim->site = (uintptr_t)current_call.site;
    claim->kind = call->kind;
    claim->root = is_between_groups ? -1 : call->root;
    if (is_between_groups) return;
    if (call->op)
        text_copy(claim->op, sizeof claim->op, call->op->name ? call->op->name : "its own operation");
    claim->bytes = call->bytes;
    struct type *type = call->bytes > 0 ? type_in(call) : NULL;
    if (!type || type->untyped) return;
    claim->signature = type_signature(type, call->bytes).hash;
    claim->element = element_code(type);
}

static const char *difference(const struct claim *a, const struct claim *b) {
    if (a->kind != b->kind || a->mode != b->mode) return "make different collective calls";
    if (a->root != b->root) return "give different roots";
    if (strcmp(a->op, b->op) != 0) return "give different operations";
    if (a->bytes != b->bytes) return "give different amounts of data";
    return a->signature && b->signature && a->signature != b->signature ? "give different datatypes" : NULL;
}

static void claim_write(const struct claim *claim, const struct team *team, int rank, char *text,
                        size_t room) {
    const struct job_rank *place = &boot.control->ranks[peer_at(&team->peers, rank) - boot.first_peer];
    char where[SITE_ROOM] = "";
    if (place->shares_pids) site_describe(place->pid, claim->site, where);
    text_append(text, room, "\n  rank %d calls %s%s", rank, claim->name, where);
    if (claim->root >= 0) text_append(text, room, ", root %d", claim->root);
    if (*claim->op) text_append(text, room, ", %s", claim->op);
    if (claim->bytes > 0) text_append(text, room, ", %" PRId64 " bytes", claim->bytes);
    if (claim->signature) text_append(text, room, " of %s", element_label(claim->element));
}

static void compare(const struct comparison *comparison) {
    const char *problem = difference(&comparison->ours, &comparison->theirs);
    if (!problem || comparison->receive->cancelled) return;
    const struct team *team = comparison->team;
    char text[KIB] = "";
    claim_write(&comparison->ours, team, team->rank, text, sizeof text);
    claim_write(&comparison->theirs, team, comparison->before, text, sizeof text);
    check_fail(comparison->call, "the ranks of %s %s%s", team_label(team), problem, text);
}

static bool conclude(struct task *task) {
    struct comparison *comparison = CONTAINER_OF(task, struct comparison, task);
    compare(comparison);
    object_release(comparison->send);
    object_release(comparison->receive);
    free(comparison);
    return true;
}

static void describe_comparison(const void *subject, char *text, size_t room) {
    const struct comparison *comparison = subject;
    snprintf(text, room, "%s, waiting for rank %d", team_label(comparison->team), comparison->before);
}

/* Another job may be running without checks. */
static bool is_within_job(const struct team *team) {
    for (int rank = 0; own_segment.next && rank < team->size; rank++)
        if (peer_at(&team->peers, rank) - boot.first_peer >= (peer_id)boot.size) return false;
    return true;
}

static int exchange(struct comparison *comparison) {
    struct team *team = comparison->team;
    const struct buffer *ours = BUFFER(&comparison->ours, sizeof comparison->ours, type_byte);
    int after = rank_after(team, team->rank, 1);
    if (!send_at_once(ours, after, TAG_CLAIM, team))
        TRY(send_start(ours, after, TAG_CLAIM, team, SEND_STANDARD, &comparison->send));
    return recv_start(BUFFER(&comparison->theirs, sizeof comparison->theirs, type_byte), comparison->before,
                      TAG_CLAIM, team, &comparison->receive);
}

int check_collective(const struct collective *call, struct team *whole, const struct coll_form *form) {
    struct team *team = whole->local ? whole->local : whole;
    if (team->size == 1 || !is_within_job(team)) return MPI_SUCCESS;
    struct comparison *comparison = malloc(sizeof *comparison);
    if (!comparison) return fail_no_memory("checking a collective");
    memset(comparison, 0, sizeof *comparison);
    comparison->task.run = conclude;
    comparison->call = current_call;
    comparison->team = team;
    comparison->before = rank_after(team, team->rank, -1);
    comparison->ours.mode = form->mode;
    claim_fill(&comparison->ours, call, whole->local);

    /* After an error the memory stays, since a message may be using it. */
    TRY(exchange(comparison));
    struct wait wait = WAIT(describe_comparison, comparison);
    while (form->mode == COLL_BLOCKING && request_is_pending(comparison->receive)) TRY(progress_wait(&wait));
    /* A send that the next rank has not taken must not put off the verdict. */
    if (!request_is_pending(comparison->receive)) compare(comparison);
    if (comparison->send) task_await(&comparison->task, comparison->send);
    task_await(&comparison->task, comparison->receive);
    if (!comparison->task.awaited) conclude(&comparison->task);
    return MPI_SUCCESS;
}

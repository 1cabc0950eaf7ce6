/* Turns the modes on and off, and hands each call, message and collective to those that are on. */
#include "base/settings.h"
#include "comm/comm.h"
#include "diagnose/check/check.h"
#include "diagnose/profile/profile.h"
#include "rma/rma.h"

struct diagnosis diagnosis;

static bool is_timing(void) { return diagnosis.profiles || diagnosis.traces; }
static bool inspects_buffers(void) {
    return diagnosis.checks || diagnosis.has_sanitizer || diagnosis.has_declarations;
}

/* ---- Calls ---- */

/* Calls nest only through the program's callbacks. Deeper ones than these go unseen. */
static _Thread_local struct call_stack {
    unsigned depth;
    struct call_frame frames[4];
} thread_stack;

/* The compiler would otherwise ask the loader for the address anew at each use. */
static inline struct call_stack *own_stack(void) {
    struct call_stack *stack = &thread_stack;
    __asm__("" : "+r"(stack));
    return stack;
}

static inline struct call_frame *innermost(struct call_stack *stack) {
    return stack->depth - 1 < LENGTH(stack->frames) ? &stack->frames[stack->depth - 1] : NULL;
}

struct call_frame *call_innermost(void) {
    return innermost(own_stack());
}

const struct team *call_team(const struct call_facts *facts) {
    const struct comm *comm = facts->comm ? handle_find(HANDLE_COMM, facts->comm) : NULL;
    const struct win *win = facts->win ? handle_find(HANDLE_WIN, facts->win) : NULL;
    return comm ? &comm->team : win ? &win->team : NULL;
}

bool call_buffer_resolve(const struct call_buffer *given, struct buffer *buffer) {
    struct type *type = given->count > 0 ? handle_find(HANDLE_TYPE, given->type) : NULL;
    int64_t bytes;
    if (!type || !type->committed || given->base == MPI_IN_PLACE ||
        __builtin_mul_overflow(given->count, type->size, &bytes) || bytes == 0)
        return false;
    *buffer = *BUFFER(given->base, given->count, type);
    return (uintptr_t)buffer_start(buffer) >= 4 * KIB;
}

/* The handles of an ABI are all of one size, except for files. */
uint32_t call_result(const struct call_facts *facts) {
    return facts->result_kind == HANDLE_FILE ? handle_decode_file(*(const MPI_File *)facts->result)
                                             : handle_decode_comm(*(const MPI_Comm *)facts->result);
}

struct call_facts *diagnose_open_call(unsigned traits) {
    struct call_stack *stack = own_stack();
    unsigned depth = stack->depth++;
    if (unlikely(depth >= LENGTH(stack->frames))) return NULL;
    struct call_frame *frame = &stack->frames[depth];
    /* Timing a call that does nothing would take longer than the call. */
    if ((traits & (CALL_QUERY | CALL_HAS_NO_PEER)) && !diagnosis.traces && !inspects_buffers()) {
        struct site *site = diagnosis.profiles && depth == 0 ? site_of_call() : NULL;
        if (site) site->tally.calls++;
        frame->site = NULL;
        return NULL;
    }
    memset(&frame->facts, 0, offsetof(struct call_facts, result_kind));
    frame->facts.traits = traits;
    frame->facts.dest = frame->facts.source = MPI_PROC_NULL;
    frame->has_met = frame->ends_epoch = false;
    frame->is_outermost = depth == 0;
    return &frame->facts;
}

void diagnose_enter(struct call_facts *facts) {
    struct call_frame *frame = CONTAINER_OF(facts, struct call_frame, facts);
    if (!facts->requests) facts->request_count = 0;
    frame->site = diagnosis.checks || is_timing() ? site_of_call() : NULL;
    if (is_timing() && frame->site) profile_enter(frame);
    if (inspects_buffers()) check_call_buffers(facts);
    if (diagnosis.checks) check_enter(frame);
}

void diagnose_leave(int error) {
    struct call_stack *stack = own_stack();
    /* The call that turned the modes on was not seen to enter. */
    if (stack->depth == 0) return;
    struct call_frame *frame = innermost(stack);
    if (frame && diagnosis.checks) check_leave(frame, error);
    if (frame && frame->site && is_timing()) profile_leave(frame, error);
    if (diagnosis.has_declarations) declarations_forget();
    stack->depth--;
}

/* ---- Messages and collectives ---- */

static void inspect_send(struct transfer *send) {
    if (!transfer_is_programs(send)) return;
    if (diagnosis.checks) check_send(send);
    if (!send->type_hash && (is_timing() || diagnosis.has_sanitizer)) send->type_hash = ANY_TYPE_HASH;
    if (is_timing()) profile_send(send);
}

static void inspect_match(const struct request *receive, uint32_t type_hash) {
    if (diagnosis.has_sanitizer && !receive->transfer.sink)
        sanitizer_check(&receive->transfer.data, receive->bytes, true);
    if (diagnosis.checks && type_hash != ANY_TYPE_HASH) check_match(receive, type_hash);
    if (is_timing()) profile_match(receive);
}

static int (*earlier_inspector)(const struct collective *call, struct team *team,
                                const struct coll_form *form);

static int inspect_collective(const struct collective *call, struct team *team,
                              const struct coll_form *form) {
    if (earlier_inspector) TRY(earlier_inspector(call, team, form));
    struct call_frame *frame = call_innermost();
    /* Any later ones within this call are the library's own. */
    bool is_programs = frame && (frame->facts.traits & CALL_COLLECTIVE) && !frame->has_met;
    if (frame && is_timing() && frame->site) profile_collective(frame, call, team, is_programs);
    if (frame) frame->has_met = true;
    if (is_programs && inspects_buffers()) check_collective_buffers(call, team);
    return diagnosis.checks ? check_collective(call, team, form, is_programs) : MPI_SUCCESS;
}

static void watch_collectives(void) {
    static bool is_watching;
    if (is_watching) return;
    is_watching = true;
    earlier_inspector = hooks.collective;
    hooks.collective = inspect_collective;
}

void diagnose_expect_declarations(void) {
    diagnosis.has_declarations = true;
    watch_collectives();
}

/* ---- Modes ---- */

/* Under replicas, the first of each rank speaks for it. */
static bool is_measured(peer_id process) { return map_process(boot.map, process)->number < boot.size; }

static int count_measured(void) {
    int count = 0;
    while (count < boot.node.size && is_measured(boot.node.first_peer + (peer_id)count)) count++;
    return count;
}

/* The modes make ranks talk to each other, so the first rank's settings hold for all. */
static void agree_on_modes(void) {
    enum { CHOSEN = 1, CHECKS = 2, PROFILES = 4, TRACES = 8 };
    bool profiles = setting_number(SETTING_PROFILE) || *setting_text(SETTING_PROFILE_HTML);
    uint32_t modes = 0, own = CHOSEN | (setting_number(SETTING_CHECK) ? CHECKS : 0) |
                              (profiles ? PROFILES : 0) | (*setting_text(SETTING_TRACE) ? TRACES : 0);
    if (atomic_compare_exchange_strong(&ledger()->modes, &modes, own)) modes = own;
    diagnosis.checks = modes & CHECKS;
    diagnosis.profiles = (modes & PROFILES) && is_measured(boot.process);
    diagnosis.traces = (modes & TRACES) && is_measured(boot.process);
    diagnosis.has_sanitizer = sanitizer_is_present();
}

int diagnose_start(void) {
    static const struct check_hooks message_hooks = {inspect_send, inspect_match, check_lost_message};
    boot_await_debugger();
    crash_start();
    hooks.stall = stall_handle;
    hooks.failed_tests = polling_note_failures;
    hooks.fallback_used = deadlock_note_rescue;
    agree_on_modes();
    TRY(check_start());
    if (!diagnose_sees_calls()) return MPI_SUCCESS;
    watch_collectives();
    /* A rank's replicas must all send alike, and only one of them is timed. */
    if (diagnosis.checks || diagnosis.has_sanitizer || (is_timing() && !job_has_replicas()))
        hooks.check = &message_hooks;
    return is_timing() ? profile_start() : MPI_SUCCESS;
}

static bool do_nodes_meet(void) { return boot.map->shape.nodes > 1 && !boot.map->shape.survives_deaths; }

void diagnose_conclude(bool will_gather) {
    static bool has_concluded;
    if (has_concluded || !(diagnosis.checks || is_timing())) return;
    has_concluded = true;
    if (diagnosis.checks) check_handles();
    if (!is_timing()) return;
    profile_hand_in();
    bool is_last = ++ledger()->concluded == count_measured();
    if (is_last && will_gather && do_nodes_meet())
        ledger()->awaits_gather = true;
    else if (is_last)
        profile_report_node();
    diagnosis.profiles = diagnosis.traces = false;
}

int diagnose_gather(void) { return boot.place == 0 && do_nodes_meet() ? profile_gather() : MPI_SUCCESS; }

void diagnose_leftovers(void) {
    if (diagnosis.checks) check_leftovers();
}

void diagnose_stop(void) {
    check_stop();
    profile_stop();
    sites_free();
    diagnosis.checks = false;
}

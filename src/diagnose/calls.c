/* Turns the modes on and off, and hands each call to those that are on. */
#include "base/settings.h"
#include "core/hooks.h"
#include "diagnose/parts.h"

struct diagnosis diagnosis;

/* ---- Calls ---- */

struct frame {
    struct call_facts facts;
    int64_t began, bytes;
};

/* Calls nest only through the program's callbacks. Deeper ones than these go unseen. */
static _Thread_local struct {
    struct frame frames[4];
    unsigned depth;
} stack;

static struct frame *innermost(void) {
    return stack.depth - 1 < LENGTH(stack.frames) ? &stack.frames[stack.depth - 1] : NULL;
}

static bool is_timing(void) { return diagnosis.profiles || diagnosis.traces; }

void diagnose_enter(const struct call_facts *facts) {
    stack.depth++;
    struct frame *frame = innermost();
    if (!frame) return;
    *frame = (struct frame){*facts, is_timing() ? clock_now() : 0, 0};
    struct type *type = facts->count > 0 ? handle_find(HANDLE_TYPE, facts->type) : NULL;
    if (!type || __builtin_mul_overflow(facts->count, type->size, &frame->bytes)) frame->bytes = 0;
    if (diagnosis.checks && frame->bytes && (facts->traits & CALL_RECEIVES))
        check_receive_buffer(BUFFER(facts->buffer, facts->count, type));
}

/* The handles of an ABI are all of one size, except for files. */
static void check_result(const struct call_facts *facts) {
    uint32_t handle = facts->result_kind == HANDLE_FILE
                          ? handle_decode_file(*(const MPI_File *)facts->result)
                          : handle_decode_comm(*(const MPI_Comm *)facts->result);
    struct object *object = handle_find(facts->result_kind, handle);
    if (!object || object->predefined || object->exports != 1) return;
    origin_note(object);
    if (facts->result_kind == HANDLE_REQUEST) check_new_request((struct request *)object);
}

void diagnose_leave(int error) {
    /* The call that turned the modes on was not seen to enter. */
    if (stack.depth == 0) return;
    const struct frame *frame = innermost();
    stack.depth--;
    if (!frame) return;
    if (diagnosis.checks && !error && frame->facts.result) check_result(&frame->facts);
    int64_t ended = is_timing() ? clock_now() : 0, bytes = error ? 0 : frame->bytes;
    if (diagnosis.profiles && stack.depth == 0)
        profile_record(current_call().name, ended - frame->began, bytes);
    if (diagnosis.traces) trace_record(current_call().name, frame->began, ended, bytes);
}

static int64_t bytes_in(const struct buffer *buffer, const struct blocks *blocks, int block_count) {
    int64_t bytes = buffer ? buffer_bytes(buffer) : 0;
    for (int i = 0; !buffer && blocks && i < block_count; i++) bytes += block_bytes(blocks, i);
    return bytes;
}

/* What this rank gives or, if it gives nothing, what it gets. */
static int64_t collective_bytes(const struct collective *call, const struct team *team) {
    const struct neighbours *around = call->neighbours;
    if (call->send || call->send_blocks)
        return bytes_in(call->send, call->send_blocks, around ? around->destination_count : team->size);
    return bytes_in(call->receive, call->receive_blocks, around ? around->source_count : team->size);
}

static int inspect_collective(const struct collective *call, struct team *team,
                              const struct coll_form *form) {
    struct frame *frame = innermost();
    /* Any later ones within this call are the library's own. */
    if (is_timing() && frame && (frame->facts.traits & CALL_COLLECTIVE)) {
        frame->facts.traits &= ~(unsigned)CALL_COLLECTIVE;
        frame->bytes = collective_bytes(call, team);
    }
    return diagnosis.checks ? check_collective(call, team, form) : MPI_SUCCESS;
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
    uint32_t modes = 0, own = CHOSEN | (setting_number(SETTING_CHECK) ? CHECKS : 0) |
                              (setting_number(SETTING_PROFILE) ? PROFILES : 0) |
                              (*setting_text(SETTING_TRACE) ? TRACES : 0);
    if (atomic_compare_exchange_strong(&ledger()->modes, &modes, own)) modes = own;
    diagnosis.checks = modes & CHECKS;
    diagnosis.profiles = (modes & PROFILES) && is_measured(boot.process);
    diagnosis.traces = (modes & TRACES) && is_measured(boot.process);
}

int diagnose_start(void) {
    boot_await_debugger();
    crash_start();
    hooks.stall = stall_handle;
    hooks.failed_tests = polling_note_failures;
    hooks.fallback_used = deadlock_note_rescue;
    agree_on_modes();
    if (diagnose_sees_calls()) hooks.collective = inspect_collective;
    if (diagnosis.checks) check_messages_start();
    if (diagnosis.profiles) profile_start();
    return diagnosis.traces ? trace_start() : MPI_SUCCESS;
}

static bool do_nodes_meet(void) { return boot.map->shape.nodes > 1 && !boot.map->shape.survives_deaths; }

void diagnose_conclude(bool will_gather) {
    static bool has_concluded;
    if (has_concluded || !diagnose_sees_calls()) return;
    has_concluded = true;
    if (diagnosis.checks) check_handles();
    if (diagnosis.profiles) profile_hand_in();
    if (diagnosis.traces) trace_flush();
    bool is_last = is_measured(boot.process) && ++ledger()->concluded == count_measured();
    if (diagnosis.profiles && is_last && !(will_gather && do_nodes_meet())) profile_print();
    if (diagnosis.traces) trace_close(is_last);
    diagnosis.profiles = diagnosis.traces = false;
}

int diagnose_gather(void) { return boot.place == 0 && do_nodes_meet() ? profile_gather() : MPI_SUCCESS; }

void diagnose_leftovers(void) {
    if (diagnosis.checks) check_leftovers();
}

void diagnose_stop(void) {
    origins_free();
    diagnosis.checks = false;
}

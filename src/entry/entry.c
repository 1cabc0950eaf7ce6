#include "entry/entry.h"

#include "entry/lifecycle.h"
#include "object/error.h"

bool entry_detour = true;

void entry_take_detour(void) { entry_detour = true; }

/* A child also runs the program's exit handlers, which often finalise. */
static bool is_allowed_in_child(unsigned traits) {
    return (traits & (CALL_ANYTIME | CALL_QUERY)) || strcmp(current_call.name, "MPI_Finalize") == 0;
}

static bool is_seen(void) { return diagnose_sees_calls() && !boot.is_forked; }

void entry_enter_by_detour(unsigned traits, const void *buffer, int64_t count, uint32_t type,
                           const void *result, enum handle_kind result_kind) {
    library_prepare();
    if (!(traits & CALL_ANYTIME)) runtime_require();
    if (boot.is_forked && !is_allowed_in_child(traits))
        error_abort(fail(MPI_ERR_OTHER, "a process made by fork() is no rank, and cannot make this call"));
    if (is_seen()) diagnose_enter(&(struct call_facts){traits, type, count, buffer, result, result_kind});
}

int entry_leave_by_detour(int error) {
    if (is_seen()) diagnose_leave(error);
    lock_release();
    return error;
}

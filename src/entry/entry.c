#include "entry/entry.h"

#include "entry/lifecycle.h"
#include "object/error.h"
#include "transport/replica/replica.h"

atomic_bool entry_is_slow = true;

void entry_take_slow_path(void) { entry_is_slow = true; }

/* A child also runs the program's exit handlers, which often finalise. */
static bool is_allowed_in_child(unsigned traits) {
    return (traits & (CALL_ANYTIME | CALL_QUERY)) || strcmp(current_call().name, "MPI_Finalize") == 0;
}

static bool is_seen(void) { return diagnose_sees_calls() && !boot.is_forked; }

struct call_facts *entry_enter_slowly(unsigned traits) {
    library_prepare();
    if (!(traits & CALL_ANYTIME)) runtime_require();
    if (boot.is_forked && !is_allowed_in_child(traits))
        error_abort(fail(MPI_ERR_OTHER, "a process made by fork() is no rank, and cannot make this call"));
    replica_enter_call(traits & CALL_QUERY);
    return is_seen() ? diagnose_open_call(traits) : NULL;
}

void *entry_declare_buffer(const char *call, const void *buffer, MPI_Aint size, int c_type) {
    if (!diagnosis.has_declarations) {
        locks_acquire_all((struct call){.name = call});
        diagnose_expect_declarations();
        entry_take_slow_path();
        locks_release_all();
    }
    diagnose_declare(&(struct declaration){call, buffer, size, c_type});
    return (void *)buffer;
}

void entry_leave_slowly(int error) {
    if (is_seen()) diagnose_leave(error);
    replica_leave_call();
}

void entry_acquire_all(struct call call) {
    locks_acquire_all(call);
    objects_release_deferred();
}

struct lock *entry_lock_shared_by(int count, const MPI_Request *requests) {
    int shared = -1;
    for (int i = 0; requests && i < count; i++) {
        const struct object *request = handle_find(HANDLE_REQUEST, handle_decode_request(requests[i]));
        if (request && shared >= 0 && request->lock != shared) return ALL_LOCKS;
        if (request) shared = request->lock;
    }
    return shared < 0 ? lock_cheapest() : &locks[shared];
}

/* Waiting and callbacks release the locks, so handles are looked up afresh each time. */
#include "core/completion.h"

#include <stdio.h>

int request_start(struct request *request) {
    if (!request->class->start)
        return request_blame(request,
                             fail(MPI_ERR_REQUEST, "the request is not persistent, so it cannot be started"));
    if (request->phase != REQUEST_INACTIVE)
        return request_blame(
            request,
            fail(MPI_ERR_REQUEST, "the request is active already; wait for it before starting it again"));
    request_activate(request);
    memory_use_restart(&request->memory_use);
    int error = request->class->start(request);
    if (unlikely(error) && request_is_pending(request)) {
        request_complete(request, MPI_SUCCESS);
        request->phase = REQUEST_INACTIVE;
    }
    return request_blame(request, error);
}

int request_start_all(int count, const MPI_Request *handles) {
    for (int i = 0; i < count; i++) TRY(request_start(request_of(handles[i])));
    return MPI_SUCCESS;
}

int request_cancel(struct request *request) {
    if (!request->class->cancel)
        return request_blame(request, fail(MPI_ERR_REQUEST, "a request of this kind cannot be cancelled"));
    if (request->phase == REQUEST_INACTIVE)
        return request_blame(
            request,
            fail(MPI_ERR_REQUEST, "the request has not been started, so there is nothing to cancel"));
    return request->class->cancel(request);
}

static inline int let_go(struct request *request) {
    object_withdraw(&request->object);
    int error = unlikely(request->class->let_go) ? request_blame(request, request->class->let_go(request))
                                                 : MPI_SUCCESS;
    request_release(request);
    return error;
}

int request_free(struct request **request) {
    struct request *freed = *request;
    struct vci *vci = freed->vci;
    *request = NULL;
    int error = let_go(freed);
    if (!error) progress_in_passing(vci);
    return error;
}

/* NULL for a null or an inactive request. */
static inline struct request *live_request(MPI_Request handle) {
    struct request *request = request_of(handle);
    return request && request->phase != REQUEST_INACTIVE ? request : NULL;
}

static void report_nothing(MPI_Status *status) {
    status_fill(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0, false);
    if (status) status->MPI_ERROR = MPI_SUCCESS;
}

/* The requests of one call. */
struct choice {
    int count;
    const MPI_Request *handles;
    struct vci *vci;        /* of the first that is pending, once that has been looked for */
    uint64_t troubles_seen; /* the count plus one, when none of them was troubled */
    uint64_t completions_seen;
};

#define CHOICE(how_many, array) (&(struct choice){.count = (how_many), .handles = (array)})

/* A call that has one lock has requests of one VCI. */
#define COUNT_FOR(choice, counter) count_for(choice, offsetof(struct vci, counter))
static inline uint64_t count_for(const struct choice *choice, size_t offset) {
    const struct vci *home = choice->vci;
    if (!locks_are_several() || !home->lock->is_with_all)
        return *(const uint64_t *)((const char *)home + offset);
    uint64_t sum = 0;
    FOR_EACH_VCI (vci) sum += *(const uint64_t *)((const char *)vci + offset);
    return sum;
}

/* ---- After a death or a revocation ----
 * A call then returns as soon as one of its requests has failed, or is a wildcard receive that is hindered.
 * The others stay as they are, since the ranks that they wait for may have given up too. */

static int hindrance(const struct request *request) {
    return request->class->hindrance ? request->class->hindrance(request) : MPI_SUCCESS;
}

static bool is_troubled(const struct request *request) {
    return request && (request_is_pending(request) ? hindrance(request) : error_is_fault(request->error));
}

static int first_troubled(const struct choice *choice) {
    for (int i = 0; i < choice->count; i++)
        if (is_troubled(live_request(choice->handles[i]))) return i;
    return -1;
}

/* Looks only if there is new trouble. A message that has come already is better than an error. */
static COLD int find_troubled(struct choice *choice) {
    uint64_t troubles = COUNT_FOR(choice, troubles) + 1;
    if (choice->troubles_seen == troubles) return -1;
    if (first_troubled(choice) >= 0) {
        progress_sweep(choice->vci);
        return first_troubled(choice);
    }
    choice->troubles_seen = troubles;
    return -1;
}

static COLD int report_pending(struct request *request) {
    int error = hindrance(request);
    return error ? request_blame(request, error) : MPI_ERR_PENDING;
}

/* ---- Completing ---- */

static inline int conclude(enum completion how, struct request *request, MPI_Request *handle,
                           MPI_Status *status) {
    if (!request) {
        report_nothing(status);
        return MPI_SUCCESS;
    }
    if (unlikely(request_is_pending(request))) return report_pending(request);
    int error = request_blame(request, request_report(request, status));
    if (how == COMPLETION_PEEK) return error;
    if (request->class->start) {
        request->phase = REQUEST_INACTIVE;
        return error;
    }
    *handle = MPI_REQUEST_NULL;
    int late_error = let_go(request);
    return error ? error : late_error;
}

/* The usual case in few instructions: a send or a receive that went well, and that only the program holds. */
static ALWAYS_INLINE bool conclude_plainly(struct request *request, MPI_Request *handle, MPI_Status *status) {
    if (unlikely(!request || request->phase != REQUEST_COMPLETE || !request->shortcut || request->error ||
                 request->object.references != 1 || request->vci->free_request_count >= MOST_FREE_REQUESTS))
        return false;
    status_fill(status, request->source, request->tag, request->bytes, request->cancelled);
    *handle = MPI_REQUEST_NULL;
    request->object.exports = 0;
    handle_withdraw(request->object.slot, request->object.handle);
    if (request->shortcut == SHORTCUT_RECEIVE) object_release(request->transfer.data.type);
    owner_release(request->owner);
    request_return_to_pool(request);
    return true;
}

/* Leaves the request pending if there is trouble with any of `all`. The first trouble wakes every sleeper. */
static inline int await_handle(MPI_Request handle, struct choice *all) {
    struct request *request = request_of(handle);
    if (!request || !request_is_pending(request)) return MPI_SUCCESS;
    request->object.references++;
    all->vci = request->vci;
    struct wait wait = {request->class->describe, request, .is_over = request_has_ended};
    int error = MPI_SUCCESS;
    while (!error && request_is_pending(request)) {
        if (unlikely(hooks.fault)) wait.is_over = NULL;
        if (unlikely(hooks.fault) && wait.steps > 0 && find_troubled(all) >= 0) break;
        error = progress_wait(request->vci, &wait);
    }
    wait_end(&wait);
    request_release(request);
    return error;
}

static inline const struct request *first_pending(int count, const MPI_Request *handles) {
    for (int i = 0; i < count; i++) {
        const struct request *request = request_of(handles[i]);
        if (request && request_is_pending(request)) return request;
    }
    return NULL;
}

static bool all_complete(int count, const MPI_Request *handles) { return !first_pending(count, handles); }

/* Returns whether there is anything to report. */
static bool test_all(int count, const MPI_Request *handles, int *done) {
    const struct request *pending = first_pending(count, handles);
    if ((*done = !pending)) return true;
    struct vci *vci = pending->vci;
    progress_test(vci);
    bool has_trouble =
        unlikely(hooks.fault) && find_troubled(&(struct choice){count, handles, .vci = vci}) >= 0;
    *done = all_complete(count, handles);
    return *done || has_trouble;
}

int complete_one(enum completion how, MPI_Request *handle, int *done, MPI_Status *status) {
    if (how == COMPLETION_WAIT)
        TRY(await_handle(*handle, CHOICE(1, handle)));
    else if (!test_all(1, handle, done))
        return MPI_SUCCESS;
    if (how != COMPLETION_PEEK && conclude_plainly(request_of(*handle), handle, status)) return MPI_SUCCESS;
    return conclude(how, live_request(*handle), handle, status);
}

/* The statuses of a call that completes several requests. Their error fields are set only if one fails. */
struct outcomes {
    MPI_Status *statuses;
    int count;
    int first_error, first_failed;
    char *first_detail;
    bool has_trouble;
};

static inline void conclude_next(struct outcomes *outcomes, enum completion how, MPI_Request *handles,
                                 int index) {
    MPI_Status *status = outcomes->statuses ? &outcomes->statuses[outcomes->count] : NULL;
    int error = conclude(how, live_request(handles[index]), &handles[index], status);
    if (unlikely(error)) error_publish(error);
    if (unlikely(error) && !outcomes->first_error)
        for (int i = 0; status && i < outcomes->count; i++) outcomes->statuses[i].MPI_ERROR = MPI_SUCCESS;
    if (unlikely(error) && (!outcomes->first_error || outcomes->first_error == MPI_ERR_PENDING)) {
        outcomes->first_error = error;
        outcomes->first_failed = index;
        free(outcomes->first_detail);
        outcomes->first_detail = strdup(error_detail(error));
    }
    if (unlikely(error))
        outcomes->has_trouble |=
            error_is_fault(error) || error == MPIX_ERR_PROC_FAILED_PENDING || error == MPI_ERR_PENDING;
    if (unlikely(outcomes->first_error) && status) status->MPI_ERROR = error;
    outcomes->count++;
}

static int overall_error(struct outcomes *outcomes) {
    if (likely(!outcomes->first_error)) return MPI_SUCCESS;
    int error = fail(MPI_ERR_IN_STATUS, "request %d failed: %s", outcomes->first_failed,
                     outcomes->first_detail ? outcomes->first_detail : "");
    free(outcomes->first_detail);
    return error;
}

/* Concludes requests from `first` on for as long as that is plain. Returns where it stopped. */
static NOINLINE int conclude_run(int first, int count, MPI_Request *handles, MPI_Status *statuses) {
    int i = first;
    if (statuses)
        while (i < count && conclude_plainly(request_of(handles[i]), &handles[i], &statuses[i])) i++;
    else
        while (i < count && conclude_plainly(request_of(handles[i]), &handles[i], NULL)) i++;
    return i;
}

int complete_all(enum completion how, int count, MPI_Request *handles, int *done, MPI_Status *statuses) {
    if (how != COMPLETION_WAIT && !test_all(count, handles, done)) return MPI_SUCCESS;
    struct outcomes outcomes = {.statuses = statuses};
    struct choice all = {.count = count, .handles = handles};
    int error = MPI_SUCCESS;
    for (int i = 0; i < count && !error;) {
        if (how != COMPLETION_PEEK && !outcomes.first_error) {
            outcomes.count = i = conclude_run(i, count, handles, statuses);
            if (i == count) break;
        }
        const struct request *request = request_of(handles[i]);
        if (request && request_is_pending(request) && how == COMPLETION_WAIT && !outcomes.has_trouble) {
            error = await_handle(handles[i], &all);
            outcomes.has_trouble = unlikely(hooks.fault) && !all_complete(1, &handles[i]);
        } else {
            conclude_next(&outcomes, how, handles, i++);
        }
    }
    int in_status = overall_error(&outcomes);
    return error ? error : in_status;
}

enum { NONE_COMPLETE = -1, NONE_LIVE = -2 };

static int first_complete(const struct choice *choice) {
    int verdict = NONE_LIVE;
    for (int i = 0; i < choice->count; i++) {
        const struct request *request = live_request(choice->handles[i]);
        if (request && !request_is_pending(request)) return i;
        if (request) verdict = NONE_COMPLETE;
    }
    return verdict;
}

static void describe_choice(const void *subject, char *text, size_t room) {
    const struct choice *choice = subject;
    size_t used = 0;
    for (int i = 0; i < choice->count && used + sizeof "; or " < room; i++) {
        const struct request *request = live_request(choice->handles[i]);
        if (!request) continue;
        if (used) used += (size_t)snprintf(text + used, room - used, "; or ");
        request->class->describe(request, text + used, room - used);
        used += strlen(text + used);
    }
}

static bool has_new_completion(const struct choice *choice) {
    return COUNT_FOR(choice, completions) != choice->completions_seen;
}

/* Other threads call this after each of their completions, so it looks through only a short list. */
static bool may_be_over(const void *subject) {
    enum { SHORT_CHOICE = 64 };
    const struct choice *choice = subject;
    return choice->vci->completions != choice->completions_seen &&
           (choice->count > SHORT_CHOICE || hooks.fault || first_complete(choice) != NONE_COMPLETE);
}

/* Gives the index of a complete request, or why there is none. It looks again only when something has
 * completed. */
static int find_complete(enum completion how, struct choice *choice, int *index) {
    struct wait wait = WAIT(describe_choice, choice);
    int error = MPI_SUCCESS;
    while (!error && (*index = first_complete(choice)) == NONE_COMPLETE) {
        choice->vci = first_pending(choice->count, choice->handles)->vci;
        choice->completions_seen = COUNT_FOR(choice, completions);
        if (unlikely(hooks.fault) && find_troubled(choice) >= 0) {
            if ((*index = first_complete(choice)) == NONE_COMPLETE) *index = first_troubled(choice);
            break;
        }
        if (how == COMPLETION_WAIT) {
            wait.is_over = choice->vci->lock->is_with_all ? NULL : may_be_over;
            while (!error && !has_new_completion(choice)) error = progress_wait(choice->vci, &wait);
            continue;
        }
        progress_test(choice->vci);
        if (has_new_completion(choice)) *index = first_complete(choice);
        break;
    }
    wait_end(&wait);
    return error;
}

int complete_any(enum completion how, int count, MPI_Request *handles, int *index, int *done,
                 MPI_Status *status) {
    int found;
    TRY(find_complete(how, CHOICE(count, handles), &found));
    if (done) *done = found != NONE_COMPLETE && (found < 0 || all_complete(1, &handles[found]));
    *index = found >= 0 ? found : MPI_UNDEFINED;
    if (found == NONE_LIVE) report_nothing(status);
    return found >= 0 ? conclude(how, live_request(handles[found]), &handles[found], status) : MPI_SUCCESS;
}

int complete_some(enum completion how, int count, MPI_Request *handles, int *done_count, int *indices,
                  MPI_Status *statuses) {
    int first;
    TRY(find_complete(how, CHOICE(count, handles), &first));
    struct outcomes outcomes = {.statuses = statuses};
    for (int i = first; first >= 0 && i < count; i++) {
        const struct request *request = live_request(handles[i]);
        if (!request || (request_is_pending(request) && i != first)) continue;
        indices[outcomes.count] = i;
        conclude_next(&outcomes, how, handles, i);
    }
    *done_count = first == NONE_LIVE ? MPI_UNDEFINED : outcomes.count;
    return overall_error(&outcomes);
}

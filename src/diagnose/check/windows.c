/* Follows each window's epochs, and guards the buffers of its operations until they are complete. */
#include "diagnose/check/windows.h"
#include "rma/am/remote.h"

enum { MOST_GUARDED = 256, WATCHED_CALLS = 8 };

struct list window_watches = LIST_EMPTY(window_watches);

struct guarded_buffer {
    struct list link;
    struct buffer data;
    const char *name;
    struct call call;
    int target;
    uint32_t request;
    bool is_result;
    uint64_t checksum;
    struct watchpoint watchpoint;
};

static int guarded_count;

static struct window_watch *watch_of(uint32_t handle) {
    const struct win *win = handle_find(HANDLE_WIN, handle);
    for (struct list *link = window_watches.next; win && link != &window_watches; link = link->next)
        if (((struct window_watch *)link)->win == win) return (struct window_watch *)link;
    return NULL;
}

/* ---- Buffers ---- */

static void verify(const struct guarded_buffer *guarded, const void *touched_at) {
    char place[SITE_ROOM];
    if (buffer_checksum(&guarded->data) != guarded->checksum)
        check_fail(CHECK_IN_USE, current_call(),
                   "the buffer of a one-sided operation was changed%s while in use\n"
                   "  it is %s of %s, and must stay as it is until that operation is complete",
                   site_describe(SITE_THIS_PROCESS, (uintptr_t)touched_at, place), guarded->name,
                   CALL_TEXT(guarded->call));
    else if (touched_at)
        check_fail(CHECK_IN_USE, current_call(),
                   "the result of a one-sided operation was used%s before it was complete\n"
                   "  it is %s of %s, and holds the data only once the epoch has ended or been flushed",
                   site_describe(SITE_THIS_PROCESS, (uintptr_t)touched_at, place), guarded->name,
                   CALL_TEXT(guarded->call));
}

/* Ends the guard on the buffers for a target, or else for a request. */
static void release_buffers(struct window_watch *watch, int target, uint32_t request, bool verifies) {
    for (struct list *link = watch->buffers.next, *next; link != &watch->buffers; link = next) {
        struct guarded_buffer *guarded = (struct guarded_buffer *)link;
        next = link->next;
        if (request ? guarded->request != request : target != CALL_ALL_TARGETS && guarded->target != target)
            continue;
        const void *touched_at = watchpoint_clear(&guarded->watchpoint);
        if (verifies) verify(guarded, touched_at);
        list_remove(link);
        object_release(guarded->data.type);
        free(guarded);
        guarded_count--;
    }
}

/* Before the operation, which may itself spoil the other's checksum. */
static void check_apart(struct window_watch *watch, const struct call_facts *facts) {
    for (const struct call_buffer *given = facts->buffers; given < facts->buffers + facts->buffer_count;
         given++) {
        struct buffer data;
        if (list_is_empty(&watch->buffers) || !call_buffer_resolve(given, &data)) continue;
        for (struct list *link = watch->buffers.next; link != &watch->buffers; link = link->next) {
            const struct guarded_buffer *other = (struct guarded_buffer *)link;
            if ((given->use == USE_READ && !other->is_result) || !buffers_overlap(&data, &other->data))
                continue;
            check_fail(CHECK_IN_USE, current_call(),
                       "the buffers of two one-sided operations overlap\n  %s overlaps %s of %s, which is "
                       "not complete",
                       given->name, other->name, CALL_TEXT(other->call));
            break;
        }
    }
}

/* A local target's result is here when the call returns. Waiting for a remote one's lets both be treated
 * alike. */
static bool await_result(struct win *win, int rank) {
    struct rma_channel *channel = target_is_remote(&win->targets[rank]) ? win->targets[rank].channel : NULL;
    if (!channel) return true;
    rma_channel_push(channel);
    return batches_await(win, channel, channel->last[FLUSH_AT_ORIGIN]) == MPI_SUCCESS;
}

static void guard_buffers(struct window_watch *watch, const struct call_facts *facts,
                          uint32_t earlier_calls) {
    for (const struct call_buffer *given = facts->buffers; given < facts->buffers + facts->buffer_count;
         given++) {
        struct buffer data;
        bool is_result = given->use != USE_READ;
        if (guarded_count == MOST_GUARDED || !call_buffer_resolve(given, &data)) continue;
        struct guarded_buffer *guarded =
            !is_result || await_result(watch->win, facts->dest) ? malloc(sizeof *guarded) : NULL;
        if (!guarded) continue;
        *guarded = (struct guarded_buffer){.data = data,
                                           .name = given->name,
                                           .call = current_call(),
                                           .target = facts->dest,
                                           .request = facts->result ? call_result(facts) : 0,
                                           .is_result = is_result,
                                           .checksum = buffer_checksum(&data)};
        object_retain(data.type);
        list_append(&watch->buffers, &guarded->link);
        guarded_count++;
        if (is_result && earlier_calls < WATCHED_CALLS) watchpoint_set(&guarded->watchpoint, &data);
    }
}

/* ---- Windows ---- */

static void watch_create(struct win *win) {
    struct window_watch *watch =
        coll_allocate_vital(sizeof *watch + (size_t)win->team.size, "checking a window");
    *watch = (struct window_watch){.win = win, .wrote = (uint8_t *)(watch + 1)};
    watch->talks_to_others = !job_shows_deaths() && team_is_within_job(&win->team);
    list_init(&watch->buffers);
    list_append(&window_watches, &watch->link);
}

/* It does not touch the window, which may be gone. */
static void watch_destroy(struct window_watch *watch) {
    release_buffers(watch, CALL_ALL_TARGETS, 0, false);
    list_remove(&watch->link);
    free(watch->open.records);
    free(watch->history.records);
    free(watch->locks.records);
    free(watch->origins.ranks);
    free(watch);
}

void windows_free(void) {
    while (!list_is_empty(&window_watches)) watch_destroy((struct window_watch *)window_watches.next);
}

/* A test counts as completing too, since the guard must not outlast a completion. */
static void complete_requests(const struct call_facts *facts) {
    for (int i = 0; i < facts->request_count && !list_is_empty(&window_watches); i++) {
        const struct request *request = request_of(facts->requests[i]);
        bool is_windows = request && request->owner && request->owner->class->kind == HANDLE_WIN;
        struct window_watch *watch = is_windows ? watch_of(request->owner->handle) : NULL;
        if (!watch) continue;
        release_buffers(watch, CALL_ALL_TARGETS, request->object.handle, true);
        races_complete(watch, CALL_ALL_TARGETS, true, request->object.handle);
    }
}

/* A rank whose call is refused does not meet the others. */
static bool will_meet(const struct win *win, int assertion) {
    return (win->epoch == EPOCH_NONE || win->epoch == EPOCH_FENCE) && !win->is_posted && !win->is_retired &&
           !(assertion & ~FENCE_ASSERTIONS);
}

void check_window_enter(struct call_frame *frame) {
    static struct sampler sampler;
    const struct call_facts *facts = &frame->facts;
    if (facts->action == ACTION_WAIT || facts->action == ACTION_TEST) complete_requests(facts);
    struct window_watch *watch = facts->action >= ACTION_PUT ? watch_of(facts->win) : NULL;
    if (!watch) return;
    switch (facts->action) {
    case ACTION_LOCK:
    case ACTION_WIN_START:
    case ACTION_WIN_WAIT: break;
    case ACTION_UNLOCK:
    case ACTION_FLUSH:
    case ACTION_FLUSH_LOCAL: release_buffers(watch, facts->dest, 0, true); break;
    case ACTION_FENCE:
        if ((frame->ends_epoch = will_meet(watch->win, facts->assertion)))
            release_buffers(watch, CALL_ALL_TARGETS, 0, true);
        break;
    case ACTION_WIN_POST:
        if (!watch->win->is_posted) watch->posted_at = clock_now();
        break;
    case ACTION_WIN_COMPLETE:
        if (watch->win->epoch != EPOCH_START) break;
        release_buffers(watch, CALL_ALL_TARGETS, 0, true);
        epochs_check_complete(watch);
        break;
    case ACTION_WIN_FREE:
        if (!will_meet(watch->win, 0)) break;
        epochs_check_free(watch);
        watch_destroy(watch);
        break;
    default:
        if (is_sampled(&sampler)) check_apart(watch, facts);
    }
}

static void note_post(struct window_watch *watch, int assertion) {
    const struct ranks *posted = &watch->win->posted;
    free(watch->origins.ranks);
    watch->origins = (struct ranks){
        coll_allocate_vital((posted->count + 1) * sizeof(int), "checking an epoch"), posted->count};
    for (int i = 0; i < posted->count; i++) watch->origins.ranks[i] = posted->ranks[i];
    watch->post = current_call();
    watch->post_assertion = assertion;
}

void check_window_leave(struct call_frame *frame, int error) {
    static struct sampler sampler;
    const struct call_facts *facts = &frame->facts;
    if (facts->action < ACTION_PUT || facts->action >= ACTION_FENCE) races_note_other_call(frame, error);
    if (facts->action == ACTION_WIN_CREATE && !error)
        watch_create(handle_find(HANDLE_WIN, call_result(facts)));
    struct window_watch *watch = facts->action >= ACTION_PUT ? watch_of(facts->win) : NULL;
    if (!watch) return;
    if (frame->ends_epoch) epochs_check_fence(watch, facts->assertion);
    if (facts->action >= ACTION_LOCK && facts->action != ACTION_FENCE) watch->has_checksum = false;
    /* These complete what they can even if they report an operation's error. */
    if (facts->action >= ACTION_UNLOCK && facts->action <= ACTION_FLUSH_LOCAL)
        races_complete(watch, facts->dest, facts->action == ACTION_FLUSH_LOCAL, 0);
    if (facts->action == ACTION_UNLOCK) races_note_unlock(watch, facts->dest);
    if (error) return;
    if (facts->action == ACTION_LOCK && facts->dest != MPI_PROC_NULL) races_note_lock(watch, frame);
    if (facts->action == ACTION_WIN_POST) note_post(watch, facts->assertion);
    if (facts->action == ACTION_WIN_WAIT && !watch->win->is_posted) epochs_check_wait(watch);
    if (facts->action == ACTION_WIN_START) {
        watch->start = current_call();
        watch->start_assertion = facts->assertion;
        watch->started_at = clock_now();
    }
    if (facts->action > ACTION_SWAP || facts->dest == MPI_PROC_NULL) return;
    races_note_operation(watch, frame);
    uint32_t calls = sampler_count(&sampler);
    /* Another thread may already have completed the operation. */
    if (is_thorough(calls) && check_is_on(CHECK_IN_USE) && locks_have_one_caller())
        guard_buffers(watch, facts, calls);
}

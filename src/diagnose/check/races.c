/* Records the accesses that an origin makes to a window.
 *
 * An origin compares its own when they complete. In active epochs it also sends them to their target, which
 * compares those of all origins.
 *
 * Passive epochs are ordered by whatever else the program does, so only two cases are certain. Barriers of
 * the whole job cut time into phases. Two accesses are concurrent if one is open across a barrier before and
 * after a moment at which the other is. And they are if their origins did nothing else in their phase by
 * which one could have told the other. Targets learn of these accesses in MPI_Win_free. */
#include "diagnose/check/windows.h"

enum {
    MOST_OPEN = 8192,
    MOST_REMEMBERED = 4096,
    MOST_RUNS_OF_OPERATION = 256,
    MOST_LOCKS_KEPT = 512,
};

/* What this process has done in the present phase. */
static struct {
    int32_t number;
    bool has_talked, has_completed, has_excluded;
    int locks;
} phase = {.number = 1};

void access_list_add(struct access_list *list, const struct access_record *access, int most) {
    struct access_record *more =
        list->count < most ? array_extend(list->records, (size_t)list->count, sizeof *more) : NULL;
    if (!more) return;
    list->records = more;
    more[list->count++] = *access;
}

/* ---- At the origin ---- */

/* The target may be on another node, so the call travels as text. */
static struct access_record record_for(struct window_watch *watch, const struct call_frame *frame) {
    struct access_record access = {.origin = watch->win->team.rank,
                                   .target = frame->facts.dest,
                                   .serial = ++watch->serial,
                                   .issued = phase.number,
                                   .is_passive = watch->win->epoch == EPOCH_LOCK ||
                                                 watch->win->epoch == EPOCH_LOCK_ALL};
    if (frame->site && !frame->site->is_named) sites_name();
    text_append(access.call, sizeof access.call, "%s%s", current_call().name,
                frame->site ? frame->site->place : "");
    return access;
}

static bool is_locked_exclusively(const struct window_watch *watch, int target) {
    return watch->win->epoch == EPOCH_LOCK && (watch->wrote[target] & HOLDS_EXCLUSIVELY);
}

void races_note_operation(struct window_watch *watch, const struct call_frame *frame) {
    const struct call_facts *facts = &frame->facts;
    const struct win *win = watch->win;
    const struct op *op = facts->action == ACTION_ACCUMULATE ? handle_find(HANDLE_OP, facts->op) : NULL;
    struct type *type = handle_find(HANDLE_TYPE, facts->target_type);
    enum access_kind kind = facts->action == ACTION_PUT   ? ACCESS_PUT
                            : facts->action == ACTION_GET ? ACCESS_GET
                            : !op                         ? ACCESS_SWAP
                            : op == op_no_op              ? ACCESS_FETCH
                                                          : ACCESS_ACCUMULATE;
    phase.has_talked |= phase.has_completed;
    if (win->epoch == EPOCH_FENCE && !watch->first_in_fence.name) watch->first_in_fence = current_call();
    if (!type || facts->target_count * type->size == 0) return;
    if (kind != ACCESS_GET && kind != ACCESS_FETCH)
        watch->wrote[facts->dest] |= WROTE_AT_ALL | (win->epoch == EPOCH_FENCE ? WROTE_IN_FENCE_EPOCH : 0) |
                                     (win->epoch == EPOCH_START ? WROTE_IN_START_EPOCH : 0);
    if (watch->open.count == MOST_OPEN || !check_is_on(CHECK_RACES)) return;

    struct access_record access = record_for(watch, frame);
    access.kind = kind;
    access.reduction = !op ? 0 : op == op_replace ? UINT8_MAX : op->reduction + 1;
    access.element = element_code(type);
    access.request = facts->result ? call_result(facts) : 0;
    access.is_exclusive = is_locked_exclusively(watch, facts->dest);
    access.returns_data = kind == ACCESS_GET || facts->buffer_count > 1;
    int64_t unit = win->flavour == MPI_WIN_FLAVOR_DYNAMIC ? 1 : win->targets[facts->dest].unit;
    const struct buffer *there =
        HOST_BUFFER(address_add(NULL, facts->target_displacement * unit), facts->target_count, type);
    /* The data may be shorter than its room at the target. */
    struct buffer here;
    int64_t bytes = buffer_bytes(there);
    if (kind != ACCESS_GET && kind != ACCESS_FETCH)
        bytes = call_buffer_resolve(facts->buffers, &here) ? min64(bytes, buffer_bytes(&here)) : 0;
    struct run_reader runs = {.buffer = there, .bytes = bytes};
    struct byte_span range;
    for (int i = 0; unit > 0 && i < MOST_RUNS_OF_OPERATION && runs_next(&runs, &range); i++) {
        access.start = (int64_t)range.start;
        access.end = (int64_t)range.end;
        access_list_add(&watch->open, &access, MOST_OPEN);
    }
}

/* A lock is kept as an access to a byte that no window has. */
void races_note_lock(struct window_watch *watch, const struct call_frame *frame) {
    const struct call_facts *facts = &frame->facts;
    bool is_all = facts->dest == CALL_ALL_TARGETS,
         is_exclusive = !is_all && facts->lock_type == MPI_LOCK_EXCLUSIVE;
    bool says_nocheck = facts->assertion & MPI_MODE_NOCHECK;
    phase.locks++;
    phase.has_excluded |= is_exclusive && !says_nocheck;
    if (!is_all)
        watch->wrote[facts->dest] =
            (watch->wrote[facts->dest] & ~HOLDS_EXCLUSIVELY) | (is_exclusive ? HOLDS_EXCLUSIVELY : 0);
    if (watch->locks.count >= MOST_LOCKS_KEPT || !check_is_on(CHECK_ASSERTIONS)) return;
    struct access_record lock = record_for(watch, frame);
    lock.kind = is_exclusive ? ACCESS_EXCLUSIVE_LOCK : ACCESS_SHARED_LOCK;
    lock.says_nocheck = says_nocheck;
    lock.start = -2;
    lock.end = -1;
    for (int i = 0; i < (is_all ? watch->win->team.size : 1); i++) {
        if (is_all) lock.target = i;
        access_list_add(&watch->locks, &lock, MOST_LOCKS_KEPT);
    }
}

void races_note_unlock(struct window_watch *watch, int target) {
    for (struct access_record *lock = watch->locks.records;
         lock && lock < watch->locks.records + watch->locks.count; lock++)
        if (!lock->completed && (target == CALL_ALL_TARGETS || lock->target == target))
            lock->completed = phase.number;
    phase.has_completed = true;
}

void races_complete(struct window_watch *watch, int target, bool only_reads, uint32_t request) {
    struct access_list *open = &watch->open;
    int kept = 0, leaving = 0;
    phase.has_completed = true;
    for (int i = 0; i < open->count; i++) {
        struct access_record *access = &open->records[i];
        access->is_leaving = (target == CALL_ALL_TARGETS || access->target == target) &&
                             (!only_reads || access->returns_data) &&
                             (!request || access->request == request);
        leaving += access->is_leaving;
    }
    if (!leaving) return;
    /* Sorting a long list for each few that leave it would take too long. */
    if (leaving * 8 >= open->count || open->count < 64) conflicts_find(*open, watch->win);
    for (int i = 0; i < open->count; i++) {
        struct access_record *access = &open->records[i];
        if (access->is_leaving) access->completed = phase.number;
        if (access->is_leaving && access->is_passive)
            access_list_add(&watch->history, access, MOST_REMEMBERED);
        if (!access->is_leaving) open->records[kept++] = *access;
    }
    open->count = kept;
}

/* ---- Phases ---- */

/* Ranks that share a window's memory can talk through it unseen. */
static bool has_shared_window(void) {
    for (struct list *link = window_watches.next; link != &window_watches; link = link->next)
        if (((struct window_watch *)link)->win->flavour == MPI_WIN_FLAVOR_SHARED) return true;
    return false;
}

static void mark_alone(struct access_list list, bool is_alone) {
    for (int i = list.count - 1; is_alone && i >= 0; i--) {
        struct access_record *access = &list.records[i];
        if (access->completed && access->completed < phase.number) break;
        access->is_alone = access->issued == phase.number && access->completed == phase.number;
    }
}

bool races_end_phase(const struct team *team) {
    if (!team || team->local || team->size != boot.size || !team_is_within_job(team)) return false;
    bool was_silent = !phase.has_talked && !has_shared_window();
    for (struct list *link = window_watches.next; link != &window_watches; link = link->next) {
        struct window_watch *watch = (struct window_watch *)link;
        mark_alone(watch->history, was_silent && !phase.has_excluded);
        mark_alone(watch->locks, was_silent && (!phase.has_excluded || phase.locks == 1));
    }
    phase.number++;
    phase.has_talked = phase.has_completed = phase.has_excluded = false;
    phase.locks = 0;
    return true;
}

void races_note_other_call(const struct call_frame *frame, int error) {
    const struct call_facts *facts = &frame->facts;
    bool is_barrier = facts->action == ACTION_BARRIER || facts->action == ACTION_WIN_CREATE ||
                      facts->action == ACTION_FENCE;
    if (!(is_barrier && !error && races_end_phase(call_team(facts))) &&
        !(facts->traits & (CALL_QUERY | CALL_ANYTIME)))
        phase.has_talked = true;
    /* The new window may expose the memory of an older one. */
    for (struct list *link = window_watches.next;
         facts->action == ACTION_WIN_CREATE && link != &window_watches; link = link->next)
        ((struct window_watch *)link)->has_checksum = false;
}

/* Which accesses to a window conflict. */
#include <inttypes.h>

#include "diagnose/check/windows.h"

static bool is_lock(const struct access_record *access) { return access->kind >= ACCESS_SHARED_LOCK; }
static bool is_atomic(const struct access_record *access) { return access->kind >= ACCESS_ACCUMULATE; }
static bool writes(const struct access_record *access) {
    return access->kind != ACCESS_GET && access->kind != ACCESS_FETCH;
}

/* One origin's accesses come here together only if none was complete before the last began. So do those of
 * one active epoch. For passive ones, see races.c. */
static bool may_be_at_once(const struct access_record *one, const struct access_record *other) {
    if (one->origin == other->origin) return one->completed == 0 && one->serial != other->serial;
    if (!one->is_passive) return true;
    if (one->is_exclusive || other->is_exclusive) return false;
    return (one->issued < other->completed && other->issued < one->completed) ||
           (one->is_alone && other->is_alone && one->issued == other->issued);
}

/* One origin's accumulations are ordered. Locks built on windows mix operations, in passive epochs. */
static const char *conflict_between(const struct access_record *one, const struct access_record *other) {
    if (!may_be_at_once(one, other)) return NULL;
    if (is_lock(one)) {
        bool excludes = one->kind == ACCESS_EXCLUSIVE_LOCK || other->kind == ACCESS_EXCLUSIVE_LOCK;
        return excludes && (one->says_nocheck || other->says_nocheck) ? "" : NULL;
    }
    if (!writes(one) && !writes(other)) return NULL;
    if (!is_atomic(one) || !is_atomic(other)) return "";
    if (one->origin == other->origin) return NULL;
    if (one->element != other->element) return ", with different datatypes";
    bool both_accumulate = one->kind == ACCESS_ACCUMULATE && other->kind == ACCESS_ACCUMULATE;
    return both_accumulate && !one->is_passive && one->reduction != other->reduction
               ? ", with different operations"
               : NULL;
}

static void report(const struct access_record *one, const struct access_record *other, const char *detail,
                   const struct win *win) {
    char calls[2 * CALL_TEXT_ROOM] = "";
    if (one->origin > other->origin || (one->origin == other->origin && one->serial > other->serial)) {
        const struct access_record *first = other;
        other = one;
        one = first;
    }
    int room = sizeof one->call - 1;
    text_append(calls, sizeof calls, "\n  rank %d calls %.*s\n  rank %d calls %.*s", one->origin, room,
                one->call, other->origin, room, other->call);
    if (is_lock(one))
        check_fail(CHECK_ASSERTIONS, current_call(),
                   "MPI_MODE_NOCHECK is untrue: two locks on rank %d of %s conflict%s", one->target,
                   win_label(win), calls);
    else
        check_fail(CHECK_RACES, current_call(),
                   "two one-sided operations conflict\n  both access bytes %" PRId64 " to %" PRId64
                   " of rank %d in %s%s, and nothing orders them%s",
                   max64(one->start, other->start), min64(one->end, other->end) - 1, one->target,
                   win_label(win), detail, calls);
}

static int by_target_and_start(const void *one, const void *other) {
    const struct access_record *first = one, *second = other;
    if (first->target != second->target) return first->target < second->target ? -1 : 1;
    if (first->start != second->start) return first->start < second->start ? -1 : 1;
    if (first->issued != second->issued) return first->issued < second->issued ? -1 : 1;
    return (first->serial > second->serial) - (first->serial < second->serial);
}

/* Many accesses to one place are usual, as to a counter. Each is compared with only the next few, and with
 * the furthest-reaching ones before it. */
void conflicts_find(struct access_list list, const struct win *win) {
    enum { NEIGHBOURS = 32 };
    const struct access_record *furthest[ACCESS_EXCLUSIVE_LOCK + 1] = {0}, *end = list.records + list.count;
    if (list.count < 2) return;
    qsort(list.records, (size_t)list.count, sizeof *list.records, by_target_and_start);
    for (const struct access_record *access = list.records; access < end; access++) {
        if (access->kind >= LENGTH(furthest)) continue;
        for (int i = 0; i < NEIGHBOURS + (int)LENGTH(furthest); i++) {
            const struct access_record *other = i >= NEIGHBOURS        ? furthest[i - NEIGHBOURS]
                                                : i + 1 < end - access ? access + i + 1
                                                                       : NULL;
            if (!other || other->target != access->target || other->start >= access->end ||
                access->start >= other->end || is_lock(other) != is_lock(access))
                continue;
            const char *detail = conflict_between(access, other);
            if (!detail) continue;
            report(access, other, detail, win);
            return;
        }
        const struct access_record **kept = &furthest[access->kind];
        if (!*kept || (*kept)->target != access->target || (*kept)->end < access->end) *kept = access;
    }
}

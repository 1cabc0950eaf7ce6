/* Finds threads that do nothing but test and probe in vain, and lets them take part in deadlock detection. A
 * poller may give up at any time, so that only ever leads to a warning.
 *
 * Programs also poll between pieces of real work. The processor time that a poll takes tells the two apart.
 */
#include <sys/resource.h>
#include <time.h>

#include "diagnose/deadlock/deadlock.h"
#include "rma/rma.h"

enum {
    LOOK_INTERVAL_NS = 200 * MILLISECOND,
    /* The most that a loop with no work in it takes for a poll, for one that makes a system call, and for
     * going to sleep and waking. */
    POLL_NS = 700,
    SYSTEM_POLL_NS = 3 * MICROSECOND,
    SWITCH_NS = 30 * MICROSECOND,
    /* A loop that mostly sleeps uses less than one part in so many of the time. */
    SLEEPY_SHARE = 100,
};

/* A thread's totals at one moment. */
struct effort {
    int64_t time, polls, processor_time, switches;
    uint64_t deeds;
};

static struct effort effort_now(const struct vci *vci, int64_t now, int64_t polls) {
    struct rusage usage;
    struct timespec used;
    getrusage(RUSAGE_THREAD, &usage);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (struct effort){now, polls, used.tv_sec * SECOND + used.tv_nsec, usage.ru_nvcsw + usage.ru_nivcsw,
                           vci->serial + vci->completions + (uint64_t)(usage.ru_inblock + usage.ru_oublock)};
}

static bool was_idle(const struct effort *before, const struct effort *after) {
    int64_t each = MAIN_VCI->remote || wait_is_oversubscribed() ? SYSTEM_POLL_NS : POLL_NS;
    int64_t allowed = (after->polls - before->polls) * each +
                      (after->switches - before->switches) * SWITCH_NS +
                      (after->time - before->time) / SLEEPY_SHARE;
    return before->time && before->deeds == after->deeds &&
           after->processor_time - before->processor_time <= allowed;
}

/* Accesses to a window in shared memory leave no trace, and may be all of a program's work. */
static bool may_access_window(void) {
    const struct win *win;
    for (uint32_t slot = 0; (win = handles_next(HANDLE_WIN, &slot));)
        if (win->epoch != EPOCH_NONE) return true;
    return false;
}

static void describe_poll(struct job_wait *shown) {
    const struct request *request = NULL;
    bool tests = strstr(current_call().name, "Test") || strstr(current_call().name, "Request");
    for (uint32_t slot = 0; tests && (request = handles_next(HANDLE_REQUEST, &slot));)
        if (request_is_pending(request)) break;
    stall_describe(shown, request ? request->class->describe : NULL, request);
}

void polling_note_failures(struct vci *vci) {
    static _Thread_local struct effort before;
    static _Thread_local int64_t polls;
    static _Thread_local bool was_polling;
    static struct job_wait shown;
    int64_t now = clock_now();
    polls += FAILED_TESTS_PER_HOOK;
    if (now - before.time < LOOK_INTERVAL_NS || job_has_replicas() || !can_prove_deadlock()) return;
    struct effort after = effort_now(vci, now, polls);
    bool is_polling = was_idle(&before, &after);
    int64_t until = now + 2 * (now - before.time) + SECOND;
    before = after;
    if (!is_polling && !was_polling) return;
    struct lock *widened = locks_widen();
    is_polling = is_polling && !may_access_window();
    if (is_polling && (!was_polling || !boot_own_place()->polls_until)) describe_poll(&shown);
    if (!is_polling) boot_own_place()->polls_until = 0;
    /* A thread that is stalled answers for all. */
    if (is_polling && !boot_own_place()->sleepers) {
        boot_own_place()->polls_until = until;
        stall_answer_for_poller(&shown);
    }
    was_polling = is_polling;
    locks_narrow(widened);
}

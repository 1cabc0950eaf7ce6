/* A rank as the coordinator of deadlock detection on one node; boot/deadlock.h explains the proof. */
#include "diagnose/check/check.h"
#include "diagnose/deadlock/deadlock.h"

static struct deadlock_coordinator coordinator;
static bool is_open;
static int64_t opened;

static bool is_coordinator(void) {
    for (int place = 0; place < boot.place; place++)
        if (!deadlock_rank_is_finished(boot.node.control, place)) return false;
    return boot.map->shape.nodes == 1;
}

static void start_round(void) {
    is_open = true;
    opened = clock_now();
    deadlock_start_round(boot.node.control);
}

void deadlock_announce(const struct deadlock_action *action, const char *overview) {
    char text[JOB_REPORT_ROOM] = "";
    text_append(text, sizeof text, "%s%s", action->headline, overview);
    if (action->ends_job) boot_abort(EXIT_FAILURE, text);
    if (*action->headline) say("%s", text);
}

static void carry_out(struct deadlock_action action) {
    char text[JOB_REPORT_ROOM] = "";
    if (*action.headline || (action.blames_sends && !boot.node.control->detection.has_been_stuck))
        job_overview(boot.node.control, deadlock_details(&action), text, sizeof text);
    deadlock_announce(&action, text);
    if (action.buffers_sends)
        deadlock_request_buffering(boot.node.control, action.blames_sends ? text : NULL);
}

int64_t deadlock_coordinate(int64_t nanoseconds) {
    struct deadlock_sum answers;
    if (boot.map->shape.nodes > 1 && boot.starter == STARTER_OTHER && boot.place == 0 && can_prove_deadlock())
        return ring_coordinate(nanoseconds);
    if (!is_coordinator()) return nanoseconds;
    if (is_open && deadlock_collect(boot.node.control, &coordinator.earlier.suspects, &answers)) {
        enum detection_result result = deadlock_evaluate(&coordinator, &answers);
        is_open = false;
        if (result == DETECTION_ASK_AGAIN) start_round();
        if (result >= DETECTION_STUCK) carry_out(deadlock_choose_action(&coordinator, result));
    } else if (!is_open && clock_now() - opened >= DEADLOCK_ROUND_INTERVAL_NS &&
               deadlock_all_seem_stalled(boot.node.control)) {
        start_round();
    }
    return is_open ? min64(nanoseconds, deadlock_next_look(opened)) : nanoseconds;
}

void deadlock_note_rescue(void) {
    struct job_detection *detection = &boot.node.control->detection;
    if (!detection->has_been_stuck || atomic_exchange(&detection->has_warned_of_buffering, true)) return;
    if (diagnosis.checks && !check_is_on(CHECK_BUFFERING)) return;
    bool ends_job = diagnosis.checks && check_is_fatal();
    char report[JOB_REPORT_ROOM];
    snprintf(report, sizeof report,
             "%s: the program depends on sends being buffered, which MPI does not promise%s\n"
             "  %spost the receives first, or use MPI_Sendrecv or MPI_Isend",
             diagnosis.checks ? "check failed" : "warning", detection->before_buffering,
             ends_job ? "" : "Weft has buffered them so that it can go on; ");
    if (ends_job) boot_abort(EXIT_FAILURE, report);
    say("%s", report);
}

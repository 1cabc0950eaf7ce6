/* A rank as the judge of a job on one node; boot/deadlock.h has the argument. */
#include "boot/deadlock.h"
#include "diagnose/parts.h"

static struct judge judge;
static bool is_open;
static int64_t opened;

static bool is_judge(void) {
    for (int place = 0; place < boot.place; place++)
        if (!inquiry_is_finished(boot.node.control, place)) return false;
    return boot.map->shape.nodes == 1;
}

static void open_inquiry(void) {
    is_open = true;
    opened = clock_now();
    inquiry_open(boot.node.control);
}

static void carry_out(struct sentence sentence) {
    char text[JOB_REPORT_ROOM];
    text_copy(text, sizeof text, sentence.headline);
    bool needs_overview = *text || (sentence.blames_sends && !boot.node.control->inquiry.has_been_stuck);
    if (needs_overview) job_overview(boot.node.control, true, text, sizeof text);
    if (sentence.ends_job) boot_abort(EXIT_FAILURE, text);
    if (*sentence.headline) say("%s", text);
    if (sentence.relieves) inquiry_relieve(boot.node.control, sentence.blames_sends ? text : NULL);
}

int64_t deadlock_judge(int64_t nanoseconds) {
    struct findings findings;
    if (!is_judge()) return nanoseconds;
    if (is_open && inquiry_collect(boot.node.control, &findings)) {
        enum ruling ruling = judge_weigh(&judge, &findings);
        is_open = false;
        if (ruling == RULING_ASK_AGAIN) open_inquiry();
        if (ruling >= RULING_STUCK) carry_out(judge_sentence(&judge, ruling));
    } else if (!is_open && clock_now() - opened >= INQUIRY_INTERVAL_NS &&
               inquiry_all_seem_stalled(boot.node.control)) {
        open_inquiry();
    }
    return is_open ? min64(nanoseconds, inquiry_next_look(opened)) : nanoseconds;
}

void deadlock_note_rescue(void) {
    struct job_inquiry *inquiry = &boot.node.control->inquiry;
    if (!inquiry->has_been_stuck || atomic_exchange(&inquiry->has_told_of_relief, true)) return;
    char report[JOB_REPORT_ROOM];
    snprintf(report, sizeof report,
             "%s: the program depends on sends being buffered, which MPI does not promise%s\n"
             "  %spost the receives first, or use MPI_Sendrecv or MPI_Isend",
             diagnosis.checks ? "check failed" : "warning", inquiry->before_relief,
             diagnosis.checks ? "" : "Weft has buffered them so that it can go on; ");
    if (diagnosis.checks) boot_abort(EXIT_FAILURE, report);
    say("%s", report);
}

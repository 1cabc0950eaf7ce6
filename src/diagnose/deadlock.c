/* Decides whether a job is deadlocked. The judge is its lowest unfinished rank, which is stalled in any
 * deadlock, so no launcher or thread is needed.
 *
 * When all ranks seem stalled, the judge opens an inquiry and rings every bell. Each rank polls, and if it is
 * still stalled it answers with a count of all that it has ever done. If two inquiries in a row get the same
 * counts, then there was a moment after which each rank has polled in vain and none has done anything, so
 * none ever will. A rank that computes, sleeps or is stopped never answers; time proves nothing here. */
#include "base/settings.h"
#include "diagnose/parts.h"

#define QUIET_SPELL_SECONDS 10
#define SECOND INT64_C(1000000000)
#define INQUIRY_INTERVAL (SECOND / 4)
#define SHORTEST_SLEEP (SECOND / 1000)

/* In the order of WEFT_DEADLOCK's words. */
enum { DEADLOCK_END, DEADLOCK_WARN, DEADLOCK_IGNORE };

/* All ranks' answers together. */
struct findings {
    uint64_t activity;
    int ranks;
    int free_thread_rank; /* the first that has one, or -1 */
    bool can_relieve;
};

static struct {
    bool is_open, has_earlier, has_warned;
    int64_t opened, quiet_since;
    struct findings earlier;
} inquiry;

/* Until a death has been announced, the others have not had their chance to go on without that rank. */
static bool is_finished(int rank) {
    const struct job_rank *place = &boot.node.control->ranks[rank];
    if (!boot.map->shape.survives_deaths || place->state == RANK_FINALIZED) return place->has_left;
    for (int i = 0; i < boot.map->death_count; i++)
        if (map_deaths(boot.map)[i] == boot.node.first_peer + (peer_id)rank) return true;
    return false;
}

static bool is_judge(void) {
    for (int rank = 0; rank < boot.place; rank++)
        if (!is_finished(rank)) return false;
    return true;
}

static bool all_seem_stalled(void) {
    for (int rank = 0; rank < boot.node.size; rank++)
        if (!is_finished(rank) && !boot.node.control->ranks[rank].sleepers) return false;
    return true;
}

static void ring_all(void) {
    for (int rank = 0; rank < boot.node.size; rank++) bell_wake(boot_bell(rank));
}

static void open_inquiry(void) {
    /* A rank that has never answered shows 0. */
    if (++ledger()->inquiry == 0) ledger()->inquiry++;
    inquiry.is_open = true;
    inquiry.opened = clock_now();
    ring_all();
}

static bool collect_answers(struct findings *findings) {
    *findings = (struct findings){.free_thread_rank = -1};
    for (int rank = boot.node.size - 1; rank >= 0; rank--) {
        if (is_finished(rank)) continue;
        struct job_answer answer = boot.node.control->ranks[rank].answer;
        if (answer.inquiry != ledger()->inquiry) return false;
        findings->ranks++;
        findings->activity += answer.activity;
        findings->can_relieve |= answer.can_relieve;
        if (answer.has_free_thread) findings->free_thread_rank = rank;
    }
    return true;
}

/* ---- Verdicts ---- */

static void relieve(void) {
    ledger()->reliefs++;
    inquiry.has_earlier = false;
    ring_all();
}

void deadlock_note_rescue(void) {
    const char *ranks = ledger()->before_relief;
    if (!ledger()->has_been_stuck || atomic_exchange(&ledger()->has_told_of_relief, true)) return;
    char report[JOB_REPORT_ROOM];
    snprintf(report, sizeof report,
             "%s: the program depends on sends being buffered, which MPI does not promise%s\n"
             "  %spost the receives first, or use MPI_Sendrecv or MPI_Isend",
             diagnosis.checks ? "check failed" : "warning", ranks,
             diagnosis.checks ? "" : "Weft has buffered them so that it can go on; ");
    if (diagnosis.checks) boot_abort(EXIT_FAILURE, report);
    say("%s", report);
}

static void report(const char *headline, bool ends_job) {
    char text[JOB_REPORT_ROOM];
    if (inquiry.has_warned || setting_number(SETTING_DEADLOCK) == DEADLOCK_IGNORE) return;
    text_copy(text, sizeof text, headline);
    job_overview(boot.node.control, true, text, sizeof text);
    if (ends_job) boot_abort(EXIT_FAILURE, text);
    say("%s", text);
    inquiry.has_warned = true;
}

static void conclude_stuck(const struct findings *findings) {
    if (!findings->can_relieve) {
        bool ends_job = setting_number(SETTING_DEADLOCK) == DEADLOCK_END;
        if (ends_job) inquiry.has_warned = false;
        report("deadlock: no rank can continue", ends_job);
        return;
    }
    if (!ledger()->has_been_stuck) {
        job_overview(boot.node.control, true, ledger()->before_relief, sizeof ledger()->before_relief);
        /* The hints would only name the same messages again. */
        char *hints = strstr(ledger()->before_relief, "\n  hint");
        if (hints) *hints = '\0';
        ledger()->has_been_stuck = true;
    }
    relieve();
}

static void conclude_quiet(const struct findings *findings) {
    char headline[160];
    snprintf(
        headline, sizeof headline,
        "warning: all ranks have waited for %d s; only another thread, such as one of rank %d, can end that",
        QUIET_SPELL_SECONDS, findings->free_thread_rank);
    report(headline, false);
    if (findings->can_relieve) relieve();
}

static void weigh(const struct findings *findings) {
    bool is_unchanged = inquiry.has_earlier && findings->activity == inquiry.earlier.activity &&
                        findings->ranks == inquiry.earlier.ranks;
    bool is_certain = findings->free_thread_rank < 0;
    bool is_proved = is_unchanged && is_certain && inquiry.earlier.free_thread_rank < 0;
    inquiry.is_open = false;
    inquiry.has_earlier = true;
    inquiry.earlier = *findings;
    if (!is_unchanged) inquiry.quiet_since = clock_now();
    if (is_proved)
        conclude_stuck(findings);
    else if (is_certain)
        open_inquiry();
    else if (clock_now() - inquiry.quiet_since >= QUIET_SPELL_SECONDS * SECOND)
        conclude_quiet(findings);
}

int64_t deadlock_judge(int64_t nanoseconds) {
    struct findings findings;
    if (!is_judge()) return nanoseconds;
    if (inquiry.is_open && collect_answers(&findings))
        weigh(&findings);
    else if (!inquiry.is_open && clock_now() - inquiry.opened >= INQUIRY_INTERVAL && all_seem_stalled())
        open_inquiry();
    /* Answers ring no bell. The judge looks for them often at first, and then ever more rarely. */
    return inquiry.is_open ? min64(nanoseconds, SHORTEST_SLEEP + clock_now() - inquiry.opened) : nanoseconds;
}

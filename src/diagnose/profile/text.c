/* The profile as text. Times are in seconds. */
#include <inttypes.h>

#include "diagnose/profile/analysis.h"

enum { MOST_ROWS = 40 };

static double percent(double part, double whole) { return whole > 0 ? 100 * part / whole : 0; }

PRINTF_LIKE(1) static void print_row(const char *format, ...) {
    char text[KIB];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (!say_elsewhere || !say_elsewhere(text)) fprintf(stderr, "%s\n", text);
}

void profile_headline(const struct profile_analysis *analysis, char *text, size_t room) {
    double all = 0, inside = 0, waited = 0;
    for (int rank = 0; rank < boot.size; rank++)
        if (analysis->records[rank])
            all += (double)(analysis->records[rank]->ended - analysis->records[rank]->began);
    for (const struct job_site *site = analysis->sites; site < analysis->sites + analysis->site_count;
         site++) {
        inside += (double)site->tally.nanoseconds;
        waited += (double)site->tally.nanoseconds * site_waiting_share(site);
    }
    snprintf(text, room,
             "profile of %d rank%s: %.6f s, %.1f%% of it in MPI (%.1f%% waiting, %.1f%% moving data)",
             analysis->rank_count, analysis->rank_count > 1 ? "s" : "",
             (double)(analysis->ended - analysis->began) / SECOND, percent(inside, all), percent(waited, all),
             percent(inside - waited, all));
}

static void print_findings(const struct profile_analysis *analysis) {
    if (analysis->finding_count == 0) print_row("  No one cause costs more than 2%% of the run.");
    for (int i = 0; i < analysis->finding_count; i++) {
        const struct finding *finding = &analysis->findings[i];
        const char *rest = strchrnul(finding->text, '\n');
        print_row("  %d. %s, %.0f%% of the run: %.*s", i + 1, finding->title, 100 * finding->share,
                  (int)(rest - finding->text), finding->text);
        for (const char *line = rest; *line; line = rest) {
            rest = strchrnul(++line, '\n');
            print_row("     %.*s", (int)(rest - line), line);
        }
    }
}

static void print_site(const struct profile_analysis *analysis, const struct job_site *site) {
    double mean = (double)site->tally.nanoseconds / SECOND / analysis->rank_count,
           share = site_waiting_share(site);
    char late[256] = "";
    if (site->late_rank >= 0)
        text_append(late, sizeof late, "; %.0f%% for rank %d", 100 * site->late_share, site->late_rank);
    if (site->late_rank >= 0 && site->late_site >= 0)
        text_append(late, sizeof late, "%s", analysis->sites[site->late_site].place);
    print_row("  %-24s %10" PRId64 " %13" PRId64 " %10.6f %10.6f %10.6f %7d  %s%s", site->name,
              site->tally.calls, site->tally.bytes, mean * share, mean * (1 - share),
              (double)site->most_nanoseconds / SECOND, site->busiest_rank,
              *site->place ? site->place + strlen(" at ") : "?", late);
}

static void print_work(const struct profile_analysis *analysis) {
    int64_t sum = 0, least = INT64_MAX, most = -1;
    int idlest = 0, busiest = 0;
    for (int rank = 0; rank < boot.size; rank++) {
        const struct rank_record *record = analysis->records[rank];
        if (!record) continue;
        int64_t outside = record->ended - record->began;
        for (int i = 0; i < record->site_count; i++) outside -= record_sites(record)[i].tally.nanoseconds;
        /* Threads may together spend more time inside than the run takes. */
        sum += outside = max64(outside, 0);
        if (outside < least) least = outside, idlest = rank;
        if (outside > most) most = outside, busiest = rank;
    }
    print_row("  outside MPI: mean %.6f s, least %.6f s on rank %d, most %.6f s on rank %d; imbalance %.0f%%",
              (double)sum / SECOND / analysis->rank_count, (double)least / SECOND, idlest,
              (double)most / SECOND, busiest,
              percent((double)analysis->imbalance, (double)analysis->all_samples));
}

void profile_print(const struct profile_analysis *analysis) {
    char headline[256];
    int shown = 0, left_out = 0;
    profile_headline(analysis, headline, sizeof headline);
    say("%s", headline);
    print_findings(analysis);
    print_row("\n  %-24s %10s %13s %10s %10s %10s %7s  %s", "call", "calls", "bytes", "waiting s", "moving s",
              "most s", "on rank", "place; whom it waits for most");
    for (int i = 0; i < analysis->site_count; i++) {
        const struct job_site *site = &analysis->sites[analysis->order[i]];
        if (site->tally.calls == 0) continue;
        if (shown++ < MOST_ROWS)
            print_site(analysis, site);
        else
            left_out++;
    }
    if (left_out) print_row("  %d more places take less time; --profile-html shows all", left_out);
    print_work(analysis);
}

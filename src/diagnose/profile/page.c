/* The profile as one HTML file: page.html, with the data in it as JSON. The page's script puts names only
 * into text nodes. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

#include "diagnose/profile/analysis.h"

enum { MOST_TIMELINE_ROWS = 64, MOST_TIMELINE_COLUMNS = 4096 };

static const unsigned char page[] = {
#include "profile_page.inc"
};

#define DATA_MARK "@PROFILE@"

static const char *comma(int64_t index) { return index ? "," : ""; }

static void write_findings(FILE *file, const struct profile_analysis *analysis) {
    for (int i = 0; i < analysis->finding_count; i++) {
        const struct finding *finding = &analysis->findings[i];
        fprintf(file, "%s{\"permille\":%d,\"title\":\"%s\",\"text\":", comma(i), (int)(1000 * finding->share),
                finding->title);
        json_write_text(file, finding->text);
        fputc('}', file);
    }
}

/* All numbers are whole, since the program's locale may have a decimal comma. */
static void write_sites(FILE *file, const struct profile_analysis *analysis) {
    for (int i = 0; i < analysis->site_count; i++) {
        const struct job_site *site = &analysis->sites[i];
        fprintf(file, "%s\n{\"name\":", comma(i));
        json_write_text(file, site->name);
        fputs(",\"place\":", file);
        json_write_text(file, *site->place ? site->place + strlen(" at ") : "");
        fprintf(file,
                ",\"calls\":%" PRId64 ",\"bytes\":%" PRId64 ",\"ns\":%" PRId64 ",\"waitingNs\":%" PRId64
                ",\"mostNs\":%" PRId64 ",\"busiest\":%d,\"lateRank\":%d,\"lateSite\":%d,\"latePercent\":%d}",
                site->tally.calls, site->tally.bytes, site->tally.nanoseconds,
                (int64_t)((double)site->tally.nanoseconds * site_waiting_share(site)), site->most_nanoseconds,
                site->busiest_rank, site->late_rank, site->late_site, (int)(100 * site->late_share));
    }
}

/* A cell is a site's number plus one, times four, plus an activity. */
static void write_timeline(FILE *file, const struct profile_analysis *analysis, int step) {
    int rows = (int)min64(analysis->rank_count, MOST_TIMELINE_ROWS), row = 0;
    for (int64_t rank = 0, seen = 0; rank < boot.size; rank++) {
        if (!analysis->records[rank] || seen++ * rows < (int64_t)row * analysis->rank_count) continue;
        fprintf(file, "%s\n{\"rank\":%d,\"cells\":[", comma(row++), (int)rank);
        for (int moment = 0; moment < analysis->moments; moment += step) {
            const struct sample *sample = analysis_sample(analysis, (int)rank, moment);
            int activity = analysis->activities[(size_t)moment * boot.size + rank];
            int site = analysis_site(analysis, (int)rank,
                                     sample ? sample->site : analysis->records[rank]->last_site);
            fprintf(file, "%s%d", comma(moment), activity ? (site + 1) * 4 + activity : 0);
        }
        fputs("]}", file);
    }
}

static void write_traffic(FILE *file, const struct profile_analysis *analysis) {
    int size = traffic_group_size(), groups = (boot.size + size - 1) / size;
    for (int from = 0; from < groups; from++) {
        fprintf(file, "%s\n[", comma(from));
        for (int to = 0; to < groups; to++) {
            int64_t bytes = 0;
            for (int rank = from * size; rank < min64((from + 1) * size, boot.size); rank++)
                if (analysis->records[rank]) bytes += analysis->records[rank]->traffic[to];
            fprintf(file, "%s%" PRId64, comma(to), bytes);
        }
        fputc(']', file);
    }
}

static void write_data(FILE *file, const struct profile_analysis *analysis) {
    char headline[256];
    int step = (int)max64(1, (analysis->moments + MOST_TIMELINE_COLUMNS - 1) / MOST_TIMELINE_COLUMNS);
    profile_headline(analysis, headline, sizeof headline);
    fputs("{\"program\":", file);
    json_write_text(file, program_invocation_short_name);
    fputs(",\"headline\":", file);
    json_write_text(file, headline);
    fprintf(file, ",\"ranks\":%d,\"jobSize\":%d,\"cellNs\":%" PRId64 ",\"groupSize\":%d,\n\"findings\":[",
            analysis->rank_count, boot.size, (int64_t)step << analysis->shift, traffic_group_size());
    write_findings(file, analysis);
    fputs("],\n\"sites\":[", file);
    write_sites(file, analysis);
    fputs("],\n\"timeline\":[", file);
    write_timeline(file, analysis, step);
    fputs("],\n\"traffic\":[", file);
    write_traffic(file, analysis);
    fputs("]}", file);
}

static const char *path_for_node(const char *path, char own[PATH_MAX]) {
    snprintf(own, PATH_MAX, "%s.%d", path, boot.map->node);
    return boot.map->node > 0 ? own : path;
}

int profile_check_page(const char *path) {
    /* A job that this one starts must not replace the page. */
    unsetenv("WEFT_PROFILE_HTML");
    FILE *file = boot.rank == 0 ? fopen(path, "ae") : NULL;
    if (file) fclose(file);
    return file || boot.rank != 0
               ? MPI_SUCCESS
               : fail(MPI_ERR_OTHER, "cannot write the profile to %s: %s", path, strerror(errno));
}

void profile_write_page(const struct profile_analysis *analysis, const char *path) {
    char own[PATH_MAX];
    const char *text = (const char *)page, *mark = strstr(text, DATA_MARK);
    FILE *file = fopen(path = path_for_node(path, own), "we");
    bool has_failed = !file;
    if (file) {
        fwrite(text, 1, (size_t)(mark - text), file);
        write_data(file, analysis);
        fputs(mark + strlen(DATA_MARK), file);
        has_failed = ferror(file);
        has_failed |= fclose(file) != 0;
    }
    if (has_failed) say("warning: cannot write the profile to %s: %s", path, strerror(errno));
}

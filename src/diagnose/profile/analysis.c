/* Joins the ranks' records: one list of sites, and one row of moments. */
#include "diagnose/profile/analysis.h"

#include "base/settings.h"
#include "base/table.h"

enum { MOST_MOMENTS = 1 << 16 };

const struct sample *analysis_sample(const struct profile_analysis *analysis, int rank, int moment) {
    const struct rank_record *record = rank >= 0 && rank < boot.size ? analysis->records[rank] : NULL;
    if (!record) return NULL;
    int64_t time = ((analysis->first_moment + moment) << analysis->shift) - record->clock_offset;
    int64_t index = ((time + ((INT64_C(1) << record->shift) >> 1)) >> record->shift) - record->first;
    return index >= 0 && index < record->sample_count ? &record_samples(record)[index] : NULL;
}

int analysis_site(const struct profile_analysis *analysis, int rank, int own_number) {
    return own_number >= 0 && own_number < analysis->records[rank]->site_count
               ? analysis->site_numbers[rank][own_number]
               : -1;
}

static void add_tally(struct site_tally *sum, const struct site_tally *part) {
    sum->calls += part->calls;
    sum->nanoseconds += part->nanoseconds;
    sum->bytes += part->bytes;
    sum->small_calls += part->small_calls;
    sum->small_sends += part->small_sends;
    sum->gap_nanoseconds += part->gap_nanoseconds;
}

/* The compiler may have made several calls of one line, and each rank has numbered its own. */
static int number_site(struct profile_analysis *analysis, struct table *numbers, struct site_record *site) {
    site->name[sizeof site->name - 1] = site->place[sizeof site->place - 1] = '\0';
    uint64_t key = (text_hash(site->name) * 31 + text_hash(site->place)) | 1;
    uintptr_t known = (uintptr_t)table_find(numbers, key);
    if (known) return (int)known - 1;
    struct job_site *more = array_extend(analysis->sites, (size_t)analysis->site_count, sizeof *more);
    if (more) analysis->sites = more;
    if (!more || !table_add(numbers, key, (void *)(uintptr_t)(analysis->site_count + 1))) return -1;
    more[analysis->site_count] =
        (struct job_site){site->name, site->place, .late_rank = -1, .late_site = -1, .latest_rank = -1};
    return analysis->site_count++;
}

static bool add_rank(struct profile_analysis *analysis, struct table *numbers, struct rank_record *record) {
    int *own = analysis->site_numbers[record->rank] = calloc((size_t)record->site_count, sizeof *own);
    if (!own) return false;
    analysis->records[record->rank] = record;
    analysis->rank_count++;
    analysis->began = min64(analysis->began, record->began + record->clock_offset);
    analysis->ended = max64(analysis->ended, record->ended + record->clock_offset);
    analysis->shift = (int)max64(analysis->shift, record->shift);
    for (int i = 0; i < record->site_count; i++) {
        struct site_record *part = &record_sites(record)[i];
        if ((own[i] = number_site(analysis, numbers, part)) < 0) return false;
        struct job_site *site = &analysis->sites[own[i]];
        add_tally(&site->tally, &part->tally);
        if (site->latest_rank != record->rank) site->latest_nanoseconds = 0, site->ranks++;
        site->latest_rank = record->rank;
        if ((site->latest_nanoseconds += part->tally.nanoseconds) <= site->most_nanoseconds) continue;
        site->most_nanoseconds = site->latest_nanoseconds;
        site->busiest_rank = record->rank;
    }
    return true;
}

static int longer_first(const void *one, const void *other, void *all) {
    const struct job_site *first = (struct job_site *)all + *(const int *)one,
                          *second = (struct job_site *)all + *(const int *)other;
    if (first->tally.nanoseconds == second->tally.nanoseconds) return *(const int *)one - *(const int *)other;
    return first->tally.nanoseconds < second->tally.nanoseconds ? 1 : -1;
}

static bool join(struct profile_analysis *analysis, const struct record_pile *pile) {
    struct table numbers = {0};
    bool has_memory = analysis->records && analysis->site_numbers;
    int64_t at = 0;
    for (struct rank_record *record; has_memory && (record = pile_next(pile, &at));)
        if (record->site_count > 0 && !analysis->records[record->rank])
            has_memory = add_rank(analysis, &numbers, record);
    table_clear(&numbers);
    if (!has_memory || analysis->rank_count == 0) return has_memory;
    while ((analysis->ended - analysis->began) >> analysis->shift > MOST_MOMENTS) analysis->shift++;
    analysis->first_moment = (analysis->began >> analysis->shift) + 1;
    analysis->moments = (int)max64(0, (analysis->ended >> analysis->shift) + 1 - analysis->first_moment);
    if (!(analysis->order = calloc((size_t)analysis->site_count + 1, sizeof *analysis->order))) return false;
    for (int i = 0; i < analysis->site_count; i++) analysis->order[i] = i;
    qsort_r(analysis->order, (size_t)analysis->site_count, sizeof *analysis->order, longer_first,
            analysis->sites);
    return causes_find(analysis);
}

void profile_report(const struct record_pile *pile) {
    if (pile->size == 0) return;
    struct profile_analysis analysis = {.records = calloc((size_t)boot.size, sizeof *analysis.records),
                                        .site_numbers =
                                            calloc((size_t)boot.size, sizeof *analysis.site_numbers),
                                        .began = INT64_MAX};
    if (!join(&analysis, pile)) {
        say("warning: no memory is left to work out the profile");
    } else if (analysis.rank_count > 0) {
        profile_print(&analysis);
        if (*setting_text(SETTING_PROFILE_HTML))
            profile_write_page(&analysis, setting_text(SETTING_PROFILE_HTML));
    }
    for (int rank = 0; analysis.site_numbers && rank < boot.size; rank++) free(analysis.site_numbers[rank]);
    free(analysis.site_numbers);
    free(analysis.records);
    free(analysis.sites);
    free(analysis.order);
    free(analysis.activities);
}

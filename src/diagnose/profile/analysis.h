/* The profile of a whole job, as one process works it out from the ranks' records. analysis.c joins the
 * records, causes.c finds what the waiting was for, and text.c and page.c present it. */
#pragma once

#include "diagnose/profile/profile.h"

/* Records one after another. */
struct record_pile {
    char *bytes;
    int64_t size, room;
};

/* NULL at the end. `offset` starts as 0. */
struct rank_record *pile_next(const struct record_pile *pile, int64_t *offset);

/* Does nothing unless some rank has taken a profile. */
void profile_report(const struct record_pile *pile);

/* The calls of one function from one line, on all ranks. */
struct job_site {
    const char *name, *place;
    struct site_tally tally;
    int ranks, busiest_rank;
    int64_t most_nanoseconds;
    int latest_rank; /* these two are for adding up one rank */
    int64_t latest_nanoseconds;
    bool is_collective;
    int64_t samples, waiting_samples;
    int late_rank,
        late_site;     /* the one most waited for here, and the call that it was on its way to; or -1 */
    double late_share; /* of this site's waiting */
};

/* What a rank is doing at a moment. */
enum rank_activity { ACTIVITY_ABSENT, ACTIVITY_COMPUTING, ACTIVITY_MOVING, ACTIVITY_WAITING };

enum { MOST_FINDINGS = 3, FINDING_ROOM = 640, MOST_LATE_RANKS = 3 };

struct profile_analysis {
    struct rank_record **records; /* by rank; NULL for those that have none */
    int rank_count;               /* that have one */
    int **site_numbers;           /* by rank: from its own numbers to those of `sites` */
    struct job_site *sites;
    int site_count;
    int *order; /* of the sites, from the most time to the least */

    int64_t began, ended, first_moment;
    int shift, moments;
    uint8_t *activities; /* by moment, and then by rank */

    /* In samples, of which the job has `all_samples`. */
    int64_t all_samples, imbalance;

    int finding_count;
    struct finding {
        double share; /* of the job's time */
        const char *title;
        char text[FINDING_ROOM];
    } findings[MOST_FINDINGS];
};

/* NULL if the rank had not begun then, or had ended. */
const struct sample *analysis_sample(const struct profile_analysis *analysis, int rank, int moment);

/* -1 for NO_SITE. */
int analysis_site(const struct profile_analysis *analysis, int rank, int own_number);

static inline double site_waiting_share(const struct job_site *site) {
    return site->samples ? (double)site->waiting_samples / (double)site->samples : 0;
}

/* Fills in all from `activities` on, and the sites' waiting. Returns false if memory has run out. */
bool causes_find(struct profile_analysis *analysis);

/* "profile of 4 ranks: ..." */
void profile_headline(const struct profile_analysis *analysis, char *text, size_t room);
void profile_print(const struct profile_analysis *analysis);
void profile_write_page(const struct profile_analysis *analysis, const char *path);

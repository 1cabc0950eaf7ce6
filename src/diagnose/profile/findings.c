/* Picks the causes that cost most, and says what each is and what would help. */
#include <inttypes.h>

#include "diagnose/profile/causes.h"

/* Less of the job's time than this is not worth a finding. */
#define LEAST_SHARE 0.02
/* A rank that is waited for in this much of a cause is the one to blame. */
#define SOLE_SHARE 0.75

#define SITE_TEXT(analysis, site) site_text(analysis, site, (char[JOB_CALL_ROOM + SITE_ROOM]){0})
static const char *site_text(const struct profile_analysis *analysis, int site,
                             char text[JOB_CALL_ROOM + SITE_ROOM]) {
    if (site < 0) return "MPI_Init";
    snprintf(text, JOB_CALL_ROOM + SITE_ROOM, "%s%s", analysis->sites[site].name,
             analysis->sites[site].place);
    return text;
}

/* The rank, or -1 if several share the blame. */
static int sole_culprit(const struct cause *cause) {
    int64_t rank, count;
    return histogram_top(&cause->ranks, &rank, &count, 1) &&
                   (double)count >= SOLE_SHARE * (double)cause->samples
               ? (int)rank
               : -1;
}

/* Whether the rank that is most waited for also waits there itself. */
static bool takes_turns(const struct cause *cause) {
    int64_t rank, count;
    return sole_culprit(cause) < 0 && histogram_top(&cause->ranks, &rank, &count, 1) &&
           5 * histogram_count(&cause->waiters, rank) >= count;
}

static void write_culprits(const struct cause *cause, char *text) {
    int64_t ranks[MOST_LATE_RANKS], counts[MOST_LATE_RANKS];
    int found = histogram_top(&cause->ranks, ranks, counts, MOST_LATE_RANKS),
        others = (int)cause->ranks.counts.count - found;
    for (int i = 0; i < found; i++)
        text_append(text, FINDING_ROOM, "%srank %d (%.0f%%)",
                    i == 0                    ? ""
                    : i + 1 < found || others ? ", "
                                              : " and ",
                    (int)ranks[i], 100.0 * (double)counts[i] / (double)cause->samples);
    if (others) text_append(text, FINDING_ROOM, " and %d more", others);
}

static void write_work(const struct profile_analysis *analysis, const struct cause *cause, char *text) {
    int64_t stretch, count;
    if (histogram_top(&cause->stretches, &stretch, &count, 1))
        text_append(text, FINDING_ROOM, "\nThe work that they wait for comes after %s and before %s.",
                    SITE_TEXT(analysis, pair_first(stretch)), SITE_TEXT(analysis, pair_second(stretch)));
}

static void describe_lateness(const struct profile_analysis *analysis, const struct cause *cause,
                              struct finding *finding) {
    int culprit = sole_culprit(cause);
    char *text = finding->text;
    bool is_serial = cause->kind == CAUSE_SERIAL && culprit < 0;
    bool alternates = takes_turns(cause),
         is_imbalance = cause->kind == CAUSE_LATE_TO_COLLECTIVE || alternates;
    finding->title = is_serial                            ? "Serial chain"
                     : is_imbalance                       ? "Load imbalance"
                     : cause->kind == CAUSE_LATE_RECEIVER ? "Late receiver"
                                                          : "Late sender";
    if (is_serial) {
        text_append(text, FINDING_ROOM, "Ranks wait in %s for their turn, so they work one after another.",
                    SITE_TEXT(analysis, cause->site));
        write_work(analysis, cause, text);
        text_append(
            text, FINDING_ROOM,
            "\nSend before working, pass the data on in pieces, or use a collective such as MPI_Scan.");
        return;
    }
    text_append(text, FINDING_ROOM, "Ranks wait in %s for ", SITE_TEXT(analysis, cause->site));
    if (culprit >= 0) text_append(text, FINDING_ROOM, "rank %d", culprit);
    if (culprit < 0) write_culprits(cause, text);
    text_append(text, FINDING_ROOM, ".");
    write_work(analysis, cause, text);
    text_append(
        text, FINDING_ROOM, "\n%s",
        alternates     ? "The late rank changes, so this imbalance need not show in the ranks' totals. "
                         "Even out each step."
        : is_imbalance ? "Spread this work more evenly."
        : cause->kind == CAUSE_LATE_RECEIVER
            ? "Post the receive before the work, or send with MPI_Isend."
            : "Send sooner, give the sender less work, or receive with MPI_Irecv and work meanwhile.");
}

static void describe_small(const struct profile_analysis *analysis, const struct cause *cause,
                           struct finding *finding) {
    int site = cause->site;
    for (int i = 0; cause->site < 0 && i < analysis->site_count; i++)
        if (site < 0 || analysis->sites[i].tally.small_sends > analysis->sites[site].tally.small_sends)
            site = i;
    const struct site_tally *tally = &analysis->sites[site].tally;
    bool are_messages = cause->kind == CAUSE_SMALL_MESSAGES;
    finding->title = are_messages ? "Many tiny messages" : "Many tiny collectives";
    text_append(finding->text, FINDING_ROOM, "%s %s %" PRId64 " %s", SITE_TEXT(analysis, site),
                are_messages ? "sends" : "is called",
                are_messages ? tally->small_sends : tally->calls / analysis->sites[site].ranks,
                are_messages ? "messages" : "times on each rank");
    if (tally->bytes)
        text_append(finding->text, FINDING_ROOM, ", of %" PRId64 " bytes on average",
                    tally->bytes / max64(tally->calls, 1));
    text_append(finding->text, FINDING_ROOM,
                ".\nEach costs a fixed time, so combine them into fewer and larger ones.");
}

static void describe(const struct profile_analysis *analysis, const struct cause *cause,
                     struct finding *finding) {
    *finding = (struct finding){.share = (double)cause->samples / (double)analysis->all_samples};
    if (cause->kind <= CAUSE_SERIAL) {
        describe_lateness(analysis, cause, finding);
    } else if (cause->kind <= CAUSE_SMALL_COLLECTIVES) {
        describe_small(analysis, cause, finding);
    } else if (cause->kind == CAUSE_NO_CORE) {
        finding->title = "Ranks not running";
        text_append(finding->text, FINDING_ROOM,
                    "Calls could have returned, but a rank was asleep or had no core.\nGive each rank a core "
                    "that nothing else uses.");
    } else if (cause->kind == CAUSE_UNKNOWN_PARTNER) {
        finding->title = "Waiting";
        text_append(finding->text, FINDING_ROOM, "Ranks wait in %s, which does not show for whom.",
                    SITE_TEXT(analysis, cause->site));
    } else {
        const struct site_tally *tally = &analysis->sites[cause->site].tally;
        finding->title = "Moving data";
        text_append(finding->text, FINDING_ROOM, "%s takes this time with no rank being late",
                    SITE_TEXT(analysis, cause->site));
        if (tally->bytes)
            text_append(finding->text, FINDING_ROOM, ", for %" PRId64 " bytes in each of %" PRId64 " calls",
                        tally->bytes / tally->calls, tally->calls);
        text_append(finding->text, FINDING_ROOM, ".");
    }
}

static void histogram_merge(struct histogram *whole, const struct histogram *part) {
    for (uint32_t i = 0; i < part->counts.room; i++) {
        const struct table_entry *entry = &part->counts.entries[i];
        if (entry->key) histogram_add(whole, (int64_t)entry->key - 2, (int64_t)(uintptr_t)entry->item);
    }
}

static void fold_into(struct cause *whole, struct cause *part) {
    histogram_merge(&whole->ranks, &part->ranks);
    histogram_merge(&whole->waiters, &part->waiters);
    histogram_merge(&whole->stretches, &part->stretches);
    whole->samples += part->samples;
    part->samples = 0;
}

/* The first rank of a chain waits for nobody, and so looks like a late sender. And a chain in which only one
 * rank has much work is a late sender. */
static void join_chains(const struct table *causes) {
    struct cause *chain, *other;
    for (uint32_t i = 0; (chain = table_next(causes, &i));)
        for (uint32_t j = 0; chain->kind == CAUSE_SERIAL && (other = table_next(causes, &j));) {
            if (other->kind != CAUSE_LATE_SENDER || other->site != chain->site) continue;
            if (2 * chain->samples >= other->samples)
                fold_into(chain, other);
            else
                fold_into(other, chain);
        }
}

/* What the program can change comes before what the machine has done to it, unless that costs far more. */
static bool comes_before(const struct cause *one, const struct cause *other) {
    enum { MACHINE_DISCOUNT = 5 };
    return one->samples / (one->kind == CAUSE_NO_CORE ? MACHINE_DISCOUNT : 1) >
           other->samples / (other->kind == CAUSE_NO_CORE ? MACHINE_DISCOUNT : 1);
}

void findings_choose(struct profile_analysis *analysis, const struct table *causes) {
    join_chains(causes);
    for (; analysis->finding_count < MOST_FINDINGS; analysis->finding_count++) {
        struct cause *cause, *worst = NULL;
        for (uint32_t i = 0; (cause = table_next(causes, &i));)
            if ((double)cause->samples > LEAST_SHARE * (double)analysis->all_samples &&
                (!worst || comes_before(cause, worst)))
                worst = cause;
        if (!worst) return;
        describe(analysis, worst, &analysis->findings[analysis->finding_count]);
        worst->samples = 0;
    }
}

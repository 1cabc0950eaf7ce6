/* Finds, for each moment and each rank in MPI, whether it was waiting, and for what in the end. */
#include "diagnose/profile/causes.h"

enum {
    MANY_CALLS = 1000, /* on each rank */
    TIGHT_GAP_NS = MICROSECOND,
    QUICK_CALL_NS = 2 * MICROSECOND,
    /* A small message that takes longer than this has met a rank that was not running. */
    LONGEST_TRIP_NS = 100 * MICROSECOND,
    LONGEST_NETWORK_TRIP_NS = MILLISECOND,
    ON_PATH = -3,
    UNRESOLVED = -2,
};

bool histogram_add(struct histogram *histogram, int64_t number, int64_t count) {
    uint64_t key = (uint64_t)number + 2;
    return table_add(&histogram->counts, key,
                     (void *)((uintptr_t)table_find(&histogram->counts, key) + (uintptr_t)count));
}

int64_t histogram_count(const struct histogram *histogram, int64_t number) {
    return (int64_t)(uintptr_t)table_find(&histogram->counts, (uint64_t)number + 2);
}

int histogram_top(const struct histogram *histogram, int64_t *numbers, int64_t *counts, int room) {
    int found = 0;
    for (uint32_t i = 0; i < histogram->counts.room; i++) {
        const struct table_entry *entry = &histogram->counts.entries[i];
        int64_t count = (int64_t)(uintptr_t)entry->item;
        if (!entry->key || (found == room && count <= counts[room - 1])) continue;
        int at = found < room ? found++ : room - 1;
        for (; at > 0 && counts[at - 1] < count; at--)
            numbers[at] = numbers[at - 1], counts[at] = counts[at - 1];
        numbers[at] = (int64_t)entry->key - 2;
        counts[at] = count;
    }
    return found;
}

/* A rank at the present moment. */
struct rank_moment {
    const struct sample *sample;
    int site;    /* the job's number */
    int awaited; /* the rank that it waits for, or NO_RANK */
    int last;    /* the one in its chain of waits that waits directly for the culprit; NO_RANK in a circle */
    bool is_serial; /* of a culprit: a rank has been waiting for it since before it began to compute */
};

struct cause_search {
    struct profile_analysis *analysis;
    int last_to_end;
    struct rank_moment *ranks;
    struct table latest; /* by a collective's key: the last rank to enter it, plus one */
    struct table causes;
    struct histogram
        *lateness; /* by site: the ranks waited for there, each with the site that it was coming to */
    bool has_failed;
};

/* ---- Who waits for whom ---- */

static bool is_coming_to(const struct sample *sample, uint32_t key) {
    for (int i = 0; sample && i < NEXT_COLLECTIVES; i++)
        if (sample->next[i] == key) return sample->collective != key;
    return false;
}

/* Of the ranks that are late at the same last moment any may be the latest, so they take turns. */
static void find_latest_arrivals(struct cause_search *search) {
    for (int moment = 0; moment < search->analysis->moments; moment++)
        for (int turn = 0; turn < boot.size; turn++) {
            int rank = (int)((turn + (uint32_t)moment * 2654435761u / 65536) % (uint32_t)boot.size);
            const struct sample *sample = analysis_sample(search->analysis, rank, moment);
            for (int i = 0; sample && i < NEXT_COLLECTIVES && sample->next[i]; i++)
                search->has_failed |=
                    !table_add(&search->latest, sample->next[i], (void *)(uintptr_t)(rank + 1));
        }
}

static int awaited_in_collective(const struct cause_search *search, const struct sample *sample) {
    int latest = (int)(uintptr_t)table_find(&search->latest, sample->collective) - 1;
    bool has_root = sample->partner >= 0 && sample->partner < boot.size;
    if (has_root && is_coming_to(search->ranks[sample->partner].sample, sample->collective))
        return sample->partner;
    return latest >= 0 && is_coming_to(search->ranks[latest].sample, sample->collective) ? latest : NO_RANK;
}

/* A rank that has ended waits in MPI_Finalize. A sender whose receiver is busy with messages is moving data.
 */
static int awaited_by(const struct cause_search *search, int rank) {
    const struct sample *sample = search->ranks[rank].sample;
    if (!sample)
        return search->ranks[rank].site >= 0 && rank != search->last_to_end ? search->last_to_end : NO_RANK;
    if (sample->state == SAMPLE_COLLECTIVE) return awaited_in_collective(search, sample);
    if ((sample->state != SAMPLE_RECEIVING && sample->state != SAMPLE_SENDING) || sample->partner < 0 ||
        sample->partner >= boot.size || sample->partner == rank)
        return NO_RANK;
    const struct sample *other = search->ranks[sample->partner].sample;
    bool is_served = !other || other->state == SAMPLE_MOVING ||
                     (other->partner == rank && other->state != SAMPLE_COLLECTIVE);
    return sample->state == SAMPLE_SENDING && is_served ? NO_RANK : sample->partner;
}

/* Ranks that wait for each other are waiting for messages that are on their way. */
static void follow_chain(struct rank_moment *ranks, int first) {
    int rank = first, before = NO_RANK;
    for (; ranks[rank].awaited != NO_RANK && ranks[rank].last == UNRESOLVED;
         rank = ranks[before = rank].awaited)
        ranks[rank].last = ON_PATH;
    int last = ranks[rank].awaited == NO_RANK ? before
               : ranks[rank].last == ON_PATH  ? NO_RANK
                                              : ranks[rank].last;
    for (rank = first; ranks[rank].last == ON_PATH; rank = ranks[rank].awaited) ranks[rank].last = last;
}

/* ---- Charging ---- */

static struct cause *charge(struct cause_search *search, enum cause_kind kind, int site) {
    uint64_t key = (uint64_t)(site + 2) << 8 | kind;
    struct cause *cause = table_find(&search->causes, key);
    if (!cause && (cause = malloc(sizeof *cause))) {
        *cause = (struct cause){.kind = kind, .site = site};
        if (!table_add(&search->causes, key, cause)) free(cause), cause = NULL;
    }
    search->has_failed |= !cause;
    if (cause) cause->samples++;
    return cause;
}

static bool has_many_small_calls(const struct job_site *site) {
    return site->tally.small_calls >= (int64_t)MANY_CALLS * site->ranks;
}

/* The moments between such calls are part of what they cost. Where ranks share cores, both times grow alike.
 */
static bool is_tight_loop(const struct job_site *site) {
    const struct site_tally *tally = &site->tally;
    return has_many_small_calls(site) && (tally->gap_nanoseconds < tally->small_calls * TIGHT_GAP_NS ||
                                          (tally->gap_nanoseconds < 2 * tally->nanoseconds &&
                                           tally->nanoseconds < tally->small_calls * QUICK_CALL_NS));
}

/* Whether a call that nobody is late for has lasted longer than its data can explain. */
static bool lacks_core(const struct cause_search *search, const struct rank_moment *mover) {
    const struct sample *sample = mover->sample;
    float longest = boot.map->shape.nodes > 1 ? LONGEST_NETWORK_TRIP_NS : LONGEST_TRIP_NS;
    if (sample->age <= longest || text_starts_with(search->analysis->sites[mover->site].name, "MPI_File"))
        return false;
    bool has_receiver =
        sample->state == SAMPLE_SENDING && sample->partner >= 0 && sample->partner < boot.size;
    const struct sample *receiver = has_receiver ? search->ranks[sample->partner].sample : NULL;
    return sample->is_small || (receiver && receiver->state == SAMPLE_RECEIVING && receiver->age > longest);
}

static void charge_moving(struct cause_search *search, const struct rank_moment *mover) {
    const struct job_site *site = &search->analysis->sites[mover->site];
    bool is_small =
        (mover->sample->is_small || mover->sample->state == SAMPLE_COMPUTING) && has_many_small_calls(site);
    if (is_small && !site->is_collective)
        charge(search, CAUSE_SMALL_MESSAGES, -1);
    else if (!is_small && lacks_core(search, mover))
        charge(search, CAUSE_NO_CORE, -1);
    else
        charge(search, is_small ? CAUSE_SMALL_COLLECTIVES : CAUSE_DATA, mover->site);
}

static void charge_computing(struct cause_search *search, const struct rank_moment *waiter, int rank) {
    struct profile_analysis *analysis = search->analysis;
    const struct rank_moment *culprit = &search->ranks[rank];
    int before = analysis_site(analysis, rank, culprit->sample->site_before);
    int state = waiter->sample ? waiter->sample->state : SAMPLE_COLLECTIVE;
    enum cause_kind kind = state == SAMPLE_RECEIVING ? CAUSE_LATE_SENDER
                           : state == SAMPLE_SENDING ? CAUSE_LATE_RECEIVER
                                                     : CAUSE_LATE_TO_COLLECTIVE;
    struct cause *cause =
        culprit->is_serial ? charge(search, CAUSE_SERIAL, before) : charge(search, kind, waiter->site);
    analysis->imbalance++;
    search->has_failed |= !cause || !histogram_add(&cause->ranks, rank, 1) ||
                          !histogram_add(&cause->waiters, waiter - search->ranks, 1) ||
                          !histogram_add(&cause->stretches, pair_of(before, culprit->site), 1);
}

static enum rank_activity charge_rank(struct cause_search *search, int rank) {
    const struct rank_moment *own = &search->ranks[rank];
    if (own->site < 0) return ACTIVITY_ABSENT;
    if (own->sample && own->sample->state == SAMPLE_COMPUTING) return ACTIVITY_COMPUTING;
    if (own->awaited == NO_RANK || own->last == NO_RANK) {
        if (!own->sample) return ACTIVITY_ABSENT;
        bool awaits_stranger = own->sample->state == SAMPLE_WAITING ||
                               (own->sample->state == SAMPLE_RECEIVING && own->sample->partner < 0);
        if (awaits_stranger) charge(search, CAUSE_UNKNOWN_PARTNER, own->site);
        if (awaits_stranger) return ACTIVITY_WAITING;
        charge_moving(search, own);
        return ACTIVITY_MOVING;
    }
    const struct rank_moment *last = &search->ranks[own->last], *culprit = &search->ranks[last->awaited];
    /* It has not come out of MPI_Init yet. */
    if (!culprit->sample || culprit->site < 0) return ACTIVITY_WAITING;
    if (culprit->sample->state == SAMPLE_COMPUTING && !is_tight_loop(&search->analysis->sites[culprit->site]))
        charge_computing(search, last, last->awaited);
    else if (culprit->sample->state == SAMPLE_WAITING)
        charge(search, CAUSE_UNKNOWN_PARTNER, culprit->site);
    else
        charge_moving(search, culprit);
    search->has_failed |= !histogram_add(&search->lateness[own->site],
                                         pair_of(own->awaited, search->ranks[own->awaited].site), 1);
    return ACTIVITY_WAITING;
}

static void look_at_moment(struct cause_search *search, int moment) {
    struct profile_analysis *analysis = search->analysis;
    struct rank_moment *ranks = search->ranks;
    int64_t time = (analysis->first_moment + moment) << analysis->shift;
    for (int rank = 0; rank < boot.size; rank++) {
        const struct rank_record *record = analysis->records[rank];
        const struct sample *sample = analysis_sample(analysis, rank, moment);
        bool has_ended = record && !sample && time > record->ended + record->clock_offset;
        int site = sample || has_ended
                       ? analysis_site(analysis, rank, sample ? sample->site : record->last_site)
                       : -1;
        ranks[rank] = (struct rank_moment){site >= 0 ? sample : NULL, site, .last = UNRESOLVED};
        if (site >= 0 && sample && sample->state == SAMPLE_COLLECTIVE)
            analysis->sites[site].is_collective = true;
    }
    for (int rank = 0; rank < boot.size; rank++) {
        if ((ranks[rank].awaited = awaited_by(search, rank)) == NO_RANK) continue;
        struct rank_moment *culprit = &ranks[ranks[rank].awaited];
        const struct sample *sample = ranks[rank].sample;
        culprit->is_serial |= culprit->sample && culprit->sample->is_relaying &&
                              (!sample || sample->age >= 0.9 * culprit->sample->age);
    }
    for (int rank = 0; rank < boot.size; rank++) follow_chain(ranks, rank);
    for (int rank = 0; rank < boot.size; rank++) {
        enum rank_activity activity = analysis->activities[(size_t)moment * boot.size + rank] =
            charge_rank(search, rank);
        if (activity < ACTIVITY_MOVING || !ranks[rank].sample) continue;
        analysis->sites[ranks[rank].site].samples++;
        analysis->sites[ranks[rank].site].waiting_samples += activity == ACTIVITY_WAITING;
    }
}

static void note_lateness(struct job_site *site, struct histogram *lateness) {
    int64_t pair, count;
    if (histogram_top(lateness, &pair, &count, 1) && site->waiting_samples) {
        site->late_rank = pair_first(pair);
        site->late_site = pair_second(pair);
        site->late_share = (double)count / (double)site->waiting_samples;
    }
    table_clear(&lateness->counts);
}

bool causes_find(struct profile_analysis *analysis) {
    struct cause_search search = {analysis, .ranks = calloc((size_t)boot.size, sizeof *search.ranks),
                                  .lateness = calloc((size_t)analysis->site_count, sizeof *search.lateness)};
    analysis->activities = malloc((size_t)analysis->moments * boot.size + 1);
    analysis->all_samples = (int64_t)analysis->moments * analysis->rank_count;
    search.has_failed = !search.ranks || !search.lateness || !analysis->activities;
    for (int rank = 0; rank < boot.size; rank++) {
        const struct rank_record *record = analysis->records[rank];
        if (record && record->ended + record->clock_offset == analysis->ended) search.last_to_end = rank;
    }
    find_latest_arrivals(&search);
    for (int moment = 0; moment < analysis->moments && !search.has_failed; moment++)
        look_at_moment(&search, moment);
    for (int i = 0; search.lateness && i < analysis->site_count; i++)
        note_lateness(&analysis->sites[i], &search.lateness[i]);
    if (!search.has_failed) findings_choose(analysis, &search.causes);

    struct cause *cause;
    for (uint32_t i = 0; (cause = table_next(&search.causes, &i));) {
        table_clear(&cause->ranks.counts);
        table_clear(&cause->waiters.counts);
        table_clear(&cause->stretches.counts);
        free(cause);
    }
    table_clear(&search.causes);
    table_clear(&search.latest);
    free(search.lateness);
    free(search.ranks);
    return !search.has_failed;
}

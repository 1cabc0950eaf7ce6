#include "boot/deadlock.h"

#include <stdio.h>

/* Until a death has been announced, the others have not had their chance to go on without that rank. */
bool inquiry_is_finished(const struct job_control *control, int place) {
    const struct job_rank *rank = &control->ranks[place];
    const struct job_map *map = job_map(control);
    if (!map->shape.survives_deaths || rank->state == RANK_FINALIZED) return rank->has_left;
    for (int i = 0; i < map->death_count; i++)
        if (map_deaths(map)[i] == control->first_peer + (peer_id)place) return true;
    return false;
}

bool inquiry_all_seem_stalled(const struct job_control *control) {
    for (int place = 0; place < control->size; place++)
        if (!inquiry_is_finished(control, place) && !control->ranks[place].sleepers) return false;
    return true;
}

void inquiry_open(struct job_control *control) {
    /* A rank that has never answered shows 0. */
    if (++control->inquiry.number == 0) control->inquiry.number++;
    job_wake_all(control);
}

void findings_add(struct findings *sum, const struct findings *part) {
    if (sum->ranks == 0) *sum = (struct findings){.free_thread_rank = NO_FREE_THREAD, .policy = part->policy};
    sum->activity += part->activity;
    sum->cells_under_way += part->cells_under_way;
    sum->ranks += part->ranks;
    sum->free_thread_rank = (int32_t)min64(sum->free_thread_rank, part->free_thread_rank);
    sum->can_relieve |= part->can_relieve;
}

bool inquiry_collect(const struct job_control *control, struct findings *findings) {
    *findings = (struct findings){.free_thread_rank = NO_FREE_THREAD};
    for (int place = 0; place < control->size; place++) {
        if (inquiry_is_finished(control, place)) continue;
        const struct job_rank *rank = &control->ranks[place];
        struct job_answer answer = rank->answer;
        if (answer.inquiry != control->inquiry.number) return false;
        findings_add(findings,
                     &(struct findings){answer.activity, rank->cell_balance, 1,
                                        answer.has_free_thread ? job_rank_at(control, place) : NO_FREE_THREAD,
                                        answer.can_relieve, rank->deadlock_policy});
    }
    return true;
}

int64_t inquiry_next_look(int64_t opened) {
    enum { SOONEST_NS = MILLISECOND };
    return SOONEST_NS + clock_now() - opened;
}

void inquiry_relieve(struct job_control *control, const char *stuck) {
    struct job_inquiry *inquiry = &control->inquiry;
    if (stuck && !inquiry->has_been_stuck) {
        snprintf(inquiry->before_relief, sizeof inquiry->before_relief, "%s", stuck);
        /* The hints would only name the same messages again. */
        for (char *hint; (hint = strstr(inquiry->before_relief, "\n  hint"));) {
            const char *rest = strchrnul(hint + 1, '\n');
            memmove(hint, rest, strlen(rest) + 1);
        }
        inquiry->has_been_stuck = true;
    }
    inquiry->reliefs++;
    job_wake_all(control);
}

enum ruling judge_weigh(struct judge *judge, const struct findings *findings) {
    bool is_unchanged = judge->has_earlier && findings->activity == judge->earlier.activity &&
                        findings->ranks == judge->earlier.ranks;
    bool is_certain = findings->free_thread_rank == NO_FREE_THREAD;
    bool is_proved = is_unchanged && is_certain && judge->earlier.free_thread_rank == NO_FREE_THREAD;
    judge->has_earlier = findings->cells_under_way == 0;
    judge->earlier = *findings;
    if (!is_unchanged) judge->quiet_since = clock_now();
    if (!judge->has_earlier) return RULING_NONE;
    if (is_certain) return is_proved ? RULING_STUCK : RULING_ASK_AGAIN;
    return clock_now() - judge->quiet_since >= QUIET_SPELL_SECONDS * SECOND ? RULING_QUIET : RULING_NONE;
}

struct sentence judge_sentence(struct judge *judge, enum ruling ruling) {
    const struct findings *findings = &judge->earlier;
    bool is_stuck = ruling == RULING_STUCK;
    struct sentence sentence = {.relieves = findings->can_relieve,
                                .blames_sends = is_stuck && findings->can_relieve,
                                .ends_job =
                                    is_stuck && !findings->can_relieve && findings->policy == DEADLOCK_END};
    if (sentence.relieves) judge->has_earlier = false;
    bool is_silent = sentence.blames_sends || judge->has_warned || findings->policy == DEADLOCK_IGNORE;
    if (is_silent && !sentence.ends_job) return sentence;
    judge->has_warned = true;
    if (is_stuck)
        strcpy(sentence.headline, "deadlock: no rank can continue");
    else
        snprintf(sentence.headline, sizeof sentence.headline,
                 "warning: all ranks have waited for %d s; only another thread, such as one of rank %d, can "
                 "end that",
                 QUIET_SPELL_SECONDS, findings->free_thread_rank);
    return sentence;
}

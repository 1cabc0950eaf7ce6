#include "boot/deadlock.h"

#include <stdio.h>

/* A dead rank counts as finished only once its death has been announced, since the others may go on when they
 * hear of it. */
bool deadlock_rank_is_finished(const struct job_control *control, int place) {
    const struct job_rank *rank = &control->ranks[place];
    const struct job_map *map = job_map(control);
    if (!map->shape.survives_deaths || rank->state == RANK_FINALIZED) return rank->has_left;
    for (int i = 0; i < map->death_count; i++)
        if (map_deaths(map)[i] == control->first_peer + (peer_id)place) return true;
    return false;
}

bool deadlock_all_seem_stalled(const struct job_control *control) {
    for (int place = 0; place < control->size; place++)
        if (!deadlock_rank_is_finished(control, place) && !control->ranks[place].sleepers &&
            !job_rank_polls(&control->ranks[place]))
            return false;
    return true;
}

void deadlock_start_round(struct job_control *control) {
    /* A rank that has never answered shows 0. */
    if (++control->detection.round == 0) control->detection.round++;
    job_wake_all(control);
}

static bool sample_has(const struct rank_sample *sample, int rank) {
    for (int i = 0; i < min64(sample->count, MOST_SUSPECTS); i++)
        if (sample->ranks[i] == rank) return true;
    return false;
}

static void sample_merge(struct rank_sample *sample, const struct rank_sample *part) {
    for (int i = 0; i < min64(part->count, MOST_SUSPECTS) && sample->count < MOST_SUSPECTS; i++)
        if (!sample_has(sample, part->ranks[i])) sample->ranks[sample->count++] = part->ranks[i];
}

void deadlock_sum_add(struct deadlock_sum *sum, const struct deadlock_sum *part) {
    if (sum->ranks == 0)
        *sum = (struct deadlock_sum){.free_thread_rank = NO_FREE_THREAD, .policy = part->policy};
    sum->activity += part->activity;
    sum->cells_under_way += part->cells_under_way;
    sum->ranks += part->ranks;
    sum->free_thread_rank = (int32_t)min64(sum->free_thread_rank, part->free_thread_rank);
    sum->can_buffer |= part->can_buffer;
    sum->has_poller |= part->has_poller;
    sum->is_hopeless |= part->is_hopeless;
    sample_merge(&sum->suspects.awaited, &part->suspects.awaited);
    sample_merge(&sum->suspects.finalizing, &part->suspects.finalizing);
}

bool deadlock_collect(const struct job_control *control, const struct deadlock_suspects *earlier,
                      struct deadlock_sum *answers) {
    *answers = (struct deadlock_sum){.free_thread_rank = NO_FREE_THREAD};
    for (int place = 0; place < control->size; place++) {
        if (deadlock_rank_is_finished(control, place)) continue;
        const struct job_rank *rank = &control->ranks[place];
        struct job_answer answer = rank->answer;
        if (answer.round != control->detection.round) return false;
        int number = job_rank_at(control, place), awaited = rank->awaited_rank;
        bool is_finalizing = rank->sends_no_more;
        deadlock_sum_add(
            answers,
            &(struct deadlock_sum){.activity = answer.activity,
                                   .cells_under_way = rank->cell_balance,
                                   .ranks = 1,
                                   .free_thread_rank = answer.has_free_thread ? number : NO_FREE_THREAD,
                                   .can_buffer = answer.can_buffer,
                                   .policy = rank->deadlock_policy,
                                   .has_poller = rank->polls_until != 0,
                                   .is_hopeless = sample_has(&earlier->finalizing, awaited) ||
                                                  (is_finalizing && sample_has(&earlier->awaited, number)),
                                   .suspects = {{awaited != NO_RANK, {awaited}}, {is_finalizing, {number}}}});
    }
    return true;
}

int64_t deadlock_next_look(int64_t opened) {
    enum { SOONEST_NS = MILLISECOND };
    return SOONEST_NS + clock_now() - opened;
}

void deadlock_request_buffering(struct job_control *control, const char *stuck) {
    struct job_detection *detection = &control->detection;
    if (stuck && !detection->has_been_stuck) {
        snprintf(detection->before_buffering, sizeof detection->before_buffering, "%s", stuck);
        /* The hints would only name the same messages again. */
        for (char *hint; (hint = strstr(detection->before_buffering, "\n  hint"));) {
            const char *rest = strchrnul(hint + 1, '\n');
            memmove(hint, rest, strlen(rest) + 1);
        }
        detection->has_been_stuck = true;
    }
    detection->buffering_requests++;
    job_wake_all(control);
}

enum detection_result deadlock_evaluate(struct deadlock_coordinator *coordinator,
                                        const struct deadlock_sum *answers) {
    bool is_unchanged = coordinator->has_earlier && answers->activity == coordinator->earlier.activity &&
                        answers->ranks == coordinator->earlier.ranks;
    bool is_certain = answers->free_thread_rank == NO_FREE_THREAD;
    bool is_proved = is_unchanged && is_certain && coordinator->earlier.free_thread_rank == NO_FREE_THREAD;
    coordinator->has_earlier = answers->cells_under_way == 0;
    coordinator->earlier = *answers;
    if (!is_unchanged) coordinator->quiet_since = clock_now();
    if (!coordinator->has_earlier) return DETECTION_NONE;
    if (is_unchanged && answers->is_hopeless) return DETECTION_STUCK;
    if (is_certain) return is_proved ? DETECTION_STUCK : DETECTION_ASK_AGAIN;
    return clock_now() - coordinator->quiet_since >= DEADLOCK_QUIET_SECONDS * SECOND ? DETECTION_QUIET
                                                                                     : DETECTION_NONE;
}

struct deadlock_action deadlock_choose_action(struct deadlock_coordinator *coordinator,
                                              enum detection_result result) {
    const struct deadlock_sum *answers = &coordinator->earlier;
    bool is_stuck = result == DETECTION_STUCK;
    struct deadlock_action action = {.buffers_sends = answers->can_buffer,
                                     .blames_sends = is_stuck && answers->can_buffer,
                                     .ends_job =
                                         is_stuck && !answers->can_buffer && answers->policy == DEADLOCK_END};
    if (action.buffers_sends) coordinator->has_earlier = false;
    bool is_silent = action.blames_sends || coordinator->has_warned || answers->policy == DEADLOCK_IGNORE;
    if (is_silent && !action.ends_job) return action;
    coordinator->has_warned = true;
    if (is_stuck)
        strcpy(action.headline, "deadlock: no rank can continue");
    else if (answers->has_poller)
        snprintf(
            action.headline, sizeof action.headline,
            "warning: this looks like a deadlock: for %d s all ranks have only polled or waited, in vain",
            DEADLOCK_QUIET_SECONDS);
    else
        snprintf(action.headline, sizeof action.headline,
                 "warning: all ranks have waited for %d s; only another thread, such as one of rank %d, can "
                 "end that",
                 DEADLOCK_QUIET_SECONDS, answers->free_thread_rank);
    return action;
}

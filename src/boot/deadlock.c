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
        if (!deadlock_rank_is_finished(control, place) && !control->ranks[place].sleepers) return false;
    return true;
}

void deadlock_start_round(struct job_control *control) {
    /* A rank that has never answered shows 0. */
    if (++control->detection.round == 0) control->detection.round++;
    job_wake_all(control);
}

void deadlock_sum_add(struct deadlock_sum *sum, const struct deadlock_sum *part) {
    if (sum->ranks == 0)
        *sum = (struct deadlock_sum){.free_thread_rank = NO_FREE_THREAD, .policy = part->policy};
    sum->activity += part->activity;
    sum->cells_under_way += part->cells_under_way;
    sum->ranks += part->ranks;
    sum->free_thread_rank = (int32_t)min64(sum->free_thread_rank, part->free_thread_rank);
    sum->can_buffer |= part->can_buffer;
}

bool deadlock_collect(const struct job_control *control, struct deadlock_sum *answers) {
    *answers = (struct deadlock_sum){.free_thread_rank = NO_FREE_THREAD};
    for (int place = 0; place < control->size; place++) {
        if (deadlock_rank_is_finished(control, place)) continue;
        const struct job_rank *rank = &control->ranks[place];
        struct job_answer answer = rank->answer;
        if (answer.round != control->detection.round) return false;
        deadlock_sum_add(answers, &(struct deadlock_sum){answer.activity, rank->cell_balance, 1,
                                                         answer.has_free_thread ? job_rank_at(control, place)
                                                                                : NO_FREE_THREAD,
                                                         answer.can_buffer, rank->deadlock_policy});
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
    else
        snprintf(action.headline, sizeof action.headline,
                 "warning: all ranks have waited for %d s; only another thread, such as one of rank %d, can "
                 "end that",
                 DEADLOCK_QUIET_SECONDS, answers->free_thread_rank);
    return action;
}

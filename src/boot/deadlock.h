/* Proving that a job is deadlocked. The judge is the lowest unfinished rank of a job on one node, since that
 * is stalled in any deadlock. Across nodes it is mpiexec, whose channels disturb no rank.
 *
 * When all ranks seem stalled, the judge opens an inquiry and rings every doorbell. Each rank polls, and if
 * it is still stalled it answers with a count of all that it has ever done. If two inquiries in a row get the
 * same counts, and nothing is on the network, then there was a moment after which each rank has polled in
 * vain and none has done anything, so none ever will. A rank that computes, sleeps or is stopped never
 * answers; time proves nothing here. */
#pragma once

#include "boot/job.h"

enum {
    DEADLOCK_ROUND_INTERVAL_NS = 250 * MILLISECOND,
    DEADLOCK_QUIET_SECONDS = 10,
    NO_FREE_THREAD = INT32_MAX
};

/* In the order of WEFT_DEADLOCK's words. */
enum deadlock_policy { DEADLOCK_END, DEADLOCK_WARN, DEADLOCK_IGNORE };

/* Many ranks' answers together. It may be sent as bytes. */
struct deadlock_sum {
    uint64_t activity;
    int64_t cells_under_way;
    int32_t ranks;
    int32_t free_thread_rank; /* the first that has one */
    int32_t can_buffer, policy;
};

/* ---- On a node ---- */

bool deadlock_rank_is_finished(const struct job_control *control, int place);
bool deadlock_all_seem_stalled(const struct job_control *control);
void deadlock_start_round(struct job_control *control);

/* Returns false until every unfinished rank has answered. */
bool deadlock_collect(const struct job_control *control, struct deadlock_sum *answers);

/* Answers ring no doorbell. This is when to look for them next: soon at first, and then ever more rarely. */
int64_t deadlock_next_look(int64_t opened);

/* Asks the ranks to buffer the sends that wait. `stuck` is the overview for the warning that follows if that
 * was needed; NULL for none. */
void deadlock_request_buffering(struct job_control *control, const char *stuck);

/* ---- For the judge ---- */

void deadlock_sum_add(struct deadlock_sum *sum, const struct deadlock_sum *part);

/* Zero at first. */
struct deadlock_coordinator {
    bool has_earlier, has_warned;
    int64_t quiet_since;
    struct deadlock_sum earlier;
};

enum detection_result {
    DETECTION_NONE,
    DETECTION_ASK_AGAIN,
    DETECTION_STUCK,
    DETECTION_QUIET, /* for a long time, but a thread may yet end that */
};

enum detection_result deadlock_evaluate(struct deadlock_coordinator *coordinator,
                                        const struct deadlock_sum *answers);

/* What to do about the last two rulings. The headline is "" if there is nothing to say. */
struct deadlock_action {
    char headline[160];
    bool ends_job, buffers_sends;
    bool blames_sends; /* relief is certainly needed */
};

struct deadlock_action deadlock_choose_action(struct deadlock_coordinator *coordinator,
                                              enum detection_result result);

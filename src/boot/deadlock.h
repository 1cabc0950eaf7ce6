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

enum { INQUIRY_INTERVAL_NS = 250 * MILLISECOND, QUIET_SPELL_SECONDS = 10, NO_FREE_THREAD = INT32_MAX };

/* In the order of WEFT_DEADLOCK's words. */
enum deadlock_policy { DEADLOCK_END, DEADLOCK_WARN, DEADLOCK_IGNORE };

/* Many ranks' answers together. It may be sent as bytes. */
struct findings {
    uint64_t activity;
    int64_t cells_under_way;
    int32_t ranks;
    int32_t free_thread_rank; /* the first that has one */
    int32_t can_relieve, policy;
};

/* ---- On a node ---- */

bool inquiry_is_finished(const struct job_control *control, int place);
bool inquiry_all_seem_stalled(const struct job_control *control);
void inquiry_open(struct job_control *control);

/* Returns false until every unfinished rank has answered. */
bool inquiry_collect(const struct job_control *control, struct findings *findings);

/* Answers ring no doorbell. This is when to look for them next: soon at first, and then ever more rarely. */
int64_t inquiry_next_look(int64_t opened);

/* Asks the ranks to buffer the sends that wait. `stuck` is the overview for the warning that follows if that
 * was needed; NULL for none. */
void inquiry_relieve(struct job_control *control, const char *stuck);

/* ---- For the judge ---- */

void findings_add(struct findings *sum, const struct findings *part);

/* Zero at first. */
struct judge {
    bool has_earlier, has_warned;
    int64_t quiet_since;
    struct findings earlier;
};

enum ruling {
    RULING_NONE,
    RULING_ASK_AGAIN,
    RULING_STUCK,
    RULING_QUIET, /* for a long time, but a thread may yet end that */
};

enum ruling judge_weigh(struct judge *judge, const struct findings *findings);

/* What to do about the last two rulings. The headline is "" if there is nothing to say. */
struct sentence {
    char headline[160];
    bool ends_job, relieves;
    bool blames_sends; /* relief is certainly needed */
};

struct sentence judge_sentence(struct judge *judge, enum ruling ruling);

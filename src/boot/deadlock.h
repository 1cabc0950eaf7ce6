/* Deadlock detection. In a job on one node the coordinator is the lowest unfinished rank, since that rank is
 * stalled in any deadlock. Across nodes it is mpiexec, whose channels disturb no rank, or under other
 * launchers the first rank (diagnose/deadlock/ring.c).
 *
 * When all ranks seem stalled, the coordinator starts a round and rings every doorbell. Each rank polls, and
 * if it is still stalled it answers with a count of all that it has ever done. Suppose that two rounds in a
 * row get the same counts, and that no message is on the network. Then every rank has polled in vain after
 * the last moment at which any rank did anything, so none ever will. A rank that computes, sleeps or is
 * stopped never answers, so the passing of time alone never makes a deadlock.
 *
 * A thread that is outside MPI may yet call it, unless it is parked (base/sync/thread.h) or its rank is in
 * MPI_Finalize. Such a free thread spoils the proof, with one exception. If a main thread needs one certain
 * rank, and that rank is in MPI_Finalize and has nothing left to deliver, no thread can help. */
#pragma once

#include "boot/job.h"

enum {
    DEADLOCK_ROUND_INTERVAL_NS = 250 * MILLISECOND,
    DEADLOCK_QUIET_SECONDS = 10,
    NO_FREE_THREAD = INT32_MAX
};

/* In the order of WEFT_DEADLOCK's words. */
enum deadlock_policy { DEADLOCK_END, DEADLOCK_WARN, DEADLOCK_IGNORE };

/* The first few ranks that a main thread waits for, and that are in MPI_Finalize. Those of one round go to
 * every node with the next, so a rank that is both is found if either kind is few. */
enum { MOST_SUSPECTS = 8 };

struct deadlock_suspects {
    struct rank_sample {
        uint32_t count;
        int32_t ranks[MOST_SUSPECTS];
    } awaited, finalizing;
};

/* The sum of many ranks' answers. It may be sent as bytes. */
struct deadlock_sum {
    uint64_t activity;
    int64_t cells_under_way;
    int32_t ranks;
    int32_t free_thread_rank; /* the first that has one */
    int32_t can_buffer, policy;
    int32_t has_poller;
    int32_t is_hopeless; /* a main thread waits for a rank that is in MPI_Finalize */
    struct deadlock_suspects suspects;
};

/* ---- On a node ---- */

bool deadlock_rank_is_finished(const struct job_control *control, int place);
bool deadlock_all_seem_stalled(const struct job_control *control);
void deadlock_start_round(struct job_control *control);

/* Returns false until every unfinished rank has answered. */
bool deadlock_collect(const struct job_control *control, const struct deadlock_suspects *earlier,
                      struct deadlock_sum *answers);

/* Answers ring no doorbell. This is when to look for them next: soon at first, and then ever more rarely. */
int64_t deadlock_next_look(int64_t opened);

/* Asks the ranks to buffer the sends that wait. `stuck` is the overview to show in a warning, if the program
 * turns out to depend on that; NULL for no warning. */
void deadlock_request_buffering(struct job_control *control, const char *stuck);

/* ---- For the coordinator ---- */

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
    DETECTION_QUIET, /* nothing has happened for a long time, but a thread outside MPI may still act */
};

enum detection_result deadlock_evaluate(struct deadlock_coordinator *coordinator,
                                        const struct deadlock_sum *answers);

/* What to do about DETECTION_STUCK or DETECTION_QUIET. The headline is "" if there is nothing to say. */
struct deadlock_action {
    char headline[160];
    bool ends_job, buffers_sends;
    bool blames_sends; /* the job cannot go on unless sends are buffered */
};

static inline unsigned deadlock_details(const struct deadlock_action *action) {
    return OVERVIEW_STUCK | (*action->headline && !action->ends_job ? OVERVIEW_PIDS : 0);
}

struct deadlock_action deadlock_choose_action(struct deadlock_coordinator *coordinator,
                                              enum detection_result result);

#include "launcher/cluster/liveness.h"

#include "launcher/cluster/agent.h"
#include "launcher/loop.h"

/* A rank that runs has a round at least every 250 ms, and one for every few heartbeats. */
#define LONGEST_CHECK_INTERVAL (250 * MILLISECOND)
enum { CHECKS_UNTIL_PAUSED = 4 };

static struct observation {
    uint32_t rounds;
    int checks_unchanged;
    enum liveness told;
} * observations; /* by place */

static struct job_control *control;
static struct watch timer;
static int64_t interval;

static enum liveness observe(const struct job_rank *rank, struct observation *observation) {
    uint32_t rounds = rank->keepalive_rounds, state = rank->state;
    if (rounds != observation->rounds) observation->checks_unchanged = 0;
    observation->rounds = rounds;
    if (observation->checks_unchanged < CHECKS_UNTIL_PAUSED) {
        observation->checks_unchanged++;
        return LIVENESS_RUNNING;
    }
    if (rank->has_left) return LIVENESS_EXITED;
    return state == RANK_RUNNING || state == RANK_FINALIZING ? LIVENESS_PAUSED : LIVENESS_RUNNING;
}

static void check_ranks(struct watch *unused) {
    const struct map_process *processes = map_process(job_map(control), control->first_peer);
    for (int place = 0; place < control->size; place++) {
        if (!processes[place].address.bytes) continue;
        enum liveness liveness = observe(&control->ranks[place], &observations[place]);
        if (liveness != observations[place].told)
            agent_send((struct agent_frame){FRAME_LIVENESS, processes[place].number, .value = (int)liveness});
        observations[place].told = liveness;
    }
    timer.deadline = clock_now() + interval;
}

void liveness_start(struct job_control *given, int64_t heartbeat_interval) {
    control = given;
    if (job_map(control)->shape.nodes == 1) return;
    observations = allocated(calloc(control->size, sizeof *observations));
    interval = min64(heartbeat_interval, LONGEST_CHECK_INTERVAL);
    loop_add(&timer, -1, check_ranks);
    timer.deadline = clock_now() + interval;
}

bool liveness_take(const struct agent_frame *frame) {
    if (frame->value < LIVENESS_RUNNING || frame->value > LIVENESS_EXITED) return false;
    if (!control) return true;
    const struct job_map *map = job_map(control);
    map_process(map, map_peers(map)[frame->subject])->liveness = (uint8_t)frame->value;
    return true;
}

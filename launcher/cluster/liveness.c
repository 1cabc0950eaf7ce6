#include "launcher/cluster/liveness.h"

#include "launcher/cluster/agent.h"
#include "launcher/loop.h"

/* A rank that runs has a round at least every 250 ms, and one for every few heartbeats. */
#define LONGEST_CHECK_INTERVAL (250 * MILLISECOND)
enum { CHECKS_UNTIL_PAUSED = 4 };

static struct sighting {
    uint32_t rounds;
    int checks_unchanged;
    enum liveness told;
} * sightings; /* by place */

static struct job_control *control;
static struct watch timer;
static int64_t interval;

static enum liveness observe(const struct job_rank *rank, struct sighting *sighting) {
    uint32_t rounds = rank->keepalive_rounds, state = rank->state;
    if (rounds != sighting->rounds) sighting->checks_unchanged = 0;
    sighting->rounds = rounds;
    if (sighting->checks_unchanged < CHECKS_UNTIL_PAUSED) {
        sighting->checks_unchanged++;
        return LIVENESS_RUNNING;
    }
    if (rank->has_left) return LIVENESS_EXITED;
    return state == RANK_RUNNING || state == RANK_FINALIZING ? LIVENESS_PAUSED : LIVENESS_RUNNING;
}

static void check_ranks(struct watch *unused) {
    const struct map_process *processes = map_process(job_map(control), control->first_peer);
    for (int place = 0; place < control->size; place++) {
        if (!processes[place].address.bytes) continue;
        enum liveness liveness = observe(&control->ranks[place], &sightings[place]);
        if (liveness != sightings[place].told)
            agent_send((struct frame){FRAME_LIVENESS, processes[place].number, .value = (int)liveness});
        sightings[place].told = liveness;
    }
    timer.deadline = clock_now() + interval;
}

void liveness_start(struct job_control *given, int64_t heartbeat_interval) {
    control = given;
    if (job_map(control)->shape.nodes == 1) return;
    sightings = allocated(calloc(control->size, sizeof *sightings));
    interval = min64(heartbeat_interval, LONGEST_CHECK_INTERVAL);
    loop_add(&timer, -1, check_ranks);
    timer.deadline = clock_now() + interval;
}

bool liveness_take(const struct frame *frame) {
    if (frame->value < LIVENESS_RUNNING || frame->value > LIVENESS_EXITED) return false;
    if (!control) return true;
    const struct job_map *map = job_map(control);
    map_process(map, map_peers(map)[frame->subject])->liveness = (uint8_t)frame->value;
    return true;
}

/* An agent's part in deadlock detection: it gathers its ranks' answers for the coordinator. See deadlock.h.
 */
#include "launcher/cluster/agent.h"
#include "boot/deadlock.h"
#include "launcher/deadlock/deadlock.h"
#include "launcher/launcher.h"

static struct job_control *control;
static struct watch timer;
static bool seems_stalled;
static struct deadlock_suspects suspects;
static int64_t opened; /* 0 while no answers are awaited */

static void answer(enum deadlock_step step, int value, const void *payload, size_t length) {
    agent_send((struct agent_frame){FRAME_DEADLOCK, (int)step, value, payload, length});
}

static void look(struct watch *unused) {
    struct deadlock_sum answers;
    if (deadlock_all_seem_stalled(control) != seems_stalled)
        answer(STEP_STALLED, seems_stalled = !seems_stalled, NULL, 0);
    if (opened && deadlock_collect(control, &suspects, &answers)) {
        opened = 0;
        answer(STEP_ANSWERS, job_map(control)->death_count, &answers, sizeof answers);
    }
    timer.deadline =
        clock_now() + min64(DEADLOCK_ROUND_INTERVAL_NS, opened ? deadlock_next_look(opened) : NEVER);
}

void deadlock_agent_start(struct job_control *own) {
    if (job_map(own)->shape.nodes == 1) return;
    control = own;
    loop_add(&timer, -1, look);
    timer.deadline = clock_now() + DEADLOCK_ROUND_INTERVAL_NS;
}

bool deadlock_agent_take(const struct agent_frame *frame) {
    char text[JOB_REPORT_ROOM] = "";
    if (!control) return true;
    switch (frame->subject) {
    case STEP_ANSWERS:
        if (frame->length != sizeof suspects) return false;
        memcpy(&suspects, frame->payload, sizeof suspects);
        deadlock_start_round(control);
        timer.deadline = opened = clock_now();
        return true;
    case STEP_OVERVIEW:
        job_overview(control, (unsigned)frame->value, text, sizeof text);
        answer(STEP_OVERVIEW, 0, text, strlen(text));
        return true;
    case STEP_BUFFER:
        if (frame->length) memcpy(text, frame->payload, min64((int64_t)frame->length, sizeof text - 1));
        if (frame->value == ALL_NODES) deadlock_request_buffering(control, NULL);
        if (frame->value == job_map(control)->node) deadlock_request_buffering(control, text);
        return true;
    default: return false;
    }
}

/* An agent's part in an inquiry; see deadlock.h. */
#include "launcher/cluster/agent.h"
#include "boot/deadlock.h"
#include "launcher/deadlock/deadlock.h"
#include "launcher/launcher.h"

static struct job_control *control;
static struct watch timer;
static bool seems_stalled;
static int64_t opened; /* 0 while no answers are awaited */

static void answer(enum inquiry_step step, int value, const void *payload, size_t length) {
    agent_send((struct frame){FRAME_INQUIRY, (int)step, value, payload, length});
}

static void look(struct watch *unused) {
    struct findings findings;
    if (inquiry_all_seem_stalled(control) != seems_stalled)
        answer(INQUIRY_NOTICE, seems_stalled = !seems_stalled, NULL, 0);
    if (opened && inquiry_collect(control, &findings)) {
        opened = 0;
        answer(INQUIRY_FINDINGS, job_map(control)->death_count, &findings, sizeof findings);
    }
    timer.deadline = clock_now() + min64(INQUIRY_INTERVAL_NS, opened ? inquiry_next_look(opened) : NEVER);
}

void witness_start(struct job_control *own) {
    if (job_map(own)->shape.nodes == 1) return;
    control = own;
    loop_add(&timer, -1, look);
    timer.deadline = clock_now() + INQUIRY_INTERVAL_NS;
}

bool witness_take(const struct frame *frame) {
    char text[JOB_REPORT_ROOM] = "";
    if (!control) return true;
    switch (frame->subject) {
    case INQUIRY_FINDINGS:
        inquiry_open(control);
        timer.deadline = opened = clock_now();
        return true;
    case INQUIRY_OVERVIEW:
        job_overview(control, true, text, sizeof text);
        answer(INQUIRY_OVERVIEW, 0, text, strlen(text));
        return true;
    case INQUIRY_RELIEF:
        if (frame->length) memcpy(text, frame->payload, min64((int64_t)frame->length, sizeof text - 1));
        if (frame->value == ALL_NODES) inquiry_relieve(control, NULL);
        if (frame->value == job_map(control)->node) inquiry_relieve(control, text);
        return true;
    default: return false;
    }
}

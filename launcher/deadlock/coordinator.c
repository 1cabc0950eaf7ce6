/* The coordinator of deadlock detection, which runs in the root. See deadlock.h. */
#include "base/text.h"
#include "boot/deadlock.h"
#include "launcher/cluster/root.h"
#include "launcher/deadlock/deadlock.h"

enum { SHOWN_NODES = 16 };

static const struct job_plan *plan;
static struct watch timer;
static struct deadlock_coordinator coordinator;
static struct deadlock_action action;

static struct node_record { bool seems_stalled, is_awaited, is_gone; } * records;
static int stalled_nodes, awaited_nodes; /* one that is gone counts as stalled */

static enum deadlock_step step;
static struct deadlock_sum sum;
static int buffering_node; /* one that holds a send to buffer */
static int known_deaths;   /* to all nodes that have answered; all hear of them in the same order */
static bool others_await_buffering;
static char *overviews[SHOWN_NODES];

static void ask(enum deadlock_step asked) {
    step = asked;
    for (struct node_record *record = records; record < records + plan->shape.nodes; record++)
        awaited_nodes += record->is_awaited = !record->is_gone;
    if (asked == STEP_ANSWERS) sum = (struct deadlock_sum){0};
    known_deaths = shape_processes(&plan->shape);
    root_send_to_all((struct agent_frame){FRAME_DEADLOCK, (int)asked, (int)deadlock_details(&action),
                                          &coordinator.earlier.suspects,
                                          sizeof coordinator.earlier.suspects});
}

static void request_buffering(int node, const char *overview) {
    root_send_to_all((struct agent_frame){FRAME_DEADLOCK, STEP_BUFFER, node, overview, strlen(overview)});
    others_await_buffering = node != ALL_NODES;
    timer.deadline = clock_now() + DEADLOCK_ROUND_INTERVAL_NS;
}

static void consider(struct watch *unused) {
    if (others_await_buffering)
        request_buffering(ALL_NODES, "");
    else if (!awaited_nodes && stalled_nodes == plan->shape.nodes)
        ask(STEP_ANSWERS);
}

static void carry_out(void) {
    char text[SHOWN_NODES * JOB_REPORT_ROOM / 4] = "";
    for (int node = 0; node < min64(plan->shape.nodes, SHOWN_NODES); node++)
        if (overviews[node] && !records[node].is_gone)
            text_append(text, sizeof text, "\n on host %s:%s", plan->names[node], overviews[node]);
    if (plan->shape.nodes > SHOWN_NODES)
        text_append(text, sizeof text, "\n  %d more hosts are not shown", plan->shape.nodes - SHOWN_NODES);
    char *report = text_format("%s%s", action.headline, text);
    if (action.ends_job)
        control_fail(STATUS_FAILURE, report);
    else if (*action.headline)
        control_say(report);
    free(report);
    /* One node is to warn that the program relies on buffering, and does so when a send that it has buffered
     * is received. It buffers first, since the other nodes' buffering might otherwise free its senders. */
    if (action.buffers_sends) request_buffering(action.blames_sends ? buffering_node : ALL_NODES, text);
}

/* The message counts of a process that has gone are not known. A deadlock can then be proved only if all the
 * others know that it is dead, and so leave its messages out of their own counts. */
static void evaluate(void) {
    if (!sum.ranks || sum.ranks + known_deaths != shape_processes(&plan->shape)) {
        coordinator.has_earlier = false;
        return;
    }
    enum detection_result result = deadlock_evaluate(&coordinator, &sum);
    if (result == DETECTION_ASK_AGAIN) ask(STEP_ANSWERS);
    if (result < DETECTION_STUCK) return;
    action = deadlock_choose_action(&coordinator, result);
    if (*action.headline || action.buffers_sends) ask(STEP_OVERVIEW);
}

static bool take_answer(int node, const struct agent_frame *frame) {
    struct deadlock_sum answers;
    if (step == STEP_OVERVIEW) {
        if (node >= SHOWN_NODES) return true;
        free(overviews[node]);
        overviews[node] = allocated(strndup(frame->payload, frame->length));
        return true;
    }
    if (frame->length != sizeof answers) return false;
    memcpy(&answers, frame->payload, sizeof answers);
    if (answers.ranks < 0 || answers.ranks > NODE_MAX_RANKS) return false;
    if (answers.can_buffer) buffering_node = node;
    known_deaths = (int)min64(known_deaths, max64(frame->value, 0));
    deadlock_sum_add(&sum, &answers);
    return true;
}

static void take_notice(struct node_record *record, bool seems_stalled) {
    stalled_nodes += seems_stalled - record->seems_stalled;
    record->seems_stalled = seems_stalled;
    if (timer.deadline == NEVER) consider(&timer);
}

static void stop_awaiting(struct node_record *record) {
    record->is_awaited = false;
    if (--awaited_nodes > 0) return;
    timer.deadline = clock_now() + DEADLOCK_ROUND_INTERVAL_NS;
    (step == STEP_OVERVIEW ? carry_out : evaluate)();
}

bool deadlock_coordinator_take(int node, const struct agent_frame *frame) {
    struct node_record *record = &records[node];
    if (frame->subject == STEP_STALLED) {
        take_notice(record, frame->value != 0);
        return true;
    }
    if (!record->is_awaited || frame->subject != (int)step || !take_answer(node, frame)) return false;
    stop_awaiting(record);
    return true;
}

void deadlock_coordinator_drop_node(int node) {
    struct node_record *record = &records[node];
    record->is_gone = true;
    if (record->is_awaited) stop_awaiting(record);
    take_notice(record, true);
}

void deadlock_coordinator_setup(const struct job_plan *given) {
    plan = given;
    records = allocated(calloc(plan->shape.nodes, sizeof *records));
    loop_add(&timer, -1, consider);
}

/* The root's part in an inquiry; see deadlock.h. */
#include "base/text.h"
#include "boot/deadlock.h"
#include "launcher/cluster/root.h"
#include "launcher/deadlock/deadlock.h"

enum { SHOWN_NODES = 16 };

static const struct job_plan *plan;
static struct watch timer;
static struct judge judge;
static struct sentence sentence;

static struct node_record { bool seems_stalled, is_awaited, is_gone; } * records;
static int stalled_nodes, awaited_nodes; /* one that is gone counts as stalled */

static enum inquiry_step step;
static struct findings sum;
static int relieving_node; /* one that holds a send to buffer */
static int known_deaths;   /* to all nodes that have answered; all hear of them in the same order */
static bool others_await_relief;
static char *overviews[SHOWN_NODES];

static void ask(enum inquiry_step asked) {
    step = asked;
    for (struct node_record *record = records; record < records + plan->shape.nodes; record++)
        awaited_nodes += record->is_awaited = !record->is_gone;
    if (asked == INQUIRY_FINDINGS) sum = (struct findings){0};
    known_deaths = shape_processes(&plan->shape);
    root_send_to_all((struct frame){FRAME_INQUIRY, .subject = (int)asked});
}

static void relieve(int node, const char *overview) {
    root_send_to_all((struct frame){FRAME_INQUIRY, INQUIRY_RELIEF, node, overview, strlen(overview)});
    others_await_relief = node != ALL_NODES;
    timer.deadline = clock_now() + INQUIRY_INTERVAL_NS;
}

static void consider(struct watch *unused) {
    if (others_await_relief)
        relieve(ALL_NODES, "");
    else if (!awaited_nodes && stalled_nodes == plan->shape.nodes)
        ask(INQUIRY_FINDINGS);
}

static void carry_out(void) {
    char text[SHOWN_NODES * JOB_REPORT_ROOM / 4] = "";
    for (int node = 0; node < min64(plan->shape.nodes, SHOWN_NODES); node++)
        if (overviews[node] && !records[node].is_gone)
            text_append(text, sizeof text, "\n on host %s:%s", plan->names[node], overviews[node]);
    if (plan->shape.nodes > SHOWN_NODES)
        text_append(text, sizeof text, "\n  %d more hosts are not shown", plan->shape.nodes - SHOWN_NODES);
    char *report = text_format("%s%s", sentence.headline, text);
    if (sentence.ends_job)
        verdict_fail(STATUS_FAILURE, report);
    else if (*sentence.headline)
        verdict_say(report);
    free(report);
    /* The node that is to warn goes first, or the others might free its senders and leave it no cause. */
    if (sentence.relieves) relieve(sentence.blames_sends ? relieving_node : ALL_NODES, text);
}

/* What a process had sent and taken is not known once it has gone. So nothing can be proved then, unless all
 * the others know that it is dead, and leave it out of their counts. */
static void weigh(void) {
    if (!sum.ranks || sum.ranks + known_deaths != shape_processes(&plan->shape)) {
        judge.has_earlier = false;
        return;
    }
    enum ruling ruling = judge_weigh(&judge, &sum);
    if (ruling == RULING_ASK_AGAIN) ask(INQUIRY_FINDINGS);
    if (ruling < RULING_STUCK) return;
    sentence = judge_sentence(&judge, ruling);
    if (*sentence.headline || sentence.relieves) ask(INQUIRY_OVERVIEW);
}

static bool take_answer(int node, const struct frame *frame) {
    struct findings findings;
    if (step == INQUIRY_OVERVIEW) {
        if (node >= SHOWN_NODES) return true;
        free(overviews[node]);
        overviews[node] = allocated(strndup(frame->payload, frame->length));
        return true;
    }
    if (frame->length != sizeof findings) return false;
    memcpy(&findings, frame->payload, sizeof findings);
    if (findings.ranks < 0 || findings.ranks > NODE_MAX_RANKS) return false;
    if (findings.can_relieve) relieving_node = node;
    known_deaths = (int)min64(known_deaths, max64(frame->value, 0));
    findings_add(&sum, &findings);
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
    timer.deadline = clock_now() + INQUIRY_INTERVAL_NS;
    (step == INQUIRY_OVERVIEW ? carry_out : weigh)();
}

bool court_take(int node, const struct frame *frame) {
    struct node_record *record = &records[node];
    if (frame->subject == INQUIRY_NOTICE) {
        take_notice(record, frame->value != 0);
        return true;
    }
    if (!record->is_awaited || frame->subject != (int)step || !take_answer(node, frame)) return false;
    stop_awaiting(record);
    return true;
}

void court_excuse(int node) {
    struct node_record *record = &records[node];
    record->is_gone = true;
    if (record->is_awaited) stop_awaiting(record);
    take_notice(record, true);
}

void court_setup(const struct job_plan *given) {
    plan = given;
    records = allocated(calloc(plan->shape.nodes, sizeof *records));
    loop_add(&timer, -1, consider);
}

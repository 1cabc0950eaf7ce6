/* Job control. It takes the nodes' reports and the user's signals, decides whether the job goes on, gives the
 * nodes their orders, and chooses the exit status. */
#include <unistd.h>

#include "base/text.h"
#include "dynamic/spawned.h"
#include "launcher/debugger.h"
#include "launcher/node/node.h"
#include "launcher/stdio/input.h"
#include "launcher/stdio/merge.h"
#include "launcher/stdio/output.h"

/* For the nodes to say what their ranks are doing. */
#define OVERVIEW_DELAY (2 * SECOND)
enum { OVERVIEW_ROOM = 16 * KIB };

static const struct options *chosen;
static const struct job_plan *plan;
static void (*order)(enum node_order order, int subject);
static struct watch notices, timeout, exit_timer, overview_timer;
static int exit_status, gone_nodes;
static bool is_ending, was_signalled, is_out_of_time;

/* With `survives_deaths`. */
static bool *is_gone;   /* by process: it has died or ended */
static uint8_t *deaths; /* by rank */
static int dead_ranks;
static int heirs; /* adopted jobs, but for those that have lost all their ranks */

static struct {
    struct byte_queue text;
    int awaited, left_out; /* nodes */
    bool is_for_timeout;
} overview;

void control_advance(void) {
    const char *warning = chosen->replicas > 1 ? merge_advance() : NULL;
    if (warning) output_say(warning);
    output_advance();
}

void control_say(const char *text) {
    feeds_catch_up();
    control_advance();
    output_say(text);
}

/* `text` is NULL or empty if there is nothing to say. */
static void end_job(int status, const char *text, enum node_order how) {
    if (is_ending) return;
    is_ending = true;
    exit_status = status;
    merge_hurry();
    if (text && *text) control_say(text);
    order(how, 0);
}

void control_fail(int status, const char *text) { end_job(status, text, ORDER_END); }

/* ---- Deaths ---- */

/* Returns how many replicas the rank has left. */
static int note_death(int number) {
    int rank = number % chosen->ranks, left = chosen->replicas - ++deaths[rank];
    is_gone[number] = true;
    dead_ranks += !left;
    if (left) merge_note_death(number);
    if (chosen->replicas > 1) input_note_room(number, -1);
    return left;
}

static bool can_go_on(void) {
    return chosen->replicas > 1 ? !dead_ranks : dead_ranks < chosen->ranks || heirs > 0;
}

/* `rank` is one that has no process left. */
static void end_by_death(int status, const char *cause, int rank, const char *details) {
    if (chosen->with_ulfm && getenv(PARENT_VARIABLE)) {
        control_fail(JOB_STATUS_LOST,
                     text_format("%s; no rank of this spawned job is left%s", cause, details));
        return;
    }
    const char *outcome =
        chosen->replicas > 1 ? text_format("rank %d has lost its last replica", rank) : "no rank is left";
    control_fail(status, text_format("%s; %s, so the job ends%s", cause, outcome, details));
}

/* A cause may have further lines, which come after the outcome. */
static void take_death(int number, int status, const char *cause) {
    if (is_ending || !is_gone || is_gone[number]) return;
    int left = note_death(number);
    const char *details = strchrnul(cause, '\n');
    int line = (int)(details - cause);
    if (!can_go_on()) {
        end_by_death(status, text_format("%.*s", line, cause), number % chosen->ranks, details);
        return;
    }
    char *text = left ? text_format("%.*s; the rank goes on with %d replica%s%s", line, cause, left,
                                    left > 1 ? "s" : "", details)
                      : text_format("%.*s; the job goes on without it%s", line, cause, details);
    control_say(text);
    free(text);
    order(ORDER_DEATH, number);
}

static void take_heir_end(int status) {
    if (status != JOB_STATUS_LOST && !exit_status && !is_ending) exit_status = status;
    heirs -= status == JOB_STATUS_LOST;
    if (!is_ending && is_gone && !can_go_on())
        end_by_death(status, "the ranks that were spawned have died too", 0, "");
}

void control_lose_node(int node, const char *cause, const char *details) {
    if (!is_gone) control_fail(STATUS_FAILURE, text_format("%s%s", cause, details));
    if (is_ending) return;
    int lost = 0;
    for (int number = 0; number < shape_processes(&plan->shape) && !is_ending; number++) {
        if (plan->nodes[number] != node || is_gone[number]) continue;
        lost++;
        note_death(number);
        if (can_go_on())
            order(ORDER_DEATH, number);
        else
            end_by_death(STATUS_FAILURE, cause, number % chosen->ranks, details);
    }
    if (!is_ending)
        control_say(
            text_format("%s; the job goes on without its %d process%s", cause, lost, lost == 1 ? "" : "es"));
}

/* ---- What the ranks are doing ---- */

static void show_overview(struct watch *unused) {
    overview_timer.deadline = NEVER;
    overview.left_out += overview.awaited;
    char *rest = overview.left_out ? text_format("\n  %d more hosts are not shown", overview.left_out) : NULL;
    buffer_append(&overview.text, rest ? rest : "", rest ? strlen(rest) + 1 : 1);
    char *text = overview.is_for_timeout
                     ? text_format("the job is still running after its --timeout of %g s%s", chosen->timeout,
                                   overview.text.bytes)
                     : text_format("what the ranks are doing:%s", overview.text.bytes);
    if (overview.is_for_timeout) {
        control_fail(STATUS_TIMEOUT, text);
        exit_timer.deadline = clock_now() + TERMINATE_DELAY + KILL_DELAY + STRAGGLER_DELAY;
    } else {
        control_say(text);
    }
    free(text);
    free(rest);
    buffer_free(&overview.text);
    overview.awaited = overview.left_out = 0;
}

static void ask_for_overview(void) {
    if (overview.awaited) return;
    overview.awaited = plan->shape.nodes - gone_nodes;
    overview_timer.deadline = clock_now() + OVERVIEW_DELAY;
    order(ORDER_OVERVIEW, !overview.is_for_timeout);
}

static void take_overview(const char *lines, const char *host) {
    if (!overview.awaited) return;
    char *text = host ? text_format("\n on host %s:%s", host, lines) : text_format("%s", lines);
    if (overview.text.length < OVERVIEW_ROOM)
        buffer_append(&overview.text, text, strlen(text));
    else
        overview.left_out++;
    free(text);
    if (!--overview.awaited) show_overview(NULL);
}

/* ---- Reports ---- */

static void take_end(int number, int status, const char *text) {
    /* A replica does not count as gone yet, since its host could still be lost before its output has arrived.
     */
    if (chosen->with_ulfm) is_gone[number] = true;
    if (chosen->replicas > 1) {
        merge_note_end(number);
        order(ORDER_DEATH, number); /* so that nobody waits for it to take what is sent to all replicas */
        input_note_room(number, -1);
    }
    /* Nobody depends on this rank any more, and the others may still be saving their results. */
    if (!status || exit_status || is_ending) return;
    exit_status = status;
    if (*text) control_say(text);
}

void control_take_report(enum node_report report, int number, int status, const char *given,
                         const char *host) {
    int line = (int)strcspn(given, "\n");
    char *named = host && *given ? text_format("%.*s [host %s]%s", line, given, host, given + line) : NULL;
    const char *text = named ? named : given;
    /* A rank that dies of SIGPIPE because the reader of the output has left needs no message, as in any
     * pipeline. */
    bool is_fatal = report == REPORT_FAILURE || report == REPORT_DEATH;
    if (is_fatal && status == STATUS_SIGNAL + SIGPIPE && output_is_unwanted()) control_fail(status, NULL);
    switch (report) {
    case REPORT_FAILURE: control_fail(status, text); break;
    case REPORT_REMARK: control_say(text); break;
    case REPORT_OVERVIEW: take_overview(given, host); break;
    case REPORT_PID: debugger_note_process(number, text_number(given), host); break;
    case REPORT_HEIR: heirs++; break;
    case REPORT_HEIR_END: take_heir_end(status); break;
    case REPORT_END: take_end(number, status, text); break;
    case REPORT_DEATH: take_death(number, status, text); break;
    case REPORT_NO_INIT: order(ORDER_NO_INIT, number); break;
    case REPORT_COUNT: break;
    }
    free(named);
}

/* ---- What the user does ---- */

static void end_by_signal(int number) {
    int64_t grace = was_signalled ? 0 : (int64_t)(chosen->grace * SECOND);
    if (is_ending)
        order(ORDER_INTERRUPT, was_signalled);
    else
        end_job(STATUS_SIGNAL + number,
                text_format("mpiexec received %s and is ending the job", signal_name(number)),
                ORDER_INTERRUPT);
    was_signalled = true;
    exit_timer.deadline = min64(exit_timer.deadline, clock_now() + grace + STRAGGLER_DELAY);
}

/* The user's process has been killed. Agents are told, since one behind srun would not notice for a while. */
static void abandon_job(void) {
    if (order == watch_obey) {
        guard_sweep();
        _exit(STATUS_FAILURE);
    }
    watch_close(&notices);
    control_fail(STATUS_FAILURE, NULL);
    order(ORDER_INTERRUPT, true);
    exit_timer.deadline = clock_now() + STRAGGLER_DELAY;
}

static void read_notice(struct watch *watch) {
    struct signal_notice notice;
    ssize_t length = read(watch->fd, &notice, sizeof notice);
    if (length == 0) abandon_job();
    if (length != sizeof notice) return;
    if (!notice.number) {
        order(ORDER_RELEASE, 0);
        return;
    }
    /* Ranks under agents are out of the terminal's reach. */
    if (notice.number == SIGUSR2) ask_for_overview();
    if (!notice.reached_ranks || order != watch_obey) order(ORDER_SIGNAL, notice.number);
    if (signal_ends_job(notice.number)) end_by_signal(notice.number);
}

static void time_out(struct watch *unused) {
    overview.is_for_timeout = true;
    ask_for_overview();
}

static void stop_waiting(struct watch *unused) { is_out_of_time = true; }

/* ---- The job's life ---- */

void control_setup(const struct options *options, const struct job_plan *given, int notice_pipe,
                   void (*give_order)(enum node_order order, int subject)) {
    chosen = options;
    plan = given;
    order = give_order;
    output_setup(&options->output, plan);
    if (options->replicas > 1) merge_setup(&plan->shape);
    if (plan->shape.survives_deaths) {
        is_gone = allocated(calloc(shape_processes(&plan->shape), sizeof *is_gone));
        deaths = allocated(calloc(options->ranks, sizeof *deaths));
    }
    loop_add(&notices, notice_pipe, read_notice);
    loop_add(&timeout, -1, time_out);
    loop_add(&exit_timer, -1, stop_waiting);
    loop_add(&overview_timer, -1, show_overview);
    if (options->timeout > 0) timeout.deadline = clock_now() + (int64_t)(options->timeout * SECOND);
}

void control_note_node_gone(void) { gone_nodes++; }
bool control_is_success(void) { return !is_ending && !exit_status && !output_has_failed(); }
bool control_may_wait(void) { return !is_out_of_time; }

/* A job that is told to end does not wait long for a reader that has stalled. */
static bool has_output(void) { return !(merge_is_delivered() && output_is_delivered()) && !is_out_of_time; }

int control_finish(void) {
    merge_hurry();
    loop_run_while(has_output, control_advance);
    return !exit_status && output_has_failed() ? STATUS_FAILURE : exit_status;
}

/* Reports how each of a node's ranks ends, and carries out job control's orders.
 *
 * After a failure the other ranks get a moment to finish their output, then SIGTERM, then SIGKILL. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/system.h"
#include "base/text.h"
#include "launcher/abi/foreign.h"
#include "launcher/node/heirs.h"
#include "launcher/node/node.h"
#include "launcher/pmi/server.h"

#define FOREIGN_DELAY (500 * MILLISECOND)
#define LONGEST_STRAGGLING (60 * SECOND)
#define STRAGGLER_POLL_PERIOD (10 * MILLISECOND)

const struct node_parent *node_parent;

static const struct options *chosen;
static struct list jobs = LIST_EMPTY(jobs);
static struct watch children, terminate_timer, kill_timer, foreign_timer;
static int running_ranks;
static int64_t ranks_ended, straggler_deadline;
static bool is_ending, has_children;

static struct job *job_of(struct list *link) { return CONTAINER_OF(link, struct job, link); }
static enum rank_state state_of(const struct rank *rank) { return rank_place(rank)->state; }
static bool is_inside_mpi(enum rank_state state) { return state == RANK_RUNNING || state == RANK_FINALIZING; }
static bool survives_deaths(const struct job *job) { return job_map(job->control)->shape.survives_deaths; }

/* "rank 3", or "replica 1 of rank 3" */
static char *process_title(const struct options *options, int number) {
    if (options->replicas <= 1) return text_format("rank %d", number);
    return text_format("replica %d of rank %d", number / options->ranks, number % options->ranks);
}

char *process_tell(const struct job *job, int number, const char *deed) {
    const struct launch_program *program = options_program_of(job->options, number);
    char *title = process_title(job->options, number),
         *text = text_format("%s (%s) %s", title, program->words[0], deed);
    free(title);
    return text;
}

/* ---- Ending ---- */

/* A wrapper would die of most signals rather than pass them on, so they go to the MPI process if possible. */
static void rank_signal(const struct rank *rank, int number) {
    if (rank->is_watched && syscall(SYS_pidfd_send_signal, rank->wrapped.fd, number, NULL, 0) == 0) return;
    if (rank->child) kill(rank->child, number);
}

static uint64_t signal_set_in(const char *status, const char *heading) {
    const char *line = strstr(status, heading);
    return line ? strtoull(line + strlen(heading), NULL, 16) << 1 : 0; /* so that signal N is bit N */
}

/* SIGUSR2 asks mpiexec for the job's state, and must not kill a rank that has no use for it. One that waits
 * for it has blocked it, but not SIGILL, as a process does that blocks all signals for a moment. A JVM
 * catches it to suspend its own threads, and crashes if it comes from outside. */
static bool handles_second_signal(const struct rank *rank) {
    char text[4 * KIB];
    int process = rank->is_watched ? rank_place(rank)->pid : rank->child;
    system_read(text, sizeof text, "/proc/%d/status", process);
    uint64_t blocked = signal_set_in(text, "\nSigBlk:");
    bool handles = (signal_set_in(text, "\nSigCgt:") | (blocked >> SIGILL & 1 ? 0 : blocked)) >> SIGUSR2 & 1;
    snprintf(text, sizeof text, "/proc/%d/maps", process);
    FILE *maps = handles ? fopen(text, "re") : NULL;
    while (maps && handles && fgets(text, sizeof text, maps)) handles = !strstr(text, "/libjvm.so");
    if (maps) fclose(maps);
    return handles;
}

static void signal_ranks(int number) {
    for (struct list *link = jobs.next; link != &jobs; link = link->next)
        for (const struct rank *rank = job_of(link)->ranks; rank < job_of(link)->ranks + job_of(link)->size;
             rank++)
            if (number != SIGUSR2 || handles_second_signal(rank)) rank_signal(rank, number);
}

static void terminate_ranks(struct watch *unused) { signal_ranks(SIGTERM); }

static void kill_everything(struct watch *unused) {
    guard_sweep();
    for (struct list *link = jobs.next; link != &jobs; link = link->next)
        for (int i = 0; i < job_of(link)->size; i++) job_of(link)->ranks[i].child = 0;
    running_ranks = 0;
    has_children = false;
}

bool watch_is_ending(void) { return is_ending; }

static void begin_ending(void) {
    if (is_ending) return;
    is_ending = true;
    terminate_timer.deadline = clock_now() + TERMINATE_DELAY;
    kill_timer.deadline = min64(kill_timer.deadline, terminate_timer.deadline + KILL_DELAY);
}

void watch_fail(int status, const char *format, ...) {
    if (is_ending) return;
    char text[JOB_REPORT_ROOM];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    begin_ending();
    node_parent->report(REPORT_FAILURE, 0, status, text);
}

/* ---- What the ranks do ---- */

static bool has_exited(int pidfd) { return pidfd < 0 || poll(&(struct pollfd){pidfd, POLLIN, 0}, 1, 0) > 0; }

static struct rank *rank_find(pid_t child);
static bool is_rank(pid_t child) { return rank_find(child); }

static void report_death(struct rank *rank) {
    if (is_ending || rank->is_reported) return;
    if (job_map(rank->job->control)->shape.replicas == 1) heirs_adopt(is_rank);
    rank->is_reported = true;
    rank_place(rank)->has_left = true;
    node_parent->report(REPORT_DEATH, rank->number, rank->death_status, rank->death);
}

static void watch_wrapped_process(struct rank *rank);

/* Adds what the rank has said of a fault signal, if anything. */
static const char *with_crash(const struct rank *rank, const char *death) {
    struct job_crash *crash = &rank->job->control->crash;
    if (crash->place_plus_one != rank - rank->job->ranks + 1) return death;
    char *text = text_format("%s%.*s", death, JOB_CRASH_ROOM - 1, crash->text);
    if (survives_deaths(rank->job)) crash->place_plus_one = 0;
    return text;
}

/* In a job that survives deaths, other ranks take over the dead one's unfinished work in shared memory. They
 * must not hear of the death while the process can still write there, which it can if only its wrapper has
 * died. So it is killed first. */
static void rank_lose(struct rank *rank, int status, const char *death) {
    if (rank->death) return;
    rank->death = with_crash(rank, death);
    rank->death_status = status;
    if (!survives_deaths(rank->job)) {
        watch_fail(status, "%s", rank->death);
        return;
    }
    /* Taking the place keeps an MPI process that has not joined yet from ever doing so. */
    int32_t holder = 0;
    if (!atomic_compare_exchange_strong(&rank_place(rank)->pid, &holder, INT32_MAX) &&
        holder != rank->first_child) {
        rank_place(rank)->is_wrapped |= rank_place(rank)->shares_pids;
        watch_wrapped_process(rank);
    }
    if (!rank->is_watched || has_exited(rank->wrapped.fd))
        report_death(rank);
    else
        rank_signal(rank, SIGKILL);
}

static void job_check_report(const struct job *job) {
    const struct job_control *control = job->control;
    if (control->has_report) watch_fail(control->abort_status, "%.*s", JOB_REPORT_ROOM - 1, control->report);
}

static void wrapped_process_ended(struct watch *watch) {
    struct rank *rank = CONTAINER_OF(watch, struct rank, wrapped);
    bool is_news = watch->fd >= 0;
    watch_close(watch);
    if (rank->death)
        report_death(rank);
    else if (is_news)
        watch->deadline = clock_now() + STRAGGLER_DELAY;
    else if (is_inside_mpi(state_of(rank)))
        rank_lose(rank, STATUS_FAILURE,
                  text_format("%s ended without calling MPI_Finalize, though its wrapper (%s) goes on",
                              process_title(rank->job->options, rank->number), rank->program));
}

static void watch_wrapped_process(struct rank *rank) {
    const struct job_rank *place = rank_place(rank);
    if (rank->is_watched || !place->is_wrapped) return;
    rank->is_watched = true;
    int fd = (int)syscall(SYS_pidfd_open, (pid_t)place->pid, 0);
    bool has_ended = fd < 0 && errno == ESRCH;
    loop_add(&rank->wrapped, fd, wrapped_process_ended);
    if (has_ended) rank->wrapped.deadline = clock_now() + STRAGGLER_DELAY;
}

/* Jobs that this one spawns are not in the debugger's table. */
static void report_pid(struct rank *rank, pid_t pid) {
    char text[16];
    if (rank->reported_pid == pid || rank->job != job_of(jobs.next)) return;
    snprintf(text, sizeof text, "%d", rank->reported_pid = pid);
    node_parent->report(REPORT_PID, rank->number, 0, text);
}

void job_inspect(struct job *job) {
    job_check_report(job);
    pmi_check_mixture(job);
    if (node_parent->inspect) node_parent->inspect(job);
    for (struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++) {
        if (!is_inside_mpi(state_of(rank))) continue;
        watch_wrapped_process(rank);
        report_pid(rank, rank_place(rank)->shares_pids ? rank_place(rank)->pid : rank->first_child);
        if (job->ended_without_init >= 0)
            watch_fail(STATUS_FAILURE, "%s, which rank %d has called",
                       process_tell(job, job->ended_without_init, "exited without calling MPI_Init"),
                       rank->number % job->options->ranks);
    }
}

/* Each wake-up is a text to show, usually empty, and a zero byte. One read empties the pipe. */
static void read_wakeup_pipe(struct watch *watch) {
    static char messages[MIB + 1];
    ssize_t length = read(watch->fd, messages, MIB);
    if (length <= 0) return;
    messages[length] = '\0';
    for (const char *remark = messages; remark < messages + length; remark += strlen(remark) + 1)
        if (*remark) node_parent->report(REPORT_REMARK, 0, 0, remark);
    job_inspect(CONTAINER_OF(watch, struct job, wakeup_pipe));
}

static void job_note_no_init(struct job *job, int number) {
    if (job->ended_without_init >= 0) return;
    job->ended_without_init = number;
    job->control->must_notify_on_join = true;
    job_inspect(job);
}

static void rank_was_killed(struct rank *rank, int number) {
    bool needs_hint = number == SIGKILL && !survives_deaths(rank->job);
    char *deed =
        text_format("was killed by %s (%s)%s", signal_name(number), strsignal(number),
                    needs_hint ? "; if nobody sent that, the machine may have run out of memory" : "");
    rank_lose(rank, STATUS_SIGNAL + number, process_tell(rank->job, rank->number, deed));
    free(deed);
}

static char *describe_exit(const struct rank *rank, enum rank_state state, int status) {
    char deed[128];
    int number = status - STATUS_SIGNAL;
    snprintf(deed, sizeof deed, "exited with status %d", status);
    if (is_inside_mpi(state)) {
        text_append(deed, sizeof deed, " %s MPI_Finalize",
                    state == RANK_RUNNING ? "without calling" : "during");
        if (rank_place(rank)->is_wrapped && number > 0 && number < NSIG)
            text_append(deed, sizeof deed, "; from a shell, that status means %s", signal_name(number));
    }
    return process_tell(rank->job, rank->number, deed);
}

static void rank_exited(struct rank *rank, int status) {
    struct job *job = rank->job;
    enum rank_state state = state_of(rank);
    if (state == RANK_NOT_STARTED && rank_place(rank)->has_stray && job->options->ranks > 1 &&
        !job->runs_alone)
        watch_fail(
            STATUS_FAILURE,
            "%s\n  let the program keep the WEFT_JOB* variables; to run each process as a job of "
            "its own instead, set WEFT_LAUNCHER=none",
            process_tell(job, rank->number,
                         "has run its MPI program with a cleared environment, and so as a job of one"));
    bool is_quiet = job->options->is_quiet && status && !survives_deaths(job);
    char *text = is_quiet ? text_format("%s", "") : describe_exit(rank, state, status);
    /* Status 137 from a wrapper means that SIGKILL has ended its process. Even after MPI_Finalize that counts
     * as the death of a replica, so that the others supply its output. */
    bool is_lost_late =
        job->options->replicas > 1 && rank_place(rank)->is_wrapped && status == STATUS_SIGNAL + SIGKILL;
    if (is_inside_mpi(state) || (state == RANK_NOT_STARTED && status) || is_lost_late) {
        rank_lose(rank, status ? status : STATUS_FAILURE, text);
        return;
    }
    if (state == RANK_NOT_STARTED && job->ended_without_init < 0) {
        if (job_map(job->control)->shape.nodes > 1) node_parent->report(REPORT_NO_INIT, rank->number, 0, "");
        job_note_no_init(job, rank->number);
    }
    if (state != RANK_ABORTED)
        node_parent->report(REPORT_END, rank->number, status, text);
    else if (survives_deaths(job)) /* the rank that was writing the report may have died at it */
        watch_fail(status, "%s, aborting the job", text);
    free(text);
}

static struct rank *rank_find(pid_t child) {
    for (struct list *link = jobs.next; link != &jobs; link = link->next)
        for (int i = 0; i < job_of(link)->size; i++)
            if (job_of(link)->ranks[i].child == child) return &job_of(link)->ranks[i];
    return NULL;
}

static void reap_children(struct watch *watch) {
    if (!children_acknowledge(watch)) return;
    pid_t child;
    for (int status; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
        struct rank *rank = rank_find(child);
        if (!rank) heirs_note_exit(child, status);
        if (!rank) continue;
        rank->child = 0;
        rank_place(rank)->has_left = true;
        running_ranks--;
        job_check_report(rank->job);
        pmi_drain(rank);
        if (is_ending || rank->death) continue;
        if (WIFSIGNALED(status))
            rank_was_killed(rank, WTERMSIG(status));
        else
            rank_exited(rank, WEXITSTATUS(status));
    }
    has_children = child == 0;
}

static void look_for_foreign_mpi(struct watch *watch) {
    static int64_t delay = FOREIGN_DELAY;
    if (foreign_check_running(job_of(jobs.next))) watch->deadline = clock_now() + (delay *= 2);
}

/* ---- Orders ---- */

static void report_overview(bool job_stays) {
    char text[JOB_REPORT_ROOM - 128] = "";
    for (struct list *link = jobs.next; link != &jobs; link = link->next)
        job_overview(job_of(link)->control, job_stays ? OVERVIEW_PIDS : 0, text, sizeof text);
    node_parent->report(REPORT_OVERVIEW, 0, 0, text);
}

static void interrupt(bool is_urgent) {
    int64_t grace = is_urgent ? 0 : (int64_t)(chosen->grace * SECOND);
    is_ending = true;
    kill_timer.deadline = min64(kill_timer.deadline, clock_now() + grace);
}

static void job_obey(struct job *job, enum node_order order, int number) {
    peer_id peer = map_peers(job_map(job->control))[number], place = peer - job->control->first_peer;
    if (order == ORDER_DEATH) job_announce_death(job->control, peer);
    if (order == ORDER_NO_INIT) job_note_no_init(job, number);
    if (order == ORDER_KILL && place < (peer_id)job->size) rank_signal(&job->ranks[place], SIGKILL);
}

void watch_obey(enum node_order order, int subject) {
    switch (order) {
    case ORDER_END: begin_ending(); break;
    case ORDER_INTERRUPT: interrupt(subject); break;
    case ORDER_SIGNAL: signal_ranks(subject); break;
    case ORDER_OVERVIEW: report_overview(subject); break;
    case ORDER_RELEASE:
        if (!list_is_empty(&jobs)) job_of(jobs.next)->control->is_released = true;
        break;
    default:
        if (!list_is_empty(&jobs)) job_obey(job_of(jobs.next), order, subject);
    }
}

/* ---- The job's life ---- */

void watch_setup(const struct options *options, const struct node_parent *given) {
    chosen = options;
    node_parent = given;
    children_watch(&children, reap_children);
    loop_add(&terminate_timer, -1, terminate_ranks);
    loop_add(&kill_timer, -1, kill_everything);
    loop_add(&foreign_timer, -1, look_for_foreign_mpi);
}

void watch_job(struct job *job, int wakeup_pipe) {
    list_append(&jobs, &job->link);
    loop_add(&job->wakeup_pipe, wakeup_pipe, read_wakeup_pipe);
    foreign_timer.deadline = clock_now() + FOREIGN_DELAY;
}

void watch_rank(struct rank *rank, pid_t child) {
    rank->child = rank->first_child = child;
    running_ranks++;
    has_children = true;
    /* A debugger that starts the job is told of the MPI processes, which these may only be wrappers of. */
    if (!options_variable(chosen, NULL, JOB_DEBUGGER_VARIABLE)) report_pid(rank, child);
}

static bool has_running_ranks(void) { return running_ranks > 0 || (heirs_are_running() && !is_ending); }

/* A leftover process gets a moment if it may still write output, or if it is busy and so may be just about to
 * detach itself. One that is both, like a gzip that is behind, is not charged for the time. */
static bool has_stragglers(void) {
    static struct watch poll_timer;
    static int64_t last_look;
    int64_t now = clock_now();
    if (!has_children) return false;
    if (!poll_timer.handle) {
        loop_add(&poll_timer, -1, loop_wake);
        last_look = now;
    } else if (now - last_look < STRAGGLER_POLL_PERIOD && feeds_have_writers()) {
        return true;
    }
    poll_timer.deadline = now + STRAGGLER_POLL_PERIOD;
    enum leftovers leftovers = is_ending ? LEFTOVERS_IDLE : guard_find_leftovers();
    bool is_busy = leftovers == LEFTOVERS_BUSY,
         may_write = leftovers != LEFTOVERS_NONE && feeds_have_writers();
    if (is_busy && may_write) straggler_deadline += now - last_look;
    last_look = now;
    if (now >= ranks_ended + LONGEST_STRAGGLING) {
        node_parent->report(
            REPORT_REMARK, 0, 0,
            "warning: a process that a rank has started is still busy, and is killed; detach it "
            "with setsid, or wait for it in the rank");
        return false;
    }
    return (is_busy || may_write) && now < straggler_deadline;
}

bool watch_until_done(void (*advance)(void)) {
    loop_run_while(has_running_ranks, advance);
    if (!list_is_empty(&jobs)) foreign_check_ended(job_of(jobs.next));
    ranks_ended = clock_now();
    straggler_deadline = ranks_ended + STRAGGLER_DELAY;
    loop_run_while(has_stragglers, advance);
    bool has_unreported_death = false;
    for (int i = 0; !list_is_empty(&jobs) && i < job_of(jobs.next)->size; i++)
        has_unreported_death |= job_of(jobs.next)->ranks[i].death && !job_of(jobs.next)->ranks[i].is_reported;
    /* A death that has not been reported yet is that of a wrapper whose MPI process may still run. */
    bool has_detached = guard_sweep_except(is_ending || has_unreported_death ? NULL : guard_is_detached);
    for (int i = 0; has_unreported_death && i < job_of(jobs.next)->size; i++)
        if (job_of(jobs.next)->ranks[i].death) report_death(&job_of(jobs.next)->ranks[i]);
    feeds_finish();
    return has_detached;
}

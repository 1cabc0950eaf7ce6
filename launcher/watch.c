/* Watches the ranks, judges how each one ends, and ends the job.
 *
 * After a failure the other ranks get a moment to finish what they are saying, then SIGTERM, then SIGKILL. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher.h"
#include "output.h"
#include "pmi.h"

#define TERMINATE_DELAY (100 * MILLISECOND)
#define KILL_DELAY SECOND
#define FOREIGN_DELAY (500 * MILLISECOND)
/* For a wrapper to pass on its rank's status, and for helpers such as tee to finish after their rank. */
#define STRAGGLER_DELAY (500 * MILLISECOND)

static const struct options *chosen;
static struct list jobs = LIST_EMPTY(jobs);
static struct watch notices, children, timeout, terminate_timer, kill_timer, patience, foreign_timer;
static int running_ranks, exit_status;
static bool is_ending, was_signalled, is_out_of_patience, has_children;

static struct job *job_of(struct list *link) { return CONTAINER_OF(link, struct job, link); }
static enum rank_state state_of(const struct rank *rank) {
    return rank->job->control->ranks[rank->number].state;
}
static bool is_inside_mpi(enum rank_state state) { return state == RANK_RUNNING || state == RANK_FINALIZING; }

static const char *signal_name(int number) {
#define NAMED(signal) [signal] = #signal
    static const char *const names[NSIG] = {
        NAMED(SIGHUP),  NAMED(SIGINT),  NAMED(SIGQUIT), NAMED(SIGILL),  NAMED(SIGTRAP), NAMED(SIGABRT),
        NAMED(SIGBUS),  NAMED(SIGFPE),  NAMED(SIGKILL), NAMED(SIGUSR1), NAMED(SIGSEGV), NAMED(SIGUSR2),
        NAMED(SIGPIPE), NAMED(SIGALRM), NAMED(SIGTERM), NAMED(SIGXCPU), NAMED(SIGXFSZ), NAMED(SIGSYS)};
    return number > 0 && number < NSIG && names[number] ? names[number] : text_format("signal %d", number);
}

/* A wrapper would die of most signals rather than pass them on, so they go to the MPI process if possible. */
static void signal_ranks(int number) {
    for (struct list *link = jobs.next; link != &jobs; link = link->next)
        for (const struct rank *rank = job_of(link)->ranks; rank < job_of(link)->ranks + job_of(link)->size;
             rank++) {
            if (rank->is_watched && syscall(SYS_pidfd_send_signal, rank->wrapped.fd, number, NULL, 0) == 0)
                continue;
            if (rank->child) kill(rank->child, number);
        }
}

static void terminate_ranks(struct watch *unused) { signal_ranks(SIGTERM); }

static void kill_everything(struct watch *unused) {
    guard_sweep();
    for (struct list *link = jobs.next; link != &jobs; link = link->next)
        for (int i = 0; i < job_of(link)->size; i++) job_of(link)->ranks[i].child = 0;
    running_ranks = 0;
    has_children = false;
}

static void lose_patience(struct watch *unused) { is_out_of_patience = true; }

static void begin_ending(int status) {
    is_ending = true;
    exit_status = status;
    terminate_timer.deadline = clock_now() + TERMINATE_DELAY;
    kill_timer.deadline = terminate_timer.deadline + KILL_DELAY;
}

void watch_fail(int status, const char *format, ...) {
    if (is_ending) return;
    char text[JOB_REPORT_ROOM];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    output_say(text);
    begin_ending(status);
}

/* ---- What the ranks do ---- */

static void wrapped_process_ended(struct watch *watch) {
    const struct rank *rank = CONTAINER_OF(watch, struct rank, wrapped);
    if (watch->fd >= 0) {
        watch_close(watch);
        watch->deadline = clock_now() + STRAGGLER_DELAY;
    } else if (is_inside_mpi(state_of(rank))) {
        watch_fail(STATUS_FAILURE,
                   "rank %d ended without calling MPI_Finalize, though its wrapper (%s) goes on",
                   rank->number, rank->program);
    }
}

static void watch_wrapped_process(struct rank *rank) {
    const struct job_rank *place = &rank->job->control->ranks[rank->number];
    if (rank->is_watched || !place->is_wrapped) return;
    rank->is_watched = true;
    int fd = (int)syscall(SYS_pidfd_open, (pid_t)place->pid, 0);
    bool has_ended = fd < 0 && errno == ESRCH;
    loop_add(&rank->wrapped, fd, wrapped_process_ended);
    if (has_ended) rank->wrapped.deadline = clock_now() + STRAGGLER_DELAY;
}

static void job_check_report(const struct job *job) {
    const struct job_control *control = job->control;
    if (control->has_report) watch_fail(control->abort_status, "%.*s", JOB_REPORT_ROOM - 1, control->report);
}

void job_inspect(struct job *job) {
    job_check_report(job);
    pmi_check_mixture(job);
    for (struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++) {
        if (!is_inside_mpi(state_of(rank))) continue;
        watch_wrapped_process(rank);
        if (job->deserter)
            watch_fail(STATUS_FAILURE,
                       "rank %d (%s) exited without calling MPI_Init, which rank %d has called",
                       job->deserter->number, job->deserter->program, rank->number);
    }
}

static void doorbell_rang(struct watch *watch) {
    char rings[256];
    if (read(watch->fd, rings, sizeof rings) > 0) job_inspect(CONTAINER_OF(watch, struct job, doorbell));
}

static void rank_was_killed(const struct rank *rank, int number) {
    /* As in a pipeline, a reader that has seen enough is no news. */
    if (number == SIGPIPE && output_is_unwanted() && !is_ending) begin_ending(STATUS_SIGNAL + number);
    watch_fail(STATUS_SIGNAL + number, "rank %d (%s) was killed by %s (%s)%s", rank->number, rank->program,
               signal_name(number), strsignal(number),
               number == SIGKILL ? "; if nobody sent that, the machine may have run out of memory" : "");
}

static void rank_exited(const struct rank *rank, int status) {
    struct job *job = rank->job;
    enum rank_state state = state_of(rank);
    if (is_inside_mpi(state)) {
        int number = status - STATUS_SIGNAL;
        bool is_relayed = job->control->ranks[rank->number].is_wrapped && number > 0 && number < NSIG;
        watch_fail(status ? status : STATUS_FAILURE, "rank %d (%s) exited with status %d %s MPI_Finalize%s",
                   rank->number, rank->program, status, state == RANK_RUNNING ? "without calling" : "during",
                   is_relayed ? text_format("; from a shell, that status means %s", signal_name(number))
                              : "");
    } else if (state == RANK_NOT_STARTED && status) {
        watch_fail(status, "rank %d (%s) exited with status %d", rank->number, rank->program, status);
    } else if (state == RANK_NOT_STARTED && !job->deserter) {
        job->deserter = rank;
        job->control->is_deserted = true;
        job_inspect(job);
    } else if (state == RANK_FINALIZED && status && !exit_status) {
        /* Nobody depends on this rank any more, and the others may still be saving their results. */
        exit_status = status;
        output_say(text_format("rank %d (%s) exited with status %d", rank->number, rank->program, status));
    }
}

static bool job_survives(const struct rank *rank, int status) {
    struct job_control *control = rank->job->control;
    bool has_died = WIFSIGNALED(status) || is_inside_mpi(state_of(rank));
    if (!has_died || !job_map(control)->shape.survives_deaths) return false;
    output_say(text_format("rank %d has lost a process", job_rank_at(control, rank->number)));
    job_announce_death(control, control->first_peer + (peer_id)rank->number);
    return true;
}

static struct rank *rank_find(pid_t child) {
    for (struct list *link = jobs.next; link != &jobs; link = link->next)
        for (int i = 0; i < job_of(link)->size; i++)
            if (job_of(link)->ranks[i].child == child) return &job_of(link)->ranks[i];
    return NULL;
}

static void reap_children(struct watch *watch) {
    struct signalfd_siginfo unused;
    if (read(watch->fd, &unused, sizeof unused) < 0) return;
    pid_t child;
    for (int status; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
        struct rank *rank = rank_find(child);
        if (!rank) continue;
        rank->child = 0;
        rank->job->control->ranks[rank->number].has_left = true;
        running_ranks--;
        job_check_report(rank->job);
        pmi_drain(rank);
        if (is_ending) continue;
        if (job_survives(rank, status)) continue;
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

/* ---- What the user does ---- */

static const char *overview(void) {
    static char text[JOB_REPORT_ROOM - 128];
    *text = '\0';
    for (struct list *link = jobs.next; link != &jobs; link = link->next)
        job_overview(job_of(link)->control, false, text, sizeof text);
    return text;
}

static void show_overview(void) {
    char *text = text_format("what the ranks are doing:%s", overview());
    output_say(text);
    free(text);
}

static void end_by_signal(int number) {
    int64_t grace = was_signalled ? 0 : (int64_t)(chosen->grace * SECOND);
    was_signalled = true;
    if (!is_ending) {
        watch_fail(STATUS_SIGNAL + number, "mpiexec received %s and is ending the job", signal_name(number));
        terminate_timer.deadline = kill_timer.deadline = NEVER;
    }
    kill_timer.deadline = min64(kill_timer.deadline, clock_now() + grace);
    patience.deadline = kill_timer.deadline + STRAGGLER_DELAY;
}

static void read_notice(struct watch *watch) {
    struct signal_notice notice;
    ssize_t length = read(watch->fd, &notice, sizeof notice);
    if (length == 0) {
        guard_sweep();
        _exit(STATUS_FAILURE);
    }
    if (length != sizeof notice) return;
    int number = notice.number;
    if (number == SIGUSR2)
        show_overview();
    else if (!notice.reached_ranks)
        signal_ranks(number);
    if (number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT) end_by_signal(number);
}

static void time_out(struct watch *unused) {
    watch_fail(STATUS_TIMEOUT, "the job is still running after its --timeout of %g s%s", chosen->timeout,
               overview());
    patience.deadline = clock_now() + TERMINATE_DELAY + KILL_DELAY + STRAGGLER_DELAY;
}

/* ---- The job's life ---- */

void watch_setup(const struct options *options, int notice_pipe) {
    chosen = options;
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    int child_events = signalfd(-1, &child_signal, SFD_CLOEXEC | SFD_NONBLOCK);
    if (child_events < 0) {
        say("mpiexec cannot watch for ranks that end: %s", strerror(errno));
        _exit(STATUS_FAILURE);
    }
    loop_add(&notices, notice_pipe, read_notice);
    loop_add(&children, child_events, reap_children);
    loop_add(&timeout, -1, time_out);
    loop_add(&terminate_timer, -1, terminate_ranks);
    loop_add(&kill_timer, -1, kill_everything);
    loop_add(&patience, -1, lose_patience);
    loop_add(&foreign_timer, -1, look_for_foreign_mpi);
    if (options->timeout > 0) timeout.deadline = clock_now() + (int64_t)(options->timeout * SECOND);
}

void watch_job(struct job *job, int doorbell) {
    list_append(&jobs, &job->link);
    loop_add(&job->doorbell, doorbell, doorbell_rang);
    foreign_timer.deadline = clock_now() + FOREIGN_DELAY;
}

void watch_rank(struct rank *rank, pid_t child) {
    rank->child = child;
    running_ranks++;
    has_children = true;
}

static bool has_running_ranks(void) { return running_ranks > 0; }
static bool has_stragglers(void) { return has_children && output_has_writers(); }

/* A job that is told to end does not wait long for a reader that has stalled. */
static bool has_output(void) { return !output_is_delivered() && !is_out_of_patience; }

static void run_while(bool (*condition)(void)) {
    for (output_advance(); condition(); output_advance()) loop_turn();
}

int watch_until_done(void) {
    run_while(has_running_ranks);
    if (!list_is_empty(&jobs)) foreign_check_ended(job_of(jobs.next));
    kill_timer.deadline = min64(kill_timer.deadline, clock_now() + STRAGGLER_DELAY);
    run_while(has_stragglers);
    kill_everything(NULL);
    output_finish();
    run_while(has_output);
    return !exit_status && output_has_failed() ? STATUS_FAILURE : exit_status;
}

/* mpiexec is two processes. The one that the user started only passes signals on (guard.c). Its child, the
 * supervisor, does the rest from one poll loop (loop.c). If either is killed, the other ends the job's
 * processes.
 *
 * The supervisor has two halves. The node half (node/) starts one node's ranks and reports how they end. Job
 * control (control.c) reads those reports, decides whether the job goes on, and gives the nodes orders. On
 * one machine the halves call each other. The ranks then stay in the user's process group and rank 0 inherits
 * stdin, so a terminal treats the job as it treats any program.
 *
 * Across hosts, or with replicas, job control runs in the mpiexec that the user started, which is called the
 * root. Each node runs its half in an agent, and reports and orders travel between them in frames (cluster/).
 *
 * cli/ reads the command line and maps ranks to hosts, and binding/ gives them CPUs there. stdio/ carries
 * input and output. pmi/ serves programs that run on their own MPI library, abi/ replaces or refuses such
 * libraries, and deadlock/ detects deadlocks that span nodes. */
#pragma once

#include <signal.h>
#include <stdnoreturn.h>

#include "boot/job.h"
#include "launcher/cli/options.h"
#include "launcher/cluster/frame.h"
#include "launcher/stdio/feed.h"

enum exit_status {
    STATUS_FAILURE = 1,
    STATUS_USAGE = 2,
    STATUS_TIMEOUT = 124,
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNAL = 128, /* plus the signal's number */
};

#define TERMINATE_DELAY (100 * MILLISECOND)
#define KILL_DELAY SECOND
/* For a wrapper to pass on its rank's status, and for helpers such as tee to finish after their rank. */
#define STRAGGLER_DELAY (500 * MILLISECOND)

/* What a node reports to job control. Those from REPORT_END on are about one process. */
enum node_report {
    REPORT_FAILURE,
    REPORT_REMARK,
    REPORT_OVERVIEW,
    REPORT_PID,      /* for debuggers; the text is the process's pid */
    REPORT_HEIR,     /* under ULFM it has adopted a job that a dead rank had spawned; see node/heirs.c */
    REPORT_HEIR_END, /* such a job has ended */
    REPORT_END,      /* after MPI_Finalize, or with status 0 and no MPI_Init */
    REPORT_DEATH,    /* in a job that survives deaths */
    REPORT_NO_INIT,  /* it has ended without MPI_Init, so no other may call that */
    REPORT_COUNT
};

/* What job control tells all nodes. Those from ORDER_DEATH on are about one process. */
enum node_order {
    ORDER_END,
    ORDER_INTERRUPT, /* the ranks have a signal to act on, and --grace to do it in unless the subject is 1 */
    ORDER_SIGNAL,
    ORDER_OVERVIEW, /* the subject is whether the job stays */
    ORDER_RELEASE,  /* a debugger has attached, so the ranks may leave MPI_Init */
    ORDER_DEATH,
    ORDER_NO_INIT,
    ORDER_KILL,
    ORDER_COUNT
};

/* ---- process.c ---- */

/* Raises the limit on open files, for `count` ranks or hosts that need `each` descriptors. Returns NULL, or a
 * message if the hard limit is too low. */
const char *descriptors_reserve(int count, int each, const char *things);

/* Gives a new child the user's own limit back. */
void descriptors_restore_limit(void);

/* Calls `handle` on SIGCHLD. It must first call children_acknowledge, which reads the signal. */
void children_watch(struct watch *watch, void (*handle)(struct watch *watch));
bool children_acknowledge(struct watch *watch);

const char *signal_name(int number);
bool signal_ends_job(int number);

/* ---- guard.c ---- */

/* What the user's process tells the supervisor. The pipe's end means that it was killed. */
struct signal_notice {
    int number;         /* 0 if the news is that a debugger has attached */
    bool reached_ranks; /* a terminal sent it to the whole process group */
};

/* Returns only in the supervisor, with SIGCHLD blocked, and gives the pipe that notices come through. */
int guard_fork(void);

/* For a new child: joins the user's process group, and arranges to die with the supervisor. The second
 * function also restores the user's signal mask. */
void guard_join_user_group(void);
void guard_release_child(void);

/* Kills and reaps all of this process's descendants. */
void guard_sweep(void);

/* The same, but spares the children in certain sessions, with their descendants. Returns whether any are
 * left. */
bool guard_sweep_except(bool (*is_spared)(pid_t session));

/* A child is detached if it has left the launcher's session. */
bool guard_is_detached(pid_t session);

/* Whether any descendants have not detached themselves, and whether one of those is running or doing I/O. */
enum leftovers { LEFTOVERS_NONE, LEFTOVERS_IDLE, LEFTOVERS_BUSY };
enum leftovers guard_find_leftovers(void);

/* ---- control.c ---- */

void control_setup(const struct options *options, const struct job_plan *given, int notice_pipe,
                   void (*give_order)(enum node_order order, int subject));

/* `host` is NULL if the job runs only on this machine. */
void control_take_report(enum node_report report, int number, int status, const char *given,
                         const char *host);

/* All of a node's processes are dead. `details` are further lines. */
void control_lose_node(int node, const char *cause, const char *details);

/* A node will report no more. */
void control_note_node_gone(void);

/* Says why, and ends the job. Only the first failure counts. */
void control_fail(int status, const char *text);

/* Like `say`, but on a line of its own, after what the ranks have written so far. */
void control_say(const char *text);

/* Passes on all the output that can go now. Call it before each turn of the loop. */
void control_advance(void);

/* False once the user has asked for the job to end and its time to do so is up. */
bool control_may_wait(void);

/* Whether nothing has gone wrong so far. */
bool control_is_success(void);

/* Delivers the rest of the output, and returns the exit status. */
int control_finish(void);

/* mpiexec is two processes. The one that the user started only passes signals on (guard.c). Its child, the
 * supervisor, does the rest from one poll loop (loop.c). Either cleans up when the other is killed.
 *
 * The supervisor has two halves. One starts a node's ranks (start.c) and reports how they end (watch.c). The
 * other shows their output (output.c), judges the reports and gives orders (verdict.c). On one machine the
 * halves call each other. The ranks then stay in the user's process group and rank 0 inherits stdin, so
 * terminals and job control treat a job as they treat any program.
 *
 * Across hosts, or with replicas, the second half is the root (root.h), each node has an agent for the first
 * (agent.h), and reports and orders travel in frames (frame.h). */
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

/* What a node tells. Those from REPORT_END on are about one process. */
enum node_report {
    REPORT_FAILURE,
    REPORT_REMARK,
    REPORT_OVERVIEW,
    REPORT_END,     /* after MPI_Finalize, or with status 0 and no MPI_Init */
    REPORT_DEATH,   /* in a job that survives deaths */
    REPORT_NO_INIT, /* it has ended without MPI_Init, so no other may call that */
    REPORT_COUNT
};

/* What all nodes are told. Those from ORDER_DEATH on are about one process. */
enum node_order {
    ORDER_END,
    ORDER_INTERRUPT, /* the ranks have a signal to act on, and --grace to do it in unless the subject is 1 */
    ORDER_SIGNAL,
    ORDER_OVERVIEW,
    ORDER_DEATH,
    ORDER_NO_INIT,
    ORDER_KILL,
    ORDER_COUNT
};

/* ---- process.c ---- */

/* Raises the limit for `count` things that need `each`. Returns NULL, or that it is too low. */
const char *descriptors_reserve(int count, int each, const char *things);

/* For a new child. */
void descriptors_restore_limit(void);

/* `handle` is called when children may have ended, and starts by acknowledging that. */
void children_watch(struct watch *watch, void (*handle)(struct watch *watch));
bool children_acknowledge(struct watch *watch);

const char *signal_name(int number);
bool signal_ends_job(int number);

/* ---- guard.c ---- */

/* What the user's process tells the supervisor. The pipe's end means that it was killed. */
struct signal_notice {
    int number;
    bool reached_ranks; /* a terminal sent it to the whole process group */
};

/* Returns only in the supervisor, with SIGCHLD blocked, and gives the pipe that notices come through. */
int guard_fork(void);

/* For a new child: takes back the user's process group, and will die with the supervisor. The second takes
 * back the user's signal mask as well. */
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

/* ---- start.c, environment.c, placement.c ---- */

struct rank {
    struct job *job;
    int number;                /* in the whole job; see boot/map.h */
    const char *program, *abi; /* the second as in struct launch_program */
    pid_t first_child;
    pid_t child;          /* 0 once it has been reaped */
    struct watch wrapped; /* a pidfd for the MPI process, if that is not the child itself */
    bool is_watched;
    struct pmi_client *pmi;
    const char *death; /* how it has died, if it has */
    int death_status;
    bool is_reported; /* the death has been reported */
};

/* The ranks that share one MPI_COMM_WORLD, or those of them that are on this node. */
struct job {
    struct list link;
    struct job_control *control;
    int size;
    struct rank *ranks;
    const struct options *options;
    struct pmi_job *pmi;
    struct watch notify_pipe, open_mpi;
    int ended_without_init; /* the first process to end without having called MPI_Init, or -1 */
    bool is_foreign;        /* the user has been told that it uses another MPI */
    bool runs_alone;        /* the user wants the processes of another MPI to be jobs of their own */
};

static inline struct job_rank *rank_place(const struct rank *rank) {
    return &rank->job->control->ranks[rank - rank->job->ranks];
}

/* Starts this node's ranks. `share` is NULL unless this is an agent. If it cannot, it has called watch_fail
 * and returns NULL. */
struct job *job_start(const struct options *options, const struct job_plan *plan, const struct share *share);

/* The launcher's environment with the user's changes. `variables` has room for the job's own. */
struct environment {
    char **variables;
    int count;
};

struct environment environment_create(const struct options *options, const struct launch_program *program);
void environment_put(struct environment *environment, char *assignment);

/* The value of a variable, or "" if it has none. */
const char *environment_get(const struct environment *environment, const char *name);

/* Makes the root's variables an agent's own. */
void environment_adopt(const struct assignments *variables);

/* Exits if a setting's value is bad, and warns of misspelt names. */
void environment_check_settings(const struct options *options);

/* Fills in a CPU for each rank, using every core before any core's second hardware thread. The
 * choice `is_fixed` if ranks are bound, or if other nodes on this machine must make the same one. */
void placement_choose(int ranks, bool is_fixed, int *cpus);

/* ---- foreign.c ---- */

/* Before the ranks start: prepares to hear from Open MPI, and sets the variables that make it speak. */
void foreign_watch(struct job *job);
void foreign_environment(struct job *job, struct environment *environment);

/* These end the job if the program uses another MPI. The first returns whether a later look may yet show
 * that. */
bool foreign_check_running(struct job *job);
void foreign_check_ended(struct job *job);

/* ---- watch.c ---- */

/* Whom a node answers to: the other half of the supervisor, or the root. */
extern const struct node_parent {
    void (*report)(enum node_report report, int number, int status, const char *text);
    void (*attach_output)(struct feed *feed, int number, int fd);
    int (*open_input)(int number);          /* NULL if rank 0 inherits stdin */
    void (*inspect)(const struct job *job); /* when the doorbell rings; may be NULL */
} * node_parent;

void watch_setup(const struct options *options, const struct node_parent *given);
void watch_job(struct job *job, int notify_pipe);
void watch_rank(struct rank *rank, pid_t child);

/* Looks at the ranks' states, as when the doorbell rings. */
void job_inspect(struct job *job);

/* Says why, and ends all ranks. Only the first failure counts. */
PRINTF_LIKE(2) void watch_fail(int status, const char *format, ...);

void watch_obey(enum node_order order, int subject);

/* Runs until every process is gone, calling `advance` before each turn of the loop. Unless the job has
 * failed, detached processes stay. Returns whether there are any; the caller sweeps them if the job fails
 * after all. */
bool watch_until_done(void (*advance)(void));

/* ---- verdict.c ---- */

void control_setup(const struct options *options, const struct job_plan *given, int notice_pipe,
                   void (*give_order)(enum node_order order, int subject));

/* `host` is NULL if it goes without saying. */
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

/* False once a job that the user wants ended has had its time. */
bool control_may_wait(void);

/* Whether nothing has gone wrong so far. */
bool control_is_success(void);

/* Delivers the rest of the output, and returns the exit status. */
int control_finish(void);

/* mpiexec is two processes. The one that the user started only passes signals on (guard.c). Its child, the
 * supervisor, starts the ranks (start.c), carries their output (output.c) and judges how they end (watch.c),
 * all from one poll loop (loop.c). Either cleans up when the other is killed.
 *
 * The ranks stay in the user's process group and rank 0 inherits stdin, so terminals and job control treat a
 * job as they treat any program. */
#pragma once

#include <signal.h>
#include <stdnoreturn.h>

#include "boot/job.h"
#include "loop.h"
#include "options.h"

enum exit_status {
    STATUS_FAILURE = 1,
    STATUS_USAGE = 2,
    STATUS_TIMEOUT = 124,
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNAL = 128, /* plus the signal's number */
};

/* Returns `memory`, or exits with a message if it is NULL. */
void *allocated(void *memory);
PRINTF_LIKE(1) char *text_format(const char *format, ...);

/* ---- guard.c ---- */

/* What the user's process tells the supervisor. The pipe's end means that it was killed. */
struct signal_notice {
    int number;
    bool reached_ranks; /* a terminal sent it to the whole process group */
};

/* Returns only in the supervisor, with SIGCHLD blocked, and gives the pipe that notices come through. */
int guard_fork(void);

/* For a new rank: takes back the user's signal mask and process group, and will die with the supervisor. */
void guard_release_child(void);

/* Kills and reaps all of this process's descendants. */
void guard_sweep(void);

/* ---- start.c, environment.c, placement.c ---- */

struct rank {
    struct job *job;
    int number;
    const char *program;
    pid_t child;          /* 0 once it has been reaped */
    struct watch wrapped; /* a pidfd for the MPI process, if that is not the child itself */
    bool is_watched;
    struct pmi_client *pmi;
};

/* The ranks that share one MPI_COMM_WORLD. */
struct job {
    struct list link;
    struct job_control *control;
    int size;
    struct rank *ranks;
    const struct options *options;
    struct pmi_job *pmi;
    struct watch doorbell;
    const struct rank *deserter; /* the first to end without having called MPI_Init */
    bool is_foreign;             /* the user has been told that it uses another MPI */
};

/* Starts the ranks of all the programs. If it cannot, it has called watch_fail and returns NULL. */
struct job *job_start(const struct options *options);

/* The launcher's environment with the user's changes. `variables` has room for the job's own. */
struct environment {
    char **variables;
    int count;
};

struct environment environment_create(const struct options *options, const struct program *program);
void environment_put(struct environment *environment, char *assignment);

/* The value of a variable, or "" if it has none. */
const char *environment_get(const struct environment *environment, const char *name);

/* Exits if a setting's value is bad, and warns of misspelt names. */
void environment_check_settings(const struct options *options);

/* Fills in a CPU for each rank, using every core before any core's second hardware thread. */
void placement_choose(int ranks, bool is_binding, int *cpus);

/* ---- foreign.c ---- */

/* These warn if the program uses another MPI. The first returns whether a later look may yet show that. */
bool foreign_check_running(struct job *job);
void foreign_check_ended(struct job *job);

/* ---- watch.c ---- */

void watch_setup(const struct options *options, int notice_pipe);
void watch_job(struct job *job, int doorbell);
void watch_rank(struct rank *rank, pid_t child);

/* Looks at the ranks' states, as when the doorbell rings. */
void job_inspect(struct job *job);

/* Says why, and ends all ranks. Only the first failure counts. */
PRINTF_LIKE(2) void watch_fail(int status, const char *format, ...);

/* Runs until every process is gone and the output is delivered. Returns the exit status. */
int watch_until_done(void);

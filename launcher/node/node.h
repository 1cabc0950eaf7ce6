/* The half of the launcher that runs one node's ranks. start.c starts them, with the variables of
 * environment.c and on the CPUs of placement.c. watch.c reports how they end, and carries out job control's
 * orders. */
#pragma once

#include "launcher/binding/binding.h"
#include "launcher/launcher.h"

/* ---- start.c, environment.c, placement.c ---- */

struct rank {
    struct job *job;
    int number;                /* in the whole job; see boot/map.h */
    const char *program, *abi; /* the second as in struct launch_program */
    pid_t first_child;
    pid_t reported_pid;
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
    struct watch wakeup_pipe, open_mpi;
    int ended_without_init; /* the first process to end without having called MPI_Init, or -1 */
    bool is_foreign;        /* the user has been told that it uses another MPI */
    bool runs_alone;        /* the user wants the processes of another MPI to be jobs of their own */
};

static inline int job_number_at(const struct job *job, int place) {
    return map_process(job_map(job->control), job->control->first_peer)[place].number;
}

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

/* Confines the ranks' traffic to the interface with a name or address, as a hostfile's ifhn= does. */
void environment_choose_interface(struct environment *environment, const char *host);

/* Exits if a setting's value is bad, and warns of misspelt names. */
void environment_check_settings(const struct options *options);

/* Gives the job its part of the machine, and its ranks their CPUs to start on. Sets a binding for each place,
 * or NULL if no rank is to be bound. Returns NULL, or a complaint. */
const char *placement_choose(struct job *job, const struct share *share, struct rank_binding **bindings);

/* ---- watch.c ---- */

/* Where the node half sends its reports and output: straight to job control on one machine, and otherwise
 * through the agent's channel. */
extern const struct node_parent {
    void (*report)(enum node_report report, int number, int status, const char *text);
    void (*attach_output)(struct feed *feed, int number, int fd);
    int (*open_input)(int number);          /* NULL if rank 0 inherits stdin */
    void (*inspect)(const struct job *job); /* called when a rank has notified the launcher; may be NULL */
} * node_parent;

void watch_setup(const struct options *options, const struct node_parent *given);
void watch_job(struct job *job, int wakeup_pipe);
void watch_rank(struct rank *rank, pid_t child);

/* As in "rank 3 (./solver) exited with status 1". */
char *process_tell(const struct job *job, int number, const char *deed);

/* Acts on the ranks' states in the control block. */
void job_inspect(struct job *job);

/* Says why, and ends all ranks. Only the first failure counts. */
PRINTF_LIKE(2) void watch_fail(int status, const char *format, ...);

bool watch_is_ending(void);
void watch_obey(enum node_order order, int subject);

/* Runs until every process is gone, calling `advance` before each turn of the loop. Unless the job has
 * failed, detached processes stay. Returns whether there are any; the caller sweeps them if the job fails
 * after all. */
bool watch_until_done(void (*advance)(void));

/* Makes a job and starts its ranks. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/os/system.h"
#include "launcher/abi/foreign.h"
#include "launcher/node/node.h"
#include "launcher/pmi/server.h"
#include "launcher/replica/replica.h"

/* A rank costs the launcher two pipes, a socket, and a pidfd if it has a wrapper. */
enum { DESCRIPTORS_PER_RANK = 4 };

enum start_step { STEP_RESOURCES, STEP_FOLDER, STEP_BINDING, STEP_FILTER, STEP_PROGRAM };

/* What a new process needs. It shares the launcher's memory until exec, and leaves any failure here. */
struct start {
    const struct launch_program *program;
    struct environment environment;
    const char *fallbacks[2];    /* where else the program may be; NULL if nowhere */
    int standard[3];             /* to become stdin, stdout and stderr */
    int inherited[3];            /* the job's file, its wake-up pipe, and the rank's PMI socket */
    int proxy;                   /* under replicas, the socket to the rank's; otherwise -1 */
    int nothing;                 /* /dev/null */
    const struct cpu_mask *cpus; /* NULL unless it is to be bound */
    struct job_rank *place;
    volatile enum start_step step;
    volatile int error;
};

/* Returns only if it fails. */
static void become_rank(struct start *start) {
    start->place->first_child = getpid();
    guard_release_child();
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (dup2(start->standard[fd], fd) < 0) return;
    for (size_t i = 0; i < LENGTH(start->inherited); i++) fcntl(start->inherited[i], F_SETFD, 0);
    descriptors_restore_limit();

    start->step = STEP_FOLDER;
    if (start->program->folder && chdir(start->program->folder) != 0) return;

    start->step = STEP_BINDING;
    if (start->cpus && sched_setaffinity(0, sizeof *start->cpus, start->cpus->sets) != 0) return;

    start->step = STEP_FILTER;
    if (start->proxy >= 0 && !filter_install(start->proxy)) return;

    start->step = STEP_PROGRAM;
    execvp(start->program->words[0], start->program->words);
    for (size_t i = 0; i < LENGTH(start->fallbacks) && errno == ENOENT; i++)
        if (start->fallbacks[i]) execvp(start->fallbacks[i], start->program->words);
}

/* vfork copies no page tables, and tells of a missing program before a second rank is tried. */
static NOINLINE pid_t spawn(struct start *start) {
    char **own = environ;
    environ = start->environment.variables;
    pid_t child = vfork();
    if (child == 0) {
        become_rank(start);
        start->error = errno;
        _exit(STATUS_CANNOT_RUN);
    }
    if (child < 0) start->error = errno;
    environ = own;
    return child;
}

static void report_failure(const struct start *start, const struct rank *rank) {
    const char *cause = strerror(start->error);
    if (start->step == STEP_FOLDER)
        watch_fail(STATUS_FAILURE, "cannot run %s in %s: %s", rank->program, start->program->folder, cause);
    else if (start->step == STEP_BINDING)
        watch_fail(STATUS_FAILURE, "cannot bind rank %d to %s: %s", rank->number,
                   machine_describe(machine_here(), start->cpus), cause);
    else if (start->step == STEP_FILTER)
        watch_fail(
            STATUS_FAILURE,
            "cannot follow the file calls of replicas: %s\n  that needs Linux 5.19 on x86-64 or Arm, and "
            "no other seccomp supervisor; for a program that writes no files, set WEFT_LOCAL_PATHS=/",
            cause);
    else if (start->step == STEP_PROGRAM)
        watch_fail(start->error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN, "cannot run %s: %s",
                   rank->program, cause);
    else
        watch_fail(STATUS_FAILURE, "cannot start rank %d of %d: %s", rank->number, rank->job->options->ranks,
                   start->error == EAGAIN ? "too many processes; see ulimit -u and the cgroup's pids.max"
                                          : cause);
}

static int open_input(const struct rank *rank, int nothing) {
    const struct options *options = rank->job->options;
    bool reads = options->input_rank == INPUT_TO_ALL || rank->number % options->ranks == options->input_rank;
    if (!reads || options->is_spawned) return nothing;
    return node_parent->open_input ? node_parent->open_input(rank->number) : STDIN_FILENO;
}

static int open_output(const struct rank *rank, int fd) {
    int writing_fd = -1;
    struct feed *feed = feed_open_pipe(&writing_fd);
    if (feed) node_parent->attach_output(feed, rank->number, fd);
    return writing_fd;
}

static bool rank_start(struct rank *rank, struct start *start) {
    start->step = STEP_RESOURCES;
    int input = start->standard[STDIN_FILENO] = open_input(rank, start->nothing);
    if (input < 0) start->error = errno;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if ((start->standard[fd] = open_output(rank, fd)) < 0) start->error = errno;
    if ((start->inherited[2] = pmi_open(rank, &start->environment)) < 0) start->error = errno;
    start->proxy = -1;
    if (!start->error && rank->job->options->replicas > 1)
        start->error = proxy_start(rank, &start->environment, &start->proxy);
    pid_t child = start->error ? -1 : spawn(start);
    if (start->proxy >= 0) close(start->proxy);
    if (input != STDIN_FILENO && input != start->nothing) close(input);
    close(start->standard[STDOUT_FILENO]);
    close(start->standard[STDERR_FILENO]);
    close(start->inherited[2]);
    if (start->error)
        report_failure(start, rank);
    else
        watch_rank(rank, child);
    return !start->error;
}

/* A program that PATH does not lead to may be in the rank's folder, or in the one where mpiexec started. */
static void choose_fallbacks(struct start *start) {
    char here[PATH_MAX];
    const char *name = start->program->words[0];
    bool has_moved = start->program->folder && *name != '/' && getcwd(here, sizeof here);
    start->fallbacks[0] = !*name || strchr(name, '/') ? NULL : text_format("./%s", name);
    start->fallbacks[1] = has_moved ? text_format("%s/%s", here, name) : NULL;
}

static struct environment job_environment(const struct job *job, const struct start *start) {
    const struct options *options = job->options;
    struct environment environment = environment_create(options, start->program);
    int memory = start->inherited[0], wakeup_pipe = start->inherited[1];
    environment_put(&environment, text_format(JOB_VARIABLE "=" JOB_VARIABLE_FORMAT, getpid(), memory,
                                              (uintmax_t)system_inode_of(memory), wakeup_pipe,
                                              (uintmax_t)system_inode_of(wakeup_pipe)));
    environment_put(&environment, text_format(JOB_SIZE_VARIABLE "=%d", options->ranks));
    int node = job_map(job->control)->node;
    if (node < options->interfaces.count && *options->interfaces.texts[node])
        environment_choose_interface(&environment, options->interfaces.texts[node]);
    if (options->replicas > 1) proxies_extend_environment(&environment);
    return environment;
}

/* Scripts pick a GPU by Open MPI's variables. */
static void name_rank(const struct job *job, int place, struct environment *environment) {
    const struct options *options = job->options;
    int number = job->ranks[place].number;
    const struct {
        const char *name;
        int value;
    } variables[] = {{JOB_PLACE_VARIABLE, place},
                     {JOB_RANK_VARIABLE, number % options->ranks},
                     {"OMPI_COMM_WORLD_RANK", number % options->ranks},
                     {"OMPI_COMM_WORLD_SIZE", options->ranks},
                     {"OMPI_COMM_WORLD_LOCAL_RANK", place},
                     {"OMPI_COMM_WORLD_NODE_RANK", place},
                     {"OMPI_COMM_WORLD_LOCAL_SIZE", job->size}};
    for (size_t i = 0; i < LENGTH(variables); i++)
        environment_put(environment, text_format("%s=%d", variables[i].name, variables[i].value));
    if (options->replicas > 1)
        environment_put(environment, text_format("WEFT_JOB_REPLICA=%d", number / options->ranks));
}

static void start_programs(struct job *job, struct start *start, const struct rank_binding *bindings) {
    const struct options *options = job->options;
    for (int place = 0, app = 0, app_end = options->programs[0].ranks; place < job->size; place++) {
        int number = job_number_at(job, place);
        while (number >= app_end) {
            app = (app + 1) % options->program_count;
            app_end += options->programs[app].ranks;
        }
        if (start->program != &options->programs[app]) {
            start->program = &options->programs[app];
            choose_fallbacks(start);
            start->environment = job_environment(job, start);
            foreign_environment(job, &start->environment);
        }
        struct rank *rank = &job->ranks[place];
        rank->number = number;
        rank->program = start->program->words[0];
        rank->abi = start->program->abi;
        rank_place(rank)->app_number = app;
        start->place = rank_place(rank);
        start->cpus = bindings && bindings[place].is_bound ? &bindings[place].cpus : NULL;
        name_rank(job, place, &start->environment);
        if (!rank_start(rank, start)) return;
    }
}

struct job *job_start(const struct options *options, const struct job_plan *plan, const struct share *share) {
    struct start start = {0};
    int wakeup_pipe[2];
    struct job_control *control = job_create(plan, &start.inherited[0]);
    const char *complaint =
        control ? descriptors_reserve(control->size, DESCRIPTORS_PER_RANK, "ranks") : NULL;
    if (complaint) {
        watch_fail(STATUS_FAILURE, "%s", complaint);
        return NULL;
    }
    if (!control || pipe2(wakeup_pipe, O_CLOEXEC | O_NONBLOCK) != 0 ||
        (start.nothing = open("/dev/null", O_RDONLY | O_CLOEXEC)) < 0) {
        watch_fail(STATUS_FAILURE, "cannot create the job's shared memory and pipes: %s", strerror(errno));
        return NULL;
    }
    control->wakeup_fd = start.inherited[1] = wakeup_pipe[1];
    control->pid_namespace = system_namespace("pid");

    struct job *job = allocated(malloc(sizeof *job));
    *job =
        (struct job){.control = control, .size = control->size, .options = options, .ended_without_init = -1};
    job->ranks = allocated(calloc(job->size, sizeof *job->ranks));
    for (int i = 0; i < job->size; i++) job->ranks[i].job = job;
    struct rank_binding *bindings;
    if ((complaint = placement_choose(job, share, &bindings))) {
        watch_fail(STATUS_USAGE, "cannot bind the ranks: %s", complaint);
        free(job->ranks);
        free(job);
        return NULL;
    }
    watch_job(job, wakeup_pipe[0]);
    foreign_watch(job);
    start_programs(job, &start, bindings);
    free(bindings);
    close(start.nothing);
    return start.error ? NULL : job;
}

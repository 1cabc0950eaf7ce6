/* Makes a job and starts its ranks. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher.h"
#include "output.h"
#include "pmi.h"

/* A rank costs the launcher two pipes, a socket, and a pidfd if it has a wrapper. */
enum { DESCRIPTORS_PER_RANK = 4, SPARE_DESCRIPTORS = 16 };

enum start_step { STEP_RESOURCES, STEP_FOLDER, STEP_BINDING, STEP_PROGRAM };

/* What a new process needs. It shares the launcher's memory until exec, and leaves any failure here. */
struct start {
    const struct program *program;
    struct environment environment;
    const char *fallbacks[2]; /* where else the program may be; NULL if nowhere */
    int standard[3];          /* to become stdin, stdout and stderr */
    int inherited[3];         /* the job's file and doorbell, and the rank's PMI socket */
    int nothing;              /* /dev/null */
    int bound_cpu;
    volatile enum start_step step;
    volatile int error;
};

static struct rlimit user_descriptor_limit;

static bool reserve_descriptors(int ranks) {
    if (!user_descriptor_limit.rlim_max) getrlimit(RLIMIT_NOFILE, &user_descriptor_limit);
    rlim_t most = user_descriptor_limit.rlim_max,
           needed = (rlim_t)ranks * DESCRIPTORS_PER_RANK + SPARE_DESCRIPTORS;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most});
    if (needed <= most) return true;
    watch_fail(STATUS_FAILURE,
               "%d ranks need %ju file descriptors, but the limit is %ju; raise it (ulimit -Hn)", ranks,
               (uintmax_t)needed, (uintmax_t)most);
    return false;
}

/* Returns only if it fails. */
static void become_rank(struct start *start) {
    guard_release_child();
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (dup2(start->standard[fd], fd) < 0) return;
    for (size_t i = 0; i < LENGTH(start->inherited); i++) fcntl(start->inherited[i], F_SETFD, 0);
    setrlimit(RLIMIT_NOFILE, &user_descriptor_limit);

    start->step = STEP_FOLDER;
    if (start->program->folder && chdir(start->program->folder) != 0) return;

    start->step = STEP_BINDING;
    if (start->bound_cpu != JOB_NO_CPU) {
        cpu_set_t only;
        CPU_ZERO(&only);
        CPU_SET(start->bound_cpu, &only);
        if (sched_setaffinity(0, sizeof only, &only) != 0) return;
    }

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
        watch_fail(STATUS_FAILURE, "cannot bind rank %d to CPU %d: %s", rank->number, start->bound_cpu,
                   cause);
    else if (start->step == STEP_PROGRAM)
        watch_fail(start->error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN, "cannot run %s: %s",
                   rank->program, cause);
    else
        watch_fail(STATUS_FAILURE, "cannot start rank %d of %d: %s", rank->number, rank->job->size,
                   start->error == EAGAIN ? "too many processes; see ulimit -u and the cgroup's pids.max"
                                          : cause);
}

static bool rank_start(struct rank *rank, struct start *start) {
    start->step = STEP_RESOURCES;
    start->standard[STDIN_FILENO] =
        rank->number == 0 && !rank->job->options->is_spawned ? STDIN_FILENO : start->nothing;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if ((start->standard[fd] = output_open(rank->number, fd)) < 0) start->error = errno;
    if ((start->inherited[2] = pmi_open(rank, &start->environment)) < 0) start->error = errno;
    pid_t child = start->error ? -1 : spawn(start);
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

static uintmax_t inode_of(int fd) {
    struct stat about;
    return fstat(fd, &about) == 0 ? about.st_ino : 0;
}

static struct environment job_environment(const struct options *options, const struct start *start) {
    struct environment environment = environment_create(options, start->program);
    int memory = start->inherited[0], doorbell = start->inherited[1];
    environment_put(&environment, text_format(JOB_VARIABLE "=" JOB_VARIABLE_FORMAT, getpid(), memory,
                                              inode_of(memory), doorbell, inode_of(doorbell)));
    environment_put(&environment, text_format(JOB_SIZE_VARIABLE "=%d", options->ranks));
    return environment;
}

static void start_programs(struct job *job, const struct options *options, struct start *start,
                           const int *cpus) {
    int number = 0;
    for (int app = 0; number < job->size; app = (app + 1) % options->program_count) {
        start->program = &options->programs[app];
        choose_fallbacks(start);
        start->environment = job_environment(options, start);
        for (int end = number + start->program->ranks; number < end; number++) {
            struct rank *rank = &job->ranks[number];
            *rank = (struct rank){.job = job, .number = number, .program = start->program->words[0]};
            job->control->ranks[number].app_number = app;
            start->bound_cpu = options->bind_to_core ? cpus[number] : JOB_NO_CPU;
            environment_put(&start->environment, text_format(JOB_PLACE_VARIABLE "=%d", number));
            environment_put(&start->environment,
                            text_format(JOB_RANK_VARIABLE "=%d", number % options->ranks));
            if (!rank_start(rank, start)) return;
        }
    }
}

struct job *job_start(const struct options *options) {
    int replicas = (int)max64(options->replicas, 1);
    if (!reserve_descriptors(options->ranks * replicas)) return NULL;
    struct start start = {0};
    int doorbell[2];
    struct job_plan plan = {.shape = {.ranks = options->ranks,
                                      .replicas = replicas,
                                      .nodes = 1,
                                      .survives_deaths = options->with_ulfm || replicas > 1}};
    shape_draw(&plan.shape);
    struct job_control *control = job_create(&plan, &start.inherited[0]);
    if (!control || pipe2(doorbell, O_CLOEXEC | O_NONBLOCK) != 0 ||
        (start.nothing = open("/dev/null", O_RDONLY | O_CLOEXEC)) < 0) {
        watch_fail(STATUS_FAILURE, "cannot create the job's shared memory and pipes: %s", strerror(errno));
        return NULL;
    }
    start.inherited[1] = doorbell[1];
    control->pid_namespace = job_pid_namespace();

    struct job *job = allocated(malloc(sizeof *job));
    *job = (struct job){.control = control, .size = control->size, .options = options};
    job->ranks = allocated(calloc(job->size, sizeof *job->ranks));
    watch_job(job, doorbell[0]);

    int *cpus = allocated(calloc(job->size, sizeof *cpus));
    placement_choose(job->size, options->bind_to_core, cpus);
    for (int i = 0; i < job->size; i++) control->ranks[i].free_cpu = cpus[i];
    start_programs(job, options, &start, cpus);
    free(cpus);
    close(start.nothing);
    return start.error ? NULL : job;
}

/* Spawning. The root opens a port and runs mpiexec as its child; the new job connects to that port in
 * MPI_Init.
 *
 * The new job writes to the root's own stdout and stderr, and is a descendant of the root's launcher, which
 * ends it with everything else. That is why the root, having finished, waits for it before it exits. Under
 * ULFM the new job survives deaths too, and that launcher adopts it if the root dies. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "dynamic/command.h"
#include "dynamic/meet.h"
#include "object/attribute.h"
#include "p2p/quiesce.h"

enum { STATUS_SIGNAL = 128 };

/* An mpiexec that this process has started. */
struct launcher {
    struct list link;
    pid_t pid;
    bool has_ended;
    int status;
};

/* Those whose jobs have connected, and that have not been seen to end. */
static struct list launchers = LIST_EMPTY(launchers);
static int first_failure;

/* ---- Launchers ---- */

/* The program may reap children itself, or ignore SIGCHLD; then the status is not known. */
static bool launcher_has_ended(struct launcher *launcher, int options) {
    while (!launcher->has_ended) {
        int status = 0;
        pid_t reaped = waitpid(launcher->pid, &status, options);
        if (reaped == 0) return false;
        launcher->has_ended = reaped > 0 || errno != EINTR;
        launcher->status = WIFSIGNALED(status) ? STATUS_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
    }
    return true;
}

static void reap_launchers(int options) {
    for (struct list *link = launchers.next, *next; link != &launchers; link = next) {
        struct launcher *launcher = CONTAINER_OF(link, struct launcher, link);
        next = link->next;
        if (!launcher_has_ended(launcher, options)) continue;
        bool is_lost = job_shows_deaths() && launcher->status == JOB_STATUS_LOST;
        if (!first_failure && !is_lost) first_failure = launcher->status;
        list_remove(link);
        free(launcher);
    }
}

int spawn_await_all(void) {
    reap_launchers(0);
    return first_failure;
}

static int launcher_run(const struct spawn_command *command, pid_t *pid) {
    char **words = command->line.words;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&actions);
    int cause = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
#if __GLIBC_PREREQ(2, 34)
    if (!cause) cause = posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
#endif
    if (!cause) cause = posix_spawn(pid, words[0], &actions, &attributes, words, command->environment.words);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return cause ? fail(MPI_ERR_SPAWN, "cannot run %.150s: %s", words[0], strerror(cause)) : MPI_SUCCESS;
}

static int doubt_launcher(void *subject) {
    struct launcher *launcher = subject;
    if (!launcher_has_ended(launcher, WNOHANG)) return MPI_SUCCESS;
    return fail(MPI_ERR_SPAWN, "the new job ended with status %d, before all its ranks had called MPI_Init",
                launcher->status);
}

static void launcher_dismiss(struct launcher *launcher) {
    if (launcher->pid && !launcher_has_ended(launcher, WNOHANG)) {
        kill(launcher->pid, SIGTERM);
        struct paused_call paused = call_pause();
        launcher_has_ended(launcher, 0);
        call_resume(paused);
    }
    free(launcher);
}

/* ---- The parents ---- */

static int count_ranks(const struct program *programs, int count, int *total) {
    int64_t sum = 0;
    for (int i = 0; i < count; i++) {
        if (!programs[i].name) return fail(MPI_ERR_ARG, "command %d is a null pointer", i);
        if (programs[i].ranks < 1)
            return fail(MPI_ERR_ARG, "maxprocs is %d, but must be at least 1", programs[i].ranks);
        sum += programs[i].ranks;
    }
    int most = programs_leave_host(programs, count) ? JOB_MAX_RANKS : NODE_MAX_RANKS;
    if (sum > most) return fail(MPI_ERR_SPAWN, "a job has at most %d ranks", most);
    *total = (int)sum;
    return MPI_SUCCESS;
}

static int start_job(const struct program *programs, int count, struct launcher *launcher, int *fd) {
    char port[PORT_NAME_ROOM];
    struct spawn_command command = {0};
    reap_launchers(WNOHANG);
    bool is_remote = programs_leave_host(programs, count);
    if (is_remote) TRY(p2p_start_network());
    TRY(port_create(is_remote, port));
    int error = command_write(&command, programs, count, port);
    if (!error) error = launcher_run(&command, &launcher->pid);
    command_free(&command);
    if (!error) error = port_take_call(port, doubt_launcher, launcher, fd);
    port_close(port);
    return error;
}

/* `programs` is NULL except at the root, which may bring an `error` instead. */
static int spawn(const struct program *programs, int count, int error, int root, struct comm *comm,
                 struct comm **children, int *codes) {
    TRY(dynamic_refuse_replicas());
    struct launcher *launcher = NULL;
    int total = 0, fd = -1;
    if (programs) error = count_ranks(programs, count, &total);
    if (programs && !error) {
        launcher = calloc(1, sizeof *launcher);
        error = launcher ? start_job(programs, count, launcher, &fd) : fail_no_memory("a spawned job");
    }
    error = meet_by_socket(comm, root, fd, error, error == MPI_ERR_ARG ? error : MPI_ERR_SPAWN, children);
    if (launcher && error) launcher_dismiss(launcher);
    if (launcher && !error) list_append(&launchers, &launcher->link);
    TRY(coll_bcast_bytes(&total, sizeof total, root, &comm->team));
    for (int i = 0; codes && i < total; i++) codes[i] = error;
    return error;
}

int spawn_one(const char *command, char **arguments, int ranks, const struct info *info, int root,
              struct comm *comm, struct comm **children, int *codes) {
    struct program program = {command, arguments, ranks, info};
    return spawn(comm->team.rank == root ? &program : NULL, 1, MPI_SUCCESS, root, comm, children, codes);
}

int spawn_several(int count, char **commands, char ***arguments, const int *ranks, const MPI_Info *infos,
                  int root, struct comm *comm, struct comm **children, int *codes) {
    struct program *programs = NULL;
    int error = MPI_SUCCESS;
    if (comm->team.rank == root) {
        if (count < 1 || !commands)
            error = fail(MPI_ERR_ARG, "there must be at least one command");
        else if (!(programs = calloc(count, sizeof *programs)))
            error = fail_no_memory("the commands");
    }
    for (int i = 0; programs && i < count; i++)
        programs[i] = (struct program){commands[i], arguments ? arguments[i] : NULL, ranks[i],
                                       handle_find(HANDLE_INFO, handle_decode_info(infos[i]))};
    error = spawn(programs, count, error, root, comm, children, codes);
    free(programs);
    return error;
}

/* ---- The children ---- */

/* An error in MPI_Init would abort, and so take along those parents whose call has succeeded. */
static noreturn void give_up_joining(int error) {
    say("rank %d of a spawned job leaves, since it cannot join its parents: %s", boot.rank,
        error_detail(error));
    _exit(JOB_STATUS_LOST);
}

int dynamic_join_parents(void) {
    const char *port = getenv(PARENT_VARIABLE);
    if (!port) return MPI_SUCCESS;
    int fd = -1, error = boot.rank == 0 ? port_call(port, NO_DEADLINE, &fd) : MPI_SUCCESS;
    /* Programs that this one runs have other parents. */
    unsetenv(PARENT_VARIABLE);
    error = meet_by_socket(&comm_world, 0, fd, error, MPI_ERR_SPAWN, &comm_parent);
    if (error && job_shows_deaths()) give_up_joining(error);
    TRY(error);
    /* A child that saw no room for its parents would conclude that it cannot have any. */
    if (boot.universe_size)
        boot.universe_size = (int)max64(boot.universe_size, boot.size + comm_parent->remote->size);
    object_export(&comm_parent->object);
    return object_set_name(&comm_parent->object, "MPI_COMM_PARENT");
}

/* However often it asks, the program has one reference: the caller gives it the one that is taken here. */
int spawn_get_parent(struct comm **parent) {
    if (comm_parent) object_withdraw(&comm_parent->object);
    *parent = comm_parent;
    return MPI_SUCCESS;
}

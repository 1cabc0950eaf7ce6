#include "launcher/cluster/remote.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "launcher/cluster/agent.h"

enum { LAST_WORDS_ROOM = KIB, MOST_WORDS = 16 };

static const char *own_path(void) {
    static char path[PATH_MAX];
    if (!*path && !realpath("/proc/self/exe", path)) strcpy(path, "mpiexec");
    return path;
}

/* For a shell on the host. A plain path stays bare, for launch agents that only split the command. */
static const char *agent_command(void) {
    static struct byte_queue command;
    if (command.length) return command.bytes;
    bool is_plain = true;
    for (const char *letter = own_path(); *letter; letter++)
        is_plain &= isalnum((unsigned char)*letter) || strchr("/._-+", *letter);
    buffer_append(&command, "'", !is_plain);
    for (const char *letter = own_path(); *letter; letter++) {
        if (*letter == '\'') buffer_append(&command, "'\\'", 3);
        buffer_append(&command, letter, 1);
    }
    buffer_append(&command, "'", !is_plain);
    buffer_append(&command, " " AGENT_FLAG, sizeof " " AGENT_FLAG);
    return command.bytes;
}

static void choose_words(const char *words[MOST_WORDS], const char *host, enum launch_method method,
                         const char *launch_agent) {
    int count = 0;
    if (method == LAUNCH_BY_AGENT) {
        words[count++] = launch_agent ? launch_agent : "ssh";
        words[count++] = host;
        words[count] = agent_command();
        return;
    }
    /* One task that may use all of the allocation's CPUs on the node, beside any other steps. */
    static const char *const srun[] = {"srun",      "--nodes=1", "--ntasks=1",      "--ntasks-per-node=1",
                                       "--overlap", "--whole",   "--cpu-bind=none", "--mpi=none",
                                       "--chdir=/", "--nodelist"};
    if (method == LAUNCH_BY_SRUN) {
        for (size_t i = 0; i < LENGTH(srun); i++) words[count++] = srun[i];
        words[count++] = host;
    }
    words[count++] = own_path();
    words[count] = AGENT_FLAG;
}

/* Without the settings that would make srun change the agent's bytes, or give it fewer CPUs. */
static char **srun_environment(void) {
    static const char *const unwanted[] = {
        "SLURM_LABELIO=",      "SLURM_UNBUFFEREDIO=", "SLURM_STDINMODE=",
        "SLURM_STDOUTMODE=",   "SLURM_STDERRMODE=",   "SLURM_CPUS_PER_TASK=",
        "SRUN_CPUS_PER_TASK=", "SLURM_EXACT=",        "SLURM_DISTRIBUTION="};
    static struct byte_queue kept;
    buffer_drop(&kept, kept.length);
    for (char **variable = environ; *variable; variable++) {
        bool is_wanted = true;
        for (size_t i = 0; i < LENGTH(unwanted); i++) is_wanted &= !text_starts_with(*variable, unwanted[i]);
        if (is_wanted) buffer_append(&kept, variable, sizeof *variable);
    }
    buffer_append(&kept, &(char *){NULL}, sizeof(char *));
    return (char **)(void *)kept.bytes;
}

/* In a session of its own it gets none of the terminal's signals, and ssh cannot stop to ask a question. */
static NOINLINE pid_t spawn(const char *const *words, char **environment, const int standard[3]) {
    volatile int error = 0;
    pid_t child = vfork();
    if (child == 0) {
        guard_release_child();
        setsid();
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) dup2(standard[fd], fd);
        descriptors_restore_limit();
        execvpe(words[0], (char *const *)words, environment);
        error = errno;
        _exit(STATUS_CANNOT_RUN);
    }
    if (error) errno = error;
    return error ? -1 : child;
}

static void read_errors(struct watch *watch) {
    struct byte_queue *words = &CONTAINER_OF(watch, struct remote, errors)->last_words;
    if (buffer_read(words, watch->fd, SIZE_MAX / 2) == 0) watch_close(watch);
    if (words->length > LAST_WORDS_ROOM) buffer_drop(words, words->length - LAST_WORDS_ROOM);
}

const char *remote_start(struct remote *remote, const char *host, enum launch_method method,
                         const char *launch_agent, int pipes[2]) {
    const char *words[MOST_WORDS] = {0};
    choose_words(words, host, method, launch_agent);
    remote->program = method == LAUNCH_DIRECTLY ? "its agent" : words[0];
    int in[2], out[2], errors[2];
    if (pipe2(in, O_CLOEXEC) != 0 || pipe2(out, O_CLOEXEC) != 0 || pipe2(errors, O_CLOEXEC) != 0)
        return text_format("cannot make pipes: %s", strerror(errno));
    pid_t child = spawn(words, method == LAUNCH_BY_SRUN ? srun_environment() : environ,
                        (int[]){in[0], out[1], errors[1]});
    if (child < 0) return text_format("cannot run %s: %s", words[0], strerror(errno));
    close(in[0]);
    close(out[1]);
    close(errors[1]);
    remote->child = child;
    fcntl(errors[0], F_SETFL, O_NONBLOCK);
    loop_add(&remote->errors, errors[0], read_errors);
    pipes[0] = out[0];
    pipes[1] = in[1];
    return NULL;
}

char *remote_last_words(struct remote *remote) {
    if (remote->errors.fd >= 0) read_errors(&remote->errors);
    struct byte_queue text = {0};
    bool is_line_start = true;
    for (size_t i = 0; i < remote->last_words.length; i++) {
        char letter = remote->last_words.bytes[i];
        bool is_control = iscntrl((unsigned char)letter);
        if (is_line_start && !is_control) buffer_append(&text, "\n  ", 3);
        if (!is_control) buffer_append(&text, &letter, 1);
        is_line_start = letter == '\n' || (is_line_start && is_control);
    }
    buffer_append(&text, "", 1);
    return text.bytes;
}

char *remote_describe_end(const struct remote *remote) {
    if (remote->child) return text_format("%s has closed the connection", remote->program);
    if (WIFSIGNALED(remote->status))
        return text_format("%s was killed by %s", remote->program, signal_name(WTERMSIG(remote->status)));
    return text_format("%s exited with status %d", remote->program, WEXITSTATUS(remote->status));
}

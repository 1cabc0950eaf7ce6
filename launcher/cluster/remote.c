#include "launcher/cluster/remote.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "launcher/cluster/agent.h"

enum { LAST_WORDS_ROOM = KIB };

static const char *agent_path(const struct options *options, enum launch_method method) {
    static char own[PATH_MAX];
    if (!*own && !realpath("/proc/self/exe", own)) strcpy(own, "mpiexec");
    return options->prefix && method != LAUNCH_DIRECTLY ? text_format("%s/bin/mpiexec", options->prefix)
                                                        : own;
}

/* For a shell on the host. A plain path stays bare, for launch agents that only split the command. */
static char *agent_command(const char *path) {
    struct byte_queue command = {0};
    bool is_plain = true;
    for (const char *letter = path; *letter; letter++)
        is_plain &= isalnum((unsigned char)*letter) || strchr("/._-+", *letter);
    buffer_append(&command, "'", !is_plain);
    for (const char *letter = path; *letter; letter++) {
        if (*letter == '\'') buffer_append(&command, "'\\'", 3);
        buffer_append(&command, letter, 1);
    }
    buffer_append(&command, "'", !is_plain);
    buffer_append(&command, " " AGENT_FLAG, sizeof " " AGENT_FLAG);
    return command.bytes;
}

static void add_word(struct assignments *words, const char *word) {
    assignments_add(words, text_format("%s", word));
}

/* Splits at blanks, with no shell. Open MPI's "ssh : rsh" offers a second choice, which is left out. */
static void add_words(struct assignments *words, const char *text) {
    char *copy = text_format("%s", text ? text : ""), *rest;
    for (char *word = strtok_r(copy, BLANKS, &rest); word && strcmp(word, ":") != 0;
         word = strtok_r(NULL, BLANKS, &rest))
        add_word(words, word);
    free(copy);
}

static const struct starter {
    const char *options; /* between its name and the host's */
    bool has_shell;      /* it gives the command to one */
    bool needs_callback;
} starters[] = {
    [LAUNCH_BY_AGENT] = {"", .has_shell = true},
    /* One task that may use all of the allocation's CPUs on the node, beside any other steps. */
    [LAUNCH_BY_SRUN] = {.options =
                            "--nodes=1 --ntasks=1 --ntasks-per-node=1 --overlap --whole --cpu-bind=none "
                            "--mpi=none --chdir=/ --nodelist"},
    [LAUNCH_BY_TMRSH] = {"", .needs_callback = true},
    [LAUNCH_BY_PBSDSH] = {"-h", .needs_callback = true},
    [LAUNCH_BY_BLAUNCH] = {"", .has_shell = true},
    [LAUNCH_BY_QRSH] = {"-inherit -V", .has_shell = true},
};

static struct assignments choose_words(const struct options *options, const struct job_layout *layout,
                                       int node, int port) {
    enum launch_method method = layout->methods[node];
    struct assignments words = {0};
    if (method == LAUNCH_BY_AGENT && !options->launch_agent) {
        add_words(&words, options->remote_shell);
        if (!words.count) add_word(&words, options->launcher ? options->launcher : "ssh");
        add_words(&words, options->remote_arguments);
    } else if (method != LAUNCH_DIRECTLY) {
        add_word(&words, method == LAUNCH_BY_AGENT ? options->launch_agent : layout->starter);
        add_words(&words, starters[method].options);
    }
    if (method != LAUNCH_DIRECTLY) add_word(&words, layout->plan.names[node]);
    if (starters[method].has_shell) {
        assignments_add(&words, agent_command(agent_path(options, method)));
    } else {
        add_word(&words, agent_path(options, method));
        add_word(&words, AGENT_FLAG);
    }
    if (starters[method].needs_callback) {
        char own[NODE_NAME_ROOM] = "";
        gethostname(own, sizeof own - 1);
        add_word(&words, options->own_name ? options->own_name : own);
        assignments_add(&words, text_format("%d", port));
    }
    assignments_add(&words, NULL);
    return words;
}

/* Without the settings that would make srun change the agent's bytes, or give it only one task's CPUs, GPUs
 * or memory. The ranks get them back, with the rest of the root's environment. */
static char **srun_environment(void) {
    static const char *const unwanted[] = {
        "SLURM_LABELIO=",       "SLURM_UNBUFFEREDIO=",    "SLURM_STDINMODE=",    "SLURM_STDOUTMODE=",
        "SLURM_STDERRMODE=",    "SLURM_CPUS_PER_TASK=",   "SRUN_CPUS_PER_TASK=", "SLURM_EXACT=",
        "SLURM_DISTRIBUTION=",  "SLURM_TRES_PER_TASK=",   "SLURM_TRES_BIND=",    "SLURM_GPUS=",
        "SLURM_GPUS_PER_TASK=", "SLURM_GPUS_PER_SOCKET=", "SLURM_GPU_BIND=",     "SLURM_CPUS_PER_GPU=",
        "SLURM_MEM_PER_GPU=",   "SLURM_NTASKS_PER_",      "SLURM_MEM_BIND"};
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
static NOINLINE pid_t spawn(char *const *words, char **environment, const int standard[3]) {
    volatile int error = 0;
    pid_t child = vfork();
    if (child == 0) {
        guard_release_child();
        setsid();
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) dup2(standard[fd], fd);
        descriptors_restore_limit();
        execvpe(words[0], words, environment);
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

const char *remote_start(struct remote *remote, const struct options *options,
                         const struct job_layout *layout, int node, int pipes[2]) {
    enum launch_method method = layout->methods[node];
    int port = starters[method].needs_callback ? callback_listen(&remote->callback, options->own_name) : 0;
    if (port < 0) return text_format("cannot listen for its agent: %s", strerror(errno));
    char **words = remote->words = choose_words(options, layout, node, port).texts;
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
    remote->callback.pipes[0] = pipes[0] = out[0];
    remote->callback.pipes[1] = pipes[1] = in[1];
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

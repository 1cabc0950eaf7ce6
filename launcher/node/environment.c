#include <netdb.h>
#include <unistd.h>

#include "base/prefix.h"
#include "base/settings.h"
#include "base/text.h"
#include "launcher/abi/redirect.h"
#include "launcher/node/node.h"

#define SEARCH_PATH "LD_LIBRARY_PATH"

/* For the launcher's own variables and the final NULL. */
enum { SPARE_VARIABLES = 32 };

/* The place of the variable that `assignment` names, or else of the final NULL. */
static char **environment_find(const struct environment *environment, const char *assignment) {
    size_t length = strcspn(assignment, "=") + 1;
    char **variable = environment->variables;
    while (*variable && strncmp(*variable, assignment, length) != 0) variable++;
    return variable;
}

void environment_put(struct environment *environment, char *assignment) {
    char **variable = environment_find(environment, assignment);
    environment->count += !*variable;
    *variable = assignment;
}

const char *environment_get(const struct environment *environment, const char *name) {
    char *start = text_format("%s=", name);
    const char *assignment = *environment_find(environment, start);
    free(start);
    return assignment ? assignment + strlen(name) + 1 : "";
}

static void environment_put_all(struct environment *environment, const struct assignments *assignments) {
    for (int i = 0; i < assignments->count; i++) environment_put(environment, assignments->texts[i]);
}

/* Lets a program with no rpath find the library. The folder holds no other, so nothing else is affected. */
static void add_library_folder(struct environment *environment) {
    char prefix[PATH_MAX];
    const char *folders = environment_get(environment, SEARCH_PATH);
    environment_put(environment, text_format(SEARCH_PATH "=%s%s%s/lib/weft/standard", folders,
                                             *folders ? ":" : "", installation_prefix(prefix)));
}

/* A batch system gives each host, or each of its tasks, its own values of these. */
static bool is_of_node(const char *assignment) {
    static const char *const starts[] = {"SLURMD_NODENAME=",
                                         "CUDA_VISIBLE_DEVICES=",
                                         "ROCR_VISIBLE_DEVICES=",
                                         "GPU_DEVICE_ORDINAL=",
                                         "ZE_AFFINITY_MASK=",
                                         "PBS_NODENUM=",
                                         "PBS_VNODENUM=",
                                         "PBS_TASKNUM=",
                                         "PBS_MOMPORT=",
                                         "SGE_HGR_",
                                         "SLINGSHOT_"};
    for (size_t i = 0; i < LENGTH(starts); i++)
        if (text_starts_with(assignment, starts[i])) return true;
    return false;
}

static bool is_listed(const char *assignment, const char *names) {
    size_t length = strcspn(assignment, "=");
    for (const char *next = names; *next; next += *next == ',') {
        if (strcspn(next, ",") == length && strncmp(next, assignment, length) == 0) return true;
        next += strcspn(next, ",");
    }
    return false;
}

/* Under Hydra, a list of variables does not take away those that a rank's host gives it. */
static bool is_passed(const char *assignment, const char *names) {
    return !names || strcmp(names, "*") == 0 || is_listed(assignment, names) ||
           text_starts_with(assignment, "WEFT_") ||
           is_listed(assignment, "PATH," SEARCH_PATH ",HOME,USER,LOGNAME,SHELL,LANG,TERM,TMPDIR") ||
           is_of_node(assignment);
}

static struct environment environment_of_user(const struct options *options,
                                              const struct launch_program *program) {
    struct environment environment = {0};
    while (environ[environment.count]) environment.count++;
    int room = environment.count + options->variables.count + program->variables.count + SPARE_VARIABLES;
    environment.variables = allocated(calloc(room, sizeof(char *)));
    environment.count = 0;
    for (char **variable = environ; *variable; variable++)
        if (is_passed(*variable, program->passed)) environment.variables[environment.count++] = *variable;
    environment_put_all(&environment, &options->variables);
    environment_put_all(&environment, &program->variables);
    return environment;
}

struct environment environment_create(const struct options *options, const struct launch_program *program) {
    struct environment environment = environment_of_user(options, program);
    add_library_folder(&environment);
    redirect_environment(program->abi, &environment);
    return environment;
}

void environment_adopt(const struct assignments *variables) {
    int own_count = 0;
    while (environ[own_count]) own_count++;
    struct environment adopted = {allocated(calloc(own_count + variables->count + 1, sizeof(char *))),
                                  variables->count};
    memcpy(adopted.variables, variables->texts, variables->count * sizeof(char *));
    bool is_batch_task =
        getenv("SLURM_STEP_ID") || getenv("PBS_JOBID") || getenv("LSB_JOBID") || getenv("SGE_TASK_ID");
    /* The host's own variables fill the gaps, but for those that describe the step that the agent is. */
    for (char **own = environ; *own; own++) {
        bool is_missing = !*environment_find(&adopted, *own) && !text_starts_with(*own, "SLURM_");
        if (is_missing || (is_batch_task && (is_of_node(*own) || text_starts_with(*own, "TMPDIR="))))
            environment_put(&adopted, *own);
    }
    environ = adopted.variables;
}

/* What is no host's name may be an interface's, which the library will judge. */
void environment_choose_interface(struct environment *environment, const char *host) {
    char address[NI_MAXHOST];
    struct addrinfo *found;
    if (getaddrinfo(host, NULL, NULL, &found) == 0) {
        if (getnameinfo(found->ai_addr, found->ai_addrlen, address, sizeof address, NULL, 0,
                        NI_NUMERICHOST) == 0)
            host = address;
        freeaddrinfo(found);
    }
    environment_put(environment, text_format("WEFT_INTERFACE=%s", host));
}

static void check_settings(char **variables) {
    char **own = environ;
    environ = variables;
    const char *complaint = settings_load();
    settings_warn_of_unknown();
    environ = own;
    if (!complaint) return;
    say("%s", complaint);
    _exit(STATUS_USAGE);
}

void environment_check_settings(const struct options *options) {
    struct environment first = environment_of_user(options, &options->programs[0]);
    check_settings(first.variables);
    free(first.variables);
    /* What the other programs share with the first has been checked, and must not be warned of again. */
    for (int i = 1; i < options->program_count; i++)
        for (int j = 0; j < options->programs[i].variables.count; j++)
            check_settings((char *[]){options->programs[i].variables.texts[j], NULL});
}

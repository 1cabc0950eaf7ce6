/* The command line, checked. */
#pragma once

#include <stdnoreturn.h>

#include "launcher/binding/policy.h"
#include "launcher/cli/hostlist.h"

/* A job that survives deaths cannot recover until it has given up a silent host, so it waits less long. */
enum { DEFAULT_HOST_TIMEOUT_SECONDS = 300, SURVIVING_HOST_TIMEOUT_SECONDS = 10 };

enum { INPUT_TO_ALL = -2, INPUT_TO_NONE = -3 };

/* Texts, mostly of the form NAME=VALUE. */
struct assignments {
    char **texts;
    int count;
};

void assignments_add(struct assignments *list, char *text);

/* The value of the last assignment to the variable that `text` names, or NULL. */
const char *assignments_find(const struct assignments *list, const char *text);

struct launch_program {
    char **words; /* ends with NULL */
    int word_count;
    int ranks; /* 0 until layout_choose, if -n was not given */
    struct hostlist hosts;
    const char *folder; /* NULL for the launcher's own */
    struct assignments variables;
    const char *passed; /* the names of the variables that it inherits, between commas; NULL or "*" for all */
    uint64_t given;     /* its options, for known.c */

    /* A program that is not given one of these has that of the first program that is. */
    const char *abi;    /* of the libraries that Weft is to replace; NULL for none */
    int ranks_per_node; /* 0 for the hosts' own slots */
    struct policy policy;
};

/* The texts are patterns (stdio/pattern.h), or NULL. */
struct output_options {
    const char *tag;
    const char *files[2];  /* for stdout and stderr */
    bool copies;           /* the files get a copy of the output, and their folders are made */
    bool is_only_in_files; /* even so */
    bool has_timestamps, merges_stderr;
};

struct options {
    struct launch_program *programs;
    int program_count;
    int ranks; /* of all programs */
    struct assignments variables;
    const char *folder, *passed; /* for the programs that have none of their own */
    const char *appfile;
    uint64_t given;  /* the options of all programs */
    double timeout;  /* in seconds; 0 for none */
    double grace;    /* the seconds that ranks get to act on a signal that ends the job */
    bool is_spawned; /* by a rank that uses another MPI library */
    int replicas;
    int input_rank; /* or INPUT_TO_ALL or INPUT_TO_NONE */
    struct output_options output;
    bool with_ulfm, is_quiet, reports_bindings;

    /* Hosts. A text is NULL if the user has named none. */
    int split_nodes; /* 0 if it was not given */
    bool forks_agents;
    const char *launch_agent;
    const char *launcher; /* "ssh" or "rsh", to use instead of a batch system's starter */
    const char *remote_shell, *remote_arguments; /* words to run in its place, and more of them */
    const char *prefix, *own_name;
    double host_timeout, login_timeout; /* in seconds; the second is for a host's first answer */
    bool has_hosts_by_program;          /* a program other than the first names hosts */

    /* From layout_choose, and empty unless files give them: each rank's slot list, and each node's interface
     * or
     * "". */
    struct assignments rank_slots, interfaces;
};

/* Exits after --help, --version or a mistake. The options point into `argv`, which is changed. */
void options_parse(struct options *options, int argc, char **argv);

/* The value that a program, or with NULL any program, gets for a variable. NULL if it is unset or empty. */
const char *options_variable(const struct options *options, const struct launch_program *program,
                             const char *name);

/* The program of a process (boot/map.h). */
static inline const struct launch_program *options_program_of(const struct options *options, int number) {
    const struct launch_program *program = options->programs;
    for (int end = program->ranks; end <= number % options->ranks; end += program->ranks) program++;
    return program;
}

/* Says what is wrong with the command line, and exits. */
PRINTF_LIKE(1) noreturn void options_refuse(const char *format, ...);

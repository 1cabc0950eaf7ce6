/* The command line, checked. */
#pragma once

#include <stdnoreturn.h>

#include "launcher/cli/hostlist.h"

/* A job that survives deaths cannot recover until it has given up a silent host, so it waits less long. */
enum { DEFAULT_HOST_TIMEOUT_SECONDS = 300, SURVIVING_HOST_TIMEOUT_SECONDS = 10 };

/* Texts of the form NAME=VALUE. */
struct assignments {
    char **texts;
    int count;
};

struct launch_program {
    char **words; /* ends with NULL */
    int word_count;
    int ranks; /* 0 until layout_choose, if -n was not given */
    struct hostlist hosts;
    const char *folder; /* NULL for the launcher's own */
    struct assignments variables;

    /* A program that is not given one of these has that of the first program that is. */
    const char *abi;    /* of the libraries that Weft is to replace; NULL for none */
    int ranks_per_node; /* 0 for the hosts' own slots */
    bool maps_by_node, bind_to_core;
    bool has_mapping, has_binding; /* the last two were given */
};

struct options {
    struct launch_program *programs;
    int program_count;
    int ranks; /* of all programs */
    struct assignments variables;
    double timeout;  /* in seconds; 0 for none */
    double grace;    /* the seconds that ranks get to act on a signal that ends the job */
    bool is_spawned; /* by a rank that uses another MPI library */
    int replicas;
    int split_nodes;                    /* 0 if it was not given */
    const char *launch_agent;           /* NULL if the user has named none */
    double host_timeout, login_timeout; /* in seconds; the second is for a host's first answer */
    bool has_hosts_by_program;          /* a program other than the first names hosts */
    bool with_ulfm, tag_output;
};

/* Exits after --help, --version or a mistake. The options point into `argv`, which is changed. */
void options_parse(struct options *options, int argc, char **argv);

/* Says what is wrong with the command line, and exits. */
PRINTF_LIKE(1) noreturn void options_refuse(const char *format, ...);

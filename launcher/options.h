/* The command line, checked. */
#pragma once

#include "base/base.h"

/* Texts of the form NAME=VALUE. */
struct assignments {
    char **texts;
    int count;
};

struct program {
    char **words;   /* ends with NULL */
    int word_count; /* 0 if it was not given */
    int ranks;
    const char *folder; /* NULL for the launcher's own */
    struct assignments variables;
};

struct options {
    struct program *programs;
    int program_count;
    int ranks; /* of all programs */
    struct assignments variables;
    double timeout;  /* in seconds; 0 for none */
    double grace;    /* the seconds that ranks get to act on a signal that ends the job */
    const char *abi; /* of the libraries that Weft is to replace; NULL for none */
    bool is_spawned; /* by a rank that uses another MPI library */
    int replicas;
    bool with_ulfm, tag_output, bind_to_core;
};

/* Exits after --help, --version or a mistake. The options point into `argv`, which is changed. */
void options_parse(struct options *options, int argc, char **argv);

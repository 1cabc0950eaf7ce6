/* Weft's own options, and what each does to `struct options`. options.c finds them in the command line, and
 * in what peers.h makes of other launchers' options and variables. */
#pragma once

#include "launcher/cli/options.h"

struct known_option {
    int kind, value_count;
    const char *names[4], *values;
    const char *meaning; /* NULL to leave it out of --help, if it is there only for job scripts of peers */
};

/* Takes a name with one dash or two. NULL if there is no such option. */
const struct known_option *known_option_find(const char *name);

/* Returns NULL or a complaint, which does not name the option. The options may point into the values. */
const char *known_option_apply(struct options *options, struct launch_program *program,
                               const struct known_option *option, char **values);

/* Whether a variable may stand in for the option, because nothing else has settled its subject: neither the
 * program's options, nor unless the variable `is_own` to the program those of another. */
bool known_option_is_open(const struct options *options, const struct launch_program *program,
                          const struct known_option *option, bool is_own);

static inline const char *without_dashes(const char *word) { return word + (word[1] == '-' ? 2 : 1); }

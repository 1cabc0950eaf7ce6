/* The options and variables of Open MPI 4.1 and 5, Hydra and Intel MPI that are not Weft's own, each with
 * what it means here. docs/migrating.md says the same for users. */
#pragma once

#include "base/base.h"

struct peer_option {
    const char *names; /* between bars, without dashes. "output:tag" is the item tag in --output's list. */
    int value_count;
    const char *option; /* Weft's for the same; NULL if there is none */
    const char *value;  /* for that option, with %s for the user's; NULL for just the user's */
    const char *remedy; /* with no `option`: why it is refused. NULL if it cannot matter here. */
};

/* NULL if no peer has it. */
const struct peer_option *peer_option_find(const char *name);

/* Whether the option's value is a list of further options. */
bool peer_option_is_list(const char *name);

/* Of the rows for one of Weft's options, the first that fits counts. */
extern const struct peer_variable {
    const char *names;  /* between bars; one in lower case is an MCA parameter */
    const char *values; /* between bars, for which the row holds; NULL for any */
    const char *option, *value;
} peer_variables[];

extern const int peer_variable_count;

/* Whether NAME=VALUE could be for a peer's launcher. */
bool peer_may_own(const char *assignment);

/* The value for Weft's option, in new memory. */
char *peer_translate(const char *value, const char *given);

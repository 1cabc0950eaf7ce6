/* Hydra's configfile and Open MPI's appfile: each line has the options and words of one program. Quotes and
 * backslashes work as in a shell, but nothing is expanded. */
#pragma once

#include "launcher/cli/textfile.h"

/* All zeros is an empty one. */
struct appfile {
    char **words; /* with NULL in the place of a line's end or a bare colon */
    int count;
};

/* For textfile.h. */
const char *appfile_parse_line(void *appfile, char *line);

/* Open MPI's rankfile, whose lines are like "rank 3=alpha slot=1:0-2". */
#pragma once

#include "launcher/cli/hostlist.h"

/* All zeros is an empty one. */
struct rankfile {
    struct rankfile_entry {
        int rank;
        char *host;  /* a name, or "+nINDEX" for one of the job's hosts */
        char *slots; /* a slot list (machine.h) */
    } * entries;
    int count;
};

/* For textfile.h. */
const char *rankfile_parse_line(void *rankfile, char *line);

/* Sorts the entries by rank, and adds a slot to `hosts` for each. `known` has each of the job's hosts once.
 * Complains unless the ranks count up from 0. */
const char *rankfile_finish(struct rankfile *file, const struct hostlist *known, struct hostlist *hosts);

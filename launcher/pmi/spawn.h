/* PMI-1's request for more processes. It has a block for each program: "mcmd=spawn", then a line for each
 * NAME=VALUE, whose value may hold spaces, and "endcmd". */
#pragma once

#include "launcher/cli/options.h"

#define PMI_SPAWN_START "mcmd=spawn"

struct pmi_spawn {
    struct options options;     /* of the new job */
    struct assignments presets; /* keys, each followed by its value, that the new job's store starts with */
    int programs_expected;
    size_t bytes;
    bool is_in_block, is_folder_next;
};

enum spawn_progress { SPAWN_UNFINISHED, SPAWN_COMPLETE, SPAWN_MALFORMED };

/* The new job gets its parent's variables. */
struct pmi_spawn *pmi_spawn_create(const struct options *parent);

enum spawn_progress pmi_spawn_read(struct pmi_spawn *spawn, char *line);

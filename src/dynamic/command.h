/* The mpiexec command that starts a spawned job. No shell is involved, so every word stays as it is. */
#pragma once

#include "dynamic/spawned.h"
#include "object/info.h"

struct program {
    const char *name;
    char **arguments; /* ends with NULL, or is NULL */
    int ranks;
    const struct info *info;
};

struct words {
    char **words; /* ends with NULL */
    size_t count;
};

struct spawn_command {
    struct words line, environment;
};

/* Whether their info keys name any host but this one. */
bool programs_leave_host(const struct program *programs, int count);

/* Fails with MPI_ERR_SPAWN for a program that could not be run. Call command_free even then. */
int command_write(struct spawn_command *command, const struct program *programs, int count, const char *port);
void command_free(struct spawn_command *command);

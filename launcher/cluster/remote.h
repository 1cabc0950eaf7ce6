/* The process that leads to a host's agent: ssh or another launch agent, srun, or the agent itself. */
#pragma once

#include <sys/types.h>

#include "launcher/buffer.h"
#include "launcher/cli/layout.h"
#include "launcher/loop.h"

struct remote {
    const char *program;
    pid_t child; /* 0 once it has been reaped */
    int status;  /* as from wait */
    struct watch errors;
    struct byte_queue last_words; /* the end of what it has written to stderr */
};

/* Sets the pipes from its stdout and to its stdin. Returns NULL, or why it could not. */
const char *remote_start(struct remote *remote, const char *host, enum launch_method method,
                         const char *launch_agent, int pipes[2]);

/* Its last words as indented lines, each after a newline. */
char *remote_last_words(struct remote *remote);

/* Says how it has ended. */
char *remote_describe_end(const struct remote *remote);

/* The process that leads to a host's agent: ssh or another launch agent, a batch system's starter, or the
 * agent itself. */
#pragma once

#include <sys/types.h>

#include "launcher/buffer.h"
#include "launcher/cli/layout.h"
#include "launcher/cluster/callback.h"

struct remote {
    char **words;        /* of its command */
    const char *program; /* for reports */
    pid_t child;         /* 0 once it has been reaped */
    int status;          /* as from wait */
    struct watch errors;
    struct callback callback;
    struct byte_queue last_words; /* the end of what it has written to stderr */
};

/* Sets the pipes from its stdout and to its stdin. Returns NULL, or why it could not. */
const char *remote_start(struct remote *remote, const struct options *options,
                         const struct job_layout *layout, int node, int pipes[2]);

/* Its last words as indented lines, each after a newline. */
char *remote_last_words(struct remote *remote);

/* Says how it has ended. */
char *remote_describe_end(const struct remote *remote);

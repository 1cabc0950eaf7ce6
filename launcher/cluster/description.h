/* All that an agent needs to run its part of a job, as bytes. Texts are copied, never quoted. */
#pragma once

#include "boot/job.h"
#include "launcher/buffer.h"
#include "launcher/cli/options.h"

enum { DESCRIPTION_ROOM = 256 * MIB };

struct job_description {
    struct options options;
    struct job_plan plan;
    const char *folder; /* where mpiexec was started */
    struct assignments environment;
    uint64_t probe_token; /* see probe.h */
};

void description_write(const struct job_description *description, struct byte_queue *buffer);

/* Returns false unless the bytes describe a possible job. The result points into them. */
bool description_parse(char *bytes, size_t length, struct job_description *description);

/* After a parse, whether or not it has succeeded. */
void description_free(struct job_description *description);

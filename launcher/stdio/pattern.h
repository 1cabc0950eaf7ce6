/* Hydra's patterns, for the start of a line or the name of a file. A percent sign before any other letter,
 * and all else, is plain text.
 *
 *   %r the rank   %R the same, padded with zeros   %h its host   %p the host's number   %g 0, the job's
 * number %t the seconds since the job began   %T the date and time   %% a percent sign */
#pragma once

#include "boot/job.h"
#include "launcher/buffer.h"

void pattern_setup(const struct job_plan *given);

/* Replaces what `text` holds. A zero byte follows its end. */
void pattern_expand(const char *pattern, int rank, struct byte_queue *text);

/* Carries the ranks' stdout and stderr to the launcher's or to files, in whole lines and with bounded memory.
 *
 * An unfinished line is held back until it ends. If it pauses, like a prompt, or grows too long to hold, it
 * is passed on as it comes. Its stream then owns the output, and the other streams' lines are held back for a
 * while so that it can end. They are held here and not in the pipes, so the ranks do not wait with them. Only
 * a slow reader slows the ranks, and it never blocks the launcher. Unless lines are tagged, no byte of the
 * ranks' is added, changed or dropped. */
#pragma once

#include "boot/job.h"
#include "launcher/cli/options.h"
#include "launcher/stdio/feed.h"

/* Exits if a file cannot be made. */
void output_setup(const struct output_options *options, const struct job_plan *plan);

/* From now on the feed is drained to where the rank's descriptor `fd` leads. */
void output_attach(struct feed *feed, int rank, int fd);

/* Passes on all that can go now. Call it before each turn of the loop. */
void output_advance(void);

/* Like `say`, but on a line of its own, after what the feeds hold. */
void output_say(const char *text);

bool output_is_delivered(void);

/* Whether a reader has left, and whether output was lost for any other reason. */
bool output_is_unwanted(void);
bool output_has_failed(void);

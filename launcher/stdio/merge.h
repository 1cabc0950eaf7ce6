/* Makes one stdout and one stderr of those of a rank's replicas.
 *
 * A byte is passed on once every live replica has written it: what only one has written may rest on a
 * decision that dies with it. Where they differ, the line is the first live replica's, and the others skip
 * their line of that number. A death changes only who is waited for, so nothing is lost or doubled. */
#pragma once

#include "boot/job.h"
#include "launcher/stdio/feed.h"

void merge_setup(const struct job_shape *given);
void merge_attach(struct feed *feed, int number, int fd);

/* What a dead replica has not had passed on is dropped, so this is not for a rank's last. */
void merge_note_death(int number);

/* A replica has ended as it should. */
void merge_note_end(int number);

/* The job is being ended, so what any replica writes is passed on at once. */
void merge_hurry(void);

/* Passes on all that can go now. Returns a warning to show, once in a job, or NULL. */
const char *merge_advance(void);

bool merge_is_delivered(void);

/* What the ranks' parts in deadlock detection offer each other. boot/deadlock.h explains the proof. All of it
 * works under all the locks. */
#pragma once

#include "boot/deadlock.h"
#include "diagnose/parts.h"

/* ---- stall.c ---- */

/* Writes the present call and its stack, and the rank's hint. `describe` may be NULL. */
void stall_describe(struct job_wait *shown, wait_describer *describe, const void *subject);

/* Takes a stalled thread's place for one that does nothing but poll. */
void stall_answer_for_poller(const struct job_wait *shown);

/* ---- node.c ---- */

/* For a stalled rank that is about to sleep. Returns how long it may. */
int64_t deadlock_coordinate(int64_t nanoseconds);

/* Ends the job or warns, if the action says so. */
void deadlock_announce(const struct deadlock_action *action, const char *overview);

/* ---- ring.c ---- */

/* The same as deadlock_coordinate, for a node's first rank in a job that spans nodes without mpiexec. */
int64_t ring_coordinate(int64_t nanoseconds);

/* Carries stdin to the rank that reads it, to each of its replicas, or to all ranks, when agents run them.
 *
 * The root keeps what some reader has not taken yet, up to a limit. A reader that then holds up the others
 * for long is killed, since with less than the whole input it would go wrong. */
#pragma once

#include "launcher/cluster/frame.h"

/* ---- In the root. Call the first before opening any file. ---- */

void input_setup(const struct job_shape *shape, int input_rank, int64_t timeout);

/* A process has room for `length` more bytes, or takes no more if that is negative. */
bool input_note_room(int number, int length);

void input_advance(void);

/* ---- In an agent ---- */

/* Returns a pipe for a process to read, or -1 and errno. */
int inlet_open(int number);

bool inlet_take(const struct agent_frame *frame);

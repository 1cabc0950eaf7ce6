/* mpiexec as the judge of a job on several nodes; boot/deadlock.h has the argument.
 *
 * Agents say when all of their ranks seem stalled. Once all have, the root takes the nodes through a step at
 * a time, and starts the next when each has answered. */
#pragma once

#include "launcher/cluster/frame.h"

/* The `subject` of a FRAME_INQUIRY. An agent answers with the step that it was asked for. */
enum inquiry_step {
    INQUIRY_NOTICE,   /* from an agent, unasked; `value` is whether its ranks seem stalled */
    INQUIRY_FINDINGS, /* the answer is a struct findings; its `value` is how many deaths the node knows of */
    INQUIRY_OVERVIEW, /* the answer is a text */
    INQUIRY_RELIEF,   /* no answer; for the node in `value`, with the overview to warn with, or ALL_NODES */
};

enum { ALL_NODES = -1 };

/* ---- In an agent. The last returns false if the frame makes no sense. ---- */

void witness_start(struct job_control *own);
bool witness_take(const struct frame *frame);

/* ---- In the root ---- */

void court_setup(const struct job_plan *given);
bool court_take(int node, const struct frame *frame);

/* The node answers no more. */
void court_excuse(int node);

/* Deadlock detection for a job on several nodes; boot/deadlock.h explains the proof.
 *
 * Each agent tells the root when all of its ranks seem stalled. Once all agents have, the root's coordinator
 * asks them for one step at a time, and starts the next step when each has answered. */
#pragma once

#include "launcher/cluster/frame.h"

/* The `subject` of a FRAME_DEADLOCK. An agent answers with the step that it was asked for. */
enum deadlock_step {
    STEP_STALLED,  /* from an agent, unasked; `value` is whether its ranks seem stalled */
    STEP_ANSWERS,  /* with suspects; the answer is a deadlock_sum, and its `value` the deaths known there */
    STEP_OVERVIEW, /* `value` has its details; the answer is a text */
    STEP_BUFFER,   /* no answer; for the node in `value`, with the overview to warn with, or ALL_NODES */
};

enum { ALL_NODES = -1 };

/* ---- In an agent. The last returns false if the frame makes no sense. ---- */

void deadlock_agent_start(struct job_control *own);
bool deadlock_agent_take(const struct agent_frame *frame);

/* ---- In the root ---- */

void deadlock_coordinator_setup(const struct job_plan *given);
bool deadlock_coordinator_take(int node, const struct agent_frame *frame);

/* The node answers no more. */
void deadlock_coordinator_drop_node(int node);

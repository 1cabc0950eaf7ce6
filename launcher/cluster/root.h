/* The root: the mpiexec that the user has started, when agents run the ranks.
 *
 * It starts an agent for each node, and describes the job once all have answered. What every agent must hear
 * (the description, addresses, orders) is appended to one broadcast log, which each agent is sent at its own
 * pace. So all nodes learn of deaths in the same order. */
#pragma once

#include "launcher/cli/layout.h"
#include "launcher/cluster/frame.h"
#include "launcher/launcher.h"

/* Runs until every agent is done or lost. */
void root_run(const struct options *options, const struct job_layout *given);

void root_order(enum node_order order, int subject);

/* To the agent of a process. */
void root_send_to(int number, struct agent_frame frame);
void root_send_to_all(struct agent_frame frame);

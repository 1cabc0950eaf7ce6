/* An agent runs one node's share of a job. It is this program, started by the root with AGENT_FLAG, and its
 * supervisor works as on one machine, except that reports and output go to the root and orders come back. If
 * the root goes away or falls silent, the agent kills its ranks and exits. */
#pragma once

#include "launcher/cluster/frame.h"
#include "launcher/node/node.h"
#include "launcher/stdio/feed.h"

#define AGENT_FLAG "--agent"

noreturn void agent_run(void);

void agent_send(struct agent_frame frame);

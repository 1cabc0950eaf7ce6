/* An agent tells the other nodes why a rank of its own does not answer their keepalives: it is paused, as by
 * a debugger, or it has exited. They wait for a paused rank without limit.
 *
 * A rank counts its rounds of keepalives in the control block. It is paused while that count stands still,
 * whatever the cause. Only changes are sent, so a job whose ranks all run sends nothing. */
#pragma once

#include "boot/job.h"
#include "launcher/cluster/frame.h"

void liveness_start(struct job_control *given, int64_t heartbeat_interval);

/* Notes what another node's agent has said of a process. Returns false if that makes no sense. */
bool liveness_take(const struct agent_frame *frame);

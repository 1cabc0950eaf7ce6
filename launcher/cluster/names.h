/* The names that a job of several nodes has published. The root keeps them, and agents pass on their ranks'
 * requests (boot/job.h). A name is in the table before its publisher goes on, so any later lookup finds it.
 */
#pragma once

#include "boot/job.h"
#include "launcher/cluster/frame.h"

/* In an agent. Here and below, false means that the frame makes no sense. */
void names_forward(struct job_control *control);
bool names_take_answer(struct job_control *control, const struct agent_frame *frame);

/* In the root. */
void names_setup(int processes);
bool names_serve(const struct agent_frame *frame);

/* Forgets what a process has published. */
void names_drop(int number);

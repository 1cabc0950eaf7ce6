/* See heirs.c. */
#pragma once

#include <sys/types.h>

#include "base/base.h"

/* Call when a rank has died, and before reporting that. */
void heirs_adopt(bool (*is_rank)(pid_t child));

/* For any child that is no rank. `status` is as from waitpid. */
void heirs_note_exit(pid_t child, int status);
bool heirs_are_running(void);

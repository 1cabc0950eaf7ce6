/* Where in its source a program made a call. This runs addr2line, so it is for reports only. */
#pragma once

#include <sys/types.h>

#include "base/base.h"

enum { SITE_ROOM = 96, SITE_THIS_PROCESS = 0 };

/* If the return address is in a language's bindings, and on this thread's stack, gives their caller's. */
const void *site_in_program(const void *return_address);

/* Writes " at halo.c:42" for a return address in that process, or "" if it cannot be told or lies in the
 * bindings. Returns `text`. One thread at a time may call it. */
const char *site_describe(pid_t process, uintptr_t return_address, char text[SITE_ROOM]);

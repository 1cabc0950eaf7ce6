/* Where in its source a program made a call, and how it got there. These ask base/os/stack.h, so they are for
 * reports only, and one thread at a time may call them. */
#pragma once

#include "base/os/stack.h"

enum { SITE_ROOM = 96, CALLERS_ROOM = 400, SITE_THIS_PROCESS = 0 };

/* This thread's stack from a return address outwards, but for any frames of a language's bindings. If the
 * address is not on the stack, it is the only frame. */
void site_stack(const void *return_address, struct stack *stack);

/* The first of those frames. */
const void *site_in_program(const void *return_address);

/* Writes " at halo.c:42" for a return address in that process, or "" if it cannot be told or lies in the
 * bindings. Returns `text`. */
const char *site_describe(pid_t process, uintptr_t return_address, char text[SITE_ROOM]);

/* The same for a stack, with "called from step at halo.c:60, main at halo.c:75", or "". */
void site_describe_stack(pid_t process, const struct stack *stack, char place[SITE_ROOM],
                         char callers[CALLERS_ROOM]);

/* Appends "in step at halo.c:60" for each frame, after `separator`. Of a run of frames in Weft or in the C
 * library, only the one that the program has called is shown. Returns whether any frame has a line. */
bool site_list_frames(pid_t process, const struct stack *stack, const char *separator, char *text,
                      size_t room);

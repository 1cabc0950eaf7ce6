/* Stacks and the names of their frames, as weft-stack tells them (tools/stack/stack.h). Each question runs
 * that program, so they are for reports only. Without it, stacks are empty and frames have no names.
 *
 * One thread at a time may ask. Nothing is allocated, so a signal handler may. */
#pragma once

#include <sys/types.h>

#include "base/base.h"

enum { STACK_DEPTH = 32, STACK_MOST_THREADS = 4 };

/* Return addresses, innermost first. */
struct stack {
    int depth;
    uintptr_t frames[STACK_DEPTH];
};

/* Of another process, whose threads stop for a moment; its main thread comes first. Returns how many. */
int stacks_of_process(pid_t process, struct stack stacks[STACK_MOST_THREADS]);

/* Of this thread, when a signal interrupted it. `memory` is open on /proc/self/mem. The registers are in
 * DWARF's order, followed by the program counter. */
void stack_from_registers(int memory, const uintptr_t *registers, int count, struct stack *stack);

/* The same for equal stacks in any processes, wherever they have loaded their files. */
uint64_t stack_key(pid_t process, const struct stack *stack);

enum code_owner { CODE_PROGRAM, CODE_WEFT, CODE_SYSTEM };

/* By the path or the name of a file. Weft includes its bindings. */
enum code_owner code_owner_of(const char *path);

/* A text is "" if it is not known. */
struct frame_name {
    int index; /* in the stack; where functions were inlined, several have the same */
    enum code_owner owner;
    const char *module, *function;
    const char *place; /* "halo.c:42" */
};

/* Innermost first. They last until the next question. Returns how many. */
int stack_name(pid_t process, const struct stack *stack, const struct frame_name **names);

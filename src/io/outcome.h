/* How calls on files fail, and how the ranks come to one outcome. */
#pragma once

#include "io/file.h"

/* Explains a system call's `number`, an errno, as "cannot VERB NAME", and returns its class. */
COLD int fail_system(int number, const char *verb, const char *name);

/* A fault is a rank's error in a form that means the same in every ABI. It is 0 for none, and of several the
 * greatest is that of the lowest rank. */
int64_t file_fault_of(const struct file *file, int error);
COLD int fail_by_fault(const struct file *file, int64_t fault);

/* Waits for this rank's collective accesses to end. Any other use of the file's team must follow this. */
int file_await_collectives(struct file *file);

/* Collective, and a barrier. Returns this rank's `error`, or else that of another rank. */
int file_agree(struct file *file, int error);

/* The same, and `value`, which must not be INT64_MIN, has to be equal on all ranks. `what` names it. */
int file_agree_on(struct file *file, int error, int64_t value, const char *what);

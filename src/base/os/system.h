/* Small things to ask of Linux. None of them fails: what cannot be told is empty or 0. */
#pragma once

#include "base/base.h"

/* Reads the start of a short file, as in /proc and /sys, as a text. Returns false if that is empty. */
PRINTF_LIKE(3) bool system_read(char *text, size_t room, const char *path_format, ...);

/* The same for all processes of one running kernel, whatever their containers, and for no others. */
uint64_t system_kernel_identity(void);

/* Tells this process's namespace of some kind, such as "pid" or "net", from the kernel's others. */
uint64_t system_namespace(const char *kind);

uint64_t system_inode_of(int fd);

/* Takes the page faults of a range now, which is much cheaper than one by one. Old kernels do nothing. */
void system_populate(void *start, size_t bytes);

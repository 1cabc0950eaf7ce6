/* What a program may ask about the library and the machine. */
#pragma once

#include "object/info.h"

int environment_version(int *version, int *subversion);
int environment_library_version(char *text, int *length);
int environment_processor_name(char *name, int *length);
double environment_time(const void *site);
double environment_tick(void);

int environment_allocate(int64_t size, const struct info *info, void **memory);
int environment_free(void *memory);

/* How this process was started. The answer is the same at any time. With no `argv`, it reads its own. */
int environment_describe(int argc, char **argv, struct info **info);

/* A check that never refuses an info object, but fills MPI_INFO_ENV when the program first looks at it. */
int environment_fill(const char *name, struct info *info);

/* ---- The ABI ---- */

int abi_get_info(struct info **info);
int abi_get_fortran_info(struct info **info);
int abi_set_fortran_info(const struct info *info);
int abi_get_fortran_booleans(int size, void *true_value, void *false_value, int *is_set);
int abi_set_fortran_booleans(int size, const void *true_value, const void *false_value);

/* Asking the dynamic loader about libraries, without loading them. */
#pragma once

#include "base/base.h"

#define CUDA_DRIVER_LIBRARY "libcuda.so.1"

/* Whether the library is loaded, or lies where dlopen would find it. */
bool loader_can_find(const char *name);

/* How many libraries the process has ever loaded. */
uint64_t loader_count_loads(void);

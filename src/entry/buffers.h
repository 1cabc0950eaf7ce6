/* What brackets a call that takes buffers, once memory_has_kinds. A failure of the GPU's driver is raised by
 * the call itself or, if the call makes a request, by the one that completes that. */
#pragma once

#include "core/request.h"

/* For a call whose data all moves as these buffers, and for any other. */
struct memory_use entry_begin_buffers(const void *first, const void *second);
struct memory_use entry_begin_any_buffers(void);

/* `request` is where the call has left its request, or NULL. */
int entry_end_buffers(const struct memory_use *use, int error, struct request *const *request);

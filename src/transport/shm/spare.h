/* The small regions of windows and files that have been freed stay mapped for later ones. Making, mapping and
 * freeing a region takes ten times as long as all the rest of a window's creation.
 *
 * The process that made a region counts as one of its users for as long as it keeps it. It reuses the region
 * once all the others have left. They find their old mapping by its address, which is valid whatever the
 * region holds by then. */
#pragma once

#include "transport/shm/region.h"

/* The start of a region that several processes use. The last to leave destroys it. */
struct region_users {
    _Atomic int32_t leavers;
};

/* Whether its maker may keep a region. */
bool spare_suits(const struct region_address *address);

/* A zeroed region of this process's making, mapped, if one of this size is kept. */
bool spare_reuse(int64_t bytes, struct region_address *address, void **memory);

/* As region_map, for a region of another's. */
int spare_map(const struct region_address *address, void **memory);

/* In place of region_unmap. If `users` is not 0, this process has made the region and has not left it, and so
 * many have used it. */
void spare_keep(const struct region_address *address, void *memory, int users);

void spares_finish(void);

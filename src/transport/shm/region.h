/* Regions of the job's shared memory, for collectives, windows and file pointers.
 *
 * One process creates a region and tells the others its address, by any means. */
#pragma once

#include "boot/boot.h"

/* Means the same in every process, and may be sent as bytes. */
struct region_address {
    int64_t offset, bytes;
    peer_id creator;
    uint32_t unused;
};

/* The memory is zero, page-aligned and already committed, so touching it cannot raise SIGBUS. After a
 * failure the address is empty. */
int region_create(int64_t bytes, struct region_address *address);

/* The same, but a page takes memory only once it is touched. */
int region_reserve(int64_t bytes, struct region_address *address);

/* For a region all of which will be used. Each page lies on the NUMA node of the process that touches it
 * first. */
int region_create_untouched(int64_t bytes, struct region_address *address);

int region_map(const struct region_address *address, void **memory);
void region_unmap(const struct region_address *address, void *memory);

/* One process calls this, once no process will touch the region again. A later region may get its address. */
void region_destroy(const struct region_address *address);

/* The same for a region that others may yet touch, as after a fault: only its memory is given back. Returns
 * whether that has worked. */
bool region_abandon(const struct region_address *address);

/* Ring it after changing shared memory that this peer may be waiting on. */
struct doorbell *peer_doorbell(peer_id peer);

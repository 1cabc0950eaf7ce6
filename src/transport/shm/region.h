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

/* The memory is zero, page-aligned and already committed, so touching it cannot raise SIGBUS. */
int region_create(int64_t bytes, struct region_address *address);

int region_map(const struct region_address *address, void **memory);
void region_unmap(const struct region_address *address, void *memory);

/* Gives the memory back. One process calls this, once no process will touch the region again. */
void region_destroy(const struct region_address *address);

/* Ring it after changing shared memory that this peer may be waiting on. */
struct doorbell *peer_doorbell(peer_id peer);

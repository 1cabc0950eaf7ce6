/* Allocating and freeing a team's shared collective buffer. */

#include <inttypes.h>

#include "base/os/system.h"
#include "coll/shm/area.h"
#include "p2p/failure.h"

/* The areas follow it. */
struct shared_header {
    _Alignas(CACHE_PAIR) atomic_int departed;
};

enum {
    NODE_ALLOWANCE = 12 * MIB, /* for all shared buffers of a node together */
    LEAST_ALLOWANCE = 48 * KIB,
    LARGEST_SEGMENT = 256 * KIB, /* half of that for a pair, whose slots have one part */
    SMALLEST_SEGMENT = 256,
};

static _Atomic int64_t area_bytes_held;

static int64_t area_bytes_for(int64_t segment_bytes) {
    return (int64_t)sizeof(struct rank_area) + SHARED_SEGMENTS * segment_bytes;
}

/* A shared buffer takes at most three quarters of what this process has left, so later teams get smaller
 * ones. 0 if none fits. */
static int64_t affordable_segment(int ranks) {
    int64_t left = max64(NODE_ALLOWANCE / boot.node.size, LEAST_ALLOWANCE) - area_bytes_held;
    for (int64_t bytes = LARGEST_SEGMENT >> (ranks == 2); bytes >= SMALLEST_SEGMENT; bytes /= 2)
        if (area_bytes_for(bytes) <= left * 3 / 4) return bytes;
    return 0;
}

void shared_buffer_populate(struct shared_buffer *shared) {
    shared->is_populated = true;
    /* A pair writes in both areas. */
    bool pair = shared->team->size == 2;
    system_populate(area_of(shared, pair ? 0 : shared->team->rank),
                    (size_t)((1 + pair) * shared->area_bytes));
}

/* Sets `memory` on all ranks or on none. */
static int share_memory(struct shared_buffer *shared, struct team *team) {
    const struct team *readers = shared->team;
    int64_t bytes = (int64_t)sizeof(struct shared_header) + readers->size * shared->area_bytes;
    if (readers->rank == 0) region_create(bytes, &shared->address);
    int error = coll_bcast_bytes(&shared->address, sizeof shared->address,
                                 readers == team ? 0 : ROOT_OF_EACH_NODE, team);
    bool mapped = !error && shared->address.bytes && !region_map(&shared->address, &shared->memory);
    int64_t all_mapped = mapped;
    if (!error) error = coll_allreduce_int64(&all_mapped, 1, MPI_MIN, team);
    if (!error && all_mapped) return MPI_SUCCESS;
    if (mapped) region_unmap(&shared->address, shared->memory);
    /* After a fault, the others may have succeeded. */
    if (readers->rank == 0 && shared->address.bytes && !error_is_fault(error))
        region_destroy(&shared->address);
    shared->memory = NULL;
    return error;
}

int shared_buffer_create(struct team *team, struct team *readers, bool insists,
                         struct shared_buffer **result) {
    /* A shared buffer takes about half a millisecond to make. Any team but the world's may be about to be
     * freed, so its first request is refused. */
    struct shared_buffer *shared = insists || team->owner->predefined ? malloc(sizeof *shared) : NULL;
    int64_t least[] = {shared ? affordable_segment(readers->size) : 0, boot.node.size <= boot.node.cores};
    /* Held from now on, since another thread may be making a shared buffer too. */
    int64_t offered = area_bytes_for(least[0]);
    area_bytes_held += offered;
    int error = coll_allreduce_int64(least, LENGTH(least), MPI_MIN, team);
    bool wanted = !error && shared && least[0] > 0;
    if (wanted) {
        /* Fresh memory holds round 0 everywhere. */
        *shared = (struct shared_buffer){.area_bytes = area_bytes_for(least[0]),
                                         .segment_bytes = (int)least[0],
                                         .oversubscribed = !least[1],
                                         .team = readers,
                                         .next_round = 1,
                                         .all_left = 1};
        error = share_memory(shared, team);
    }
    area_bytes_held -= offered;
    if (!wanted || !shared->memory) {
        LOG(LOG_COLL, "%s gets no shared buffer: %s", team_label(team),
            error     ? "a collective has failed"
            : wanted  ? "a rank could not map it"
            : !shared ? "it must ask once more"
                      : "a rank's allowance is used up");
        free(shared);
        return error;
    }
    area_bytes_held += shared->area_bytes;
    shared->areas = (char *)shared->memory + sizeof(struct shared_header);
    for (int i = 0; i < SHARED_SEGMENTS; i++)
        shared->segments[i].start = area_of(shared, readers->rank)->segments + i * least[0];
    list_init(&shared->queue);
    LOG(LOG_COLL, "%s gets a shared buffer of %" PRId64 " bytes for each of %d ranks", team_label(team),
        shared->area_bytes, readers->size);
    *result = shared;
    return MPI_SUCCESS;
}

void shared_buffer_destroy(struct shared_buffer *shared) {
    struct shared_header *header = shared->memory;
    bool last = atomic_fetch_add(&header->departed, 1) == shared->team->size - 1;
    region_unmap(&shared->address, shared->memory);
    if (last) region_destroy(&shared->address);
    area_bytes_held -= shared->area_bytes;
    free(shared);
}

#include "transport/shm/spare.h"

#include <sys/resource.h>
#include <unistd.h>

#include "object/object.h"

enum { MOST_SPARES = 8, LARGEST_SPARE = 128 * KIB };

/* Under the main lock. The oldest comes first. */
static struct spare {
    struct region_address address;
    struct region_users *memory;
    int users;
} spares[MOST_SPARES];
static int spare_count;

static bool may_stay_mapped(const struct region_address *address) {
    return address->bytes <= LARGEST_SPARE && node_has(&boot.node, address->creator) &&
           !boot.map->shape.survives_deaths;
}

/* Under ulimit -f, a region that is kept could split the room that a large window needs. */
bool spare_suits(const struct region_address *address) {
    struct rlimit limit;
    return may_stay_mapped(address) && getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
           limit.rlim_cur == RLIM_INFINITY;
}

static struct spare take(int index) {
    struct spare spare = spares[index];
    memmove(&spares[index], &spares[index + 1], (size_t)(--spare_count - index) * sizeof spare);
    return spare;
}

static void drop(struct spare spare) {
    bool is_last = spare.users && atomic_fetch_add(&spare.memory->leavers, 1) == spare.users - 1;
    region_unmap(&spare.address, spare.memory);
    if (is_last) region_destroy(&spare.address);
}

bool spare_reuse(int64_t bytes, struct region_address *address, void **memory) {
    bytes = round_up(bytes, sysconf(_SC_PAGESIZE));
    for (int i = 0; i < spare_count; i++) {
        if (!spares[i].users || spares[i].address.bytes != bytes ||
            spares[i].memory->leavers != spares[i].users - 1)
            continue;
        struct spare spare = take(i);
        *address = spare.address;
        *memory = memset(spare.memory, 0, (size_t)bytes);
        return true;
    }
    return false;
}

int spare_map(const struct region_address *address, void **memory) {
    for (int i = 0; i < spare_count; i++) {
        if (spares[i].users || memcmp(&spares[i].address, address, sizeof *address) != 0) continue;
        *memory = take(i).memory;
        return MPI_SUCCESS;
    }
    return region_map(address, memory);
}

void spare_keep(const struct region_address *address, void *memory, int users) {
    if (!may_stay_mapped(address)) {
        drop((struct spare){*address, memory, users});
        return;
    }
    if (spare_count == MOST_SPARES) drop(take(0));
    spares[spare_count++] = (struct spare){*address, memory, users};
}

void spares_finish(void) {
    while (spare_count > 0) drop(take(0));
}

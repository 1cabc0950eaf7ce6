/* Shuttles: buffers that change owner with the message that they carry.
 *
 * Lines that a core has just read are the cheapest for it to write. In a queue's data ring each line crosses
 * between the cores twice for every use; a shuttle that goes back with the reply, or on with the next
 * message, crosses once. A process that holds none sends through the ring, and one that holds too many leaves
 * them in the job's pool. */
#include <sys/mman.h>

#include "object/object.h"
#include "shm/shm.h"

enum {
    /* A sender that has run out has probably only been sending, so it visits the pool rarely. */
    SENDS_BETWEEN_VISITS = 64,
    POOL_HEADER_BYTES = 64 * KIB,
};

/* A bit for each shuttle that some process holds. */
struct pool {
    _Atomic uint64_t taken[UINT8_MAX / 64 + 1];
};

struct shuttles shuttles;
static struct pool *pool;

static int shuttle_count(void) {
    return own_segment.geometry->shuttle_bytes ? MOST_SHUTTLES_HELD * boot.size : 0;
}

int64_t shuttle_pool_bytes(void) {
    return POOL_HEADER_BYTES + shuttle_count() * own_segment.geometry->shuttle_bytes;
}

bool shuttle_map_pool(void) {
    int64_t offset = boot.memory_start + own_segment.bytes, bytes = shuttle_pool_bytes();
    if (segment_commit(&own_segment, offset + bytes - 1, 1) != MPI_SUCCESS) return false;
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, boot.memory_fd, offset);
    if (memory == MAP_FAILED) return false;
    pool = (struct pool *)memory;
    shuttles.memory = memory + POOL_HEADER_BYTES;
    return true;
}

void shuttle_unmap_pool(void) {
    if (pool) munmap(pool, shuttle_pool_bytes());
    pool = NULL;
    shuttles = (struct shuttles){0};
}

shuttle_id shuttle_from_pool(void) {
    shuttles.sends_until_visit = SENDS_BETWEEN_VISITS;
    if (!pool && !shuttle_map_pool()) return NO_SHUTTLE;
    for (int word = 0; word * 64 < shuttle_count(); word++) {
        uint64_t free_bits = ~atomic_load_explicit(&pool->taken[word], memory_order_relaxed);
        int bit = free_bits ? __builtin_ctzll(free_bits) : 0;
        if (word * 64 + bit < shuttle_count() &&
            !(atomic_fetch_or(&pool->taken[word], (uint64_t)1 << bit) >> bit & 1))
            return (shuttle_id)(word * 64 + bit + 1);
    }
    return NO_SHUTTLE;
}

void shuttle_to_pool(shuttle_id shuttle, int64_t used_bytes) {
    lines_make_easy_to_take(shuttle_data(shuttle), lines_for(used_bytes));
    atomic_fetch_and(&pool->taken[(shuttle - 1) / 64], ~((uint64_t)1 << (shuttle - 1) % 64));
}

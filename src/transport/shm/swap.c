/* The job's pool of shuttles. It has as many as all ranks together may hold, and is mapped on first use. */
#include "transport/shm/swap.h"

#include <sys/mman.h>

#include "object/object.h"

enum {
    /* A process that has run out has probably only been sending, and gains nothing from shuttles. */
    SENDS_BETWEEN_REFILLS = 1024,
    /* Large buffers start near the start of a page, and a copy between equal offsets in two pages is slow. */
    SKEW = 2 * KIB,
    SHUTTLES_COMPARED = 8,
    HEADER_BYTES = 64 * KIB, /* a multiple of any page size */
};

/* A bit for each shuttle that some process holds. */
struct pool {
    _Atomic uint64_t taken[(1 << SHUTTLE_BITS) / 64];
};

struct shuttles shuttles;
static struct pool *pool;

static int shuttle_count(void) { return own_segment.geometry->shuttles * boot.node.size; }

int64_t shuttle_pool_bytes(void) {
    return HEADER_BYTES + shuttle_count() * own_segment.geometry->shuttle_bytes;
}

static bool map_pool(void) {
    int64_t offset = boot.node.memory_start + own_segment.bytes, bytes = shuttle_pool_bytes();
    if (segment_commit(&own_segment, offset + bytes - 1, 1) != MPI_SUCCESS) return false;
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, boot.node.memory_fd, offset);
    if (memory == MAP_FAILED) return false;
    pool = (struct pool *)memory;
    shuttles.memory = memory + HEADER_BYTES - SKEW;
    shuttles.spacing = own_segment.geometry->shuttle_bytes;
    return true;
}

void shuttle_need_pool(void) {
    if (!map_pool()) boot_abort(EXIT_FAILURE, "cannot map the shared memory that holds a message");
}

void shuttle_unmap_pool(void) {
    if (pool) munmap(pool, shuttle_pool_bytes());
    pool = NULL;
    shuttles = (struct shuttles){0};
}

/* Takes half of what it may hold, which leaves room for as many from its partner. */
bool shuttle_refill(void) {
    shuttles.sends_until_refill = SENDS_BETWEEN_REFILLS;
    if (!pool && !map_pool()) return false;
    for (int i = 0; i < shuttle_count() && shuttles.held_count < own_segment.geometry->shuttles / 2; i++) {
        _Atomic uint64_t *word = &pool->taken[i / 64];
        uint64_t bit = (uint64_t)1 << i % 64;
        if (!(atomic_load(word) & bit) && !(atomic_fetch_or(word, bit) & bit))
            shuttles.held[shuttles.held_count++] = (struct held_shuttle){(uint16_t)(i + 1), 0};
    }
    return shuttles.held_count > 0;
}

void shuttle_choose(uint32_t lines) {
    struct held_shuttle *held = shuttles.held, *last = &held[shuttles.held_count - 1];
    for (int i = shuttles.held_count - 2; i >= max64(shuttles.held_count - SHUTTLES_COMPARED, 0); i--) {
        struct held_shuttle other = held[i];
        if (!lines_are_alike(other.lines, lines)) continue;
        for (; held + i < last; i++) held[i] = held[i + 1];
        *last = other;
        return;
    }
    lines_give_up_beyond(shuttle_data(last->number), lines, last->lines);
}

void shuttle_return(const struct cell *cell) {
    int i = cell->label.shuttle - 1;
    atomic_fetch_and(&pool->taken[i / 64], ~((uint64_t)1 << i % 64));
}

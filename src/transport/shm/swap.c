/* The job's pool of swap buffers. It has as many as all ranks together may hold, and is mapped on first use.
 */
#include "transport/shm/swap.h"

#include <sys/mman.h>

#include "object/object.h"

enum {
    /* A process that has run out has probably only been sending, and gains nothing from swap buffers. */
    SENDS_BETWEEN_REFILLS = 1024,
    /* Large buffers start near the start of a page, and a copy between equal offsets in two pages is slow. */
    SKEW = 2 * KIB,
    SWAP_BUFFERS_COMPARED = 8,
    HEADER_BYTES = 64 * KIB, /* a multiple of any page size */
};

/* A bit for each swap buffer that some process holds. */
struct pool {
    _Atomic uint64_t taken[(1 << SWAP_BUFFER_BITS) / 64];
};

struct swap_buffers swap_buffers;
static struct pool *pool;

static int swap_count(void) { return own_segment.geometry->swap_buffers * boot.node.size; }

int64_t swap_pool_bytes(void) { return HEADER_BYTES + swap_count() * own_segment.geometry->swap_bytes; }

static bool map_pool(void) {
    int64_t offset = boot.node.memory_start + own_segment.bytes, bytes = swap_pool_bytes();
    if (segment_commit(&own_segment, offset + bytes - 1, 1) != MPI_SUCCESS) return false;
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, boot.node.memory_fd, offset);
    if (memory == MAP_FAILED) return false;
    pool = (struct pool *)memory;
    swap_buffers.memory = memory + HEADER_BYTES - SKEW;
    swap_buffers.spacing = own_segment.geometry->swap_bytes;
    return true;
}

void swap_need_pool(void) {
    if (!map_pool()) boot_abort(EXIT_FAILURE, "cannot map the shared memory that holds a message");
}

void swap_unmap_pool(void) {
    if (pool) munmap(pool, swap_pool_bytes());
    pool = NULL;
    swap_buffers = (struct swap_buffers){0};
}

/* Takes half of what it may hold, which leaves room for as many from its partner. */
bool swap_refill(void) {
    swap_buffers.sends_until_refill = SENDS_BETWEEN_REFILLS;
    if (!pool && !map_pool()) return false;
    for (int i = 0; i < swap_count() && swap_buffers.held_count < own_segment.geometry->swap_buffers / 2;
         i++) {
        _Atomic uint64_t *word = &pool->taken[i / 64];
        uint64_t bit = (uint64_t)1 << i % 64;
        if (!(atomic_load(word) & bit) && !(atomic_fetch_or(word, bit) & bit))
            swap_buffers.held[swap_buffers.held_count++] = (struct held_swap_buffer){(uint16_t)(i + 1), 0};
    }
    return swap_buffers.held_count > 0;
}

void swap_choose(uint32_t lines) {
    struct held_swap_buffer *held = swap_buffers.held, *last = &held[swap_buffers.held_count - 1];
    for (int i = swap_buffers.held_count - 2; i >= max64(swap_buffers.held_count - SWAP_BUFFERS_COMPARED, 0);
         i--) {
        struct held_swap_buffer other = held[i];
        if (!lines_are_alike(other.lines, lines)) continue;
        for (; held + i < last; i++) held[i] = held[i + 1];
        *last = other;
        return;
    }
    lines_give_up_beyond(swap_data(last->number), lines, last->lines);
}

void swap_return(const struct cell *cell) {
    int i = cell->label.swap_buffer - 1;
    atomic_fetch_and(&pool->taken[i / 64], ~((uint64_t)1 << i % 64));
}

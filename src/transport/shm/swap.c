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

/* A bit for each buffer that some process holds. */
struct swap_pool {
    _Atomic uint64_t taken[(1 << SWAP_BUFFER_BITS) / 64];
};

static int buffer_count(void) { return own_segment.geometry->swap_buffers * boot.node.size; }

int64_t swap_pool_bytes(void) { return HEADER_BYTES + buffer_count() * own_segment.geometry->swap_bytes; }

void swap_start(struct swap *swap, const struct segment *segment) {
    *swap = (struct swap){.spacing = segment->geometry->swap_bytes,
                          .most_held = segment->geometry->swap_buffers,
                          .segment = segment};
}

void swap_finish(struct swap *swap) {
    if (swap->pool) munmap(swap->pool, swap_pool_bytes());
}

static bool map_pool(struct swap *swap) {
    int64_t offset = swap->segment->offset + swap->segment->bytes, bytes = swap_pool_bytes();
    if (segment_commit(swap->segment, offset + bytes - 1, 1) != MPI_SUCCESS) return false;
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, boot.node.memory_fd, offset);
    if (memory == MAP_FAILED) return false;
    swap->pool = (struct swap_pool *)memory;
    swap->memory = memory + HEADER_BYTES - SKEW;
    return true;
}

void swap_need_pool(struct swap *swap) {
    if (!map_pool(swap)) boot_abort(EXIT_FAILURE, "cannot map the shared memory that holds a message");
}

/* Takes half of what it may hold, which leaves room for as many from its partner. */
bool swap_refill(struct swap *swap) {
    swap->sends_until_refill = SENDS_BETWEEN_REFILLS;
    if (!swap->pool && !map_pool(swap)) return false;
    for (int i = 0; i < buffer_count() && swap->held_count < swap->most_held / 2; i++) {
        _Atomic uint64_t *word = &swap->pool->taken[i / 64];
        uint64_t bit = (uint64_t)1 << i % 64;
        if (!(atomic_load(word) & bit) && !(atomic_fetch_or(word, bit) & bit))
            swap->held[swap->held_count++] = (struct held_swap_buffer){(uint16_t)(i + 1), 0};
    }
    return swap->held_count > 0;
}

void swap_choose(struct swap *swap, uint32_t lines) {
    struct held_swap_buffer *held = swap->held, *last = &held[swap->held_count - 1];
    for (int i = swap->held_count - 2; i >= max64(swap->held_count - SWAP_BUFFERS_COMPARED, 0); i--) {
        struct held_swap_buffer other = held[i];
        if (!lines_are_alike(other.lines, lines)) continue;
        for (; held + i < last; i++) held[i] = held[i + 1];
        *last = other;
        return;
    }
    lines_give_up_beyond(swap_data(swap, last->number), lines, last->lines);
}

void swap_return(struct swap *swap, const struct cell *cell) {
    int i = cell->label.swap_buffer - 1;
    atomic_fetch_and(&swap->pool->taken[i / 64], ~((uint64_t)1 << i % 64));
}

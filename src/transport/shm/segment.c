#include "transport/shm/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/reserve.h"
#include "object/object.h"

#define LINES(kib) ((kib)*KIB / CACHE_LINE)

/* Pages count only once they are touched. With every one touched, 256 ranks use 47 MiB. */
static const struct geometry geometries[] = {
    {16, .inbox = {MOST_INBOX_CELLS, LINES(512)}, .ring = {256, LINES(128)}, .rings = MAX_RINGS,
     .swap_buffers = MOST_SWAP_BUFFERS, .swap_bytes = MOST_CELL_DATA},
    {64, .inbox = {MOST_INBOX_CELLS, LINES(256)}, .ring = {256, LINES(64)}, .rings = 4, .swap_buffers = 8,
     .swap_bytes = 32 * KIB},
    {128, .inbox = {256, LINES(128)}, .ring = {128, LINES(32)}, .rings = 6},
    {INT_MAX, .inbox = {256, LINES(64)}, .ring = {128, LINES(16)}, .rings = 4},
};

struct segment own_segment;

int segment_commit(const struct segment *segment, int64_t offset, int64_t bytes) {
    struct rlimit limit;
    /* Past this limit the kernel would kill the process with SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && (rlim_t)(offset + bytes) > limit.rlim_cur)
        return fail(MPI_ERR_NO_MEM,
                    "the job's shared memory must grow to %" PRId64
                    " bytes, which is over the file size limit; raise it with ulimit -f",
                    offset + bytes);
    while (fallocate(segment->node.memory_fd, 0, offset, bytes) != 0)
        if (errno != EINTR)
            return fail(MPI_ERR_NO_MEM, "cannot get %" PRId64 " bytes of shared memory: %s", bytes,
                        strerror(errno));
    return MPI_SUCCESS;
}

static int64_t collective_start(int64_t rank_bytes, int size, int64_t place) {
    return round_up(rank_bytes * size, 64 * KIB) + place * COLLECTIVE_MEMORY_BYTES;
}

static int map_segment(struct segment *segment, const struct shared_node *node, int64_t offset) {
    const struct geometry *geometry = geometries;
    while (node->size > geometry->most_ranks) geometry++;
    int64_t rank_bytes = (int64_t)sizeof(struct mailbox) + queue_bytes(geometry->inbox) +
                         min64(geometry->rings, node->size) * queue_bytes(geometry->ring);
    int64_t bytes =
        round_up(collective_start(rank_bytes, node->size, node->size) + (int64_t)sizeof(struct region_table),
                 sysconf(_SC_PAGESIZE));
    *segment = (struct segment){
        .node = *node, .geometry = geometry, .offset = offset, .rank_bytes = rank_bytes, .bytes = bytes};
    TRY(segment_commit(segment, offset + bytes - 1, 1));
    segment->memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, node->memory_fd, offset);
    if (segment->memory == MAP_FAILED)
        return fail(MPI_ERR_NO_MEM, "cannot map %" PRId64 " bytes of shared memory: %s", bytes,
                    strerror(errno));
    /* A child of fork() has no place in the job, and a core dump no use for other ranks' queues. */
    madvise(segment->memory, bytes, MADV_DONTFORK);
    madvise(segment->memory, bytes, MADV_DONTDUMP);
    return MPI_SUCCESS;
}

static int map_on_heap(const struct shared_node *node, int64_t offset, struct segment **segment) {
    if (!(*segment = reserve_malloc(sizeof **segment))) return fail_no_memory("a segment of shared memory");
    int error = map_segment(*segment, node, offset);
    if (error) free(*segment);
    return error;
}

int segment_map_another(int64_t offset, struct segment **segment) {
    return map_on_heap(&boot.node, offset, segment);
}

int segment_attach(const struct shared_node *node) {
    if (node->first_peer == boot.node.first_peer) return map_segment(&own_segment, node, node->memory_start);
    struct segment *segment;
    TRY(map_on_heap(node, node->memory_start, &segment));
    segment->next = own_segment.next;
    own_segment.next = segment;
    return MPI_SUCCESS;
}

void segment_unmap(struct segment *segment) {
    munmap(segment->memory, segment->bytes);
    if (segment != &own_segment) free(segment);
}

void segment_detach(struct segment *other) {
    struct segment *before = &own_segment;
    while (before->next != other) before = before->next;
    before->next = other->next;
    segment_unmap(other);
}

void segment_detach_all(void) {
    while (own_segment.next) segment_detach(own_segment.next);
    segment_unmap(&own_segment);
    own_segment = (struct segment){0};
}

struct segment *segment_of(peer_id peer) {
    struct segment *segment = &own_segment;
    while (segment && !node_has(&segment->node, peer)) segment = segment->next;
    return segment;
}

struct mailbox *segment_mailbox(const struct segment *segment, peer_id peer) {
    return (struct mailbox *)(void *)(segment->memory +
                                      (peer - segment->node.first_peer) * segment->rank_bytes);
}

void *segment_collective_memory(const struct segment *segment, peer_id peer) {
    return segment->memory +
           collective_start(segment->rank_bytes, segment->node.size, peer - segment->node.first_peer);
}

struct region_table *segment_region_table(const struct segment *segment) {
    return segment_collective_memory(segment, segment->node.first_peer + (peer_id)segment->node.size);
}

struct queue_end segment_inbox(const struct segment *segment, peer_id peer) {
    return (struct queue_end){.queue = (struct queue *)(segment_mailbox(segment, peer) + 1),
                              .size = segment->geometry->inbox};
}

struct queue_end segment_ring(const struct segment *segment, peer_id peer, int ring) {
    const struct geometry *geometry = segment->geometry;
    char *rings = (char *)segment_inbox(segment, peer).queue + queue_bytes(geometry->inbox);
    return (struct queue_end){.queue = (void *)(rings + ring * queue_bytes(geometry->ring)),
                              .size = geometry->ring};
}

/* A region is a range of the job's file. Ranges are never used twice: the file is sparse, and 2^63 bytes long
 * at most, so destroying a region only has to punch a hole. */
#include "transport/shm/region.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "object/object.h"
#include "transport/shm/shm.h"

/* Committing more than there is would bring the kernel's out-of-memory killer rather than an error. */
static bool exceeds_machine(int64_t bytes) {
    struct sysinfo machine;
    return bytes > MIB && sysinfo(&machine) == 0 &&
           (uint64_t)bytes / machine.mem_unit > (uint64_t)machine.totalram + machine.totalswap;
}

int region_create(int64_t bytes, struct region_address *address) {
    if (exceeds_machine(bytes))
        return fail(MPI_ERR_NO_MEM, "%" PRId64 " bytes of shared memory are more than this machine has",
                    bytes);
    bytes = round_up(max64(bytes, 1), sysconf(_SC_PAGESIZE));
    int64_t offset =
        atomic_fetch_add(&segment_mailbox(&own_segment, boot.node.first_peer)->region_bytes, bytes);
    *address = (struct region_address){.offset = boot.node.memory_start + own_segment.bytes +
                                                 swap_pool_bytes() + offset,
                                       .bytes = bytes,
                                       .creator = boot.process};
    return segment_commit(&own_segment, address->offset, bytes);
}

int region_map(const struct region_address *address, void **memory) {
    int fd = segment_of(address->creator)->node.memory_fd;
    *memory = mmap(NULL, address->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, address->offset);
    if (*memory != MAP_FAILED) return MPI_SUCCESS;
    *memory = NULL;
    return fail(MPI_ERR_NO_MEM, "cannot map %" PRId64 " bytes of shared memory: %s", address->bytes,
                strerror(errno));
}

void region_unmap(const struct region_address *address, void *memory) { munmap(memory, address->bytes); }

void region_destroy(const struct region_address *address) {
    int fd = segment_of(address->creator)->node.memory_fd;
    fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, address->offset, address->bytes);
}

struct doorbell *peer_doorbell(peer_id peer) {
    const struct shared_node *node = &segment_of(peer)->node;
    return &node->control->ranks[peer - node->first_peer].doorbell;
}

/* A region is a range of the job's file. Destroying it punches a hole, which gives its memory back. The range
 * is used again too, because ulimit -f limits the file's length and not its contents. */
#include "transport/shm/region.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "object/object.h"
#include "transport/shm/shm.h"

/* ---- The table of free ranges ---- */

/* A lock on a byte of the file belongs to a process, and the kernel drops it if that dies. */
enum { LOCKED_BYTE = 1 };
static pthread_mutex_t threads_lock = PTHREAD_MUTEX_INITIALIZER;

static bool set_file_lock(const struct segment *segment, short type) {
    struct flock lock = {.l_type = type, .l_start = LOCKED_BYTE, .l_len = 1};
    while (fcntl(segment->node.memory_fd, F_SETLKW, &lock) != 0)
        if (errno != EINTR) return false;
    return true;
}

/* NULL if the lock cannot be had. */
static struct region_table *table_open(const struct segment *segment) {
    pthread_mutex_lock(&threads_lock);
    if (!set_file_lock(segment, F_WRLCK)) {
        pthread_mutex_unlock(&threads_lock);
        return NULL;
    }
    struct region_table *table = segment_region_table(segment);
    /* A process has died half-way through a change. Forgetting what is free is always safe. */
    if (table->is_changing) table->count = 0;
    table->is_changing = true;
    atomic_signal_fence(memory_order_seq_cst);
    return table;
}

static void table_close(const struct segment *segment) {
    atomic_signal_fence(memory_order_seq_cst);
    segment_region_table(segment)->is_changing = false;
    set_file_lock(segment, F_UNLCK);
    pthread_mutex_unlock(&threads_lock);
}

static void range_remove(struct region_table *table, struct free_range *range) {
    memmove(range, range + 1, (size_t)(table->ranges + --table->count - range) * sizeof *range);
}

/* The smallest range that fits, so that small regions leave the large ranges whole. */
static int64_t range_take(struct region_table *table, int64_t bytes) {
    struct free_range *best = NULL;
    int64_t least = INT64_MAX;
    for (struct free_range *range = table->ranges; range < table->ranges + table->count && least > bytes;
         range++) {
        int64_t length = range->end - range->start;
        if (length >= bytes && length < least) best = range, least = length;
    }
    if (!best) return (table->end += bytes) - bytes;
    int64_t start = best->start;
    if ((best->start += bytes) == best->end) range_remove(table, best);
    return start;
}

/* A range for which the table has no room is only never used again. */
static void range_give_back(struct region_table *table, struct free_range freed) {
    struct free_range *place = table->ranges + table->count;
    while (place > table->ranges && place[-1].start > freed.start) place--;
    if (place < table->ranges + table->count && place->start == freed.end) {
        freed.end = place->end;
        range_remove(table, place);
    }
    if (place > table->ranges && place[-1].end == freed.start) {
        freed.start = (--place)->start;
        range_remove(table, place);
    }
    if (freed.end == table->end) {
        table->end = freed.start;
    } else if (table->count < MOST_FREE_RANGES) {
        memmove(place + 1, place, (size_t)(table->ranges + table->count++ - place) * sizeof *place);
        *place = freed;
    }
}

/* ---- Regions ---- */

/* Committing more than there is would bring the kernel's out-of-memory killer rather than an error. */
static bool exceeds_machine(int64_t bytes) {
    struct sysinfo machine;
    return bytes > MIB && sysinfo(&machine) == 0 &&
           (uint64_t)bytes / machine.mem_unit > (uint64_t)machine.totalram + machine.totalswap;
}

static int create(int64_t bytes, bool commits, struct region_address *address) {
    *address = (struct region_address){0};
    bytes = round_up(max64(bytes, 1), sysconf(_SC_PAGESIZE));
    struct region_table *table = table_open(&own_segment);
    if (!table) return fail(MPI_ERR_NO_MEM, "cannot lock the job's shared memory: %s", strerror(errno));
    if (!table->end) table->end = boot.node.memory_start + own_segment.bytes + swap_pool_bytes();
    struct region_address taken = {
        .offset = range_take(table, bytes), .bytes = bytes, .creator = boot.process};
    table_close(&own_segment);
    int64_t committed = commits ? bytes : 1;
    int error = segment_commit(&own_segment, taken.offset + bytes - committed, committed);
    if (error)
        region_destroy(&taken);
    else
        *address = taken;
    return error;
}

static int create_to_fill(int64_t bytes, bool commits, struct region_address *address) {
    if (!exceeds_machine(bytes)) return create(bytes, commits, address);
    *address = (struct region_address){0};
    return fail(MPI_ERR_NO_MEM, "%" PRId64 " bytes of shared memory are more than this machine has", bytes);
}

int region_create(int64_t bytes, struct region_address *address) {
    return create_to_fill(bytes, true, address);
}
int region_create_untouched(int64_t bytes, struct region_address *address) {
    return create_to_fill(bytes, false, address);
}
int region_reserve(int64_t bytes, struct region_address *address) { return create(bytes, false, address); }

int region_map(const struct region_address *address, void **memory) {
    int fd = segment_of(address->creator)->node.memory_fd;
    *memory = mmap(NULL, address->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, address->offset);
    if (*memory != MAP_FAILED) return MPI_SUCCESS;
    *memory = NULL;
    return fail(MPI_ERR_NO_MEM, "cannot map %" PRId64 " bytes of shared memory: %s", address->bytes,
                strerror(errno));
}

void region_unmap(const struct region_address *address, void *memory) { munmap(memory, address->bytes); }

bool region_abandon(const struct region_address *address) {
    int fd = segment_of(address->creator)->node.memory_fd;
    return fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, address->offset, address->bytes) == 0;
}

void region_destroy(const struct region_address *address) {
    const struct segment *segment = segment_of(address->creator);
    struct region_table *table = region_abandon(address) ? table_open(segment) : NULL;
    if (!table) return;
    range_give_back(table, (struct free_range){address->offset, address->offset + address->bytes});
    table_close(segment);
}

struct doorbell *peer_doorbell(peer_id peer) {
    const struct shared_node *node = &segment_of(peer)->node;
    return &node->control->ranks[peer - node->first_peer].doorbell;
}

/* The packed bytes pass through the pinned blocks of staging.h. The runs of one block are collected, and then
 * given to the driver as a few boxes. */
#include "memory/cuda/copy.h"

#include "memory/cuda/boxes.h"
#include "memory/cuda/staging.h"

enum {
    MOST_RUNS = 32 * KIB,
    MOST_ALLOCATIONS = 64,
    SMALLEST_PAGE = 4 * KIB,
    /* Runs are irregular if they take more copies than this, and more than one for so many runs. */
    FEW_COPIES = 4,
    RUNS_PER_COPY = 32,
    /* Reading a gap of this size takes less time than starting another copy. */
    LARGEST_GAP_READ = 16 * KIB,
};

struct gpu_range {
    uintptr_t start;
    size_t bytes;
};

static struct {
    char *packed, *next; /* the latter is for the next run */
    int64_t bytes;
    enum gpu_direction direction;
    struct memory_failure failure;
    struct staging *staging; /* whose context is pushed, or NULL */

    struct pinned_block {
        char *packed;
        int32_t bytes; /* 0 while it is free */
    } blocks[STAGING_BLOCKS];
    int filling; /* the block that the runs are for */
    int run_count, allocation_count, last_allocation;
    struct gpu_range host_page; /* the last that was met */
} copy;

static struct gpu_run runs[MOST_RUNS], spans[MOST_RUNS];
static struct gpu_range allocations[MOST_ALLOCATIONS];

static bool holds(struct gpu_range range, uintptr_t address) { return address - range.start < range.bytes; }
static char *block_memory(int block) { return copy.staging->pinned + block * STAGING_BLOCK_BYTES; }

/* For a run that turns out to be in host memory. */
static void copy_on_host(char *packed, char *run, int64_t bytes) {
    memcpy(copy.direction == TO_GPU ? run : packed, copy.direction == TO_GPU ? packed : run, bytes);
}

/* ---- Starting copies ---- */

static void start_box(const struct box *box, char *memory) {
    cuda_stream stream = copy.staging->streams[copy.filling];
    cuda_address address = box->first.address;
    char *host = memory + box->first.at;
    size_t width = box->first.bytes;
    bool to_gpu = copy.direction == TO_GPU;
    if (box->planes > 1) {
        struct cuda_side_3d near = {.memory_type = CU_MEMORYTYPE_HOST,
                                    .host = host,
                                    .pitch = box->host.pitch,
                                    .rows_per_plane = box->host.rows_per_plane};
        struct cuda_side_3d far = {.memory_type = CU_MEMORYTYPE_DEVICE,
                                   .device = address,
                                   .pitch = box->gpu.pitch,
                                   .rows_per_plane = box->gpu.rows_per_plane};
        struct cuda_copy_3d whole = {to_gpu ? near : far, to_gpu ? far : near, width, box->rows, box->planes};
        CUDA_TRY(&copy.failure, cuMemcpy3DAsync, &whole, stream);
    } else if (box->rows > 1) {
        struct cuda_side_2d near = {
            .memory_type = CU_MEMORYTYPE_HOST, .host = host, .pitch = box->host.pitch};
        struct cuda_side_2d far = {
            .memory_type = CU_MEMORYTYPE_DEVICE, .device = address, .pitch = box->gpu.pitch};
        struct cuda_copy_2d whole = {to_gpu ? near : far, to_gpu ? far : near, width, box->rows};
        CUDA_TRY(&copy.failure, cuMemcpy2DAsync, &whole, stream);
    } else if (to_gpu) {
        CUDA_TRY(&copy.failure, cuMemcpyHtoDAsync, address, host, width, stream);
    } else {
        CUDA_TRY(&copy.failure, cuMemcpyDtoHAsync, host, address, width, stream);
    }
}

/* Returns how many copies the runs take, and starts them unless `memory` is NULL. */
static int start_runs(const struct gpu_run *list, int count, char *memory) {
    int copies = 0;
    for (int done = 0, covered; done < count && !copy.failure.result; done += covered) {
        struct box boxes[MOST_FIELDS];
        int found = boxes_find(list + done, count - done, copy.staging->most_pitch, boxes, &covered);
        for (int i = 0; memory && i < found; i++) start_box(&boxes[i], memory);
        copies += found;
    }
    return copies;
}

static void await_stream(int block) {
    CUDA_TRY(&copy.failure, cuStreamSynchronize, copy.staging->streams[block]);
}

/* ---- Irregular runs ----
 * The processor puts these in the order of their addresses, in the scratch memory, where neighbours join.
 * That mends a negative stride or a permutation. Reading may also take in the gaps. Writing may not, because
 * a kernel or another receive may be changing them. */

static int compare_addresses(const void *one, const void *other) {
    uintptr_t first = ((const struct gpu_run *)one)->address,
              second = ((const struct gpu_run *)other)->address;
    return (first > second) - (first < second);
}

static bool are_sorted(void) {
    for (int i = 1; i < copy.run_count; i++)
        if (runs[i].address < runs[i - 1].address) return false;
    return true;
}

/* Joins the runs from `first` on into spans, until the scratch memory is full. Returns where it stopped. */
static int join_runs(int first, int *span_count) {
    int64_t gap = copy.direction == FROM_GPU ? LARGEST_GAP_READ : 0, used = 0;
    struct gpu_run *span = NULL;
    for (*span_count = 0; first < copy.run_count; first++) {
        struct gpu_run *run = &runs[first];
        bool joins =
            span && span->allocation == run->allocation && run->address <= span->address + span->bytes + gap;
        int64_t place = joins ? span->at + (int64_t)(run->address - span->address) : used;
        if (place + run->bytes > STAGING_SCRATCH_BYTES) break;
        if (!joins) {
            span = &spans[(*span_count)++];
            *span = (struct gpu_run){run->address, (int32_t)place, .allocation = run->allocation};
        }
        run->in_scratch = (int32_t)place;
        used = max64(used, place + run->bytes);
        span->bytes = (int32_t)(used - span->at);
    }
    return first;
}

static void copy_through_scratch(char *memory) {
    char *scratch = block_memory(STAGING_BLOCKS);
    for (int first = 0, end, span_count; first < copy.run_count && !copy.failure.result; first = end) {
        end = join_runs(first, &span_count);
        for (int i = first; copy.direction == TO_GPU && i < end; i++)
            memcpy(scratch + runs[i].in_scratch, memory + runs[i].at, runs[i].bytes);
        start_runs(spans, span_count, scratch);
        await_stream(copy.filling);
        for (int i = first; copy.direction == FROM_GPU && i < end; i++)
            memcpy(memory + runs[i].at, scratch + runs[i].in_scratch, runs[i].bytes);
    }
}

/* ---- Blocks ---- */

static void finish_block(int index) {
    struct pinned_block *block = &copy.blocks[index];
    if (block->bytes == 0) return;
    await_stream(index);
    if (copy.direction == FROM_GPU) memcpy(block->packed, block_memory(index), block->bytes);
    block->bytes = 0;
}

/* Starts the copies of the block that has been filled, and makes the other one ready. */
static void start_block(void) {
    const struct pinned_block *block = &copy.blocks[copy.filling];
    if (block->bytes == 0) return;
    char *memory = block_memory(copy.filling);
    if (copy.direction == TO_GPU) memcpy(memory, block->packed, block->bytes);
    bool is_irregular = copy.run_count > FEW_COPIES &&
                        start_runs(runs, copy.run_count, NULL) > FEW_COPIES + copy.run_count / RUNS_PER_COPY;
    bool needs_sorting = is_irregular && !are_sorted();
    if (needs_sorting) qsort(runs, copy.run_count, sizeof *runs, compare_addresses);
    if (needs_sorting || (is_irregular && copy.direction == FROM_GPU))
        copy_through_scratch(memory);
    else
        start_runs(runs, copy.run_count, memory);
    copy.run_count = 0;
    copy.filling = !copy.filling;
    finish_block(copy.filling);
}

static void leave_context(void) {
    if (!copy.staging) return;
    start_block();
    finish_block(!copy.filling);
    staging_leave(copy.staging);
    copy.staging = NULL;
    copy.allocation_count = 0;
}

/* Takes as many of the bytes as the block has room for, and returns their place in it. */
static int32_t take_room(int64_t *bytes) {
    if (copy.blocks[copy.filling].bytes == STAGING_BLOCK_BYTES || copy.run_count == MOST_RUNS) start_block();
    struct pinned_block *block = &copy.blocks[copy.filling];
    int32_t at = block->bytes;
    if (at == 0) block->packed = copy.next;
    *bytes = min64(*bytes, STAGING_BLOCK_BYTES - at);
    block->bytes += (int32_t)*bytes;
    return at;
}

/* ---- Where a run lies ---- */

static void add_allocation(struct gpu_range range) {
    if (copy.allocation_count == MOST_ALLOCATIONS) {
        start_block();
        copy.allocation_count = 0;
    }
    allocations[copy.last_allocation = copy.allocation_count++] = range;
}

static void enter_allocation(struct cuda_allocation *found, struct gpu_range run) {
    if (copy.staging && !staging_serves(copy.staging, found)) leave_context();
    if (!copy.staging && !(copy.staging = staging_enter(found, &copy.failure))) return;
    struct gpu_range range = {found->start, found->bytes};
    /* Reserved addresses may have holes between their mappings. */
    if (!found->context &&
        CUDA_CALL(cuMemGetAddressRange, &found->start, &found->bytes, run.start) == CUDA_SUCCESS)
        range = (struct gpu_range){found->start, found->bytes};
    /* The program's cudaMemcpy to this memory could otherwise return before the data is there to be sent. */
    if (found->context && !found->is_managed)
        CUDA_CALL(cuPointerSetAttribute, &(unsigned){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, run.start);
    add_allocation(holds(range, run.start) ? range : run);
}

/* Returns whether the run starts in `last_allocation`, or else it is in `host_page`, or has failed. A run
 * that has left GPU memory half-way, or is in no memory at all, goes to the driver to be refused. */
static bool locate(struct gpu_range run, bool has_begun_on_gpu) {
    for (int tried = 0; tried < copy.allocation_count; tried++) {
        if (copy.last_allocation >= copy.allocation_count) copy.last_allocation = 0;
        if (holds(allocations[copy.last_allocation], run.start)) return true;
        copy.last_allocation++;
    }
    struct cuda_allocation found;
    if (holds(copy.host_page, run.start) || !cuda_find_allocation(run.start, &found, &copy.failure))
        return false;
    if (found.is_on_gpu) {
        enter_allocation(&found, run);
    } else if (!has_begun_on_gpu && !address_is_unreadable(run.start)) {
        copy.host_page = (struct gpu_range){run.start & -(uintptr_t)SMALLEST_PAGE, SMALLEST_PAGE};
        return false;
    } else if (copy.staging) {
        add_allocation(run);
    } else {
        cuda_succeeds(&copy.failure, NULL, CUDA_ERROR_INVALID_VALUE);
    }
    return !copy.failure.result;
}

/* ---- The interface ---- */

void gpu_copy_begin(char *packed, int64_t bytes, enum gpu_direction direction) {
    staging_lock();
    memset(&copy, 0, sizeof copy);
    copy.packed = copy.next = packed;
    copy.bytes = bytes;
    copy.direction = direction;
}

/* A block stands for all the packed bytes in its range, so those of host memory take their place in it too.
 */
static int64_t add_host_run(struct gpu_range run) {
    int64_t bytes = (int64_t)run.bytes;
    int32_t at = copy.staging ? take_room(&bytes) : 0;
    bool is_staged = copy.staging && copy.direction == FROM_GPU;
    copy_on_host(is_staged ? block_memory(copy.filling) + at : copy.next, (char *)run.start, bytes);
    return bytes;
}

static int64_t add_gpu_run(struct gpu_range run) {
    struct gpu_range allocation = allocations[copy.last_allocation];
    int64_t bytes = min64((int64_t)run.bytes, (int64_t)(allocation.start + allocation.bytes - run.start));
    int32_t at = take_room(&bytes);
    runs[copy.run_count++] =
        (struct gpu_run){run.start, at, (int32_t)bytes, .allocation = copy.last_allocation};
    return bytes;
}

void gpu_copy_add(const void *address, int64_t bytes) {
    bool is_on_gpu = false;
    for (struct gpu_range run = {(uintptr_t)address, bytes}; run.bytes > 0 && !copy.failure.result;) {
        is_on_gpu = locate(run, is_on_gpu);
        if (copy.failure.result) return;
        int64_t taken = is_on_gpu ? add_gpu_run(run) : add_host_run(run);
        copy.next += taken;
        run = (struct gpu_range){run.start + taken, run.bytes - taken};
    }
}

struct memory_failure gpu_copy_end(void) {
    leave_context();
    struct memory_failure failure = copy.failure;
    if (failure.result && copy.direction == FROM_GPU) memset(copy.packed, 0, copy.bytes);
    staging_unlock();
    return failure;
}

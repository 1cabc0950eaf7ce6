/* The stand-in's allocations. A device address is in inaccessible pages, and its bytes are on the heap. */
#include <search.h>
#include <sys/mman.h>

#include "gpu/helpers/stand_in.h"

enum { PAGE = 4096 };

static void *allocations, *reservations; /* trees of struct allocation */
static unsigned long long last_id;

/* Ranges that overlap are equal. */
static int compare(const void *one, const void *other) {
    const struct allocation *a = one, *b = other;
    return a->start + a->bytes <= b->start ? -1 : b->start + b->bytes <= a->start;
}

static struct allocation *find(void *const *tree, cuda_address start, size_t bytes) {
    struct allocation **found = tfind(&(struct allocation){start, .bytes = bytes}, tree, compare);
    return found ? *found : NULL;
}

struct allocation *allocation_at(cuda_address address) {
    return find(&allocations, address, 1);
}

bool range_is_allocated(cuda_address start, size_t bytes) {
    for (const struct allocation *at = allocation_at(start), *next; at && at->is_accessible; at = next) {
        if (start + bytes <= at->start + at->bytes) return true;
        next = allocation_at(at->start + at->bytes);
        if (at->sort != MAPPED || !next || next->sort != MAPPED) break;
    }
    return false;
}

static int record(void **tree, struct allocation allocation) {
    struct allocation *kept = malloc(sizeof *kept);
    if (!kept) undefined("out of memory");
    *kept = allocation;
    kept->id = ++last_id;
    if (tree == &allocations) {
        kept->data = kept->sort == PINNED ? (char *)kept->start : malloc(kept->bytes);
        if (!kept->data) undefined("out of memory");
        memset(kept->data, 0xcd, kept->bytes);
    }
    if (!tsearch(kept, tree, compare)) undefined("out of memory");
    stand_in.pinned_allocations += kept->sort == PINNED;
    return CUDA_SUCCESS;
}

/* An inaccessible page follows each allocation, so that none adjoins other memory. */
static int allocate(cuda_address *start, struct allocation allocation) {
    REFUSE_UNLESS(allocation.bytes > 0);
    void *pages = mmap(NULL, allocation.bytes + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
    if (allocation.sort == PINNED) mprotect(pages, allocation.bytes, PROT_READ | PROT_WRITE);
    *start = allocation.start = (uintptr_t)pages;
    allocation.is_accessible = true;
    allocation.device = current_context()->device;
    allocation.context = allocation.sort == POOLED ? NULL : current_context();
    return record(&allocations, allocation);
}

static int release(struct allocation *allocation) {
    tdelete(allocation, &allocations, compare);
    stand_in.pinned_allocations -= allocation->sort == PINNED;
    if (allocation->sort != PINNED) free(allocation->data);
    if (allocation->sort != MAPPED) munmap((void *)allocation->start, allocation->bytes + PAGE);
    free(allocation);
    return CUDA_SUCCESS;
}

struct search {
    cuda_context context;
    struct allocation *found;
};

static void visit(const void *node, VISIT when, void *state) {
    struct search *search = state;
    struct allocation *allocation = *(struct allocation *const *)node;
    if (allocation->context == search->context) search->found = allocation;
}

void allocations_destroy(cuda_context context) {
    for (;;) {
        struct search search = {context, NULL};
        twalk_r(allocations, visit, &search);
        if (!search.found) return;
        release(search.found);
    }
}

int cuMemAlloc(cuda_address *start, size_t bytes) {
    ENTER(true);
    return allocate(start, (struct allocation){.bytes = bytes, .sort = DEVICE});
}

int cuMemAllocManaged(cuda_address *start, size_t bytes, unsigned flags) {
    ENTER(true);
    REFUSE_UNLESS(flags == CU_MEM_ATTACH_GLOBAL);
    return allocate(start, (struct allocation){.bytes = bytes, .sort = MANAGED});
}

int cuMemAllocAsync(cuda_address *start, size_t bytes, cuda_stream stream) {
    ENTER(true);
    return allocate(start, (struct allocation){.bytes = bytes, .sort = POOLED});
}

int cuMemHostAlloc(void **start, size_t bytes, unsigned flags) {
    ENTER(true);
    cuda_address address = 0;
    int result = allocate(&address, (struct allocation){.bytes = bytes, .sort = PINNED});
    *start = (void *)address;
    return result;
}

int cuMemFree(cuda_address start) {
    ENTER(false);
    struct allocation *found = allocation_at(start);
    REFUSE_UNLESS(found && found->start == start && found->sort != PINNED && found->sort != MAPPED);
    return release(found);
}

int cuMemFreeHost(void *start) {
    ENTER(true);
    struct allocation *found = allocation_at((uintptr_t)start);
    REFUSE_UNLESS(found && found->data == start && found->sort == PINNED);
    return release(found);
}

/* ---- Virtual memory. A handle is its device's number plus one, and may be mapped only once. ---- */

int cuMemAddressReserve(cuda_address *start, size_t bytes, size_t alignment, cuda_address hint,
                        unsigned long long flags) {
    ENTER(false);
    REFUSE_UNLESS(bytes > 0 && bytes % GPU_GRANULE == 0 && flags == 0);
    void *pages = mmap((void *)hint, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
    *start = (uintptr_t)pages;
    return record(&reservations, (struct allocation){*start, bytes, .sort = MAPPED});
}

int cuMemAddressFree(cuda_address start, size_t bytes) {
    ENTER(false);
    struct allocation *found = find(&reservations, start, 1);
    REFUSE_UNLESS(found && found->start == start && found->bytes == bytes &&
                  !find(&allocations, start, bytes));
    tdelete(found, &reservations, compare);
    free(found);
    munmap((void *)start, bytes);
    return CUDA_SUCCESS;
}

int cuMemCreate(unsigned long long *handle, size_t bytes, const struct cuda_properties *properties,
                unsigned long long flags) {
    ENTER(false);
    REFUSE_UNLESS(bytes % GPU_GRANULE == 0 && properties->type == CU_MEM_ALLOCATION_TYPE_PINNED &&
                  properties->location_type == CU_MEM_LOCATION_TYPE_DEVICE);
    *handle = properties->device + 1;
    return CUDA_SUCCESS;
}

int cuMemRelease(unsigned long long handle) {
    ENTER(false);
    REFUSE_UNLESS(handle > 0 && handle <= DEVICES);
    return CUDA_SUCCESS;
}

int cuMemMap(cuda_address start, size_t bytes, size_t offset, unsigned long long handle,
             unsigned long long flags) {
    ENTER(false);
    const struct allocation *room = find(&reservations, start, 1);
    REFUSE_UNLESS(room && start + bytes <= room->start + room->bytes && !find(&allocations, start, bytes) &&
                  offset == 0);
    return record(&allocations, (struct allocation){start, bytes, .sort = MAPPED, .device = (int)handle - 1});
}

int cuMemUnmap(cuda_address start, size_t bytes) {
    ENTER(false);
    struct allocation *found = allocation_at(start);
    REFUSE_UNLESS(found && found->sort == MAPPED && found->start == start && found->bytes == bytes);
    return release(found);
}

int cuMemSetAccess(cuda_address start, size_t bytes, const struct cuda_access *access, size_t count) {
    ENTER(false);
    struct allocation *found = allocation_at(start);
    REFUSE_UNLESS(found && found->sort == MAPPED && found->bytes == bytes && count == 1 &&
                  access->device == found->device);
    found->is_accessible = access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    return CUDA_SUCCESS;
}

/* ---- Questions ---- */

int cuPointerGetAttributes(unsigned count, int *attributes, void **values, cuda_address address) {
    ENTER(false);
    static const struct allocation unknown = {.device = -2};
    const struct allocation *found = allocation_at(address), *at = found ? found : &unknown;
    const struct allocation *range = at->sort == MAPPED ? find(&reservations, address, 1) : at;
    for (unsigned i = 0; i < count; i++) {
        switch (attributes[i]) {
        case CU_POINTER_ATTRIBUTE_CONTEXT: *(cuda_context *)values[i] = at->context; break;
        case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
            *(unsigned *)values[i] = !found               ? 0
                                     : at->sort == PINNED ? CU_MEMORYTYPE_HOST
                                                          : CU_MEMORYTYPE_DEVICE;
            break;
        case CU_POINTER_ATTRIBUTE_BUFFER_ID: *(unsigned long long *)values[i] = at->id; break;
        case CU_POINTER_ATTRIBUTE_IS_MANAGED: *(unsigned *)values[i] = at->sort == MANAGED; break;
        case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *(int *)values[i] = at->device; break;
        case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: *(cuda_address *)values[i] = range->start; break;
        case CU_POINTER_ATTRIBUTE_RANGE_SIZE: *(size_t *)values[i] = range->bytes; break;
        default: return CUDA_ERROR_INVALID_VALUE;
        }
    }
    return CUDA_SUCCESS;
}

int cuPointerSetAttribute(const void *value, int attribute, cuda_address address) {
    ENTER(false);
    const struct allocation *found = allocation_at(address);
    REFUSE_UNLESS(found && attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS);
    return found->sort == MAPPED ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

int cuMemGetAddressRange(cuda_address *start, size_t *bytes, cuda_address address) {
    ENTER(true);
    const struct allocation *found = allocation_at(address);
    if (!found) return CUDA_ERROR_NOT_FOUND;
    *start = found->start;
    *bytes = found->bytes;
    return CUDA_SUCCESS;
}

#include "memory/kind.h"

#include "base/os/loader.h"

static struct memory_kind kinds[MOST_MEMORY_KINDS];
int memory_kind_count;

const struct memory_kind gpu_memory = {.detect = cuda_owns};

const struct memory_kind *memory_register(const struct memory_kind *kind) {
    for (const struct memory_kind *known = kinds; known < kinds + memory_kind_count; known++)
        if (known->detect == kind->detect && known->pin == kind->pin && known->unpin == kind->unpin)
            return known;
    if (memory_kind_count == MOST_MEMORY_KINDS) return NULL;
    memory_stop_watching();
    kinds[memory_kind_count] = *kind;
    return &kinds[memory_kind_count++];
}

const struct memory_kind *memory_detect(const void *address) {
    for (const struct memory_kind *kind = kinds; kind < kinds + memory_kind_count; kind++)
        if (kind->detect && kind->detect(address)) return kind;
    return NULL;
}

/* A search of the disk takes longer than some calls that report the answer, so it is repeated only after the
 * program has loaded something. */
bool memory_supports_cuda(void) {
    static _Atomic uint64_t loads_when_missing;
    static atomic_bool was_found;
    if (was_found) return true;
    uint64_t loads = loader_count_loads();
    if (loads == loads_when_missing) return false;
    if (loader_can_find(CUDA_DRIVER_LIBRARY))
        was_found = true;
    else
        loads_when_missing = loads;
    return was_found;
}

/* A program looks for the very words that it asked for, so the restrictors are spelt out. */
int info_set_memory_kinds(struct info *info) {
    return info_set(info, "mpi_memory_alloc_kinds",
                    memory_supports_cuda() ? "mpi,system,cuda,cuda:device,cuda:host,cuda:managed"
                                           : "mpi,system");
}

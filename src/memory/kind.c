#include "memory/kind.h"

static struct memory_kind kinds[MOST_MEMORY_KINDS];
int memory_kind_count;

const struct memory_kind *memory_register(const struct memory_kind *kind) {
    for (const struct memory_kind *known = kinds; known < kinds + memory_kind_count; known++)
        if (known->detect == kind->detect && known->pin == kind->pin && known->unpin == kind->unpin)
            return known;
    if (memory_kind_count == MOST_MEMORY_KINDS) return NULL;
    kinds[memory_kind_count] = *kind;
    return &kinds[memory_kind_count++];
}

const struct memory_kind *memory_detect(const void *address) {
    for (const struct memory_kind *kind = kinds; kind < kinds + memory_kind_count; kind++)
        if (kind->detect && kind->detect(address)) return kind;
    return NULL;
}

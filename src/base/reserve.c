#include "base/reserve.h"

/* Small enough for malloc to keep it in the heap when it is freed. Its pages are never touched. */
enum { RESERVE_BYTES = 96 * KIB };

static _Atomic(void *) reserve;

bool reserve_release(void) {
    void *memory = atomic_exchange(&reserve, NULL);
    bool was_held = memory;
    free(memory);
    return was_held;
}

void reserve_restore(void) {
    if (!atomic_load_explicit(&reserve, memory_order_relaxed))
        free(atomic_exchange(&reserve, malloc(RESERVE_BYTES)));
}

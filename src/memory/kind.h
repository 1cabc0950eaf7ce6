/* Kinds of memory other than the host's.
 *
 * The processor may read and write host memory at any time. Memory of any other kind is reached only between
 * the kind's `pin` and `unpin`, which src/type calls around each piece that it packs or unpacks. Copies and
 * reductions are built on those two. A buffer carries its kind (type/type.h), which is NULL for host memory.
 *
 * The only kind so far is Java's arrays, which the garbage collector may move while a call waits. A window's
 * own memory, and the packed side of MPI_Pack and MPI_Unpack, are always taken for host memory. */
#pragma once

#include "base/base.h"

struct memory_kind {
    /* Whether an address is of this kind. NULL if the address does not tell, and the program names the kind
     * with a datatype instead (type_movable). */
    bool (*detect)(const void *address);

    /* The first gives a host address for a buffer's base, which lasts until the second. They run under a
     * lock of the library's, on whichever thread makes progress. */
    void *(*pin)(void *base);
    void (*unpin)(void *base, void *address, int changed);
};

/* 0 until a kind is registered. That is all that a program with only host memory ever tests. */
extern INTERNAL int memory_kind_count;

static inline bool memory_has_kinds(void) { return unlikely(memory_kind_count != 0); }

/* Gives the library's copy of a kind, which lasts for good, and the same one for an equal kind. Returns NULL
 * if there are too many. Needs all the locks. */
enum { MOST_MEMORY_KINDS = 16 };
const struct memory_kind *memory_register(const struct memory_kind *kind);

/* NULL for host memory. */
const struct memory_kind *memory_detect(const void *address);

/* Kinds of memory other than the host's.
 *
 * The processor may read and write host memory at any time. Memory of any other kind is reached only through
 * src/type, piece by piece as it packs or unpacks. Copies and reductions are built on those two. A buffer
 * carries its kind (type/type.h), which is NULL for host memory.
 *
 * A registered kind gives the processor its memory between `pin` and `unpin`. Java's arrays are one, since
 * the garbage collector may move them while a call waits. The memory of NVIDIA's GPUs is the other sort: the
 * driver copies it (cuda/copy.h), and may fail to (failure.h). Only that sort can be a window's own memory,
 * or the packed side of MPI_Pack and MPI_Unpack. */
#pragma once

#include "memory/failure.h"
#include "object/info.h"

struct memory_kind {
    /* Whether an address is of this kind. NULL if the address does not tell, and the program names the kind
     * with a datatype instead (type_movable). */
    bool (*detect)(const void *address);

    /* The first gives a host address for a buffer's base, which lasts until the second. They run under a
     * lock of the library's, on whichever thread makes progress. */
    void *(*pin)(void *base);
    void (*unpin)(void *base, void *address, int changed);
};

/* ---- The one test of a program that has only host memory ---- */

/* Points to a word that is NULL while no kind is registered, and the program has loaded no library since
 * memory_look last ran. It changes under all the locks. See watch.c. */
extern INTERNAL struct link_map *const *memory_watch;

static inline bool memory_has_kinds(void) { return unlikely(*memory_watch != NULL); }

/* Takes up the CUDA driver if the program has loaded it. An entry point calls this before it looks at any
 * buffer. It may release the locks. */
void memory_look(void);

/* Makes memory_has_kinds true for good. Needs all the locks. */
void memory_stop_watching(void);

/* ---- Registered kinds ---- */

extern INTERNAL int memory_kind_count;

/* Gives the library's copy of a kind, which lasts for good, and the same one for an equal kind. Returns NULL
 * if there are too many. Needs all the locks. */
enum { MOST_MEMORY_KINDS = 16 };
const struct memory_kind *memory_register(const struct memory_kind *kind);

/* NULL if the address is of no registered kind. */
const struct memory_kind *memory_detect(const void *address);

/* ---- GPUs ---- */

/* The kind of a buffer that has any part in device or managed memory. Pinned memory is the host's. */
extern INTERNAL const struct memory_kind gpu_memory;

/* Set once memory_look has found the driver. Needs no lock, and neither does the next. */
extern INTERNAL atomic_bool memory_has_driver;

/* The driver is asked every time, since an address that is freed may come back as another kind. */
bool cuda_owns(const void *address);

static inline bool memory_is_on_gpu(const void *address) {
    return unlikely(memory_has_driver) && cuda_owns(address);
}

/* Whether the driver is loaded or installed. Programs ask before their first CUDA call has loaded it. */
bool memory_supports_cuda(void);

/* Says which kinds of memory may be given to MPI. Sessions, communicators, windows and files all report that.
 */
int info_set_memory_kinds(struct info *info);

/* Gives back all that the library holds of the driver's. A later copy takes it again. */
void memory_rest(void);

/* At exit, with no lock: unloads the marker of watch.c, which leak checkers would report. */
void memory_finish(void);

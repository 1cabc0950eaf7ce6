/* The table of objects. This folder is the only code that knows which ABI is being built; encoding.h turns
 * the program's handles into the ids that the functions here take.
 *
 * Every object, predefined or not, has a slot in one table. The id of an object that Weft made is the 32 bits
 * "11, generation, slot" in every ABI, and the slot's key holds the kind and the whole id, so one comparison
 * refuses a null, stale or foreign handle. The predefined ids hash to the first slots.
 *
 * Slots never move, so a handle can be looked up with no lock, and that tells which lock its object needs.
 *
 * Other folders use MPI's constants by name only: none goes into shared memory or indexes an array. */
#pragma once

#include "base/sync/lock.h"
#include "mpi_types.h"

#include "abi/encoding.h"

enum {
    HANDLE_SLOT_BITS = 25,
    HANDLE_SLOT_MASK = (1 << HANDLE_SLOT_BITS) - 1,
    HANDLE_CHUNK_SLOTS = 8192,
};

struct handle_slot {
    _Atomic uint64_t key; /* kind and handle while the program may use the handle; otherwise the kind is 0 */
    union {
        void *object;
        uint32_t next_free;
    };
};

struct handle_table {
    _Alignas(CACHE_PAIR) struct handle_slot first[HANDLE_CHUNK_SLOTS];
    _Atomic(struct handle_slot *)
        chunks[(HANDLE_SLOT_MASK + 1) / HANDLE_CHUNK_SLOTS]; /* from the second on */
    _Atomic uint32_t used;                                   /* after the predefined slots */
};

extern INTERNAL struct handle_table handle_table;

static inline uint32_t handle_slot_number(uint32_t handle) { return abi_hash(handle) & HANDLE_SLOT_MASK; }

static inline uint64_t handle_key(enum handle_kind kind, uint32_t handle) {
    return (uint64_t)kind << 32 | handle;
}

/* NULL if its chunk does not exist. */
static inline struct handle_slot *handle_slot(uint32_t number) {
    if (likely(number < HANDLE_CHUNK_SLOTS)) return &handle_table.first[number];
    struct handle_slot *chunk = handle_table.chunks[number / HANDLE_CHUNK_SLOTS];
    return chunk ? &chunk[number % HANDLE_CHUNK_SLOTS] : NULL;
}

/* No slot from this number on has been used. */
static inline uint32_t handle_slot_limit(void) { return HANDLE_PREDEFINED_SLOTS + handle_table.used; }

static inline bool handle_slot_has(const struct handle_slot *slot, enum handle_kind kind, uint32_t handle) {
    return atomic_load_explicit(&slot->key, memory_order_relaxed) == handle_key(kind, handle);
}

/* The object, or NULL if the program has no such handle. A published slot always has an object. A key has the
 * whole handle, so the first chunk can be tried without asking whether the slot is there. */
static inline void *handle_find(enum handle_kind kind, uint32_t handle) {
    const struct handle_slot *slot = &handle_table.first[handle_slot_number(handle) % HANDLE_CHUNK_SLOTS];
    if (unlikely(!handle_slot_has(slot, kind, handle))) {
        slot = handle_slot(handle_slot_number(handle));
        if (!slot || !handle_slot_has(slot, kind, handle)) return NULL;
    }
    if (!slot->object) __builtin_unreachable();
    return slot->object;
}

/* For a handle that Weft has made, which is found only between publishing and withdrawing it. */
static inline struct handle_slot *handle_slot_of(uint32_t handle) {
    return handle_slot(handle & HANDLE_SLOT_MASK);
}

static inline void handle_publish(struct handle_slot *slot, enum handle_kind kind, uint32_t handle) {
    atomic_store_explicit(&slot->key, handle_key(kind, handle), memory_order_relaxed);
}

static inline void handle_withdraw(struct handle_slot *slot, uint32_t handle) {
    atomic_store_explicit(&slot->key, handle, memory_order_relaxed);
}

/* The next handle of the same slot. */
static inline uint32_t handle_successor(uint32_t handle) {
    return (handle + (1u << HANDLE_SLOT_BITS)) | HANDLE_DYNAMIC;
}

/* Each lock guards a pool of free slots, which has its number. The first returns an unpublished handle, or 0
 * if memory or slots have run out. */
uint32_t handle_create(int pool, void *object);
void handle_destroy(int pool, uint32_t handle);
void handle_predefine(enum handle_kind kind, uint32_t handle, void *object);
void handle_undefine(uint32_t handle);

/* Gives the table's memory back, unless the program has left objects in it. */
void handle_finish(void);

/* The id of a kind's null handle. */
uint32_t handle_null(enum handle_kind kind);

/* As `--abi` takes it. */
extern const char abi_name[];

/* The standard ABI's version, or -1, -1 in another. */
static inline int abi_get_version(int *major, int *minor) {
#ifdef MPI_ABI_VERSION
    *major = MPI_ABI_VERSION;
    *minor = MPI_ABI_SUBVERSION;
#else
    *major = *minor = -1;
#endif
    return MPI_SUCCESS;
}

/* Handles and statuses in Open MPI's ABI.
 *
 * A predefined handle is the address of an exported object. An executable may hold its own copy of that
 * object, so the address is not known here, but the object's first word is its id. The handle of an object
 * that Weft made is its id with the sign extended, which is no address. One comparison tells the two apart.
 *
 * In Fortran the predefined handles of each kind count from 0, and the others are their ids. */
#pragma once

enum { IDS_OF_A_KIND = 80, PREDEFINED_IDS = HANDLE_KEYVAL * IDS_OF_A_KIND };
#define PREDEFINED_ID(kind, integer) ((kind)*IDS_OF_A_KIND + (integer))
_Static_assert(+PREDEFINED_IDS <= +HANDLE_PREDEFINED_SLOTS, "a predefined id is the number of its slot");

/* By id; NULL where there is none. */
extern INTERNAL const void *const abi_addresses[PREDEFINED_IDS];

/* Nothing is mapped in the first page, so a null pointer is not followed. Its id, 0, is no object's. */
static ALWAYS_INLINE uint32_t abi_decode(uintptr_t handle) {
    return (intptr_t)handle < 4 * KIB ? (uint32_t)handle : *(const uint32_t *)handle;
}

static ALWAYS_INLINE uintptr_t abi_encode(uint32_t id) {
    return unlikely(id < PREDEFINED_IDS) ? (uintptr_t)abi_addresses[id] : (uintptr_t)(intptr_t)(int32_t)id;
}

static inline uint32_t abi_hash(uint32_t id) { return id; }

/* -1 for a handle of no kind or of another, as in Open MPI. */
static inline int handle_to_integer(enum handle_kind kind, uint32_t id) {
    if (id >= HANDLE_DYNAMIC) return (int)id;
    return id / IDS_OF_A_KIND == kind ? (int)(id % IDS_OF_A_KIND) : -1;
}

static inline uint32_t handle_from_integer(enum handle_kind kind, int integer) {
    if (integer < 0) return (uint32_t)integer;
    return integer < IDS_OF_A_KIND ? PREDEFINED_ID(kind, (uint32_t)integer) : 0;
}

enum { FORTRAN_KEY_OFFSET = 0 };

static inline int64_t status_bytes(const MPI_Status *status) { return (int64_t)status->_ucount; }
static inline bool status_is_cancelled(const MPI_Status *status) { return status->_cancelled; }

static inline void status_set_outcome(MPI_Status *status, int64_t bytes, bool cancelled) {
    status->_ucount = (unsigned long)bytes;
    status->_cancelled = cancelled;
}

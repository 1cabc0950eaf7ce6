/* What the standard ABI and MPICH's have in common: a handle's value is its id, in C and in Fortran, and a
 * status has two ints for the library's use, which the including file names STATUS_LOW and STATUS_HIGH. */
#pragma once

static ALWAYS_INLINE uint32_t abi_decode(uintptr_t handle) { return (uint32_t)handle; }
static ALWAYS_INLINE uintptr_t abi_encode(uint32_t id) { return id; }

static inline int handle_to_integer(enum handle_kind kind, uint32_t id) { return (int)id; }
static inline uint32_t handle_from_integer(enum handle_kind kind, int integer) { return (uint32_t)integer; }

static inline int64_t status_bytes(const MPI_Status *status) {
    return (int64_t)((uint32_t)status->STATUS_HIGH >> 1) << 32 | (uint32_t)status->STATUS_LOW;
}

static inline bool status_is_cancelled(const MPI_Status *status) { return status->STATUS_HIGH & 1; }

static inline void status_set_outcome(MPI_Status *status, int64_t bytes, bool cancelled) {
    status->STATUS_LOW = (int)(uint32_t)bytes;
    status->STATUS_HIGH = (int)((uint32_t)(bytes >> 32) << 1 | cancelled);
}

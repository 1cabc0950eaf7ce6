/* Handles and statuses in MPICH's ABI. */
#pragma once

#define STATUS_LOW count_lo
#define STATUS_HIGH count_hi_and_cancelled
#include "abi/plain.h"

/* The predefined handles differ in their top six and their low eight bits. */
static inline uint32_t abi_hash(uint32_t id) {
    return id < HANDLE_DYNAMIC ? ((id >> 26) * 97 + (id & 0xff)) % HANDLE_PREDEFINED_SLOTS : id;
}

enum { FORTRAN_KEY_OFFSET = 1 };

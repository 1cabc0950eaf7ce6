/* A stand-in for libcuda.so.1, with two devices, that is as strict as the driver's documentation allows.
 *
 * The processor faults if it touches device or managed memory. An asynchronous copy is made only once its
 * stream is waited for, and until then its destination in host memory holds rubbish. What the driver would
 * refuse gives the documented error. What is undefined, such as using a stream whose context has gone, ends
 * the process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/helpers/program_api.h"

#define DECLARE(name, suffix, parameters)                                                                    \
    __attribute__((visibility("default"))) int name parameters __asm__(                                      \
        #name suffix); /* NOLINT(bugprone-macro-parentheses) */
CUDA_FUNCTIONS(DECLARE)
PROGRAM_FUNCTIONS(DECLARE)
#undef DECLARE

extern __attribute__((visibility("default"))) struct stand_in stand_in;

/* The limit on a pitch is far below a real device's, so that small tests reach it. */
enum { DEVICES = 2, MOST_PITCH = 1 << 20 };

struct CUctx_st {
    unsigned long long id; /* 0 unless it is active */
    int device, references;
};

_Noreturn void undefined(const char *what);

/* Every function starts with ENTER. It holds the one mutex until it returns. */
int enter(const char *function, bool needs_context);
void leave(const int *refusal);

#define ENTER(needs_context)                                                                                 \
    __attribute__((cleanup(leave))) const int refusal = enter(__func__, needs_context);                      \
    if (refusal) return refusal

#define REFUSE_UNLESS(condition)                                                                             \
    if (!(condition)) return CUDA_ERROR_INVALID_VALUE

cuda_context current_context(void);

/* ---- memory.c ---- */

struct allocation {
    cuda_address start;
    size_t bytes;
    char *data; /* where the stand-in keeps the bytes */
    enum { PINNED, DEVICE, MANAGED, POOLED, MAPPED } sort;
    bool is_accessible;
    cuda_context context;
    int device;
    unsigned long long id;
};

/* Valid until the next allocation or release. NULL for pageable memory. */
struct allocation *allocation_at(cuda_address address);

/* Whether the range lies in one allocation, or in accessible mappings that adjoin. */
bool range_is_allocated(cuda_address start, size_t bytes);

void allocations_destroy(cuda_context context);

/* ---- streams.c ---- */

void streams_destroy(cuda_context context);

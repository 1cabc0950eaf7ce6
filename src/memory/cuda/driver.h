/* Calling the CUDA driver that the program has loaded, and asking it about addresses.
 *
 * Weft never loads the driver and never calls cuInit. Until the program has, the driver knows of no address,
 * and so all memory is the host's. */
#pragma once

#include "base/base.h"
#include "memory/cuda/api.h"

struct cuda_driver {
#define DECLARE(name, suffix, parameters) int(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */
    CUDA_FUNCTIONS(DECLARE)
#undef DECLARE
};

/* Filled in once, before memory_has_driver is set. A function that an old driver lacks is NULL. */
extern INTERNAL struct cuda_driver cuda;

void cuda_resolve(void *library, struct cuda_driver *driver);

#define CUDA_CALL(name, ...) (cuda.name ? cuda.name(__VA_ARGS__) : CUDA_ERROR_NOT_FOUND)

/* The same, but keeps the first failure in a struct memory_failure, and gives whether the call succeeded. */
#define CUDA_TRY(failure, name, ...) cuda_succeeds(failure, #name, CUDA_CALL(name, __VA_ARGS__))

struct memory_failure;
bool cuda_succeeds(struct memory_failure *failure, const char *function, int result);

/* The allocation that holds an address. */
struct cuda_allocation {
    bool is_on_gpu, is_managed;
    cuda_context context; /* NULL for stream-ordered and virtual memory, which belong to a device alone */
    int ordinal;          /* of its device */
    cuda_address start;
    size_t bytes;
};

/* An address that the driver does not know is not on a GPU, and no failure. */
bool cuda_find_allocation(uintptr_t address, struct cuda_allocation *allocation,
                          struct memory_failure *failure);

/* Whether the processor would fault at the address. It takes a system call. */
bool address_is_unreadable(uintptr_t address);

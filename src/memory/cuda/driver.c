#include "memory/cuda/driver.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/uio.h>
#include <unistd.h>

#include "memory/cuda/staging.h"
#include "memory/kind.h"

struct cuda_driver cuda;

void cuda_resolve(void *library, struct cuda_driver *driver) {
#define RESOLVE(name, suffix, parameters)                                                                    \
    memcpy(&driver->name, &(void *){dlsym(library, #name suffix)}, sizeof(void *));
    CUDA_FUNCTIONS(RESOLVE)
#undef RESOLVE
}

bool cuda_succeeds(struct memory_failure *failure, const char *function, int result) {
    if (result != CUDA_SUCCESS && !failure->result) *failure = (struct memory_failure){function, result};
    return result == CUDA_SUCCESS;
}

static bool means_host_memory(int result) {
    return result == CUDA_ERROR_NOT_INITIALIZED || result == CUDA_ERROR_DEINITIALIZED ||
           result == CUDA_ERROR_STUB_LIBRARY || result == CUDA_ERROR_NO_DEVICE ||
           result == CUDA_ERROR_INVALID_CONTEXT || result == CUDA_ERROR_INVALID_VALUE;
}

bool cuda_find_allocation(uintptr_t address, struct cuda_allocation *allocation,
                          struct memory_failure *failure) {
    unsigned memory_type = 0, is_managed = 0;
    *allocation = (struct cuda_allocation){0};
    int attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        CU_POINTER_ATTRIBUTE_CONTEXT,          CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    void *values[] = {&memory_type,         &is_managed,        &allocation->context,
                      &allocation->ordinal, &allocation->start, &allocation->bytes};
    int result = CUDA_CALL(cuPointerGetAttributes, LENGTH(attributes), attributes, values, address);
    if (result != CUDA_SUCCESS)
        return means_host_memory(result) || cuda_succeeds(failure, "cuPointerGetAttributes", result);
    allocation->is_managed = is_managed;
    allocation->is_on_gpu = memory_type == CU_MEMORYTYPE_DEVICE || is_managed;
    return true;
}

bool address_is_unreadable(uintptr_t address) {
    char byte;
    struct iovec to = {&byte, 1}, from = {(void *)address, 1};
    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) < 0 && errno == EFAULT;
}

/* When the driver is in trouble, host memory must go on working, and the rest must fail without a crash. */
bool cuda_owns(const void *address) {
    struct cuda_allocation allocation;
    if (!cuda_find_allocation((uintptr_t)address, &allocation, &(struct memory_failure){0}))
        return address_is_unreadable((uintptr_t)address);
    if (allocation.is_on_gpu && !allocation.context) staging_prepare(&allocation);
    return allocation.is_on_gpu;
}

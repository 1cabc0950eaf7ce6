/* Copying between packed bytes in host memory and any runs of GPU memory.
 *
 *     gpu_copy_begin(packed, bytes, TO_GPU);
 *     for each run, in packed order: gpu_copy_add(address, its bytes);
 *     struct memory_failure failure = gpu_copy_end();
 *
 * The runs may lie in any allocations of any devices, or in host memory, as with MPI_BOTTOM. The data is in
 * place when gpu_copy_end returns. Nothing between the runs is written. One thread copies at a time, and
 * needs none of the library's locks. */
#pragma once

#include "memory/failure.h"

enum gpu_direction { FROM_GPU, TO_GPU };

void gpu_copy_begin(char *packed, int64_t bytes, enum gpu_direction direction);
void gpu_copy_add(const void *address, int64_t bytes);

/* After a failure, packed bytes that were to come from the GPU are zeros. */
struct memory_failure gpu_copy_end(void);

// The stand-in driver is as strict as the other tests rely on it to be.
#include <errno.h>
#include <sys/syscall.h>

#include "gpu/gpu.h"

enum { BYTES = 4096 };

/* The kernel refuses what would make the processor fault. */
static bool is_readable(const void *memory) {
    int ends[2];
    EXPECT(pipe(ends) == 0);
    bool has_faulted = syscall(SYS_write, ends[1], memory, 1) < 0 && errno == EFAULT;
    close(ends[0]), close(ends[1]);
    return !has_faulted;
}

static void test_copies_are_late(int *memory, int *pinned, cuda_stream stream) {
    gpu_fill(memory, 2, 7, 0);
    pinned[0] = 1, pinned[1] = 7;
    CU(cuMemcpyHtoDAsync, (uintptr_t)memory, pinned, sizeof(int), stream);
    CU(cuMemcpyDtoHAsync, pinned + 1, (uintptr_t)(memory + 1), sizeof(int), stream);
    GPU_EXPECT(memory, 2, 7, 0);
    EXPECT(pinned[1] != 7);
    pinned[0] = 2;
    CU(cuStreamSynchronize, stream);
    GPU_EXPECT(memory, 2, 2, 5);
    EXPECT_EQ(pinned[1], 7);
}

static void test_refusals(cuda_address memory, void *pinned, cuda_stream stream) {
    EXPECT_EQ(driver.cuMemcpyDtoHAsync(pinned, memory + 1, BYTES, stream), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(driver.cuMemcpyDtoHAsync(pinned, (uintptr_t)&memory, 1, stream), CUDA_ERROR_INVALID_VALUE);
    struct cuda_copy_2d copy = {{.memory_type = CU_MEMORYTYPE_DEVICE, .device = memory},
                                {.memory_type = CU_MEMORYTYPE_HOST, .host = pinned, .pitch = 8},
                                8,
                                1};
    for (const size_t *pitch = (const size_t[]){7, -8, 1 << 30, 0}; *pitch; pitch++) {
        copy.from.pitch = *pitch;
        EXPECT_EQ(driver.cuMemcpy2DAsync(&copy, stream), CUDA_ERROR_INVALID_VALUE);
    }
    CU(cuCtxPopCurrent, &gpu_context);
    EXPECT_EQ(driver.cuMemcpyDtoHAsync(pinned, memory, 1, stream), CUDA_ERROR_INVALID_CONTEXT);
}

int main(void) {
    cuda_stream stream;
    unsetenv("TEST_REAL_GPU");
    gpu_start();
    for (enum sort sort = 0; sort < SORTS; sort++)
        EXPECT_EQ(is_readable(gpu_allocate(sort, BYTES)), sort == SORT_PINNED);
    int *memory = gpu_allocate(SORT_DEVICE, BYTES), *pinned = gpu_allocate(SORT_PINNED, BYTES);
    CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    test_copies_are_late(memory, pinned, stream);
    test_refusals((uintptr_t)memory, pinned, stream);
}

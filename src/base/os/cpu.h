/* What this processor can do, as far as WEFT_KERNELS allows. */
#pragma once

#include <stdbool.h>

/* KERNELS_AVX512 stands for AVX-512 F, BW, DQ, VL, VBMI and VBMI2 together. */
enum kernel_set { KERNELS_BASELINE, KERNELS_AVX2, KERNELS_AVX512 };

#define TARGET_AVX2 __attribute__((target("avx2,bmi2")))
#define TARGET_AVX512                                                                                        \
    __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vbmi2,bmi2")))

/* The widest set that may be used. The settings must be loaded. */
enum kernel_set cpu_kernel_set(void);

static inline bool cpu_migrates_written_lines(void) {
#if defined(__x86_64__)
    return __builtin_cpu_is("amd");
#else
    return false;
#endif
}

/* Moves this thread to a core, if its affinity allows that one, without confining it there. */
void cpu_move_to(int cpu);

/* One of the other cores that this thread may use, picked by the clock; -1 if there is none. */
int cpu_any_other(void);

/* Tells the processor that this is a spin loop. */
static inline void cpu_relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* For a thread that sleeps between short jobs. From Linux 6.12 on it then gets a core as soon as it is woken,
 * and not when the thread that computes there has used up its time slice. */
void cpu_ask_short_slices(void);

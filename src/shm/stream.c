/* Stores that bypass the cache. They are weakly ordered even on x86, so each copy ends with a fence. */
#include "base/cpu.h"
#include "shm/shm.h"

#if defined(__x86_64__)
#include <immintrin.h>

static TARGET_AVX2 void stream_avx2(char *to, const char *from, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += (int64_t)sizeof(__m256i))
        _mm256_stream_si256((__m256i *)(to + at), _mm256_loadu_si256((const __m256i *)(from + at)));
}

static void stream_baseline(char *to, const char *from, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += (int64_t)sizeof(__m128i))
        _mm_stream_si128((__m128i *)(to + at), _mm_loadu_si128((const __m128i *)(from + at)));
}

void copy_streamed(void *to, const void *from, int64_t bytes) {
    int64_t whole_lines = bytes / CACHE_LINE * CACHE_LINE;
    (cpu_kernel_set() >= KERNELS_AVX2 ? stream_avx2 : stream_baseline)(to, from, whole_lines);
    memcpy((char *)to + whole_lines, (const char *)from + whole_lines, bytes - whole_lines);
    _mm_sfence();
}
#else
void copy_streamed(void *to, const void *from, int64_t bytes) { memcpy(to, from, bytes); }
#endif

/* Copies into and out of shared memory. libc's memcpy turns to "rep movsb" at these sizes, which is slow when
 * the lines come from another core. */
#include "base/cpu.h"
#include "shm/shm.h"

/* Sizes of messages. Past the first, a receiver's stores miss its cache too; past the second, the data would
 * only push itself out of all caches. */
enum { WITHIN_OWN_CACHE = 512 * KIB, BEYOND_ALL_CACHES = 16 * MIB };

typedef void line_copier(char *to, const char *from, int64_t bytes);

static void copy_portably(char *to, const char *from, int64_t bytes) { memcpy(to, from, bytes); }

/* Copying from another core's cache is bound by how many lines are on their way at once. Two halves side by
 * side, each fetched well ahead, keep more of them coming than the processor would by itself. */
static ALWAYS_INLINE void fetch_halves(char *to, const char *from, int64_t bytes) {
    typedef char half_line __attribute__((vector_size(CACHE_LINE / 2), aligned(1), may_alias));
    enum { AHEAD = 2 * KIB, TO_SECOND_LEVEL = 2 };
    int64_t half = round_up(bytes, 2 * CACHE_LINE) / 2, second = bytes - half;
    for (int64_t at = -AHEAD; at < half; at += CACHE_LINE) {
        if (at + AHEAD < half) {
            __builtin_prefetch(from + at + AHEAD, 0, TO_SECOND_LEVEL);
            __builtin_prefetch(from + second + at + AHEAD, 0, TO_SECOND_LEVEL);
        }
        if (at < 0) continue;
        _Pragma("GCC unroll 4") for (int part = 0; part < 4; part++) {
            int64_t place = at + part / 2 * second + part % 2 * (int64_t)sizeof(half_line);
            *(half_line *)(to + place) = *(const half_line *)(from + place);
        }
    }
}

static void fetch_portably(char *to, const char *from, int64_t bytes) { fetch_halves(to, from, bytes); }

static line_copier *copiers[] = {[STORES_CACHED] = copy_portably, [STORES_STREAMED] = copy_portably};
static line_copier *fetcher = fetch_portably;
static void (*drainer)(char *to, char *from, int64_t bytes);

#if defined(__x86_64__)
#include <immintrin.h>

/* Streamed stores are weakly ordered even on x86, so they end with a fence. */
#define LINE_COPIER(name, target, vector, load, store, fence)                                                \
    static target void name(char *to, const char *from, int64_t bytes) {                                     \
        _Pragma("GCC unroll 4") for (int64_t at = 0; at < bytes; at += (int64_t)sizeof(vector))              \
            store((vector *)(to + at), load((const vector *)(from + at)));                                   \
        if (fence) _mm_sfence();                                                                             \
    }

LINE_COPIER(stream_baseline, , __m128i, _mm_loadu_si128, _mm_stream_si128, true)
LINE_COPIER(stream_avx2, TARGET_AVX2, __m256i, _mm256_loadu_si256, _mm256_stream_si256, true)
LINE_COPIER(stream_avx512, TARGET_AVX512, __m512i, _mm512_loadu_si512, _mm512_stream_si512, true)
LINE_COPIER(copy_avx2, TARGET_AVX2, __m256i, _mm256_loadu_si256, _mm256_storeu_si256, false)
LINE_COPIER(copy_avx512, TARGET_AVX512, __m512i, _mm512_loadu_si512, _mm512_storeu_si512, false)

static TARGET_AVX2 void fetch_avx2(char *to, const char *from, int64_t bytes) {
    fetch_halves(to, from, bytes);
}

/* A line is cheapest to write while it is still in the first-level cache. */
static TARGET_AVX2 void drain_avx2(char *to, char *from, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += CACHE_LINE) {
        const __m256i *line = (const __m256i *)(from + at);
        _mm256_storeu_si256((__m256i *)(to + at), _mm256_load_si256(line));
        _mm256_storeu_si256((__m256i *)(to + at) + 1, _mm256_load_si256(line + 1));
        *(volatile char *)line = 0;
    }
}

void copy_shared_prepare(void) {
    enum kernel_set set = cpu_kernel_set();
    copiers[STORES_CACHED] = (line_copier *[]){copy_portably, copy_avx2, copy_avx512}[set];
    copiers[STORES_STREAMED] = (line_copier *[]){stream_baseline, stream_avx2, stream_avx512}[set];
    fetcher = set >= KERNELS_AVX2 ? fetch_avx2 : fetch_portably;
    drainer = set >= KERNELS_AVX2 && cpu_migrates_written_lines() ? drain_avx2 : NULL;
}
#else
void copy_shared_prepare(void) {}
#endif

void copy_shared(char *to, const char *from, int64_t bytes, enum stores stores) {
    if (bytes < 2 * CACHE_LINE) {
        memcpy(to, from, bytes);
        return;
    }
    /* Streamed stores must be aligned. The ends are copied as whole lines that overlap the body. */
    int64_t head = stores == STORES_STREAMED ? (int64_t)(-(uintptr_t)to % CACHE_LINE) : 0;
    int64_t body = (bytes - head) / CACHE_LINE * CACHE_LINE;
    if (head) memcpy(to, from, CACHE_LINE);
    copiers[stores](to + head, from + head, body);
    if (head + body < bytes) memcpy(to + bytes - CACHE_LINE, from + bytes - CACHE_LINE, CACHE_LINE);
}

void copy_arrived(char *to, const char *from, int64_t bytes, int64_t total) {
    if (bytes >= 4 * KIB && total <= WITHIN_OWN_CACHE)
        fetcher(to, from, bytes);
    else
        copy_shared(to, from, bytes, total < BEYOND_ALL_CACHES ? STORES_CACHED : STORES_STREAMED);
}

bool copy_and_give_up(char *to, const struct queue_end *reader, const struct cell *cell, int64_t bytes,
                      int64_t total) {
    if (!drainer || !shm_data_goes_back(cell) || bytes % CACHE_LINE || total >= BEYOND_ALL_CACHES)
        return false;
    drainer(to, shm_data(reader, cell), bytes);
    ((struct cell *)cell)->label.is_uncached = true;
    return true;
}

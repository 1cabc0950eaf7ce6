/* Copies into and out of shared memory. libc's memcpy turns to "rep movsb" at these sizes, which is slow when
 * the lines come from another core, but the fastest when they come from main memory. */
#include "transport/shm/copy.h"

#include "base/bytes.h"
#include "base/os/cpu.h"

typedef void line_copier(char *to, const char *from, int64_t bytes);
typedef void line_drainer(char *to, char *from, int64_t bytes);

static void copy_portably(char *to, const char *from, int64_t bytes) { copy_bytes(to, from, bytes); }

/* Copying from another core's cache is bound by how many lines are on their way at once. The processor
 * prefetches for each sequence that it sees, so several parts side by side keep more of them coming. A short
 * message is over before that has got going, and needs `ahead` bytes of each part to be asked for. */
enum { FETCHED_PARTS = 4, FETCHED_AHEAD = KIB, SHORT_FETCH = 32 * KIB };
typedef void line_fetcher(char *to, const char *from, int64_t bytes, int64_t ahead);
#define LINE_FETCHER(name, target, width)                                                                    \
    static target void name(char *to, const char *from, int64_t bytes, int64_t ahead) {                      \
        typedef char vector __attribute__((vector_size(width), aligned(1), may_alias));                      \
        int64_t part = round_up(bytes, FETCHED_PARTS * CACHE_LINE) / FETCHED_PARTS;                          \
        for (int64_t line = -ahead; line < part; line += CACHE_LINE) {                                       \
            if (ahead && line + ahead < part)                                                                \
                _Pragma("GCC unroll 4") for (int i = 0; i < FETCHED_PARTS; i++)                              \
                    line_fetch_soon(from + min64(i * part, bytes - part) + line + ahead);                    \
            if (line < 0) continue;                                                                          \
            _Pragma("GCC unroll 16") for (int i = 0; i < FETCHED_PARTS * CACHE_LINE; i += (width)) {         \
                int64_t at = min64(i / CACHE_LINE * part, bytes - part) + line + i % CACHE_LINE;             \
                *(vector *)(to + at) = *(const vector *)(from + at);                                         \
            }                                                                                                \
        }                                                                                                    \
    }

LINE_FETCHER(fetch_portably, , 16)

static line_copier *copiers[] = {[STORES_CACHED] = copy_portably, [STORES_NON_TEMPORAL] = copy_portably};
static line_fetcher *fetcher = fetch_portably;
static line_drainer *drainers[STORES_NON_TEMPORAL + 1];

#if defined(__x86_64__)
#include <immintrin.h>

/* Non-temporal stores are weakly ordered even on x86, so they end with a fence. */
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

LINE_FETCHER(fetch_avx2, TARGET_AVX2, 32)
LINE_FETCHER(fetch_avx512, TARGET_AVX512, 64)

/* Writes a byte of each line that it has read, which is cheapest while that is in the first-level cache. */
#define LINE_DRAINER(name, target, vector, load, store, fence)                                               \
    static target void name(char *to, char *from, int64_t bytes) {                                           \
        for (int64_t line = 0; line < bytes; line += CACHE_LINE) {                                           \
            for (int64_t at = 0; at < CACHE_LINE; at += (int64_t)sizeof(vector))                             \
                store((vector *)(to + line + at), load((const vector *)(from + line + at)));                 \
            ((volatile char *)from)[line] = 0;                                                               \
        }                                                                                                    \
        if (fence) _mm_sfence();                                                                             \
    }

LINE_DRAINER(drain_avx2, TARGET_AVX2, __m256i, _mm256_loadu_si256, _mm256_storeu_si256, false)
LINE_DRAINER(drain_avx512, TARGET_AVX512, __m512i, _mm512_loadu_si512, _mm512_storeu_si512, false)
LINE_DRAINER(drain_non_temporal_avx2, TARGET_AVX2, __m256i, _mm256_loadu_si256, _mm256_stream_si256, true)
LINE_DRAINER(drain_non_temporal_avx512, TARGET_AVX512, __m512i, _mm512_loadu_si512, _mm512_stream_si512, true)

void copy_shared_prepare(void) {
    enum kernel_set set = cpu_kernel_set();
    copiers[STORES_CACHED] = (line_copier *[]){copy_portably, copy_avx2, copy_avx512}[set];
    copiers[STORES_NON_TEMPORAL] = (line_copier *[]){stream_baseline, stream_avx2, stream_avx512}[set];
    fetcher = (line_fetcher *[]){fetch_portably, fetch_avx2, fetch_avx512}[set];
    if (!cpu_migrates_written_lines()) return;
    drainers[STORES_CACHED] = (line_drainer *[]){NULL, drain_avx2, drain_avx512}[set];
    drainers[STORES_NON_TEMPORAL] =
        (line_drainer *[]){NULL, drain_non_temporal_avx2, drain_non_temporal_avx512}[set];
}
#else
void copy_shared_prepare(void) {}
#endif

static int64_t bytes_to_line(const char *address) { return (int64_t)(-(uintptr_t)address % CACHE_LINE); }

void copy_shared(char *to, const char *from, int64_t bytes, enum stores stores) {
    if (bytes < 2 * CACHE_LINE || stores == STORES_RECYCLED) {
        copy_bytes(to, from, bytes);
        return;
    }
    /* Non-temporal stores must be aligned. The ends are copied as whole lines that overlap the body. */
    int64_t head = stores == STORES_NON_TEMPORAL ? bytes_to_line(to) : 0;
    int64_t body = (bytes - head) / CACHE_LINE * CACHE_LINE;
    if (head) memcpy(to, from, CACHE_LINE);
    copiers[stores](to + head, from + head, body);
    if (head + body < bytes) memcpy(to + bytes - CACHE_LINE, from + bytes - CACHE_LINE, CACHE_LINE);
}

static enum stores stores_for_arrival(int64_t total) {
    return total < BEYOND_ALL_CACHES ? STORES_CACHED : STORES_NON_TEMPORAL;
}

void copy_arrived(char *to, const char *from, int64_t bytes, int64_t total) {
    enum stores stores = stores_for_arrival(total);
    if (bytes < FETCHED_LEAST_BYTES || stores == STORES_NON_TEMPORAL) {
        copy_shared(to, from, bytes, stores);
        return;
    }
    int64_t head = bytes_to_line(to);
    memcpy(to, from, CACHE_LINE);
    fetcher(to + head, from + head, bytes - head, total <= SHORT_FETCH ? FETCHED_AHEAD : 0);
}

bool copy_and_give_up(char *to, char *from, int64_t bytes, int64_t total) {
    enum stores stores = stores_for_arrival(total);
    if (!drainers[stores] || bytes < 2 * CACHE_LINE) return false;
    /* Stores are aligned, as non-temporal ones must be. The ends go first, since draining spoils the
     * source. */
    int64_t head = bytes_to_line(to), body = (bytes - head) / CACHE_LINE * CACHE_LINE;
    if (head) memcpy(to, from, (size_t)head);
    if (head + body < bytes) memcpy(to + head + body, from + head + body, (size_t)(bytes - head - body));
    drainers[stores](to + head, from + head, body);
    ((volatile char *)from)[bytes - 1] = 0;
    return true;
}

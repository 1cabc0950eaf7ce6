/* Wide blocks, and blocks of unequal widths. The same loops are compiled for each size of vector. */
#include "base/bytes.h"
#include "type/kernels/copy.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

/* Beyond this, the cost of calling memcpy no longer counts, and it knows the processor best. */
enum { INLINE_BYTES = 8 * KIB };

typedef char vector32 __attribute__((vector_size(32), aligned(1), may_alias));
typedef char vector64 __attribute__((vector_size(64), aligned(1), may_alias));

/* `chunk` is a constant. A memcpy of that size would be split into narrower moves. */
static ALWAYS_INLINE void move_chunk(char *to, const char *from, int chunk) {
    if (chunk == sizeof(vector64))
        *(vector64 *)to = *(const vector64 *)from;
    else if (chunk == sizeof(vector32))
        *(vector32 *)to = *(const vector32 *)from;
    else
        memcpy(to, from, chunk);
}

static ALWAYS_INLINE void move_ends(char *to, const char *from, int64_t width, int chunk) {
    move_chunk(to, from, chunk);
    move_chunk(to + width - chunk, from + width - chunk, chunk);
}

/* More than one vector. Stores that straddle cache lines cost double, so those in the middle are aligned. */
static ALWAYS_INLINE void move_vectors(char *to, const char *from, int64_t width, int vector) {
    move_chunk(to, from, vector);
    int64_t at = vector - (int64_t)((uintptr_t)to % vector), last = width - vector;
    if (width <= 2 * vector) at = last;
    for (; at + vector < last; at += 2 * vector) {
        move_chunk(to + at, from + at, vector);
        move_chunk(to + at + vector, from + at + vector, vector);
    }
    if (at < last) move_chunk(to + at, from + at, vector);
    move_chunk(to + last, from + last, vector);
}

static ALWAYS_INLINE void move_any(char *to, const char *from, int64_t width, int vector) {
    if (width > (vector == 16 ? 256 : INLINE_BYTES))
        copy_bytes(to, from, width);
    else if (width > 32)
        move_vectors(to, from, width, vector);
    else if (width >= 16)
        move_ends(to, from, width, 16);
    else if (width >= 8)
        move_ends(to, from, width, 8);
    else if (width >= 4)
        move_ends(to, from, width, 4);
    else if (width >= 2)
        move_ends(to, from, width, 2);
    else
        *to = *from;
}

static ALWAYS_INLINE void move_baseline(char *to, const char *from, int64_t width) {
    move_any(to, from, width, 16);
}

#define LIST_KERNELS(name, target, move, to, from)                                                           \
    static void target name##_indices(char *memory, char *packed, const int32_t *indices, int64_t count,     \
                                      int64_t width) {                                                       \
        for (int64_t i = 0; i < count; i++, packed += width) {                                               \
            char *block = memory + indices[i];                                                               \
            move(to, from, width);                                                                           \
        }                                                                                                    \
    }                                                                                                        \
    static void target name##_runs(char *memory, char *packed, const int64_t *offsets,                       \
                                   const int64_t *starts, int64_t count) {                                   \
        for (int64_t i = 0; i < count; i++) {                                                                \
            char *block = memory + offsets[i];                                                               \
            int64_t width = starts[i + 1] - starts[i];                                                       \
            move(to, from, width);                                                                           \
            packed += width;                                                                                 \
        }                                                                                                    \
    }

#define WIDE_KERNELS(set, target)                                                                            \
    static target void grid_##set(char *to, const char *from, const struct grid *grid) {                     \
        const int64_t width = grid->width, to_step = grid->to.column, from_step = grid->from.column;         \
        for (int64_t rows = grid->rows; rows > 0; rows--, to += grid->to.row, from += grid->from.row)        \
            for (int64_t i = 0, columns = grid->columns; i < columns; i++)                                   \
                move_##set(to + i * to_step, from + i * from_step, width);                                   \
    }                                                                                                        \
    LIST_KERNELS(pack_##set, target, move_##set, packed, block)                                              \
    LIST_KERNELS(unpack_##set, target, move_##set, block, packed)                                            \
    static const struct wide_kernels set##_kernels = {grid_##set,                                            \
                                                      {pack_##set##_indices, unpack_##set##_indices},        \
                                                      {pack_##set##_runs, unpack_##set##_runs}};

WIDE_KERNELS(baseline, )

#ifdef __x86_64__
static TARGET_AVX2 ALWAYS_INLINE void move_avx2(char *to, const char *from, int64_t width) {
    move_any(to, from, width, 32);
}

/* At most one vector. The mask takes the place of branches on the width, which no processor could predict. */
static TARGET_AVX512 ALWAYS_INLINE void move_masked(char *to, const char *from, int64_t width) {
    __mmask64 mask = _bzhi_u64(UINT64_MAX, width);
    _mm512_mask_storeu_epi8(to, mask, _mm512_maskz_loadu_epi8(mask, from));
}

static TARGET_AVX512 ALWAYS_INLINE void move_avx512(char *to, const char *from, int64_t width) {
    if (width <= 64) {
        move_masked(to, from, width);
    } else if (width <= 128) {
        move_ends(to, from, width, 64);
    } else if (width <= INLINE_BYTES) {
        int64_t at = 64 - (int64_t)((uintptr_t)to % 64);
        move_masked(to, from, at);
        for (; at + 64 < width; at += 64) move_chunk(to + at, from + at, 64);
        move_masked(to + at, from + at, width - at);
    } else {
        copy_bytes(to, from, width);
    }
}

WIDE_KERNELS(avx2, TARGET_AVX2)
WIDE_KERNELS(avx512, TARGET_AVX512)
#endif

enum kernel_set copy_kernels;
struct wide_kernels wide_kernels;

void copy_prepare(void) {
    copy_kernels = cpu_kernel_set();
    wide_kernels = baseline_kernels;
#ifdef __x86_64__
    if (copy_kernels != KERNELS_BASELINE)
        wide_kernels = copy_kernels == KERNELS_AVX2 ? avx2_kernels : avx512_kernels;
#endif
}

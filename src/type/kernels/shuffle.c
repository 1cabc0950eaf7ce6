/* Moving small records by byte shuffles.
 *
 * A plan cuts a group of records into steps. The bytes of a step lie within one vector's width of each other
 * in memory, so a load, a shuffle and a store move them all, however many fields and records they belong to.
 * AVX-512's masks keep both directions off the gaps. AVX2 cannot store around gaps, so there plans only pack,
 * and only records that lie so close together that every gap shares a page with data. */
#include "type/kernels/plan.h"

#ifdef __x86_64__
#include <immintrin.h>

enum {
    WIDE_VECTOR = 64,
    NARROW_VECTOR = 16,
    MOST_STEPS = 16,
    MOVES_PER_STEP = 3, /* a step costs about as much as this many plain moves */
};

struct shuffle_step {
    uint8_t order[WIDE_VECTOR]; /* where each byte of the result comes from */
    uint64_t memory_mask, packed_mask;
    int64_t memory_at, packed_at;
};

struct shuffle {
    struct plan plan;
    int64_t records, stride, bytes; /* of a group */
    int count;
    struct shuffle_step steps[];
};

/* A vector that straddles two cache lines costs double even if its mask does not, so a step with few packed
 * bytes uses `half` a vector for them. */
static TARGET_AVX512 ALWAYS_INLINE void take_step(const struct shuffle_step *step, __m512i order,
                                                  char *memory, char *packed, enum direction direction,
                                                  bool half) {
    memory += step->memory_at;
    packed += step->packed_at;
    if (direction == PACK) {
        __m512i data = _mm512_permutexvar_epi8(order, _mm512_maskz_loadu_epi8(step->memory_mask, memory));
        if (half)
            _mm256_mask_storeu_epi8(packed, (__mmask32)step->packed_mask, _mm512_castsi512_si256(data));
        else
            _mm512_mask_storeu_epi8(packed, step->packed_mask, data);
    } else {
        __m512i data =
            half ? _mm512_castsi256_si512(_mm256_maskz_loadu_epi8((__mmask32)step->packed_mask, packed))
                 : _mm512_maskz_loadu_epi8(step->packed_mask, packed);
        _mm512_mask_storeu_epi8(memory, step->memory_mask, _mm512_permutexvar_epi8(order, data));
    }
}

/* The first `held` steps, a constant, are copied to where no store can change them, and stay in registers. */
static TARGET_AVX512 ALWAYS_INLINE void wide_loop(const struct shuffle *shuffle, char *memory,
                                                  const int32_t *indices, char *packed, int64_t groups,
                                                  enum direction direction, int held, bool half) {
    enum { MOST_HELD = 3 };
    const int64_t stride = shuffle->stride, bytes = shuffle->bytes;
    const struct shuffle_step *steps = shuffle->steps, *end = steps + shuffle->count;
    struct shuffle_step copies[MOST_HELD];
    __m512i orders[MOST_HELD];
#pragma GCC unroll 3
    for (int k = 0; k < held; k++) copies[k] = steps[k], orders[k] = _mm512_loadu_si512(steps[k].order);
    for (int64_t i = 0; i < groups; i++, packed += bytes) {
        char *group = memory + (indices ? indices[i] : i * stride);
#pragma GCC unroll 3
        for (int k = 0; k < held; k++) take_step(&copies[k], orders[k], group, packed, direction, half);
        for (const struct shuffle_step *step = steps + held; held == MOST_HELD && step < end; step++)
            take_step(step, _mm512_loadu_si512(step->order), group, packed, direction, half);
    }
}

static TARGET_AVX512 ALWAYS_INLINE int64_t move_wide(const struct shuffle *shuffle, char *memory,
                                                     const int32_t *indices, char *packed, int64_t count,
                                                     enum direction direction) {
    int64_t groups = count / shuffle->records;
    if (shuffle->count == 1 && !indices && shuffle->bytes <= WIDE_VECTOR / 2)
        wide_loop(shuffle, memory, NULL, packed, groups, direction, 1, true);
    else if (shuffle->count == 1 && !indices)
        wide_loop(shuffle, memory, NULL, packed, groups, direction, 1, false);
    else if (shuffle->count == 1)
        wide_loop(shuffle, memory, indices, packed, groups, direction, 1, false);
    else if (shuffle->count == 2)
        wide_loop(shuffle, memory, indices, packed, groups, direction, 2, false);
    else
        wide_loop(shuffle, memory, indices, packed, groups, direction, 3, false);
    return groups * shuffle->records;
}

static TARGET_AVX512 int64_t pack_wide(const struct plan *plan, char *memory, const int32_t *indices,
                                       char *packed, int64_t count) {
    return move_wide((const struct shuffle *)plan, memory, indices, packed, count, PACK);
}

static TARGET_AVX512 int64_t unpack_wide(const struct plan *plan, char *memory, const int32_t *indices,
                                         char *packed, int64_t count) {
    return move_wide((const struct shuffle *)plan, memory, indices, packed, count, UNPACK);
}

/* Whole vectors reach past their group on both sides, so enough records are left to cover the excess. */
static TARGET_AVX2 int64_t pack_narrow(const struct plan *plan, char *memory, const int32_t *indices,
                                       char *packed, int64_t count) {
    const struct shuffle *shuffle = (const struct shuffle *)plan;
    const int64_t stride = shuffle->stride, bytes = shuffle->bytes,
                  groups = max64(0, count - NARROW_VECTOR) / shuffle->records;
    const __m128i order = _mm_loadu_si128((const __m128i *)shuffle->steps->order);
    memory += shuffle->steps->memory_at;
#pragma GCC unroll 4
    for (int64_t i = 0; i < groups; i++, memory += stride, packed += bytes)
        _mm_storeu_si128((__m128i *)packed,
                         _mm_shuffle_epi8(_mm_loadu_si128((const __m128i *)memory), order));
    return groups * shuffle->records;
}

/* ---- Planning ---- */

/* The step being planned: where each of its bytes lies in memory. */
struct window {
    int64_t places[WIDE_VECTOR], low, high;
    int bytes;
};

static void close_step(struct shuffle *shuffle, struct window *window, enum direction direction) {
    struct shuffle_step *step = &shuffle->steps[shuffle->count++];
    *step = (struct shuffle_step){.memory_at = window->low, .packed_at = shuffle->bytes};
    for (int i = 0; i < window->bytes; i++) {
        int place = (int)(window->places[i] - window->low);
        step->order[direction == PACK ? i : place] = (uint8_t)(direction == PACK ? place : i);
        step->memory_mask |= UINT64_C(1) << place;
        step->packed_mask |= UINT64_C(1) << i;
    }
    shuffle->bytes += window->bytes;
    window->bytes = 0;
}

/* Returns false if the plan would need more than `most` steps. */
static bool plan_steps(struct shuffle *shuffle, const struct record *record, int most) {
    struct window window = {.bytes = 0};
    for (int64_t copy = 0; copy < shuffle->records; copy++)
        for (const struct run *run = record->runs; run < record->runs + record->count; run++)
            for (int64_t place = copy * record->stride + run->offset, end = place + run->bytes; place < end;
                 place++) {
                bool fits = max64(window.high, place) - min64(window.low, place) < WIDE_VECTOR;
                if (window.bytes == WIDE_VECTOR || (window.bytes && !fits))
                    close_step(shuffle, &window, record->direction);
                if (shuffle->count == most) return false;
                window.low = window.bytes ? min64(window.low, place) : place;
                window.high = window.bytes ? max64(window.high, place) : place;
                window.places[window.bytes++] = place;
            }
    close_step(shuffle, &window, record->direction);
    return true;
}

struct plan *plan_shuffle(const struct record *record) {
    bool narrow = copy_kernels == KERNELS_AVX2;
    if (copy_kernels == KERNELS_BASELINE || (narrow && record->direction == UNPACK)) return NULL;
    int64_t low = 0, high = 0, bytes = 0, moves = 0, stride = record->stride;
    for (const struct run *run = record->runs; run < record->runs + record->count; run++) {
        low = min64(low, run->offset);
        high = max64(high, run->offset + run->bytes);
        bytes += run->bytes;
        moves += run->bytes / 16 + min64(2, __builtin_popcountll(run->bytes % 16));
    }
    int64_t vector = narrow ? NARROW_VECTOR : WIDE_VECTOR, spare = vector - (high - low), records = 1;
    bool fits = spare >= 0 && bytes <= vector;
    if (narrow && !(fits && stride > 0 && stride <= vector)) return NULL;
    if (narrow && record->count == 1 && bytes >= 8) return NULL;
    if (fits && stride && stride > -vector) records = min64(spare / llabs(stride) + 1, vector / bytes);
    int most = (int)min64(MOST_STEPS, records * moves / MOVES_PER_STEP);
    struct shuffle *shuffle = most ? malloc(sizeof *shuffle + most * sizeof(struct shuffle_step)) : NULL;
    if (!shuffle) return NULL;
    *shuffle = (struct shuffle){.records = records, .stride = records * stride};
    shuffle->plan.move = narrow ? pack_narrow : record->direction == PACK ? pack_wide : unpack_wide;
    if (plan_steps(shuffle, record, most)) return &shuffle->plan;
    free(shuffle);
    return NULL;
}

#else

struct plan *plan_shuffle(const struct record *record) {
    return NULL;
}

#endif

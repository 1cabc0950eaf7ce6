#include "type/kernels/shuffle.h"

#ifdef __x86_64__
#include <immintrin.h>

enum {
    WIDE_VECTOR = 64,
    NARROW_VECTOR = 16,
    MOST_STEPS = 16,
    MOVES_PER_STEP = 3, /* a step costs about as much as this many plain moves */
};

struct step {
    uint8_t order[2][WIDE_VECTOR]; /* by direction: where each byte of the result comes from */
    uint64_t memory_mask, packed_mask;
    int64_t memory_at, packed_at;
};

struct shuffle {
    int64_t records, stride, bytes; /* of a group */
    int count;
    struct step steps[];
};

/* The step being planned: where each of its bytes lies in memory. */
struct window {
    int64_t places[WIDE_VECTOR], low, high;
    int bytes;
};

static void close_step(struct shuffle *plan, struct window *window) {
    struct step *step = &plan->steps[plan->count++];
    *step = (struct step){.memory_at = window->low, .packed_at = plan->bytes};
    for (int i = 0; i < window->bytes; i++) {
        int64_t place = window->places[i] - window->low;
        step->order[PACK][i] = (uint8_t)place;
        step->order[UNPACK][place] = (uint8_t)i;
        step->memory_mask |= UINT64_C(1) << place;
        step->packed_mask |= UINT64_C(1) << i;
    }
    plan->bytes += window->bytes;
    window->bytes = 0;
}

/* Returns false if the plan would need more than `most` steps. */
static bool plan_steps(struct shuffle *plan, const struct run *runs, int count, int64_t stride, int most) {
    struct window window = {.bytes = 0};
    for (int64_t record = 0; record < plan->records; record++)
        for (const struct run *run = runs; run < runs + count; run++)
            for (int64_t place = record * stride + run->offset, end = place + run->bytes; place < end;
                 place++) {
                bool fits = max64(window.high, place) - min64(window.low, place) < WIDE_VECTOR;
                if (window.bytes == WIDE_VECTOR || (window.bytes && !fits)) close_step(plan, &window);
                if (plan->count == most) return false;
                window.low = window.bytes ? min64(window.low, place) : place;
                window.high = window.bytes ? max64(window.high, place) : place;
                window.places[window.bytes++] = place;
            }
    close_step(plan, &window);
    return true;
}

struct shuffle *shuffle_plan(const struct run *runs, int count, int64_t stride) {
    if (copy_kernels == KERNELS_BASELINE) return NULL;
    int64_t low = 0, high = 0, bytes = 0, moves = 0, records = 1;
    for (const struct run *run = runs; run < runs + count; run++) {
        low = min64(low, run->offset);
        high = max64(high, run->offset + run->bytes);
        bytes += run->bytes;
        moves += run->bytes / 16 + min64(2, __builtin_popcountll(run->bytes % 16));
    }
    bool narrow = copy_kernels == KERNELS_AVX2;
    int64_t vector = narrow ? NARROW_VECTOR : WIDE_VECTOR, span = high - low;
    if (narrow && (stride <= 0 || stride > vector || span > vector || bytes > vector)) return NULL;
    if (stride && span <= vector && bytes <= vector)
        records = min64((vector - span) / llabs(stride) + 1, vector / bytes);
    int most = (int)min64(MOST_STEPS, records * moves / MOVES_PER_STEP);
    struct shuffle *plan = most ? malloc(sizeof *plan + most * sizeof(struct step)) : NULL;
    if (!plan) return NULL;
    *plan = (struct shuffle){.records = records, .stride = records * stride};
    if (plan_steps(plan, runs, count, stride, most)) return plan;
    free(plan);
    return NULL;
}

static TARGET_AVX512 ALWAYS_INLINE void take_step(const struct step *step, __m512i order, char *memory,
                                                  char *packed, enum direction direction) {
    memory += step->memory_at;
    packed += step->packed_at;
    if (direction == PACK) {
        __m512i data = _mm512_maskz_loadu_epi8(step->memory_mask, memory);
        _mm512_mask_storeu_epi8(packed, step->packed_mask, _mm512_permutexvar_epi8(order, data));
    } else {
        __m512i data = _mm512_maskz_loadu_epi8(step->packed_mask, packed);
        _mm512_mask_storeu_epi8(memory, step->memory_mask, _mm512_permutexvar_epi8(order, data));
    }
}

static TARGET_AVX512 ALWAYS_INLINE void wide_loop(const struct shuffle *plan, char *memory,
                                                  const int64_t *offsets, char *packed, int64_t groups,
                                                  enum direction direction) {
    const int64_t stride = plan->stride, bytes = plan->bytes;
    const struct step *steps = plan->steps, *end = steps + plan->count;
    /* A copy that no store can change stays in registers. */
    const struct step first = {
        .memory_mask = steps->memory_mask, .packed_mask = steps->packed_mask, .memory_at = steps->memory_at};
    const __m512i first_order = _mm512_loadu_si512(steps->order[direction]);
    if (plan->count == 1 && !offsets) {
        for (; groups > 0; groups--, memory += stride, packed += bytes)
            take_step(&first, first_order, memory, packed, direction);
        return;
    }
    for (int64_t i = 0; i < groups; i++, packed += bytes) {
        char *group = memory + (offsets ? offsets[i] : i * stride);
        take_step(&first, first_order, group, packed, direction);
        for (const struct step *step = steps + 1; step < end; step++)
            take_step(step, _mm512_loadu_si512(step->order[direction]), group, packed, direction);
    }
}

static TARGET_AVX512 int64_t move_wide(const struct shuffle *plan, char *memory, const int64_t *offsets,
                                       char *packed, int64_t count, enum direction direction) {
    int64_t groups = count / plan->records;
    if (direction == PACK)
        wide_loop(plan, memory, offsets, packed, groups, PACK);
    else
        wide_loop(plan, memory, offsets, packed, groups, UNPACK);
    return groups * plan->records;
}

/* Whole vectors reach past their group on both sides, so enough records are left to cover the excess. */
static TARGET_AVX2 int64_t pack_narrow(const struct shuffle *plan, const char *memory, char *packed,
                                       int64_t count) {
    const int64_t stride = plan->stride, bytes = plan->bytes,
                  groups = (count - NARROW_VECTOR) / plan->records;
    const __m128i order = _mm_loadu_si128((const __m128i *)plan->steps->order[PACK]);
    memory += plan->steps->memory_at;
#pragma GCC unroll 4
    for (int64_t i = 0; i < groups; i++, memory += stride, packed += bytes)
        _mm_storeu_si128((__m128i *)packed,
                         _mm_shuffle_epi8(_mm_loadu_si128((const __m128i *)memory), order));
    return max64(groups, 0) * plan->records;
}

int64_t shuffle_move(const struct shuffle *plan, char *memory, const int64_t *offsets, char *packed,
                     int64_t count, enum direction direction) {
    if (copy_kernels == KERNELS_AVX512) return move_wide(plan, memory, offsets, packed, count, direction);
    return direction == PACK ? pack_narrow(plan, memory, packed, count) : 0;
}

#else

struct shuffle *shuffle_plan(const struct run *runs, int count, int64_t stride) {
    return NULL;
}

int64_t shuffle_move(const struct shuffle *plan, char *memory, const int64_t *offsets, char *packed,
                     int64_t count, enum direction direction) {
    return 0;
}

#endif

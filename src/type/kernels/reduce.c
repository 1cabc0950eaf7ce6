/* Every kernel is the same loop around one expression. The lists below name those expressions; they are
 * expanded once to define the kernels and once to fill the tables. The compiler vectorises the loops. */
#include "type/kernels/reduce.h"

#include "type/kernels/reduce_numbers.h"

/* Macro arguments here are mostly types and parts of names. NOLINTBEGIN(bugprone-macro-parentheses) */

/* ---- Elements of two parts ---- */

#define COMPLEX(part, kind)                                                                                  \
    typedef struct {                                                                                         \
        part re, im;                                                                                         \
    } complex_##part;                                                                                        \
    static inline complex_##part complex_##part##_product(complex_##part a, complex_##part b) {              \
        return (complex_##part){                                                                             \
            kind##_of(kind##_value(a.re) * kind##_value(b.re) - kind##_value(a.im) * kind##_value(b.im)),    \
            kind##_of(kind##_value(a.re) * kind##_value(b.im) + kind##_value(a.im) * kind##_value(b.re))};   \
    }

COMPLEX(half, half)
COMPLEX(float, plain)
COMPLEX(double, plain)
COMPLEX(quad, plain)
COMPLEX(extended, extended)

#define PAIR(value_type, index_type)                                                                         \
    struct __attribute__((packed)) {                                                                         \
        value_type value;                                                                                    \
        index_type index;                                                                                    \
    }

/* Of two equal values, the one with the lower index wins. Both halves are chosen without branches. */
#define B_WINS(kind, beats)                                                                                  \
    ((int)(kind##_value(b.value) beats kind##_value(a.value)) |                                              \
     ((kind##_value(b.value) == kind##_value(a.value)) & (b.index < a.index)))
#define LOCATE(kind, beats)                                                                                  \
    ((element){B_WINS(kind, beats) ? b.value : a.value, B_WINS(kind, beats) ? b.index : a.index})

/* ---- The kernels: X(reduction, format, element type, result from a and b) ---- */

#define ORDERED(X, format, type, kind)                                                                       \
    X(MIN, format, type, kind##_value(b) < kind##_value(a) ? b : a)                                          \
    X(MAX, format, type, kind##_value(b) > kind##_value(a) ? b : a)

#define REAL(X, format, type, kind)                                                                          \
    X(SUM, format, type, kind##_of(kind##_value(a) + kind##_value(b)))                                       \
    X(PROD, format, type, kind##_of(kind##_value(a) * kind##_value(b)))                                      \
    ORDERED(X, format, type, kind)

/* These do not depend on the sign, so signed integers are computed as unsigned ones, which wrap around. The
 * "1u" keeps short factors from being promoted to int. */
#define INTEGER(X, format, signed_type, type)                                                                \
    X(SUM, format, type, (type)(a + b))                                                                      \
    X(PROD, format, type, (type)(1u * a * b))                                                                \
    X(LAND, format, type, (a != 0) & (b != 0))                                                               \
    X(LOR, format, type, (a | b) != 0)                                                                       \
    X(LXOR, format, type, (a != 0) ^ (b != 0))                                                               \
    ORDERED(X, format, signed_type, plain)

#define BITWISE(X, format, type)                                                                             \
    X(BAND, format, type, (type)(a & b))                                                                     \
    X(BOR, format, type, (type)(a | b))                                                                      \
    X(BXOR, format, type, (type)(a ^ b))

#define LOCATED(X, format, value_type, index_type, kind)                                                     \
    X(MINLOC, format, PAIR(value_type, index_type), LOCATE(kind, <))                                         \
    X(MAXLOC, format, PAIR(value_type, index_type), LOCATE(kind, >))

/* Compiled for each kernel set. */
#define VECTOR_KERNELS(X)                                                                                    \
    INTEGER(X, INT8, int8_t, uint8_t)                                                                        \
    INTEGER(X, INT16, int16_t, uint16_t)                                                                     \
    INTEGER(X, INT32, int32_t, uint32_t)                                                                     \
    INTEGER(X, INT64, int64_t, uint64_t)                                                                     \
    ORDERED(X, UINT8, uint8_t, plain)                                                                        \
    ORDERED(X, UINT16, uint16_t, plain)                                                                      \
    ORDERED(X, UINT32, uint32_t, plain)                                                                      \
    ORDERED(X, UINT64, uint64_t, plain)                                                                      \
    REAL(X, FLOAT, float, plain)                                                                             \
    REAL(X, DOUBLE, double, plain)                                                                           \
    LOCATED(X, INT32_INT, int32_t, int, plain)                                                               \
    LOCATED(X, FLOAT_INT, float, int, plain)                                                                 \
    LOCATED(X, FLOAT_FLOAT, float, float, plain)                                                             \
    BITWISE(X, INT8, uint8_t)                                                                                \
    BITWISE(X, INT16, uint16_t)                                                                              \
    BITWISE(X, INT32, uint32_t)                                                                              \
    BITWISE(X, INT64, uint64_t)

/* Not compiled for AVX-512, where some compilers fuse these steps however they are told not to. */
#define COMPLEX_PRODUCTS(X)                                                                                  \
    X(PROD, COMPLEX_FLOAT, complex_float, complex_float_product(a, b))                                       \
    X(PROD, COMPLEX_DOUBLE, complex_double, complex_double_product(a, b))

/* Compiled once. */
#define SCALAR_KERNELS(X)                                                                                    \
    INTEGER(X, INT128, int128, uint128)                                                                      \
    BITWISE(X, INT128, uint128)                                                                              \
    REAL(X, HALF, half, half)                                                                                \
    REAL(X, QUAD, quad, plain)                                                                               \
    REAL(X, EXTENDED, extended, extended)                                                                    \
    X(PROD, COMPLEX_HALF, complex_half, complex_half_product(a, b))                                          \
    X(PROD, COMPLEX_QUAD, complex_quad, complex_quad_product(a, b))                                          \
    X(PROD, COMPLEX_EXTENDED, complex_extended, complex_extended_product(a, b))                              \
    LOCATED(X, INT16_INT, int16_t, int, plain)                                                               \
    LOCATED(X, INT64_INT, int64_t, int, plain)                                                               \
    LOCATED(X, DOUBLE_INT, double, int, plain)                                                               \
    LOCATED(X, EXTENDED_INT, extended, int, extended)                                                        \
    LOCATED(X, DOUBLE_DOUBLE, double, double, plain)

#define PADDED_KERNELS(X)                                                                                    \
    LOCATED(X, INT64_INT_PADDED, int64_t, int, plain) LOCATED(X, DOUBLE_INT_PADDED, double, int, plain)

/* ---- The loops ---- */

/* `out` is an operand or apart from both, so no step depends on another. */
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"
#define INDEPENDENT_STEPS _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT_STEPS _Pragma("GCC ivdep")
#endif

#define SPACED_KERNEL(name, type, padding, result)                                                           \
    static void name(void *out, const void *left, const void *right, int64_t count) {                        \
        typedef type element;                                                                                \
        __extension__ typedef struct __attribute__((packed, may_alias)) {                                    \
            element at;                                                                                      \
            char untouched[padding];                                                                         \
        } unaligned;                                                                                         \
        INDEPENDENT_STEPS                                                                                    \
        for (int64_t i = 0; i < count; i++) {                                                                \
            element a = ((const unaligned *)left)[i].at, b = ((const unaligned *)right)[i].at;               \
            ((unaligned *)out)[i].at = result;                                                               \
        }                                                                                                    \
    }
#define KERNEL(name, type, result) SPACED_KERNEL(name, type, 0, result)

/* Complex numbers add as twice as many real ones. */
#define COMPLEX_SUM(set, part)                                                                               \
    static void set##_SUM_COMPLEX_##part(void *out, const void *left, const void *right, int64_t count) {    \
        set##_SUM_##part(out, left, right, 2 * count);                                                       \
    }
#define COMPLEX_SUM_ENTRY(set, part) [REDUCE_SUM][FORMAT_COMPLEX_##part] = set##_SUM_COMPLEX_##part,
#define VECTOR_SUMS(X, set) X(set, FLOAT) X(set, DOUBLE)
#define SCALAR_SUMS(X, set) X(set, HALF) X(set, QUAD) X(set, EXTENDED)

typedef reduce_kernel *const kernel_table[REDUCTION_COUNT][FORMAT_COUNT];

#define BASELINE_KERNEL(op, format, type, result) KERNEL(baseline_##op##_##format, type, result)
#define BASELINE_ENTRY(op, format, ...) [REDUCE_##op][FORMAT_##format] = baseline_##op##_##format,
#define BASELINE_LIST(X, SUM)                                                                                \
    VECTOR_KERNELS(X)                                                                                        \
    COMPLEX_PRODUCTS(X) SCALAR_KERNELS(X) VECTOR_SUMS(SUM, baseline) SCALAR_SUMS(SUM, baseline)
BASELINE_LIST(BASELINE_KERNEL, COMPLEX_SUM)
#define PADDED_KERNEL(op, format, type, result) SPACED_KERNEL(baseline_##op##_##format, type, 4, result)
PADDED_KERNELS(PADDED_KERNEL)
static kernel_table baseline_kernels = {BASELINE_LIST(BASELINE_ENTRY, COMPLEX_SUM_ENTRY)
                                            PADDED_KERNELS(BASELINE_ENTRY)};

#ifdef __x86_64__
#define AVX2_KERNEL(op, format, type, result) TARGET_AVX2 KERNEL(avx2_##op##_##format, type, result)
#define AVX2_ENTRY(op, format, ...) [REDUCE_##op][FORMAT_##format] = avx2_##op##_##format,
#define AVX2_LIST(X, SUM) VECTOR_KERNELS(X) COMPLEX_PRODUCTS(X) VECTOR_SUMS(SUM, avx2)
AVX2_LIST(AVX2_KERNEL, COMPLEX_SUM)
static kernel_table avx2_kernels = {AVX2_LIST(AVX2_ENTRY, COMPLEX_SUM_ENTRY)};

#define AVX512_KERNEL(op, format, type, result) TARGET_AVX512 KERNEL(avx512_##op##_##format, type, result)
#define AVX512_ENTRY(op, format, ...) [REDUCE_##op][FORMAT_##format] = avx512_##op##_##format,
#define AVX512_LIST(X, SUM) VECTOR_KERNELS(X) VECTOR_SUMS(SUM, avx512)
AVX512_LIST(AVX512_KERNEL, COMPLEX_SUM)
static kernel_table avx512_kernels = {AVX512_LIST(AVX512_ENTRY, COMPLEX_SUM_ENTRY)};
#endif

/* NOLINTEND(bugprone-macro-parentheses) */

reduce_kernel *reduce_kernel_find(enum kernel_set set, enum reduction reduction, enum number_format format) {
    bool is_unsigned = format >= FORMAT_UINT8 && format <= FORMAT_UINT64;
    if (is_unsigned && reduction != REDUCE_MIN && reduction != REDUCE_MAX)
        format -= FORMAT_UINT8 - FORMAT_INT8;
#ifdef __x86_64__
    if (set >= KERNELS_AVX512 && avx512_kernels[reduction][format]) return avx512_kernels[reduction][format];
    if (set >= KERNELS_AVX2 && avx2_kernels[reduction][format]) return avx2_kernels[reduction][format];
#endif
    return baseline_kernels[reduction][format];
}

/* The numbers that C has no portable arithmetic type for. Each is stored as one type and computed in another:
 * NAME_value gives the second, and NAME_of rounds it to the first. */
#pragma once

#include <float.h>

#include "base/base.h"

__extension__ typedef __int128 int128;
__extension__ typedef unsigned __int128 uint128;

/* IEEE binary128, which is Fortran's REAL*16. */
#if LDBL_MANT_DIG == 113
typedef long double quad;
#else
__extension__ typedef __float128 quad;
#endif

/* IEEE binary16. A float has over twice its precision, so rounding a float sum or product again is exact. */
typedef uint16_t half;

union float_bits {
    float value;
    uint32_t bits;
};

enum {
    HALF_SIGN = 0x8000,
    HALF_INFINITY = 0x7c00,
    HALF_NAN = 0x7e00,
    HALF_DROPPED_BITS = FLT_MANT_DIG - 11,
    HALF_BIAS_GAP = (127 - 15) << (FLT_MANT_DIG - 1),
    FLOAT_INFINITY = 0x7f800000,
};

static inline float half_value(half number) {
    uint32_t magnitude = number & ~HALF_SIGN;
    union float_bits wide = {.bits = magnitude << HALF_DROPPED_BITS};
    if (magnitude >= HALF_INFINITY)
        wide.bits |= FLOAT_INFINITY;
    else if (magnitude >= 1 << 10)
        wide.bits += HALF_BIAS_GAP;
    else
        wide.value = (float)magnitude * 0x1p-24f;
    return number & HALF_SIGN ? -wide.value : wide.value;
}

static inline half half_of(float value) {
    uint32_t sign = (union float_bits){value}.bits >> 16 & HALF_SIGN;
    union float_bits size = {__builtin_fabsf(value)};
    if (size.bits > FLOAT_INFINITY) return (half)(sign | HALF_NAN);
    if (size.value >= 65520) return (half)(sign | HALF_INFINITY);
    /* Floats near a half are 2^-24 apart, as subnormal halves are, so the addition does the rounding. */
    if (size.value < 0x1p-14f) return (half)(sign | (uint16_t)(union float_bits){size.value + 0.5f}.bits);
    uint32_t to_nearest_even = (1 << (HALF_DROPPED_BITS - 1)) - 1 + (size.bits >> HALF_DROPPED_BITS & 1);
    return (half)(sign | (size.bits - HALF_BIAS_GAP + to_nearest_even) >> HALF_DROPPED_BITS);
}

/* A long double. The x87's has six bytes of padding, which are zeroed so that all ranks get the same bits. */
typedef struct {
    unsigned char bytes[sizeof(long double)];
} extended;

static inline long double extended_value(extended number) {
    long double value;
    memcpy(&value, number.bytes, sizeof value);
    return value;
}

static inline extended extended_of(long double value) {
    extended number = {{0}};
    memcpy(number.bytes, &value, LDBL_MANT_DIG == 64 ? 10 : sizeof value);
    return number;
}

/* Every other number is computed as it is stored. */
#define plain_value(number) (number)
#define plain_of(value) (value)

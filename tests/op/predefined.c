// Every predefined operation on every predefined type, against a scalar model, on each kernel set.
// run: -n 1
// run: WEFT_KERNELS=avx2 -n 1
// run: WEFT_KERNELS=baseline -n 1
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdbool.h>

#include "support/job.h"
#include "support/random.h"

__extension__ typedef __int128 int128;
__extension__ typedef unsigned __int128 uint128;
#if LDBL_MANT_DIG == 113
typedef long double quad;
#else
__extension__ typedef __float128 quad;
#endif

enum operation { SUM, PROD, MIN, MAX, LAND, LOR, LXOR, BAND, BOR, BXOR, MINLOC, MAXLOC, OPERATIONS };
static const MPI_Op handles[] = {MPI_SUM,  MPI_PROD, MPI_MIN, MPI_MAX,  MPI_LAND,   MPI_LOR,
                                 MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_MINLOC, MPI_MAXLOC};

enum family { SIGNED, UNSIGNED, LOGICAL, BYTE, REAL, COMPLEX, PAIR, OPAQUE };

/* How one number is stored. */
enum storage { INTEGER, HALF, FLOAT, DOUBLE, LONG_DOUBLE, QUAD };

struct subject {
    MPI_Datatype type;
    enum family family;
    enum storage storage;
    int width;  /* of one number */
    int second; /* where the imaginary part or the index is */
    enum storage index_storage;
};

#define WHOLE(type, family, width)                                                                           \
    { type, family, INTEGER, width, 0, INTEGER }
#define FLOATING(type, storage, width)                                                                       \
    { type, REAL, storage, width, 0, INTEGER }
#define TWO_FLOATING(type, family, storage, width)                                                           \
    { type, family, storage, width, width, storage }
#define WITH_INT(type, storage, width)                                                                       \
    { type, PAIR, storage, width, (width) < 4 ? 4 : (width), INTEGER }

// clang-format off
static const struct subject subjects[] = {
    WHOLE(MPI_SIGNED_CHAR, SIGNED, 1), WHOLE(MPI_SHORT, SIGNED, 2), WHOLE(MPI_INT, SIGNED, 4),
    WHOLE(MPI_LONG, SIGNED, 8), WHOLE(MPI_LONG_LONG, SIGNED, 8), WHOLE(MPI_INT8_T, SIGNED, 1),
    WHOLE(MPI_INT16_T, SIGNED, 2), WHOLE(MPI_INT32_T, SIGNED, 4), WHOLE(MPI_INT64_T, SIGNED, 8),
    WHOLE(MPI_AINT, SIGNED, 8), WHOLE(MPI_OFFSET, SIGNED, 8), WHOLE(MPI_COUNT, SIGNED, 8),
    WHOLE(MPI_INTEGER, SIGNED, 4), WHOLE(MPI_INTEGER1, SIGNED, 1), WHOLE(MPI_INTEGER2, SIGNED, 2),
    WHOLE(MPI_INTEGER4, SIGNED, 4), WHOLE(MPI_INTEGER8, SIGNED, 8), WHOLE(MPI_INTEGER16, SIGNED, 16),
    WHOLE(MPI_CHAR, CHAR_MIN < 0 ? SIGNED : UNSIGNED, 1), WHOLE(MPI_CHARACTER, CHAR_MIN < 0 ? SIGNED : UNSIGNED, 1),
    WHOLE(MPI_UNSIGNED_CHAR, UNSIGNED, 1), WHOLE(MPI_UNSIGNED_SHORT, UNSIGNED, 2),
    WHOLE(MPI_UNSIGNED, UNSIGNED, 4), WHOLE(MPI_UNSIGNED_LONG, UNSIGNED, 8),
    WHOLE(MPI_UNSIGNED_LONG_LONG, UNSIGNED, 8), WHOLE(MPI_UINT8_T, UNSIGNED, 1),
    WHOLE(MPI_UINT16_T, UNSIGNED, 2), WHOLE(MPI_UINT32_T, UNSIGNED, 4), WHOLE(MPI_UINT64_T, UNSIGNED, 8),
    WHOLE(MPI_C_BOOL, LOGICAL, 1), WHOLE(MPI_CXX_BOOL, LOGICAL, 1), WHOLE(MPI_LOGICAL, LOGICAL, 4),
    WHOLE(MPI_LOGICAL1, LOGICAL, 1), WHOLE(MPI_LOGICAL2, LOGICAL, 2), WHOLE(MPI_LOGICAL4, LOGICAL, 4),
    WHOLE(MPI_LOGICAL8, LOGICAL, 8), WHOLE(MPI_LOGICAL16, LOGICAL, 16),
    WHOLE(MPI_BYTE, BYTE, 1), WHOLE(MPI_PACKED, OPAQUE, 1), WHOLE(MPI_WCHAR, OPAQUE, 4),
    FLOATING(MPI_FLOAT, FLOAT, 4), FLOATING(MPI_DOUBLE, DOUBLE, 8), FLOATING(MPI_LONG_DOUBLE, LONG_DOUBLE, 16),
    FLOATING(MPI_REAL, FLOAT, 4), FLOATING(MPI_DOUBLE_PRECISION, DOUBLE, 8), FLOATING(MPI_REAL2, HALF, 2),
    FLOATING(MPI_REAL4, FLOAT, 4), FLOATING(MPI_REAL8, DOUBLE, 8), FLOATING(MPI_REAL16, QUAD, 16),
    TWO_FLOATING(MPI_C_COMPLEX, COMPLEX, FLOAT, 4), TWO_FLOATING(MPI_C_DOUBLE_COMPLEX, COMPLEX, DOUBLE, 8),
    TWO_FLOATING(MPI_C_LONG_DOUBLE_COMPLEX, COMPLEX, LONG_DOUBLE, 16),
    TWO_FLOATING(MPI_CXX_FLOAT_COMPLEX, COMPLEX, FLOAT, 4),
    TWO_FLOATING(MPI_CXX_DOUBLE_COMPLEX, COMPLEX, DOUBLE, 8),
    TWO_FLOATING(MPI_CXX_LONG_DOUBLE_COMPLEX, COMPLEX, LONG_DOUBLE, 16),
    TWO_FLOATING(MPI_COMPLEX, COMPLEX, FLOAT, 4), TWO_FLOATING(MPI_DOUBLE_COMPLEX, COMPLEX, DOUBLE, 8),
    TWO_FLOATING(MPI_COMPLEX4, COMPLEX, HALF, 2), TWO_FLOATING(MPI_COMPLEX8, COMPLEX, FLOAT, 4),
    TWO_FLOATING(MPI_COMPLEX16, COMPLEX, DOUBLE, 8), TWO_FLOATING(MPI_COMPLEX32, COMPLEX, QUAD, 16),
    TWO_FLOATING(MPI_2REAL, PAIR, FLOAT, 4), TWO_FLOATING(MPI_2DOUBLE_PRECISION, PAIR, DOUBLE, 8),
    WITH_INT(MPI_SHORT_INT, INTEGER, 2), WITH_INT(MPI_2INT, INTEGER, 4), WITH_INT(MPI_2INTEGER, INTEGER, 4),
    WITH_INT(MPI_LONG_INT, INTEGER, 8), WITH_INT(MPI_FLOAT_INT, FLOAT, 4), WITH_INT(MPI_DOUBLE_INT, DOUBLE, 8),
    WITH_INT(MPI_LONG_DOUBLE_INT, LONG_DOUBLE, 16),
};
// clang-format on

static bool applies(enum operation op, enum family family) {
    if (op >= MINLOC) return family == PAIR;
    if (family == SIGNED || family == UNSIGNED) return true;
    if (op >= BAND) return family == BYTE;
    if (op >= LAND) return family == LOGICAL;
    return family == REAL || (family == COMPLEX && op <= PROD);
}

/* ---- The model ---- */

static int128 load_integer(const char *at, int width, bool is_signed) {
    int128 value = is_signed && (at[width - 1] & 0x80) ? -1 : 0;
    memcpy(&value, at, width);
    return value;
}

static double load_half(unsigned bits) {
    int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                  : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                 : ldexp(fraction, -24);
    return bits >> 15 ? -size : size;
}

/* Rounds to 11 bits with rint, and then searches for that value. */
static uint16_t nearest_half(double value) {
    if (isnan(value)) return 0x7e00;
    double step = fabs(value) < 0x1p-14 || isinf(value) ? 0x1p-24 : ldexp(1, ilogb(value) - 10);
    double size = rint(fabs(value) / step) * step;
    unsigned bits = 0;
    for (unsigned bit = 1 << 14; bit; bit /= 2)
        if ((bits | bit) < 0x7c00 && load_half(bits | bit) <= size) bits |= bit;
    return (uint16_t)((size > 65504 ? 0x7c00 : bits) | (signbit(value) ? 0x8000 : 0));
}

union number {
    int64_t integer;
    uint16_t half;
    float single;
    double twice;
    long double longer;
    quad widest;
};

static quad load(const char *at, enum storage storage, int width) {
    union number number = {0};
    memcpy(&number, at, width);
    switch (storage) {
    case INTEGER: return (int64_t)load_integer(at, width, true);
    case HALF: return load_half(number.half);
    case FLOAT: return number.single;
    case DOUBLE: return number.twice;
    case LONG_DOUBLE: return number.longer;
    default: return number.widest;
    }
}

static void store(char *at, enum storage storage, int width, quad value) {
    union number number = {.widest = value};
    if (storage == INTEGER) number.integer = (int64_t)value;
    if (storage == HALF) number.half = nearest_half((double)value);
    if (storage == FLOAT) number.single = (float)value;
    if (storage == DOUBLE) number.twice = (double)value;
    if (storage == LONG_DOUBLE) number.longer = (long double)value;
    memcpy(at, &number, storage == LONG_DOUBLE && LDBL_MANT_DIG == 64 ? 10 : width);
    if (storage == LONG_DOUBLE && LDBL_MANT_DIG == 64) memset(at + 10, 0, width - 10);
}

/* One step, rounded as the type's own arithmetic rounds it. Halves are computed as floats. */
static quad step(enum storage storage, enum operation op, quad a, quad b) {
    if (storage == LONG_DOUBLE)
        return op == SUM ? (long double)a + (long double)b : (long double)a * (long double)b;
    quad result = op == SUM ? a + b : a * b;
    return storage == QUAD ? result : storage == DOUBLE ? (double)result : (float)result;
}

static uint128 integer_result(enum operation op, int128 a, int128 b) {
    switch (op) {
    case SUM: return (uint128)a + (uint128)b;
    case PROD: return (uint128)a * (uint128)b;
    case MIN: return a < b ? a : b;
    case MAX: return a > b ? a : b;
    case LAND: return a && b;
    case LOR: return a || b;
    case LXOR: return !a != !b;
    case BAND: return a & b;
    case BOR: return a | b;
    default: return a ^ b;
    }
}

static void model(const struct subject *s, enum operation op, const char *in, char *inout) {
    if (s->family < REAL) {
        bool is_signed = s->family == SIGNED;
        uint128 result = integer_result(op, load_integer(in, s->width, is_signed),
                                        load_integer(inout, s->width, is_signed));
        memcpy(inout, &result, s->width);
        return;
    }
    enum storage storage = s->storage;
    int second_width = s->index_storage == INTEGER ? (int)sizeof(int) : s->width;
    quad a = load(in, storage, s->width), b = load(inout, storage, s->width), a2 = 0, b2 = 0, first, second;
    if (s->second) a2 = load(in + s->second, s->index_storage, second_width);
    if (s->second) b2 = load(inout + s->second, s->index_storage, second_width);
    if (op == PROD && s->family == COMPLEX) {
        first = step(storage, SUM, step(storage, PROD, a, b), -step(storage, PROD, a2, b2));
        second = step(storage, SUM, step(storage, PROD, a, b2), step(storage, PROD, a2, b));
    } else if (op <= PROD) {
        first = step(storage, op, a, b);
        second = step(storage, op, a2, b2);
    } else {
        bool takes_b = op == MIN || op == MINLOC ? b < a : b > a;
        first = takes_b ? b : a;
        second = a == b ? (a2 < b2 ? a2 : b2) : takes_b ? b2 : a2;
    }
    store(inout, storage, s->width, first);
    if (s->second) store(inout + s->second, s->index_storage, second_width, second);
}

/* ---- The comparison ---- */

static struct random draws = {1};

/* Fills every digit of any type, and stays within the range of a half. */
static quad random_real(void) {
    quad fraction = (int64_t)random_bits(&draws) * (quad)0x1p-63 + random_bits(&draws) * (quad)0x1p-127;
    return fraction * ldexp(1, random_in(&draws, -18, 12));
}

static void fill(const struct subject *s, char *at, int extent) {
    for (int i = 0; i < extent; i++) at[i] = (char)random_bits(&draws);
    if (s->family < REAL && random_in(&draws, 0, 1)) {
        /* Zero, or a number with only one byte set. */
        memset(at, 0, extent);
        at[random_in(&draws, 0, extent - 1)] = (char)(random_in(&draws, 0, 1) << random_in(&draws, 0, 7));
    } else if (s->family == PAIR) {
        store(at, s->storage, s->width, 10000 * random_in(&draws, -2, 2));
        store(at + s->second, s->index_storage, s->index_storage == INTEGER ? 4 : s->width,
              random_in(&draws, -70000, 70000));
    } else if (s->family >= REAL) {
        for (int part = 0; part < extent; part += s->width)
            store(at + part, s->storage, s->width, random_real());
    }
}

static void compare(const struct subject *s, enum operation op, int count) {
    MPI_Aint lb, extent;
    MPI_Type_get_extent(s->type, &lb, &extent);
    /* Both buffers are misaligned, and the bytes around the result must stay as they are. */
    int in_shift = random_in(&draws, 0, 7), shift = random_in(&draws, 0, 7);
    size_t bytes = count * extent, room = bytes + 72;
    char *in = allocate(bytes + in_shift, 1), *got = allocate(room, 1), *wanted = allocate(room, 1);
    for (size_t at = 0; at < bytes; at += extent) {
        fill(s, in + in_shift + at, (int)extent);
        fill(s, got + shift + at, (int)extent);
    }
    memcpy(wanted, got, room);
    for (size_t at = 0; at < bytes; at += extent) model(s, op, in + in_shift + at, wanted + shift + at);
    EXPECT_EQ(MPI_Reduce_local(in + in_shift, got + shift, count, s->type, handles[op]), MPI_SUCCESS);
    if (memcmp(got, wanted, room) != 0) {
        char name[MPI_MAX_OBJECT_NAME];
        MPI_Type_get_name(s->type, name, &(int){0});
        fprintf(stderr, "operation %d on %d x %s\n", op, count, name);
    }
    EXPECT_EQ(memcmp(got, wanted, room), 0);
    free(in);
    free(got);
    free(wanted);
}

static void test_subject(const struct subject *s) {
    for (enum operation op = SUM; op < OPERATIONS; op++) {
        if (!applies(op, s->family)) {
            char in[32] = {0}, inout[32] = {0};
            EXPECT_ERROR(MPI_Reduce_local(in, inout, 1, s->type, handles[op]), MPI_ERR_OP);
            continue;
        }
        for (int count = 0; count < 1000; count += 1 + count + random_in(&draws, 0, count))
            compare(s, op, count);
        if (s->family == PAIR) compare(s, op, 3001);
    }
}

static void test_fortran_kinds(void) {
    MPI_Datatype small, wide, real, precise, complex;
    MPI_Type_create_f90_integer(4, &small);
    MPI_Type_create_f90_integer(18, &wide);
    MPI_Type_create_f90_real(6, MPI_UNDEFINED, &real);
    MPI_Type_create_f90_real(33, MPI_UNDEFINED, &precise);
    MPI_Type_create_f90_complex(15, 307, &complex);
    const struct subject kinds[] = {WHOLE(small, SIGNED, 2), WHOLE(wide, SIGNED, 8), FLOATING(real, FLOAT, 4),
                                    FLOATING(precise, QUAD, 16), TWO_FLOATING(complex, COMPLEX, DOUBLE, 8)};
    for (int i = 0; i < COUNT_OF(kinds); i++) test_subject(&kinds[i]);
}

/* Halves are converted by Weft's own code, so every one of them is tried: subnormal, infinite and NaN too. */
static void test_every_half(enum operation op) {
    enum { HALVES = 1 << 16 };
    static uint16_t left[HALVES], right[HALVES], got[HALVES];
    for (int i = 0; i < HALVES; i++) {
        left[i] = (uint16_t)i;
        got[i] = right[i] = (uint16_t)random_bits(&draws);
    }
    MPI_Reduce_local(left, got, HALVES, MPI_REAL2, handles[op]);
    for (int i = 0; i < HALVES; i++) {
        double a = load_half(left[i]), b = load_half(right[i]), exact = op == SUM ? a + b : a * b;
        if (isnan(exact))
            EXPECT(isnan(load_half(got[i])));
        else
            EXPECT_EQ(got[i], nearest_half(exact));
    }
}

int main(void) {
    start_job();
    return_errors();
    for (int i = 0; i < COUNT_OF(subjects); i++) test_subject(&subjects[i]);
    test_fortran_kinds();
    test_every_half(SUM);
    test_every_half(PROD);
    MPI_Finalize();
    return 0;
}

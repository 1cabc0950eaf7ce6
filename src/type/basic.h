/* What each predefined datatype is, in terms that are the same in every ABI. */
#pragma once

#include <wchar.h>

#include "base/base.h"

/* The groups by which the standard says which reductions apply. */
enum basic_class {
    CLASS_SIGNED,          /* C integers */
    CLASS_UNSIGNED,        /* C integers */
    CLASS_FORTRAN_INTEGER, /* signed */
    CLASS_MULTI_LANGUAGE,  /* signed: MPI_AINT, MPI_OFFSET, MPI_COUNT */
    CLASS_FLOATING,        /* IEEE binary16, 32, 64 or 128, by width */
    CLASS_COMPLEX,         /* two of those */
    CLASS_LONG_DOUBLE,     /* C's, whatever its format */
    CLASS_LONG_COMPLEX,    /* two of those */
    CLASS_LOGICAL,         /* false is 0 and true is 1, in C, C++ and Fortran alike */
    CLASS_CHARACTER,
    CLASS_BYTE,
    CLASS_PACKED,
    CLASS_PAIR,
    CLASS_MARKER, /* MPI_LB and MPI_UB, which the standard ABI lacks */
};

/* X(name, class, bytes, bytes in external32). Fortran's sizes are gfortran's. */
#define SCALAR_TYPES(X)                                                                                      \
    X(BYTE, BYTE, 1, 1)                                                                                      \
    X(PACKED, PACKED, 1, 1)                                                                                  \
    X(CHAR, CHARACTER, 1, 1)                                                                                 \
    X(WCHAR, CHARACTER, sizeof(wchar_t), 2)                                                                  \
    X(CHARACTER, CHARACTER, 1, 1)                                                                            \
    X(SIGNED_CHAR, SIGNED, 1, 1)                                                                             \
    X(SHORT, SIGNED, sizeof(short), 2)                                                                       \
    X(INT, SIGNED, sizeof(int), 4)                                                                           \
    X(LONG, SIGNED, sizeof(long), 4)                                                                         \
    X(LONG_LONG_INT, SIGNED, sizeof(long long), 8)                                                           \
    X(INT8_T, SIGNED, 1, 1)                                                                                  \
    X(INT16_T, SIGNED, 2, 2)                                                                                 \
    X(INT32_T, SIGNED, 4, 4)                                                                                 \
    X(INT64_T, SIGNED, 8, 8)                                                                                 \
    X(UNSIGNED_CHAR, UNSIGNED, 1, 1)                                                                         \
    X(UNSIGNED_SHORT, UNSIGNED, sizeof(short), 2)                                                            \
    X(UNSIGNED, UNSIGNED, sizeof(int), 4)                                                                    \
    X(UNSIGNED_LONG, UNSIGNED, sizeof(long), 4)                                                              \
    X(UNSIGNED_LONG_LONG, UNSIGNED, sizeof(long long), 8)                                                    \
    X(UINT8_T, UNSIGNED, 1, 1)                                                                               \
    X(UINT16_T, UNSIGNED, 2, 2)                                                                              \
    X(UINT32_T, UNSIGNED, 4, 4)                                                                              \
    X(UINT64_T, UNSIGNED, 8, 8)                                                                              \
    X(AINT, MULTI_LANGUAGE, sizeof(intptr_t), 8)                                                             \
    X(OFFSET, MULTI_LANGUAGE, 8, 8)                                                                          \
    X(COUNT, MULTI_LANGUAGE, 8, 8)                                                                           \
    X(INTEGER, FORTRAN_INTEGER, 4, 4)                                                                        \
    X(INTEGER1, FORTRAN_INTEGER, 1, 1)                                                                       \
    X(INTEGER2, FORTRAN_INTEGER, 2, 2)                                                                       \
    X(INTEGER4, FORTRAN_INTEGER, 4, 4)                                                                       \
    X(INTEGER8, FORTRAN_INTEGER, 8, 8)                                                                       \
    X(INTEGER16, FORTRAN_INTEGER, 16, 16)                                                                    \
    X(FLOAT, FLOATING, 4, 4)                                                                                 \
    X(DOUBLE, FLOATING, 8, 8)                                                                                \
    X(LONG_DOUBLE, LONG_DOUBLE, sizeof(long double), 16)                                                     \
    X(REAL, FLOATING, 4, 4)                                                                                  \
    X(DOUBLE_PRECISION, FLOATING, 8, 8)                                                                      \
    X(REAL2, FLOATING, 2, 2)                                                                                 \
    X(REAL4, FLOATING, 4, 4)                                                                                 \
    X(REAL8, FLOATING, 8, 8)                                                                                 \
    X(REAL16, FLOATING, 16, 16)                                                                              \
    X(C_COMPLEX, COMPLEX, 8, 8)                                                                              \
    X(C_DOUBLE_COMPLEX, COMPLEX, 16, 16)                                                                     \
    X(C_LONG_DOUBLE_COMPLEX, LONG_COMPLEX, 2 * sizeof(long double), 32)                                      \
    X(CXX_FLOAT_COMPLEX, COMPLEX, 8, 8)                                                                      \
    X(CXX_DOUBLE_COMPLEX, COMPLEX, 16, 16)                                                                   \
    X(CXX_LONG_DOUBLE_COMPLEX, LONG_COMPLEX, 2 * sizeof(long double), 32)                                    \
    X(COMPLEX, COMPLEX, 8, 8)                                                                                \
    X(DOUBLE_COMPLEX, COMPLEX, 16, 16)                                                                       \
    X(COMPLEX4, COMPLEX, 4, 4)                                                                               \
    X(COMPLEX8, COMPLEX, 8, 8)                                                                               \
    X(COMPLEX16, COMPLEX, 16, 16)                                                                            \
    X(COMPLEX32, COMPLEX, 32, 32)                                                                            \
    X(C_BOOL, LOGICAL, 1, 1)                                                                                 \
    X(CXX_BOOL, LOGICAL, 1, 1)                                                                               \
    X(LOGICAL, LOGICAL, 4, 4)                                                                                \
    X(LOGICAL1, LOGICAL, 1, 1)                                                                               \
    X(LOGICAL2, LOGICAL, 2, 2)                                                                               \
    X(LOGICAL4, LOGICAL, 4, 4)                                                                               \
    X(LOGICAL8, LOGICAL, 8, 8)                                                                               \
    X(LOGICAL16, LOGICAL, 16, 16)

/* X(name, value, index). In memory a pair is a C struct; packed, the index follows the value at once. */
#define PAIR_TYPES(X)                                                                                        \
    X(FLOAT_INT, FLOAT, INT)                                                                                 \
    X(DOUBLE_INT, DOUBLE, INT)                                                                               \
    X(LONG_INT, LONG, INT)                                                                                   \
    X(2INT, INT, INT)                                                                                        \
    X(SHORT_INT, SHORT, INT)                                                                                 \
    X(LONG_DOUBLE_INT, LONG_DOUBLE, INT)                                                                     \
    X(2REAL, REAL, REAL)                                                                                     \
    X(2DOUBLE_PRECISION, DOUBLE_PRECISION, DOUBLE_PRECISION)                                                 \
    X(2INTEGER, INTEGER, INTEGER)

/* These may index arrays and go into shared memory. */
enum basic_number {
#define BASIC_ENUMERATOR(name, ...) BASIC_##name,
    SCALAR_TYPES(BASIC_ENUMERATOR) PAIR_TYPES(BASIC_ENUMERATOR)
#undef BASIC_ENUMERATOR
        BASIC_LB,
    BASIC_UB,
    BASIC_C_FLOAT16,
    BASIC_TYPES
};

struct basic {
    const char *name; /* "MPI_INT" */
    enum basic_number number;
    enum basic_class class;
    int width, external_width;         /* packed bytes */
    const struct basic *value, *index; /* of a pair */
};

extern const struct basic basics[BASIC_TYPES];

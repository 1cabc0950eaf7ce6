/* Part of weft/typed.h: from the type of a C expression, a struct too, to its MPI datatype. */
#ifndef WEFT_TYPED_DATATYPES_H
#define WEFT_TYPED_DATATYPES_H

#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* A program lists its structs' typedef names before it includes this file, and describes each with
 * WEFT_STRUCT: #define WEFT_STRUCTS(X) X(point) X(particle) */
#ifndef WEFT_STRUCTS
#define WEFT_STRUCTS(X)
#endif

typedef struct {
    MPI_Datatype datatype;
    MPI_Count size;   /* as by sizeof */
    const char *name; /* the C type's; NULL if it is known only at run time */
} weft_element;

// clang-format off
/* Many macro arguments here are types. NOLINTBEGIN(bugprone-macro-parentheses) */
#define WEFT_SCALARS_(X)                                                                                     \
    X(bool, MPI_C_BOOL) X(char, MPI_CHAR) X(signed char, MPI_SIGNED_CHAR) X(unsigned char, MPI_UNSIGNED_CHAR)\
    X(short, MPI_SHORT) X(unsigned short, MPI_UNSIGNED_SHORT) X(int, MPI_INT) X(unsigned, MPI_UNSIGNED)      \
    X(long, MPI_LONG) X(unsigned long, MPI_UNSIGNED_LONG)                                                    \
    X(long long, MPI_LONG_LONG) X(unsigned long long, MPI_UNSIGNED_LONG_LONG)                                \
    X(float, MPI_FLOAT) X(double, MPI_DOUBLE) X(long double, MPI_LONG_DOUBLE)                                \
    X(float _Complex, MPI_C_FLOAT_COMPLEX) X(double _Complex, MPI_C_DOUBLE_COMPLEX)                          \
    X(long double _Complex, MPI_C_LONG_DOUBLE_COMPLEX)

/* The element type of a value, a pointer, an array or a matrix. */
#define WEFT_SHAPES_(T, element)                                                                             \
    T: element, T *: element, const T *: element, T (*)[]: element, const T (*)[]: element,
#define WEFT_SCALAR_(T, datatype) WEFT_SHAPES_(T, ((weft_element){datatype, sizeof(T), #T}))
#define WEFT_RECORD_(T) WEFT_SCALAR_(T, weft_datatype_of_##T())
#define WEFT_ELEMENT_(x)                                                                                     \
    _Generic((x), WEFT_SCALARS_(WEFT_SCALAR_) WEFT_STRUCTS(WEFT_RECORD_) default: (weft_element){0, 1, 0})

/* What may be done to data; 0 for an unknown type. WEFT_ACCESS_ tells it for one shape of expression. */
enum { WEFT_READ_ = 1, WEFT_WRITE_ = 2 };
#define WEFT_FIRST_(first, ...) first
#define WEFT_VALUE_(...) WEFT_FIRST_(__VA_ARGS__, 0): WEFT_READ_,
#define WEFT_POINTER_(...)                                                                                   \
    WEFT_FIRST_(__VA_ARGS__, 0) *: WEFT_WRITE_, const WEFT_FIRST_(__VA_ARGS__, 0) *: WEFT_READ_,
#define WEFT_ROW_(...)                                                                                       \
    WEFT_FIRST_(__VA_ARGS__, 0) (*)[]: WEFT_WRITE_, const WEFT_FIRST_(__VA_ARGS__, 0) (*)[]: WEFT_READ_,
#define WEFT_ACCESS_(x, shape, otherwise)                                                                    \
    _Generic((x), WEFT_SCALARS_(shape) WEFT_STRUCTS(shape) default: otherwise)

/* A matrix decays to a pointer to a row, and only its size tells it from such a pointer. */
#define WEFT_OBJECT_ACCESS_(x)                                                                               \
    WEFT_ACCESS_(&(x), WEFT_POINTER_, WEFT_ACCESS_(&(x), WEFT_ROW_,                                          \
                 (sizeof(x) != sizeof(void *)) * WEFT_ACCESS_(x, WEFT_ROW_, 0)))

/* A static assertion as an expression. Inside a struct, clang refuses compound literals of variables. */
#ifdef __clang__
#define WEFT_ASSERT_(condition, text) __extension__({ _Static_assert(condition, "weft: " text); })
#else
#define WEFT_ASSERT_(condition, text)                                                                        \
    (void)sizeof(struct { _Static_assert(condition, "weft: " text); char c; })
#endif

#define WEFT_UNKNOWN_ " has a type with no MPI datatype; a struct needs WEFT_STRUCTS and WEFT_STRUCT"
#define WEFT_CHECK_ACCESS_(access, needed, name)                                                             \
    WEFT_ASSERT_(access, name WEFT_UNKNOWN_),                                                                \
    WEFT_ASSERT_(!(access) || (access) >= (needed), name " is const, so it cannot be written to")
#define WEFT_CHECK_OBJECT_(x, needed, name)                                                                  \
    WEFT_ASSERT_(WEFT_OBJECT_ACCESS_(x) || !WEFT_ACCESS_(x, WEFT_POINTER_, 0),                               \
                 name " is a pointer, not an array; WEFT_SPAN takes a pointer and a length"),                \
    WEFT_CHECK_ACCESS_(WEFT_ACCESS_(x, WEFT_POINTER_, WEFT_OBJECT_ACCESS_(x)), needed, name)

/* The MPI_Datatype of an expression, which is not evaluated. It is borrowed: do not free it. */
#define WEFT_DATATYPE(...)                                                                                   \
    (WEFT_ASSERT_(WEFT_ACCESS_((__VA_ARGS__), WEFT_VALUE_, 0), #__VA_ARGS__ WEFT_UNKNOWN_),                  \
     WEFT_ELEMENT_((__VA_ARGS__)).datatype)

/* ---- Structs ---- */

/* At file scope: gives the struct with typedef name T a datatype that covers up to 32 of its fields. */
#define WEFT_STRUCT(T, ...)                                                                                  \
    WEFT_STRUCTS(WEFT_DECLARE_)                                                                              \
    static inline MPI_Datatype weft_datatype_of_##T(void) {                                                  \
        static weft_cache_ cache = {.mutex = PTHREAD_MUTEX_INITIALIZER};                                     \
        if (atomic_load_explicit(&cache.ready, memory_order_acquire)) return cache.datatype;                 \
        const weft_field_ fields[] = {WEFT_EACH_(WEFT_FIELD_, T, __VA_ARGS__)};                              \
        return weft_commit_once_(&cache, fields, sizeof fields / sizeof *fields, sizeof(T), #T);             \
    }                                                                                                        \
    _Static_assert(WEFT_ACCESS_((T *)0, WEFT_POINTER_, 0), "weft: WEFT_STRUCTS must list " #T)
#define WEFT_DECLARE_(T) static inline MPI_Datatype weft_datatype_of_##T(void);
#define WEFT_FIELD_(T, field)                                                                                \
    {offsetof(T, field), sizeof(((T *)0)->field),                                                            \
     (WEFT_CHECK_OBJECT_(((T *)0)->field, WEFT_WRITE_, #T "." #field), WEFT_ELEMENT_(((T *)0)->field))},
/* NOLINTEND(bugprone-macro-parentheses) */
// clang-format on

/* X(T, field) for each field. */
#define WEFT_EACH_1_(X, T, field) X(T, field)
#define WEFT_EACH_2_(X, T, field, ...) X(T, field) WEFT_EACH_1_(X, T, __VA_ARGS__)
#define WEFT_EACH_3_(X, T, field, ...) X(T, field) WEFT_EACH_2_(X, T, __VA_ARGS__)
#define WEFT_EACH_4_(X, T, field, ...) X(T, field) WEFT_EACH_3_(X, T, __VA_ARGS__)
#define WEFT_EACH_5_(X, T, field, ...) X(T, field) WEFT_EACH_4_(X, T, __VA_ARGS__)
#define WEFT_EACH_6_(X, T, field, ...) X(T, field) WEFT_EACH_5_(X, T, __VA_ARGS__)
#define WEFT_EACH_7_(X, T, field, ...) X(T, field) WEFT_EACH_6_(X, T, __VA_ARGS__)
#define WEFT_EACH_8_(X, T, field, ...) X(T, field) WEFT_EACH_7_(X, T, __VA_ARGS__)
#define WEFT_EACH_9_(X, T, field, ...) X(T, field) WEFT_EACH_8_(X, T, __VA_ARGS__)
#define WEFT_EACH_10_(X, T, field, ...) X(T, field) WEFT_EACH_9_(X, T, __VA_ARGS__)
#define WEFT_EACH_11_(X, T, field, ...) X(T, field) WEFT_EACH_10_(X, T, __VA_ARGS__)
#define WEFT_EACH_12_(X, T, field, ...) X(T, field) WEFT_EACH_11_(X, T, __VA_ARGS__)
#define WEFT_EACH_13_(X, T, field, ...) X(T, field) WEFT_EACH_12_(X, T, __VA_ARGS__)
#define WEFT_EACH_14_(X, T, field, ...) X(T, field) WEFT_EACH_13_(X, T, __VA_ARGS__)
#define WEFT_EACH_15_(X, T, field, ...) X(T, field) WEFT_EACH_14_(X, T, __VA_ARGS__)
#define WEFT_EACH_16_(X, T, field, ...) X(T, field) WEFT_EACH_15_(X, T, __VA_ARGS__)
#define WEFT_EACH_17_(X, T, field, ...) X(T, field) WEFT_EACH_16_(X, T, __VA_ARGS__)
#define WEFT_EACH_18_(X, T, field, ...) X(T, field) WEFT_EACH_17_(X, T, __VA_ARGS__)
#define WEFT_EACH_19_(X, T, field, ...) X(T, field) WEFT_EACH_18_(X, T, __VA_ARGS__)
#define WEFT_EACH_20_(X, T, field, ...) X(T, field) WEFT_EACH_19_(X, T, __VA_ARGS__)
#define WEFT_EACH_21_(X, T, field, ...) X(T, field) WEFT_EACH_20_(X, T, __VA_ARGS__)
#define WEFT_EACH_22_(X, T, field, ...) X(T, field) WEFT_EACH_21_(X, T, __VA_ARGS__)
#define WEFT_EACH_23_(X, T, field, ...) X(T, field) WEFT_EACH_22_(X, T, __VA_ARGS__)
#define WEFT_EACH_24_(X, T, field, ...) X(T, field) WEFT_EACH_23_(X, T, __VA_ARGS__)
#define WEFT_EACH_25_(X, T, field, ...) X(T, field) WEFT_EACH_24_(X, T, __VA_ARGS__)
#define WEFT_EACH_26_(X, T, field, ...) X(T, field) WEFT_EACH_25_(X, T, __VA_ARGS__)
#define WEFT_EACH_27_(X, T, field, ...) X(T, field) WEFT_EACH_26_(X, T, __VA_ARGS__)
#define WEFT_EACH_28_(X, T, field, ...) X(T, field) WEFT_EACH_27_(X, T, __VA_ARGS__)
#define WEFT_EACH_29_(X, T, field, ...) X(T, field) WEFT_EACH_28_(X, T, __VA_ARGS__)
#define WEFT_EACH_30_(X, T, field, ...) X(T, field) WEFT_EACH_29_(X, T, __VA_ARGS__)
#define WEFT_EACH_31_(X, T, field, ...) X(T, field) WEFT_EACH_30_(X, T, __VA_ARGS__)
#define WEFT_EACH_32_(X, T, field, ...) X(T, field) WEFT_EACH_31_(X, T, __VA_ARGS__)
#define WEFT_33RD_(_1, _2, _3, _4, _5, _6, _7, _8, _9, _10, _11, _12, _13, _14, _15, _16, _17, _18, _19,     \
                   _20, _21, _22, _23, _24, _25, _26, _27, _28, _29, _30, _31, _32, n, ...)                  \
    WEFT_EACH_##n##_
#define WEFT_EACH_(X, T, ...)                                                                                \
    WEFT_33RD_(__VA_ARGS__, 32, 31, 30, 29, 28, 27, 26, 25, 24, 23, 22, 21, 20, 19, 18, 17, 16, 15, 14, 13,  \
               12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)                                                     \
    (X, T, __VA_ARGS__)

typedef struct {
    MPI_Count offset, size;
    weft_element element;
} weft_field_;

typedef struct {
    pthread_mutex_t mutex;
    atomic_bool ready;
    MPI_Datatype datatype;
} weft_cache_;

static inline int weft_forget_(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)key, (void)state;
    weft_cache_ *cache = value;
    atomic_store(&cache->ready, false);
    return MPI_Type_free(&cache->datatype);
}

/* MPI_Finalize deletes the attributes of MPI_COMM_SELF, which a program that uses only sessions lacks. */
static inline void weft_forget_at_finalize_(weft_cache_ *cache) {
    int started, ended, key;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    if (!started || ended || MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, weft_forget_, &key, NULL)) return;
    MPI_Comm_set_attr(MPI_COMM_SELF, key, cache);
    MPI_Comm_free_keyval(&key);
}

static inline MPI_Datatype weft_commit_fields_(const weft_field_ *fields, int count, MPI_Count size) {
    MPI_Count lengths[32], offsets[32];
    MPI_Datatype types[32], unpadded, whole = MPI_DATATYPE_NULL;
    for (int i = 0; i < count; i++) {
        lengths[i] = fields[i].size / fields[i].element.size;
        offsets[i] = fields[i].offset;
        types[i] = fields[i].element.datatype;
    }
    if (MPI_Type_create_struct_c(count, lengths, offsets, types, &unpadded)) return MPI_DATATYPE_NULL;
    if (!MPI_Type_create_resized_c(unpadded, 0, size, &whole) && MPI_Type_commit(&whole))
        MPI_Type_free(&whole);
    MPI_Type_free(&unpadded);
    return whole;
}

static inline MPI_Datatype weft_commit_once_(weft_cache_ *cache, const weft_field_ *fields, int count,
                                             MPI_Count size, const char *name) {
    pthread_mutex_lock(&cache->mutex);
    if (!atomic_load(&cache->ready)) cache->datatype = weft_commit_fields_(fields, count, size);
    MPI_Datatype datatype = cache->datatype;
    if (!atomic_load(&cache->ready) && datatype != MPI_DATATYPE_NULL) {
        MPI_Type_set_name(datatype, name);
        weft_forget_at_finalize_(cache);
        atomic_store(&cache->ready, true);
    }
    pthread_mutex_unlock(&cache->mutex);
    return datatype;
}

#endif

/* What mpicc --check adds to mpi.h. Each call that has buffers becomes a macro, which first tells the library
 * what the compiler knows of them. No argument is evaluated twice. */
#ifndef WEFT_DECLARED_H
#define WEFT_DECLARED_H

/* X(number, type, what it is). Any other, such as char, may hold anything. */
#define WEFT_C_TYPES(X)                                                                                      \
    X(1, short, INTEGER)                                                                                     \
    X(2, unsigned short, INTEGER)                                                                            \
    X(3, int, INTEGER)                                                                                       \
    X(4, unsigned, INTEGER)                                                                                  \
    X(5, long, INTEGER)                                                                                      \
    X(6, unsigned long, INTEGER)                                                                             \
    X(7, long long, INTEGER)                                                                                 \
    X(8, unsigned long long, INTEGER)                                                                        \
    X(9, float, FLOATING)                                                                                    \
    X(10, double, FLOATING)                                                                                  \
    X(11, long double, FLOATING)

#ifdef WEFT_CHECK_DECLARATIONS
#pragma GCC system_header

#ifdef __cplusplus
extern "C" void *WEFT_Declare_buffer(const char *call, const void *buffer, MPI_Aint size, int c_type);

/* mpi.h may have been included within extern "C". */
extern "C++" {
template <class T> struct weft_c_type {
    enum { number = 0 };
};
template <class T> struct weft_c_type<const T> : weft_c_type<T> {};
template <class T, __SIZE_TYPE__ N> struct weft_c_type<T[N]> : weft_c_type<T> {};
template <class T, __SIZE_TYPE__ N> struct weft_c_type<const T[N]> : weft_c_type<T> {};
#define WEFT_C_TYPE_CASE(n, type, what)                                                                      \
    template <> struct weft_c_type<type> {                                                                   \
        enum { number = n };                                                                                 \
    };
WEFT_C_TYPES(WEFT_C_TYPE_CASE)
template <class T> char (&weft_c_type_of(T *))[1 + weft_c_type<T>::number];
char (&weft_c_type_of(...))[1];
}
#define WEFT_C_TYPE_OF(buffer) ((int)sizeof(weft_c_type_of(buffer)) - 1)
#else
void *WEFT_Declare_buffer(const char *call, const void *buffer, MPI_Aint size, int c_type);

#define WEFT_C_TYPE_CASE(n, type, what) type * : n, const type * : n, type(*)[] : n,
#define WEFT_C_TYPE_OF(buffer) (__extension__ _Generic((buffer), WEFT_C_TYPES(WEFT_C_TYPE_CASE) default : 0))
#endif

/* gcc has the first from version 12. */
#if __has_builtin(__builtin_dynamic_object_size)
#define WEFT_SIZE_OF(buffer) __builtin_dynamic_object_size(buffer, 0)
#else
#define WEFT_SIZE_OF(buffer) __builtin_object_size(buffer, 0)
#endif

#define WEFT_DECLARED(call, buffer)                                                                          \
    WEFT_Declare_buffer(call, buffer, (MPI_Aint)WEFT_SIZE_OF(buffer), WEFT_C_TYPE_OF(buffer))

/* The preprocessor splits arguments at the commas of a compound literal or a template. Such a call has more
 * arguments than the function has parameters, and is left as it is. `after` picks what follows the last
 * parameter, which is WEFT_EXACT only if the two numbers are equal. */
#define WEFT_EXACT(checked) ~, checked
#define WEFT_SECOND(first, second, ...) second
#define WEFT_APPLY(macro, ...) macro(__VA_ARGS__)
#define WEFT_CHOOSE(after, checked, plain, ...)                                                              \
    WEFT_APPLY(WEFT_SECOND, after(__VA_ARGS__, WEFT_EXACT, ~)(checked), plain, ~)(__VA_ARGS__)
#endif

#endif

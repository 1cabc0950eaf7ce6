/* The vocabulary of every file: compiler hints, arithmetic, arrays, the clock and messages to the user.
 *
 * src/base knows nothing of MPI or of either ABI, so the launcher and the tools link it too. Its ideas are in
 * lock.h and wait.h. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define COLD __attribute__((cold, noinline))
#define NOINLINE __attribute__((noinline))
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define EXPORT __attribute__((visibility("default")))
/* On the declaration of a variable that hot paths use, so that they reach it in one instruction. */
#define INTERNAL __attribute__((visibility("hidden")))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, outer, member) ((outer *)(void *)((char *)(pointer)-offsetof(outer, member)))

/* Returns from the calling function if `call` gives an error. Success is 0 everywhere. */
#define TRY(call)                                                                                            \
    do {                                                                                                     \
        int try_error = (call);                                                                              \
        if (unlikely(try_error)) return try_error;                                                           \
    } while (0)

enum {
    CACHE_LINE = 64,
    /* Processors fetch lines in pairs, so data with different writers is kept this far apart. */
    CACHE_PAIR = 128,
    KIB = 1024,
    MIB = 1024 * KIB,
};

static inline int64_t min64(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max64(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t round_up(int64_t value, int64_t unit) { return (value + unit - 1) / unit * unit; }

/* For counters that wrap around. */
static inline bool count_is_before(uint32_t one, uint32_t other) { return (int32_t)(one - other) < 0; }

/* Makes room for one more item in an array that holds `count`, and that only this function allocates. Returns
 * the array, or NULL if memory has run out; the old one then stays. The room is always a power of two. */
static inline void *array_extend(void *items, size_t count, size_t item_bytes) {
    enum { LEAST_ROOM = 8 };
    if (items && (count < LEAST_ROOM || (count & (count - 1)))) return items;
    return realloc(items, (count < LEAST_ROOM ? LEAST_ROOM : 2 * count) * item_bytes);
}

/* An array of 32-bit or 64-bit integers, as the program gave it. */
struct integers {
    const void *values;
    int width;
};

static inline int64_t integer_at(struct integers array, int64_t i) {
    if (array.width == sizeof(int64_t)) return ((const int64_t *)array.values)[i];
    return ((const int *)array.values)[i];
}

/* Nanoseconds on a clock that all processes of the machine share. */
int64_t clock_now(void);

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

/* Prints "weft: ", the text and a newline on stderr, in one write. */
PRINTF_LIKE(1) void say(const char *format, ...);

/* If set, it is offered the text first, and returns whether it has taken it. */
extern bool (*say_elsewhere)(const char *text);

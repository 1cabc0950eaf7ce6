/* Checks for test programs. The first one that fails says where, and ends the process and so the job. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

#define EXPECT(condition) expect_equal(!!(condition), 1, #condition, __FILE__, __LINE__)
#define EXPECT_EQ(got, wanted) expect_equal((long long)(got), (long long)(wanted), #got, __FILE__, __LINE__)
#define EXPECT_TEXT(got, wanted) expect_text((got), (wanted), #got, __FILE__, __LINE__)

static inline void expect_equal(long long got, long long wanted, const char *what, const char *file,
                                int line) {
    if (got == wanted) return;
    fprintf(stderr, "%s:%d: %s is %lld, not %lld\n", file, line, what, got, wanted);
    _Exit(1);
}

static inline void expect_text(const char *got, const char *wanted, const char *what, const char *file,
                               int line) {
    if (strcmp(got, wanted) == 0) return;
    fprintf(stderr, "%s:%d: %s is \"%s\", not \"%s\"\n", file, line, what, got, wanted);
    _Exit(1);
}

/* Zeroed memory, never NULL. */
static inline void *allocate(size_t count, size_t each) {
    void *memory = calloc(count ? count : 1, each ? each : 1);
    EXPECT(memory != NULL);
    return memory;
}

/* The frame of a program that a Python test runs as "PROGRAM SCENARIO [NUMBER]". */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <time.h>

#include "support/job.h"

struct scenario {
    const char *name;
    void (*body)(void);
    bool has_threads;
    void (*before_init)(void);
};

#define SCENARIO(function, ...)                                                                              \
    { #function, .body = function, __VA_ARGS__ }

/* The number on the command line, or 0. */
static long scenario_number;

static inline void nap(long milliseconds) {
    struct timespec left = {milliseconds / 1000, milliseconds % 1000 * 1000000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR) continue;
}

static inline int run_scenario(const struct scenario *scenarios, int count, int argc, char **argv) {
    EXPECT(argc > 1);
    const struct scenario *chosen = scenarios;
    while (strcmp(chosen->name, argv[1]) != 0) EXPECT(++chosen < scenarios + count);
    if (argc > 2) scenario_number = strtol(argv[2], NULL, 10);
    if (chosen->before_init) chosen->before_init();
    start_job_with(chosen->has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    MPI_Barrier(WORLD);
    chosen->body();
    MPI_Finalize();
    return 0;
}

/* What the benchmarks share. Each is a portable MPI program that checks its results, and prints a line
 * "case<TAB>microseconds" for each case. */
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { KIB = 1 << 10, MIB = 1 << 20, BATCHES = 7 };
static const double BATCH_SECONDS = 0.003;

static int rank, size;
static MPI_Comm team; /* the ranks that take part in a timing */

static inline void require(bool condition, const char *what) {
    if (condition) return;
    fprintf(stderr, "rank %d: failed: %s\n", rank, what);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

static inline void timing_start(int thread_level) {
    int provided;
    MPI_Init_thread(NULL, NULL, thread_level, &provided);
    team = MPI_COMM_WORLD;
    MPI_Comm_rank(team, &rank);
    MPI_Comm_size(team, &size);
    require(provided >= thread_level, "the library supports the thread level");
}

static inline void *allocate(size_t bytes) {
    void *memory = calloc(bytes + 1, 1);
    require(memory != NULL, "there is enough memory");
    return memory;
}

/* No byte of it is zero. */
static inline unsigned char *allocate_pattern(size_t bytes) {
    enum { PERIOD = 251 };
    unsigned char *memory = allocate(bytes);
    for (size_t i = 0; i < bytes; i++) memory[i] = i < PERIOD ? (unsigned char)(1 + i) : memory[i - PERIOD];
    return memory;
}

static inline double start_clock(void) {
    MPI_Barrier(team);
    return MPI_Wtime();
}

static inline int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Prints the median of BATCHES times. Each lasts as long as it does on the slowest rank. */
static inline void report(const char *name, double *seconds) {
    MPI_Allreduce(MPI_IN_PLACE, seconds, BATCHES, MPI_DOUBLE, MPI_MAX, team);
    qsort(seconds, BATCHES, sizeof *seconds, compare_times);
    if (rank == 0) printf("%s\t%.4f\n", name, 1e6 * seconds[BATCHES / 2]);
}

static inline double time_steps(void (*step)(void), long steps) {
    void (*volatile opaque)(void) = step; /* or the compiler might merge the steps of a plain loop */
    double start = start_clock();
    for (long i = 0; i < steps; i++) opaque();
    double seconds = MPI_Wtime() - start;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, team);
    return seconds;
}

/* Reports the time of one operation, of which each step makes `operations`. */
static inline void measure(const char *name, void (*step)(void), int operations) {
    double seconds[BATCHES];
    long steps = 1;
    time_steps(step, 2);
    /* Twice, since one interruption can make a batch look long enough. */
    for (int long_ones = 0; long_ones < 2; steps *= long_ones ? 1 : 2)
        long_ones = time_steps(step, steps) < BATCH_SECONDS ? 0 : long_ones + 1;
    for (int i = 0; i < BATCHES; i++) seconds[i] = time_steps(step, steps) / (double)steps / operations;
    report(name, seconds);
}

/* One round trip between ranks 0 and 1. */
static inline void ping_pong(const void *out, void *in, int count, MPI_Datatype type, MPI_Comm comm) {
    if (rank == 0) MPI_Send(out, count, type, 1, 0, comm);
    MPI_Recv(in, count, type, !rank, 0, comm, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(out, count, type, 0, 0, comm);
}

/* Hand-shakes that make no MPI call, for tests that must decide when a rank is inside the library. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

#include "support/job.h"

enum { MOST_RANKS = 8 };

static struct noticeboard {
    atomic_int turns[MOST_RANKS]; /* how many each rank has finished */
    atomic_bool done;
    pid_t pids[MOST_RANKS];
} * noticeboard;

static MPI_Win noticeboard_window;

static inline void noticeboard_open(void) {
    MPI_Aint size;
    int unit;
    EXPECT(world_size <= MOST_RANKS);
    MPI_Win_allocate_shared(sizeof *noticeboard, 1, MPI_INFO_NULL, WORLD, &noticeboard, &noticeboard_window);
    MPI_Win_shared_query(noticeboard_window, 0, &size, &unit, &noticeboard);
    if (world_rank == 0) memset(noticeboard, 0, sizeof *noticeboard);
    MPI_Barrier(WORLD);
    noticeboard->pids[world_rank] = getpid();
    MPI_Barrier(WORLD);
}

static inline void noticeboard_close(void) { MPI_Win_free(&noticeboard_window); }

/* Returns once all ranks have called it. */
static inline void meet_outside_mpi(void) {
    int turn = ++noticeboard->turns[world_rank];
    for (int rank = 0; rank < world_size; rank++)
        while (noticeboard->turns[rank] < turn) usleep(20);
}

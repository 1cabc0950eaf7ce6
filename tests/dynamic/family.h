/* For tests that spawn themselves, in a role that the first argument names. */
#pragma once

#include "support/job.h"

static char *own_program;

static inline MPI_Comm spawn_role(char *role, int ranks, MPI_Comm parents) {
    MPI_Comm children;
    MPI_Comm_spawn(own_program, (char *[]){role, NULL}, ranks, MPI_INFO_NULL, 0, parents, &children,
                   MPI_ERRCODES_IGNORE);
    return children;
}

static inline MPI_Comm parent_comm(void) {
    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    return parent;
}

/* Every process hears from every other, in small and in large messages, and often enough to get shared
 * memory. */
static inline void expect_working(MPI_Comm comm, int wanted_size) {
    enum { LARGE = 20000 };
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    EXPECT_EQ(size, wanted_size);
    int *out = allocate((size_t)size * LARGE, sizeof *out), *in = allocate((size_t)size * LARGE, sizeof *in);
    for (int i = 0; i < size * LARGE; i++) out[i] = i + rank;
    MPI_Alltoall(out, LARGE, MPI_INT, in, LARGE, MPI_INT, comm);
    for (int i = 0; i < size * LARGE; i++) EXPECT_EQ(in[i], rank * LARGE + i % LARGE + i / LARGE);
    for (int round = 0, sum; round < 40; round++) {
        MPI_Allreduce(&round, &sum, 1, MPI_INT, MPI_SUM, comm);
        EXPECT_EQ(sum, round * size);
    }
    free(out);
    free(in);
}

static inline void expect_working_when_merged(MPI_Comm inter, int high, int wanted_size) {
    MPI_Comm merged;
    MPI_Intercomm_merge(inter, high, &merged);
    expect_working(merged, wanted_size);
    MPI_Comm_disconnect(&merged);
}

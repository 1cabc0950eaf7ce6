/* Topologies. One never changes once it is made, so a communicator's duplicates share it. */
#pragma once

#include "comm/comm.h"

struct topology {
    int references;
    int kind; /* MPI_CART, MPI_GRAPH or MPI_DIST_GRAPH */
    struct neighbours neighbours;
    union {
        struct {
            int dimensions;
            const int *lengths, *periodic;
        } grid;
        struct {
            const int *ends; /* node i's edges end before edges[ends[i]] */
            const int *edges;
        } graph;
        struct {
            const int *in, *out; /* both NULL in an unweighted graph */
        } weights;
    };
    int numbers[]; /* all the arrays above lie here */
};

static inline void topology_release(struct topology *topology) {
    if (topology && --topology->references == 0) free(topology);
}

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

/* A topology with one reference and room for `numbers`, or NULL after noting that memory has run out. */
struct topology *topology_create(int kind, int64_t numbers);

/* Collective: a communicator of the first `size` ranks of `comm`, or NULL for the rest. It takes over the
 * reference to `topology`, which the rest need not have; at a member, NULL means that memory ran out. */
int topology_attach(struct comm *comm, int size, struct topology *topology, const struct info *info,
                    struct comm **made);

/* Copies `count` numbers and returns the place after them. */
int *numbers_copy(int *to, const int *from, int64_t count);

int check_topology(const char *name, const struct comm *comm, int kind);

/* ---- Cartesian ---- */

int dims_create(int nodes, int dimensions, int *lengths);
int cart_create(struct comm *comm, int dimensions, const int *lengths, const int *periodic,
                struct comm **made);
int cart_map(const struct comm *comm, int dimensions, const int *lengths, int *rank);
int cart_sub(struct comm *comm, const int *kept, struct comm **made);
int cart_get(const struct comm *comm, int room, int *lengths, int *periodic, int *coordinates);
int cart_coordinates(const struct comm *comm, int rank, int room, int *coordinates);
int cart_rank(const struct comm *comm, const int *coordinates, int *rank);
int cart_shift(const struct comm *comm, int dimension, int steps, int *source, int *destination);

/* ---- Graphs that every rank knows in full ---- */

int graph_create(struct comm *comm, int nodes, const int *ends, const int *edges, struct comm **made);
int graph_map(const struct comm *comm, int nodes, const int *ends, const int *edges, int *rank);
int graph_get_sizes(const struct comm *comm, int *nodes, int *edges);
int graph_get(const struct comm *comm, int end_room, int edge_room, int *ends, int *edges);
int graph_degree(const struct topology *topology, int rank);
int graph_get_neighbours(const struct comm *comm, int rank, int room, int *neighbours);

/* ---- Distributed graphs ---- */

/* Edges as the program gives them: `weights` may be MPI_UNWEIGHTED, or with no edges anything. */
struct edges {
    int64_t count;
    const int *ranks, *weights;
};

int dist_graph_create_adjacent(struct comm *comm, struct edges in, struct edges out, const struct info *info,
                               struct comm **made);
int dist_graph_create(struct comm *comm, int n, const int *sources, const int *degrees,
                      const int *destinations, const int *weights, const struct info *info,
                      struct comm **made);
int dist_graph_get_degrees(const struct comm *comm, int *in, int *out, int *weighted);
int dist_graph_get_neighbours(const struct comm *comm, int in_room, int *sources, int *in_weights,
                              int out_room, int *destinations, int *out_weights);

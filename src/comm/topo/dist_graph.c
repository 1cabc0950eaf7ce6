/* Distributed graph topologies, of which each rank keeps only its own edges. */
#include <inttypes.h>
#include <limits.h>

#include "comm/topo/topology.h"

static bool is_array(const int *weights) {
    return weights && weights != MPI_UNWEIGHTED && weights != MPI_WEIGHTS_EMPTY;
}

static int check_weights(const char *name, struct edges edges) {
    if (edges.count > 0 && !is_array(edges.weights))
        return fail(MPI_ERR_ARG, "%s must hold %" PRId64 " weights, unless the whole graph is MPI_UNWEIGHTED",
                    name, edges.count);
    for (int64_t i = 0; i < edges.count; i++)
        if (edges.weights[i] < 0)
            return fail(MPI_ERR_ARG, "%s[%" PRId64 "] is %d, but must not be negative", name, i,
                        edges.weights[i]);
    return MPI_SUCCESS;
}

/* The numbers are the sources, the destinations, and then their weights in the same order. */
static struct topology *dist_graph_allocate(int64_t in, int64_t out, bool weighted) {
    struct topology *topology = topology_create(MPI_DIST_GRAPH, (in + out) * (weighted ? 2 : 1));
    if (!topology) return NULL;
    const int *numbers = topology->numbers;
    topology->neighbours = (struct neighbours){(int)in, (int)out, numbers, numbers + in, .cartesian = false};
    if (weighted) {
        topology->weights.in = numbers + in + out;
        topology->weights.out = topology->weights.in + in;
    }
    return topology;
}

int dist_graph_create_adjacent(struct comm *comm, struct edges in, struct edges out, const struct info *info,
                               struct comm **made) {
    bool weighted = in.weights != MPI_UNWEIGHTED || out.weights != MPI_UNWEIGHTED;
    if (weighted) TRY(check_weights("sourceweights", in));
    if (weighted) TRY(check_weights("destweights", out));
    struct topology *topology = dist_graph_allocate(in.count, out.count, weighted);
    if (topology) {
        int *next = numbers_copy(numbers_copy(topology->numbers, in.ranks, in.count), out.ranks, out.count);
        if (weighted) numbers_copy(numbers_copy(next, in.weights, in.count), out.weights, out.count);
    }
    return topology_attach(comm, comm->team.size, topology, info, made);
}

/* ---- Edges that any rank may name ----
 * Each edge is sent to both of its ends. Both get the edges between them in the same order, by the rank that
 * named them and then as it did, so neighbourhood collectives pair them up correctly. */

struct half_edge {
    int32_t incoming, other, weight;
};

/* Half edges, in a block for each rank. The sizes and places of the blocks are in bytes. */
struct edge_blocks {
    struct half_edge *halves;
    int64_t *sizes, *places, count;
};

static int edges_lay_out(struct edge_blocks *edge_blocks, int ranks) {
    int64_t bytes = 0;
    for (int rank = 0; rank < ranks; rank++) {
        edge_blocks->places[rank] = bytes;
        bytes += edge_blocks->sizes[rank];
    }
    edge_blocks->count = bytes / (int64_t)sizeof(struct half_edge);
    edge_blocks->halves = calloc((size_t)edge_blocks->count + 1, sizeof *edge_blocks->halves);
    return edge_blocks->halves ? MPI_SUCCESS : fail_no_memory("the edges of a graph");
}

static struct blocks edges_blocks(const struct edge_blocks *edge_blocks) {
    return (struct blocks){.base = (char *)edge_blocks->halves,
                           .type = type_byte,
                           .counts = {edge_blocks->sizes, sizeof(int64_t)},
                           .displacements = {edge_blocks->places, sizeof(int64_t)}};
}

/* Before the blocks are laid out, this only measures. */
static void edges_add(struct edge_blocks *edge_blocks, int rank, struct half_edge half) {
    if (edge_blocks->halves)
        edge_blocks->halves[(edge_blocks->places[rank] + edge_blocks->sizes[rank]) / (int64_t)sizeof half] =
            half;
    edge_blocks->sizes[rank] += sizeof half;
}

struct named_edges {
    int source_count;
    const int *sources, *degrees;
    struct edges edges;
};

static void edges_add_all(struct edge_blocks *edge_blocks, const struct named_edges *named) {
    int64_t edge = 0;
    for (int i = 0; i < named->source_count; i++)
        for (int64_t end = edge + named->degrees[i]; edge < end; edge++) {
            int source = named->sources[i], destination = named->edges.ranks[edge];
            int weight = named->edges.weights == MPI_UNWEIGHTED ? 0 : named->edges.weights[edge];
            edges_add(edge_blocks, source, (struct half_edge){false, destination, weight});
            edges_add(edge_blocks, destination, (struct half_edge){true, source, weight});
        }
}

static int edges_fill(struct edge_blocks *sent, int ranks, const struct named_edges *named) {
    edges_add_all(sent, named);
    TRY(edges_lay_out(sent, ranks));
    memset(sent->sizes, 0, (size_t)ranks * sizeof *sent->sizes);
    edges_add_all(sent, named);
    return MPI_SUCCESS;
}

static int edges_exchange(struct team *team, struct edge_blocks *sent, struct edge_blocks *received) {
    int error =
        coll_vital(coll_alltoall(BLOCKS(sent->sizes, sizeof(int64_t), type_byte),
                                 BLOCKS(received->sizes, sizeof(int64_t), type_byte), team, COLL_NOW));
    if (!error) error = edges_lay_out(received, team->size);
    if (!error && received->count > INT_MAX)
        error = fail(MPI_ERR_ARG, "this rank has %" PRId64 " edges, but may have at most %d", received->count,
                     INT_MAX);
    TRY(coll_agree(team, error));
    struct blocks from = edges_blocks(sent), to = edges_blocks(received);
    return coll_vital(coll_alltoall(&from, &to, team, COLL_NOW));
}

static struct topology *dist_graph_of_halves(const struct edge_blocks *own, bool weighted) {
    int64_t in = 0;
    for (int64_t i = 0; i < own->count; i++) in += own->halves[i].incoming;
    struct topology *topology = dist_graph_allocate(in, own->count - in, weighted);
    for (int64_t i = 0, next_in = 0, next_out = in; topology && i < own->count; i++) {
        int64_t at = own->halves[i].incoming ? next_in++ : next_out++;
        topology->numbers[at] = own->halves[i].other;
        if (weighted) topology->numbers[own->count + at] = own->halves[i].weight;
    }
    return topology;
}

static int check_named_edges(const struct team *team, struct edges edges) {
    if (edges.count > 0 && !edges.ranks)
        return fail(MPI_ERR_ARG, "destinations is a null pointer, but must hold %" PRId64 " ranks",
                    edges.count);
    for (int64_t i = 0; i < edges.count; i++)
        if (edges.ranks[i] < 0 || edges.ranks[i] >= team->size)
            return fail(MPI_ERR_RANK, "destinations[%" PRId64 "] is %d, but the ranks of %s are 0 to %d", i,
                        edges.ranks[i], team_label(team), team->size - 1);
    return edges.weights == MPI_UNWEIGHTED ? MPI_SUCCESS : check_weights("weights", edges);
}

int dist_graph_create(struct comm *comm, int n, const int *sources, const int *degrees,
                      const int *destinations, const int *weights, const struct info *info,
                      struct comm **made) {
    struct named_edges named = {n, sources, degrees, {0, destinations, weights}};
    for (int i = 0; i < n; i++) named.edges.count += degrees[i];
    TRY(check_named_edges(&comm->team, named.edges));
    size_t ranks = (size_t)comm->team.size;
    int64_t *tables = calloc(4 * ranks, sizeof *tables);
    if (!tables) return coll_agree(&comm->team, fail_no_memory("the edges of a graph"));
    struct edge_blocks sent = {.sizes = tables, .places = tables + ranks};
    struct edge_blocks received = {.sizes = tables + 2 * ranks, .places = tables + 3 * ranks};
    object_retain((void *)info);
    int error = coll_agree(&comm->team, edges_fill(&sent, comm->team.size, &named));
    if (!error) error = edges_exchange(&comm->team, &sent, &received);
    if (!error)
        error = topology_attach(comm, comm->team.size,
                                dist_graph_of_halves(&received, weights != MPI_UNWEIGHTED), info, made);
    object_release((void *)info);
    free(sent.halves);
    free(received.halves);
    free(tables);
    return error;
}

/* ---- Queries ---- */

int dist_graph_get_degrees(const struct comm *comm, int *in, int *out, int *weighted) {
    *in = comm->topology->neighbours.source_count;
    *out = comm->topology->neighbours.destination_count;
    *weighted = comm->topology->weights.in != NULL;
    return MPI_SUCCESS;
}

int dist_graph_get_neighbours(const struct comm *comm, int in_room, int *sources, int *in_weights,
                              int out_room, int *destinations, int *out_weights) {
    const struct topology *topology = comm->topology;
    int64_t in = min64(in_room, topology->neighbours.source_count);
    int64_t out = min64(out_room, topology->neighbours.destination_count);
    if ((in > 0 && !sources) || (out > 0 && !destinations))
        return fail(MPI_ERR_ARG, "%s is a null pointer, but must not be",
                    in > 0 && !sources ? "sources" : "destinations");
    numbers_copy(sources, topology->neighbours.sources, in);
    numbers_copy(destinations, topology->neighbours.destinations, out);
    if (topology->weights.in && is_array(in_weights)) numbers_copy(in_weights, topology->weights.in, in);
    if (topology->weights.out && is_array(out_weights)) numbers_copy(out_weights, topology->weights.out, out);
    return MPI_SUCCESS;
}

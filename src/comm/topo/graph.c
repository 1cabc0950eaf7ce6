/* Graph topologies, which every rank describes and keeps in full. */
#include "comm/topo/topology.h"

/* How many edges the nodes before `node` have. */
static int edges_before(const int *ends, int node) { return node > 0 ? ends[node - 1] : 0; }

static int check_graph(const struct comm *comm, int nodes, const int *ends, const int *edges) {
    if (nodes > comm->team.size)
        return fail(MPI_ERR_ARG, "nnodes is %d, but %s has only %d ranks", nodes, team_label(&comm->team),
                    comm->team.size);
    for (int node = 0; node < nodes; node++)
        if (ends[node] < edges_before(ends, node))
            return fail(MPI_ERR_ARG,
                        "index[%d] is %d, but index holds running totals, so it must be at least %d", node,
                        ends[node], edges_before(ends, node));
    int count = edges_before(ends, nodes);
    if (count > 0 && !edges)
        return fail(MPI_ERR_ARG, "edges is a null pointer, but must hold %d edges", count);
    for (int i = 0; i < count; i++)
        if (edges[i] < 0 || edges[i] >= nodes)
            return fail(MPI_ERR_RANK, "edges[%d] is %d, but the nodes are 0 to %d", i, edges[i], nodes - 1);
    return MPI_SUCCESS;
}

int graph_degree(const struct topology *topology, int rank) {
    return topology->graph.ends[rank] - edges_before(topology->graph.ends, rank);
}

static const int *graph_neighbours(const struct topology *topology, int rank) {
    return topology->graph.edges + edges_before(topology->graph.ends, rank);
}

static struct topology *graph_copy(int nodes, const int *ends, const int *edges, int rank) {
    int count = edges_before(ends, nodes);
    struct topology *topology = topology_create(MPI_GRAPH, (int64_t)nodes + count);
    if (!topology) return NULL;
    numbers_copy(numbers_copy(topology->numbers, ends, nodes), edges, count);
    topology->graph.ends = topology->numbers;
    topology->graph.edges = topology->numbers + nodes;
    if (rank < nodes) {
        int degree = graph_degree(topology, rank);
        const int *neighbours = graph_neighbours(topology, rank);
        topology->neighbours =
            (struct neighbours){degree, degree, neighbours, neighbours, .cartesian = false};
    }
    return topology;
}

int graph_create(struct comm *comm, int nodes, const int *ends, const int *edges, struct comm **made) {
    TRY(check_graph(comm, nodes, ends, edges));
    return topology_attach(comm, nodes, graph_copy(nodes, ends, edges, comm->team.rank), NULL, made);
}

int graph_map(const struct comm *comm, int nodes, const int *ends, const int *edges, int *rank) {
    TRY(check_graph(comm, nodes, ends, edges));
    *rank = comm->team.rank < nodes ? comm->team.rank : MPI_UNDEFINED;
    return MPI_SUCCESS;
}

int graph_get_sizes(const struct comm *comm, int *nodes, int *edges) {
    *nodes = comm->team.size;
    *edges = edges_before(comm->topology->graph.ends, comm->team.size);
    return MPI_SUCCESS;
}

int graph_get(const struct comm *comm, int end_room, int edge_room, int *ends, int *edges) {
    int nodes, count;
    graph_get_sizes(comm, &nodes, &count);
    numbers_copy(ends, comm->topology->graph.ends, min64(nodes, end_room));
    numbers_copy(edges, comm->topology->graph.edges, min64(count, edge_room));
    return MPI_SUCCESS;
}

int graph_get_neighbours(const struct comm *comm, int rank, int room, int *neighbours) {
    const struct topology *topology = comm->topology;
    numbers_copy(neighbours, graph_neighbours(topology, rank), min64(graph_degree(topology, rank), room));
    return MPI_SUCCESS;
}

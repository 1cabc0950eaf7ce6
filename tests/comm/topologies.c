/* Random grids and graphs, against what their definitions say. */
// run: -n 7
// run: -n 1
// run: -n 12
#include "members.h"

enum { MOST_DIMENSIONS = 4, MOST_EDGES = 30 };

static struct random generator = {5};

static void expect_numbers(const int *got, const int *wanted, int count) {
    for (int i = 0; i < count; i++) EXPECT_EQ(got[i], wanted[i]);
}

/* Checks that the topology has the first `size` ranks, and puts a duplicate in its place. */
static int adopt(MPI_Comm *comm, int size, int kind) {
    EXPECT_EQ(*comm != MPI_COMM_NULL, world_rank < size);
    if (*comm == MPI_COMM_NULL) return 0;
    struct members first = {0};
    for (int rank = 0; rank < size; rank++) members_add(&first, rank);
    MPI_Comm copy;
    MPI_Comm_dup(*comm, &copy);
    expect_made(*comm, &first, NULL);
    *comm = copy;
    int got;
    MPI_Topo_test(copy, &got);
    EXPECT_EQ(got, kind);
    return 1;
}

/* ---- Grids ---- */

struct grid {
    int dimensions, size, lengths[MOST_DIMENSIONS], periodic[MOST_DIMENSIONS];
    int places[MOST_RANKS][MOST_DIMENSIONS];
};

static struct grid grid_draw(void) {
    struct grid grid = {.dimensions = random_in(&generator, 0, MOST_DIMENSIONS), .size = 1};
    for (int i = 0; i < grid.dimensions; i++) {
        int room = world_size / grid.size;
        grid.size *= grid.lengths[i] = random_in(&generator, 1, room < 4 ? room : 4);
        grid.periodic[i] = random_in(&generator, 0, 1);
    }
    /* Counts as an odometer does. */
    for (int rank = 1; rank < grid.size; rank++) {
        int *place = memcpy(grid.places[rank], grid.places[rank - 1], sizeof grid.places[0]);
        for (int i = grid.dimensions - 1; ++place[i] == grid.lengths[i]; i--) place[i] = 0;
    }
    return grid;
}

static int grid_neighbour(const struct grid *grid, int dimension, int steps) {
    int place[MOST_DIMENSIONS];
    memcpy(place, grid->places[world_rank], sizeof place);
    place[dimension] += steps;
    if (grid->periodic[dimension])
        place[dimension] = (place[dimension] + 9 * grid->lengths[dimension]) % grid->lengths[dimension];
    for (int rank = 0; rank < grid->size; rank++)
        if (memcmp(place, grid->places[rank], sizeof place) == 0) return rank;
    return MPI_PROC_NULL;
}

static void expect_grid(MPI_Comm comm, int dimensions, const int *lengths, const int *periodic,
                        const int *place) {
    int count, got[3][MOST_DIMENSIONS];
    MPI_Cartdim_get(comm, &count);
    EXPECT_EQ(count, dimensions);
    MPI_Cart_get(comm, MOST_DIMENSIONS, got[0], got[1], got[2]);
    expect_numbers(got[0], lengths, dimensions);
    expect_numbers(got[1], periodic, dimensions);
    expect_numbers(got[2], place, dimensions);
}

static void test_slice(MPI_Comm comm, const struct grid *grid, int mask) {
    int kept[MOST_DIMENSIONS], count = 0, lengths[MOST_DIMENSIONS], periodic[MOST_DIMENSIONS];
    int place[MOST_DIMENSIONS];
    for (int i = 0; i < grid->dimensions; i++) {
        if (!(kept[i] = mask & 1 << i)) continue;
        lengths[count] = grid->lengths[i];
        periodic[count] = grid->periodic[i];
        place[count++] = grid->places[world_rank][i];
    }
    struct members slice = {0};
    for (int rank = 0; rank < grid->size; rank++) {
        int inside = 1;
        for (int i = 0; i < grid->dimensions; i++)
            inside &= kept[i] || grid->places[rank][i] == grid->places[world_rank][i];
        if (inside) members_add(&slice, rank);
    }
    MPI_Comm part;
    MPI_Cart_sub(comm, kept, &part);
    expect_grid(part, count, lengths, periodic, place);
    expect_made(part, &slice, NULL);
}

static void test_grid(void) {
    struct grid grid = grid_draw();
    MPI_Comm comm;
    int rank, place[MOST_DIMENSIONS], heard[2 * MOST_DIMENSIONS];
    MPI_Cart_map(WORLD, grid.dimensions, grid.lengths, grid.periodic, &rank);
    EXPECT_EQ(rank, world_rank < grid.size ? world_rank : MPI_UNDEFINED);
    MPI_Cart_create(WORLD, grid.dimensions, grid.lengths, grid.periodic, 1, &comm);
    if (!adopt(&comm, grid.size, MPI_CART)) return;
    expect_grid(comm, grid.dimensions, grid.lengths, grid.periodic, grid.places[world_rank]);
    for (int other = 0; other < grid.size; other++) {
        MPI_Cart_coords(comm, other, grid.dimensions, place);
        expect_numbers(place, grid.places[other], grid.dimensions);
        for (int i = 0; i < grid.dimensions; i++)
            place[i] += grid.periodic[i] * (other - 3) * grid.lengths[i];
        MPI_Cart_rank(comm, place, &rank);
        EXPECT_EQ(rank, other);
    }
    for (int i = 0; i < COUNT_OF(heard); i++) heard[i] = MPI_PROC_NULL;
    MPI_Neighbor_allgather(&world_rank, 1, MPI_INT, heard, 1, MPI_INT, comm);
    for (int i = 0; i < 2 * grid.dimensions; i++)
        EXPECT_EQ(heard[i], grid_neighbour(&grid, i / 2, i % 2 ? 1 : -1));
    for (int i = 0; i < grid.dimensions; i++)
        for (int steps = -5, source, destination; steps <= 5; steps++) {
            MPI_Cart_shift(comm, i, steps, &source, &destination);
            EXPECT_EQ(source, grid_neighbour(&grid, i, -steps));
            EXPECT_EQ(destination, grid_neighbour(&grid, i, steps));
        }
    for (int mask = 0; mask < 1 << grid.dimensions; mask++) test_slice(comm, &grid, mask);
    MPI_Comm_free(&comm);
}

/* ---- Graphs ---- */

struct edge_list {
    int count, from[MOST_EDGES], to[MOST_EDGES], weights[MOST_EDGES];
};

static void edges_add(struct edge_list *list, int from, int to, int weight) {
    list->from[list->count] = from;
    list->to[list->count] = to;
    list->weights[list->count++] = weight;
}

/* Edge i has weight i. There may be loops and repeats. */
static struct edge_list edges_draw(int nodes) {
    struct edge_list list = {0};
    for (int count = nodes ? random_in(&generator, 0, MOST_EDGES) : 0; list.count < count;) {
        int from = random_in(&generator, 0, nodes - 1);
        edges_add(&list, from, random_in(&generator, 0, nodes - 1), list.count);
    }
    return list;
}

/* Those edges whose entry in `ends` is `node`. */
static struct edge_list edges_at(const struct edge_list *all, const int *ends, int node) {
    struct edge_list list = {0};
    for (int i = 0; i < all->count; i++)
        if (ends[i] == node) edges_add(&list, all->from[i], all->to[i], all->weights[i]);
    return list;
}

static void test_graph(void) {
    int nodes = random_in(&generator, 0, world_size), ends[MOST_RANKS], edges[MOST_EDGES], count = 0, rank;
    struct edge_list all = edges_draw(nodes);
    for (int node = 0; node < nodes; ends[node++] = count)
        for (int i = 0; i < all.count; i++)
            if (all.from[i] == node) edges[count++] = all.to[i];
    MPI_Comm comm;
    MPI_Graph_map(WORLD, nodes, ends, edges, &rank);
    EXPECT_EQ(rank, world_rank < nodes ? world_rank : MPI_UNDEFINED);
    MPI_Graph_create(WORLD, nodes, ends, edges, 0, &comm);
    if (!adopt(&comm, nodes, MPI_GRAPH)) return;
    int got_nodes, got_count, got_ends[MOST_RANKS], got_edges[MOST_EDGES];
    MPI_Graphdims_get(comm, &got_nodes, &got_count);
    EXPECT(got_nodes == nodes && got_count == count);
    MPI_Graph_get(comm, MOST_RANKS, MOST_EDGES, got_ends, got_edges);
    expect_numbers(got_ends, ends, nodes);
    expect_numbers(got_edges, edges, count);
    for (int node = 0; node < nodes; node++) {
        struct edge_list out = edges_at(&all, all.from, node);
        MPI_Graph_neighbors_count(comm, node, &got_count);
        EXPECT_EQ(got_count, out.count);
        MPI_Graph_neighbors(comm, node, MOST_EDGES, got_edges);
        expect_numbers(got_edges, out.to, out.count);
    }
    MPI_Comm_free(&comm);
}

/* Any order is right, so each edge is known by its weight. Sending the weights shows that both ends agree. */
static void expect_dist_graph(MPI_Comm comm, const struct edge_list *all) {
    struct edge_list in, out;
    int weighted, heard[MOST_EDGES], seen[2][MOST_EDGES] = {{0}};
    EXPECT(adopt(&comm, world_size, MPI_DIST_GRAPH));
    MPI_Dist_graph_neighbors_count(comm, &in.count, &out.count, &weighted);
    EXPECT(weighted);
    EXPECT_EQ(in.count, edges_at(all, all->to, world_rank).count);
    EXPECT_EQ(out.count, edges_at(all, all->from, world_rank).count);
    MPI_Dist_graph_neighbors(comm, MOST_EDGES, in.from, in.weights, MOST_EDGES, out.to, out.weights);
    for (int i = 0; i < in.count; i++) {
        int edge = in.weights[i];
        EXPECT(all->from[edge] == in.from[i] && all->to[edge] == world_rank && !seen[0][edge]++);
    }
    for (int i = 0; i < out.count; i++) {
        int edge = out.weights[i];
        EXPECT(all->from[edge] == world_rank && all->to[edge] == out.to[i] && !seen[1][edge]++);
    }
    MPI_Neighbor_alltoall(out.weights, 1, MPI_INT, heard, 1, MPI_INT, comm);
    expect_numbers(heard, in.weights, in.count);
    MPI_Comm_free(&comm);
}

static void expect_unweighted(MPI_Comm comm, const struct edge_list *in, const struct edge_list *out) {
    int in_count, out_count, weighted, sources[MOST_EDGES], destinations[MOST_EDGES], difference = 0;
    MPI_Dist_graph_neighbors_count(comm, &in_count, &out_count, &weighted);
    EXPECT(!weighted && in_count == in->count && out_count == out->count);
    MPI_Dist_graph_neighbors(comm, in_count, sources, MPI_UNWEIGHTED, out_count, destinations,
                             MPI_UNWEIGHTED);
    for (int i = 0; i < in_count; i++) difference += (1 << sources[i]) - (1 << in->from[i]);
    for (int i = 0; i < out_count; i++) difference += (1 << destinations[i]) - (1 << out->to[i]);
    EXPECT_EQ(difference, 0);
    MPI_Comm_free(&comm);
}

static void test_dist_graph(void) {
    struct edge_list all = edges_draw(world_size);
    struct edge_list in = edges_at(&all, all.to, world_rank), out = edges_at(&all, all.from, world_rank);
    MPI_Comm comm;
    MPI_Dist_graph_create_adjacent(WORLD, in.count, in.from, in.count ? in.weights : MPI_WEIGHTS_EMPTY,
                                   out.count, out.to, out.weights, MPI_INFO_NULL, 0, &comm);
    expect_dist_graph(comm, &all);
    MPI_Dist_graph_create_adjacent(WORLD, in.count, in.from, MPI_UNWEIGHTED, out.count, out.to,
                                   MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &comm);
    expect_unweighted(comm, &in, &out);

    int namers[MOST_EDGES], degrees[MOST_EDGES];
    for (int i = 0; i < MOST_EDGES; i++) {
        namers[i] = random_in(&generator, 0, world_size - 1);
        degrees[i] = 1;
    }
    struct edge_list named = edges_at(&all, namers, world_rank);
    MPI_Dist_graph_create(WORLD, named.count, named.from, degrees, named.to,
                          named.count ? named.weights : MPI_WEIGHTS_EMPTY, MPI_INFO_NULL, 1, &comm);
    expect_dist_graph(comm, &all);
    MPI_Dist_graph_create(WORLD, 1, &world_rank, &out.count, out.to, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &comm);
    expect_unweighted(comm, &in, &out);
}

static void test_empty_grid(void) {
    int lengths[] = {2 * world_size, 0}, periodic[] = {1, 1}, rank;
    MPI_Comm comm;
    MPI_Cart_map(WORLD, 2, lengths, periodic, &rank);
    EXPECT_EQ(rank, MPI_UNDEFINED);
    MPI_Cart_create(WORLD, 2, lengths, periodic, 0, &comm);
    EXPECT(comm == MPI_COMM_NULL);
}

static void test_errors(void) {
    MPI_Comm comm = WORLD;
    int zero = 0, one = 1, minus = -1, result;
    return_errors();
    MPI_Topo_test(WORLD, &result);
    EXPECT_EQ(result, MPI_UNDEFINED);
    EXPECT_ERROR(MPI_Cartdim_get(WORLD, &result), MPI_ERR_TOPOLOGY);
    EXPECT_ERROR(MPI_Cart_create(WORLD, 2, ((int[]){2, world_size}), ((int[]){0, 0}), 0, &comm), MPI_ERR_ARG);
    EXPECT(comm == MPI_COMM_NULL);
    EXPECT_ERROR(MPI_Cart_create(WORLD, 1, &minus, &zero, 0, &comm), MPI_ERR_DIMS);
    EXPECT_ERROR(MPI_Graph_create(WORLD, 1, &one, &one, 0, &comm), MPI_ERR_RANK);
    EXPECT_ERROR(MPI_Graph_create(WORLD, 1, &minus, &zero, 0, &comm), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Dist_graph_create(WORLD, 1, &zero, &one, &world_size, &one, MPI_INFO_NULL, 0, &comm),
                 MPI_ERR_RANK);
    EXPECT_ERROR(MPI_Dist_graph_create(WORLD, 1, &zero, &one, &zero, &minus, MPI_INFO_NULL, 0, &comm),
                 MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Dist_graph_create_adjacent(WORLD, 1, &zero, &one, 1, &zero, MPI_UNWEIGHTED,
                                                MPI_INFO_NULL, 0, &comm),
                 MPI_ERR_ARG);
    MPI_Cart_create(WORLD, 1, &world_size, &zero, 0, &comm);
    EXPECT_ERROR(MPI_Graphdims_get(comm, &result, &result), MPI_ERR_TOPOLOGY);
    EXPECT_ERROR(MPI_Cart_rank(comm, &minus, &result), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Cart_coords(comm, world_size, 1, &result), MPI_ERR_RANK);
    EXPECT_ERROR(MPI_Cart_coords(comm, 0, 0, &result), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Cart_shift(comm, 1, 1, &result, &result), MPI_ERR_ARG);
    MPI_Comm_free(&comm);
}

int main(void) {
    start_job();
    for (int round = 0; round < 30; round++) {
        test_grid();
        test_graph();
        test_dist_graph();
    }
    test_empty_grid();
    test_errors();
    MPI_Finalize();
}

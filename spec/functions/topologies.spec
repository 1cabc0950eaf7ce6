include comm/topo/topology.h

kind cart_comm = comm where check_topology(MPI_CART)
kind graph_comm = comm where check_topology(MPI_GRAPH)
kind dist_graph_comm = comm where check_topology(MPI_DIST_GRAPH)
kind dimension_count = int where check_not_negative(MPI_ERR_DIMS)

# Not declared as arrays, since MPI_UNWEIGHTED is none.
kind edge_weights = c "const int *"
kind edge_weights_result = c "int *"

Topo_test(comm: comm, status: out int) -> status = comm->topology ? comm->topology->kind : MPI_UNDEFINED

Dims_create(nnodes: int, ndims: dimension_count, dims: inout int[ndims]) -> dims_create

Cart_create(comm_old: intracomm, ndims: dimension_count, dims: int[ndims], periods: logical[ndims],
    reorder: logical, comm_cart: out comm) -> cart_create(comm_old, ndims, dims, periods, comm_cart)
Cart_map(comm: intracomm, ndims: dimension_count, dims: int[ndims], periods: logical[ndims], newrank: out int)
    -> cart_map(comm, ndims, dims, newrank)
Cart_sub(comm: cart_comm, remain_dims: logical[comm->topology->grid.dimensions], newcomm: out comm) -> cart_sub
Cartdim_get(comm: cart_comm, ndims: out int) -> ndims = comm->topology->grid.dimensions
Cart_get(comm: cart_comm, maxdims: natural, dims: out int[comm->topology->grid.dimensions],
    periods: out logical[comm->topology->grid.dimensions], coords: out int[comm->topology->grid.dimensions])
    -> cart_get
Cart_coords(comm: cart_comm, rank: member(&comm->team, MPI_ERR_RANK), maxdims: natural,
    coords: out int[comm->topology->grid.dimensions]) -> cart_coordinates
Cart_rank(comm: cart_comm, coords: int[comm->topology->grid.dimensions], rank: out int) -> cart_rank
Cart_shift(comm: cart_comm, direction: natural, disp: int, rank_source: out int, rank_dest: out int) -> cart_shift

Graph_create(comm_old: intracomm, nnodes: natural, indx: int[nnodes], edges: int[], reorder: logical,
    comm_graph: out comm) -> graph_create(comm_old, nnodes, indx, edges, comm_graph)
Graph_map(comm: intracomm, nnodes: natural, indx: int[nnodes], edges: int[], newrank: out int) -> graph_map
Graphdims_get(comm: graph_comm, nnodes: out int, nedges: out int) -> graph_get_sizes
Graph_get(comm: graph_comm, maxindex: natural, maxedges: natural, indx: out int[maxindex],
    edges: out int[maxedges]) -> graph_get
Graph_neighbors_count(comm: graph_comm, rank: member(&comm->team, MPI_ERR_RANK), nneighbors: out int)
    -> nneighbors = graph_degree(comm->topology, rank)
Graph_neighbors(comm: graph_comm, rank: member(&comm->team, MPI_ERR_RANK), maxneighbors: natural,
    neighbors: out int[maxneighbors]) -> graph_get_neighbours

Dist_graph_create_adjacent(comm_old: intracomm,
    indegree: natural, sources: int[indegree] where check_destination(&comm_old->team), sourceweights: edge_weights,
    outdegree: natural, destinations: int[outdegree] where check_destination(&comm_old->team),
    destweights: edge_weights, info: hints, reorder: logical, comm_dist_graph: out comm)
    -> dist_graph_create_adjacent(comm_old, (struct edges){indegree, sources, sourceweights},
                                  (struct edges){outdegree, destinations, destweights}, info, comm_dist_graph)
Dist_graph_create(comm_old: intracomm, n: natural, sources: member(&comm_old->team, MPI_ERR_RANK)[n],
    degrees: natural[n], destinations: int[], weights: edge_weights, info: hints, reorder: logical,
    comm_dist_graph: out comm)
    -> dist_graph_create(comm_old, n, sources, degrees, destinations, weights, info, comm_dist_graph)
Dist_graph_neighbors_count(comm: dist_graph_comm, indegree: out int, outdegree: out int, weighted: out logical)
    -> dist_graph_get_degrees
Dist_graph_neighbors(comm: dist_graph_comm, maxindegree: natural, sources: out int[],
    sourceweights: edge_weights_result, maxoutdegree: natural, destinations: out int[],
    destweights: edge_weights_result) -> dist_graph_get_neighbours

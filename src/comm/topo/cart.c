/* Cartesian topologies. Ranks keep their order, in which the last dimension varies fastest. */
#include "comm/topo/topology.h"

/* How far apart the ranks are that differ by one step in this dimension. */
static int grid_stride(const struct topology *topology, int dimension) {
    int stride = 1;
    for (int i = dimension + 1; i < topology->grid.dimensions; i++) stride *= topology->grid.lengths[i];
    return stride;
}

static int wrap(int64_t coordinate, int length) { return (int)((coordinate % length + length) % length); }

static int grid_step(const struct topology *topology, int rank, int dimension, int stride, int64_t steps) {
    int length = topology->grid.lengths[dimension], from = rank / stride % length;
    int64_t to = from + steps;
    if (!topology->grid.periodic[dimension] && (to < 0 || to >= length)) return MPI_PROC_NULL;
    return rank + (wrap(to, length) - from) * stride;
}

/* The grid of the dimensions that are `kept` (all, if that is NULL), with the neighbours of `rank`. */
static struct topology *grid_create(int dimensions, const int *lengths, const int *periodic, const int *kept,
                                    int rank) {
    struct topology *topology = topology_create(MPI_CART, 4 * (int64_t)dimensions);
    if (!topology) return NULL;
    int *own_lengths = topology->numbers, *own_periodic = own_lengths + dimensions, count = 0;
    for (int i = 0; i < dimensions; i++) {
        if (kept && !kept[i]) continue;
        own_lengths[count] = lengths[i];
        own_periodic[count++] = periodic[i] != 0;
    }
    topology->grid.dimensions = count;
    topology->grid.lengths = own_lengths;
    topology->grid.periodic = own_periodic;
    int *neighbours = own_periodic + dimensions;
    for (int i = count - 1, stride = 1; i >= 0; stride *= own_lengths[i--]) {
        neighbours[2 * (size_t)i] = grid_step(topology, rank, i, stride, -1);
        neighbours[2 * (size_t)i + 1] = grid_step(topology, rank, i, stride, 1);
    }
    topology->neighbours =
        (struct neighbours){2 * count, 2 * count, neighbours, neighbours, .cartesian = true};
    return topology;
}

/* A length of 0 makes a grid with no places. */
static int grid_size(const struct comm *comm, int dimensions, const int *lengths, int *size) {
    int64_t places = 1, too_many = (int64_t)comm->team.size + 1;
    for (int i = 0; i < dimensions; i++) {
        if (lengths[i] < 0)
            return fail(MPI_ERR_DIMS, "dims[%d] is %d, but must not be negative", i, lengths[i]);
        places = min64(places * lengths[i], too_many);
    }
    if (places == too_many)
        return fail(MPI_ERR_ARG, "the grid has more places than %s has ranks (%d)", team_label(&comm->team),
                    comm->team.size);
    *size = (int)places;
    return MPI_SUCCESS;
}

int cart_create(struct comm *comm, int dimensions, const int *lengths, const int *periodic,
                struct comm **made) {
    int size = 0;
    TRY(grid_size(comm, dimensions, lengths, &size));
    int rank = comm->team.rank;
    return topology_attach(
        comm, size, rank < size ? grid_create(dimensions, lengths, periodic, NULL, rank) : NULL, NULL, made);
}

int cart_map(const struct comm *comm, int dimensions, const int *lengths, int *rank) {
    int size = 0;
    TRY(grid_size(comm, dimensions, lengths, &size));
    *rank = comm->team.rank < size ? comm->team.rank : MPI_UNDEFINED;
    return MPI_SUCCESS;
}

/* The ranks that differ from this one only in the dimensions that are kept. Every rank can work that out. */
static int slice_group(const struct comm *comm, const int *kept, struct group **group) {
    const int *lengths = comm->topology->grid.lengths;
    peer_id *members = malloc((size_t)comm->team.size * sizeof *members);
    if (!members) return fail_no_memory("a group");
    int size = 1, first = comm->team.rank;
    members[0] = 0; /* at first these are distances from the slice's first rank */
    for (int i = comm->topology->grid.dimensions - 1, stride = 1; i >= 0; stride *= lengths[i--]) {
        if (!kept[i]) continue;
        first -= comm->team.rank / stride % lengths[i] * stride;
        for (int member = size; member < size * lengths[i]; member++)
            members[member] = members[member - size] + (peer_id)stride;
        size *= lengths[i];
    }
    for (int member = 0; member < size; member++)
        members[member] = group_peer(comm->group, first + (int)members[member]);
    int error = group_of_peers(members, size, group);
    free(members);
    return error;
}

static int slice_create(struct comm *comm, const int *kept, struct comm **made) {
    struct group *group = NULL;
    TRY(slice_group(comm, kept, &group));
    int error = comm_derive(comm, group, NULL, CONTEXT_NONE, made);
    object_release(group);
    TRY(error);
    const struct topology *whole = comm->topology;
    (*made)->topology = grid_create(whole->grid.dimensions, whole->grid.lengths, whole->grid.periodic, kept,
                                    (*made)->team.rank);
    return (*made)->topology ? MPI_SUCCESS : MPI_ERR_NO_MEM;
}

int cart_sub(struct comm *comm, const int *kept, struct comm **made) {
    *made = NULL;
    return comm_conclude(comm, slice_create(comm, kept, made), made);
}

int cart_coordinates(const struct comm *comm, int rank, int room, int *coordinates) {
    const struct topology *topology = comm->topology;
    if (room < topology->grid.dimensions)
        return fail(MPI_ERR_ARG, "maxdims is %d, but the grid has %d dimensions", room,
                    topology->grid.dimensions);
    for (int i = topology->grid.dimensions - 1; i >= 0; i--) {
        coordinates[i] = rank % topology->grid.lengths[i];
        rank /= topology->grid.lengths[i];
    }
    return MPI_SUCCESS;
}

int cart_get(const struct comm *comm, int room, int *lengths, int *periodic, int *coordinates) {
    const struct topology *topology = comm->topology;
    TRY(cart_coordinates(comm, comm->team.rank, room, coordinates));
    numbers_copy(lengths, topology->grid.lengths, topology->grid.dimensions);
    numbers_copy(periodic, topology->grid.periodic, topology->grid.dimensions);
    return MPI_SUCCESS;
}

int cart_rank(const struct comm *comm, const int *coordinates, int *rank) {
    const struct topology *topology = comm->topology;
    int found = 0;
    for (int i = 0; i < topology->grid.dimensions; i++) {
        int length = topology->grid.lengths[i];
        if (!topology->grid.periodic[i] && (coordinates[i] < 0 || coordinates[i] >= length))
            return fail(MPI_ERR_ARG,
                        "coords[%d] is %d, but that dimension runs from 0 to %d and is not periodic", i,
                        coordinates[i], length - 1);
        found = found * length + wrap(coordinates[i], length);
    }
    *rank = found;
    return MPI_SUCCESS;
}

int cart_shift(const struct comm *comm, int dimension, int steps, int *source, int *destination) {
    const struct topology *topology = comm->topology;
    if (dimension >= topology->grid.dimensions)
        return fail(MPI_ERR_ARG, "direction is %d, but counts from 0 and the grid has %d dimensions",
                    dimension, topology->grid.dimensions);
    int stride = grid_stride(topology, dimension);
    *source = grid_step(topology, comm->team.rank, dimension, stride, -(int64_t)steps);
    *destination = grid_step(topology, comm->team.rank, dimension, stride, steps);
    return MPI_SUCCESS;
}

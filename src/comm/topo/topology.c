#include "comm/topo/topology.h"

struct topology *topology_create(int kind, int64_t numbers) {
    struct topology *topology = calloc(1, sizeof *topology + (size_t)numbers * sizeof(int));
    if (!topology) {
        fail_no_memory("a topology");
        return NULL;
    }
    topology->references = 1;
    topology->kind = kind;
    return topology;
}

int topology_attach(struct comm *comm, int size, struct topology *topology, const struct info *info,
                    struct comm **made) {
    struct group *group = NULL;
    int error = MPI_SUCCESS;
    *made = NULL;
    if (comm->team.rank < size) error = topology ? group_prefix(comm->group, size, &group) : MPI_ERR_NO_MEM;
    if (group) error = comm_derive(comm, group, NULL, CONTEXT_NONE, made);
    object_release(group);
    if (*made) {
        (*made)->topology = topology;
        error = comm_set_hints(*made, info);
    } else {
        topology_release(topology);
    }
    return comm_conclude(comm, error, made);
}

int *numbers_copy(int *to, const int *from, int64_t count) {
    for (int64_t i = 0; i < count; i++) *to++ = from[i];
    return to;
}

static const char *topology_noun(int kind) {
    switch (kind) {
    case MPI_CART: return "a Cartesian topology";
    case MPI_GRAPH: return "a graph topology";
    default: return "a distributed graph topology";
    }
}

int check_topology(const char *name, const struct comm *comm, int kind) {
    if (comm->topology && comm->topology->kind == kind) return MPI_SUCCESS;
    return fail(MPI_ERR_TOPOLOGY, "%s has %s, but must have %s", name,
                comm->topology ? topology_noun(comm->topology->kind) : "no topology", topology_noun(kind));
}

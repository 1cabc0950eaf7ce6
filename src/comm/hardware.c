#include "comm/hardware.h"

#include <strings.h>

#include "boot/topology.h"
#include "comm/session.h"

#define PROVIDER "hwloc://"
#define RESOURCE_KEY "mpi_hw_resource_type"

static const char *const level_names[LEVEL_COUNT] = {
    PROVIDER "Machine", PROVIDER "Package", PROVIDER "NUMANode", PROVIDER "L3Cache",
    PROVIDER "L2Cache", PROVIDER "L1Cache", PROVIDER "Core",     PROVIDER "PU"};

enum { NO_PART = -1 };

/* The one part that holds all the CPUs that the caller may run on, or NO_PART. A part is known by its first
 * CPU. */
static int own_part(enum topology_level level) {
    if (level == LEVEL_MACHINE) return 0;
    struct cpu_mask allowed, part;
    /* A rank's replicas may be on different machines, and must give the same answer. */
    if (job_has_replicas() || !cpu_mask_of_thread(&allowed) ||
        !topology_find(TOPOLOGY_FOLDER, cpu_mask_next(&allowed, 0), level, &part))
        return NO_PART;
    cpu_mask_join(&allowed, &part);
    return cpu_mask_count(&allowed) == cpu_mask_count(&part) ? cpu_mask_next(&part, 0) : NO_PART;
}

int hardware_describe(struct info **info) {
    int error = info_create(info);
    for (size_t i = 0; !error && i < LEVEL_COUNT; i++)
        error = info_set(*info, level_names[i], own_part(i) == NO_PART ? "false" : "true");
    return object_release_on(error, info);
}

static int own_part_by_name(const char *name) {
    if (!name) return NO_PART;
    if (strcmp(name, "mpi_shared_memory") == 0) return own_part(LEVEL_MACHINE);
    for (size_t i = 0; i < LEVEL_COUNT; i++)
        if (strcasecmp(name, level_names[i]) == 0 || strcasecmp(name, level_names[i] + strlen(PROVIDER)) == 0)
            return own_part(i);
    return NO_PART;
}

static peer_id lowest_neighbour(const struct group *group, peer_id lowest) {
    for (int rank = 0; group && rank < group->size; rank++)
        if (group_peer(group, rank) < lowest && peer_shares_memory(group_peer(group, rank)))
            lowest = group_peer(group, rank);
    return lowest;
}

/* Tells a part from all others, on any node. Jobs on one machine are on one node once they are connected. */
static int64_t colour_of(const struct comm *comm, int part) {
    if (part == NO_PART) return MPI_UNDEFINED;
    return (int64_t)lowest_neighbour(comm->group, lowest_neighbour(comm->remote, boot.self)) * MOST_CPUS +
           part;
}

/* Collective: finds the largest kind of part on which the ranks differ, or NULL. */
static int first_dividing_level(struct comm *comm, const char **level, int64_t *colour) {
    int64_t own[LEVEL_COUNT], extremes[LEVEL_COUNT][2];
    for (size_t i = 0; i < LEVEL_COUNT; i++) {
        own[i] = colour_of(comm, own_part(i));
        extremes[i][0] = own[i];
        extremes[i][1] = -own[i];
    }
    TRY(coll_allreduce_int64(&extremes[0][0], 2 * LENGTH(extremes), MPI_MAX, comm_local_team(comm)));
    for (size_t i = LEVEL_COUNT; i-- > 0;)
        if (extremes[i][0] != -extremes[i][1]) {
            *level = level_names[i];
            *colour = own[i];
        }
    return MPI_SUCCESS;
}

/* A rank that passes MPI_UNDEFINED cannot know what the others asked for. So an unguided split first leaves
 * such ranks behind, with the one split that every type makes, and then goes on among the rest. */
static int split_unguided(struct comm *comm, int key, struct info *info, struct comm **part) {
    struct comm *willing = NULL;
    TRY(comm_split(comm, 0, key, &willing));
    if (!willing) return MPI_SUCCESS;
    const char *level = NULL;
    int64_t colour = MPI_UNDEFINED;
    int error = first_dividing_level(willing, &level, &colour);
    if (!error) error = comm_split(willing, colour, key, part);
    if (!error)
        error = coll_agree(&willing->team,
                           *part && info && level ? info_set(info, RESOURCE_KEY, level) : MPI_SUCCESS);
    object_release(willing);
    return object_release_on(error, part);
}

int comm_split_type(struct comm *comm, int type, int key, struct info *info, struct comm **part) {
    const char *resource = info_find(info, RESOURCE_KEY), *pset = info_find(info, "mpi_pset_name");
    int own = NO_PART, error;
    *part = NULL;
    switch (type) {
    case MPI_UNDEFINED: break;
    case MPI_COMM_TYPE_SHARED: own = own_part(LEVEL_MACHINE); break;
    case MPI_COMM_TYPE_HW_GUIDED: own = own_part_by_name(resource); break;
    case MPI_COMM_TYPE_RESOURCE_GUIDED:
        /* A split has one key or the other. */
        if (pset && !resource) return comm_split(comm, pset_colour(pset), key, part);
        if (!pset) own = own_part_by_name(resource);
        break;
    case MPI_COMM_TYPE_HW_UNGUIDED:
        error = split_unguided(comm, key, object_retain(info), part);
        object_release(info);
        return error;
#ifdef OMPI_COMM_TYPE_NODE
    /* Weft knows of nothing between a package and a machine, nor of anything but the job above that. */
    case OMPI_COMM_TYPE_CLUSTER:
    case OMPI_COMM_TYPE_CU: return comm_split(comm, 0, key, part);
    case OMPI_COMM_TYPE_HOST:
    case OMPI_COMM_TYPE_BOARD: own = own_part(LEVEL_MACHINE); break;
    case OMPI_COMM_TYPE_SOCKET: own = own_part_by_name(PROVIDER "Package"); break;
    case OMPI_COMM_TYPE_NUMA: own = own_part_by_name(PROVIDER "NUMANode"); break;
    case OMPI_COMM_TYPE_L3CACHE: own = own_part_by_name(PROVIDER "L3Cache"); break;
    case OMPI_COMM_TYPE_L2CACHE: own = own_part_by_name(PROVIDER "L2Cache"); break;
    case OMPI_COMM_TYPE_L1CACHE: own = own_part_by_name(PROVIDER "L1Cache"); break;
    case OMPI_COMM_TYPE_CORE: own = own_part_by_name(PROVIDER "Core"); break;
    case OMPI_COMM_TYPE_HWTHREAD: own = own_part_by_name(PROVIDER "PU"); break;
#endif
    default:
        return fail(MPI_ERR_ARG, "split_type is %d, but must be MPI_UNDEFINED or an MPI_COMM_TYPE_ constant",
                    type);
    }
    return comm_split(comm, colour_of(comm, own), key, part);
}

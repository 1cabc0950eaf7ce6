#include "comm/hardware.h"

#include <glob.h>
#include <sched.h>
#include <stdio.h>
#include <strings.h>

#include "base/os/system.h"
#include "base/reserve.h"
#include "comm/session.h"

#define PROVIDER "hwloc://"
#define RESOURCE_KEY "mpi_hw_resource_type"

/* From the largest to the smallest. The file, in a processor's folder, lists those that share the part with
 * it. */
static const struct level {
    const char *name, *file;
} levels[] = {
    {PROVIDER "Machine", "../possible"},
    {PROVIDER "Package", "topology/core_siblings_list"},
    {PROVIDER "NUMANode", "node[0-9]*/cpulist"},
    {PROVIDER "L3Cache", "cache/index3/shared_cpu_list"},
    {PROVIDER "L2Cache", "cache/index2/shared_cpu_list"},
    {PROVIDER "L1Cache", "cache/index0/shared_cpu_list"},
    {PROVIDER "Core", "topology/thread_siblings_list"},
    {PROVIDER "PU", NULL},
};

enum { NO_PART = -1, MOST_PROCESSORS = 8192 };

/* A part is known by its first processor. */
static int part_of(int processor, const struct level *level) {
    if (!level->file) return processor;
    char pattern[128], list[16] = "";
    snprintf(pattern, sizeof pattern, "/sys/devices/system/cpu/cpu%d/%s", processor, level->file);
    glob_t found = {0};
    int outcome;
    while ((outcome = glob(pattern, 0, NULL, &found)) == GLOB_NOSPACE && reserve_release()) globfree(&found);
    bool is_known = outcome == 0 && system_read(list, sizeof list, "%s", found.gl_pathv[0]);
    globfree(&found);
    return is_known ? (int)strtol(list, NULL, 10) : NO_PART;
}

/* The one part that holds all the processors that the caller may run on, or NO_PART. */
static int own_part(const struct level *level) {
    if (level == &levels[0]) return 0;
    /* A rank's replicas may be on different machines, and must give the same answer. */
    if (job_has_replicas()) return NO_PART;
    cpu_set_t allowed[MOST_PROCESSORS / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof allowed, allowed) != 0) return NO_PART;
    int own = NO_PART;
    for (int processor = 0; processor < MOST_PROCESSORS; processor++) {
        if (!CPU_ISSET_S(processor, sizeof allowed, allowed)) continue;
        int part = part_of(processor, level);
        if (part == NO_PART || (own != NO_PART && part != own)) return NO_PART;
        own = part;
    }
    return own;
}

int hardware_describe(struct info **info) {
    int error = info_create(info);
    for (size_t i = 0; !error && i < LENGTH(levels); i++)
        error = info_set(*info, levels[i].name, own_part(&levels[i]) == NO_PART ? "false" : "true");
    return object_release_on(error, info);
}

static int own_part_by_name(const char *name) {
    if (!name) return NO_PART;
    if (strcmp(name, "mpi_shared_memory") == 0) return own_part(&levels[0]);
    for (size_t i = 0; i < LENGTH(levels); i++)
        if (strcasecmp(name, levels[i].name) == 0 || strcasecmp(name, levels[i].name + strlen(PROVIDER)) == 0)
            return own_part(&levels[i]);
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
    return (int64_t)lowest_neighbour(comm->group, lowest_neighbour(comm->remote, boot.self)) *
               MOST_PROCESSORS +
           part;
}

/* Collective: finds the largest kind of part on which the ranks differ, or NULL. */
static int first_dividing_level(struct comm *comm, const struct level **level, int64_t *colour) {
    int64_t own[LENGTH(levels)], extremes[LENGTH(levels)][2];
    for (size_t i = 0; i < LENGTH(levels); i++) {
        own[i] = colour_of(comm, own_part(&levels[i]));
        extremes[i][0] = own[i];
        extremes[i][1] = -own[i];
    }
    TRY(coll_allreduce_int64(&extremes[0][0], 2 * LENGTH(levels), MPI_MAX, comm_local_team(comm)));
    for (size_t i = LENGTH(levels); i-- > 0;)
        if (extremes[i][0] != -extremes[i][1]) {
            *level = &levels[i];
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
    const struct level *level = NULL;
    int64_t colour = MPI_UNDEFINED;
    int error = first_dividing_level(willing, &level, &colour);
    if (!error) error = comm_split(willing, colour, key, part);
    if (!error)
        error = coll_agree(&willing->team,
                           *part && info && level ? info_set(info, RESOURCE_KEY, level->name) : MPI_SUCCESS);
    object_release(willing);
    return object_release_on(error, part);
}

int comm_split_type(struct comm *comm, int type, int key, struct info *info, struct comm **part) {
    const char *resource = info_find(info, RESOURCE_KEY), *pset = info_find(info, "mpi_pset_name");
    int own = NO_PART, error;
    *part = NULL;
    switch (type) {
    case MPI_UNDEFINED: break;
    case MPI_COMM_TYPE_SHARED: own = own_part(&levels[0]); break;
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
    default:
        return fail(MPI_ERR_ARG, "split_type is %d, but must be MPI_UNDEFINED or an MPI_COMM_TYPE_ constant",
                    type);
    }
    return comm_split(comm, colour_of(comm, own), key, part);
}

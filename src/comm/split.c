/* Communicators that all members of a parent create together, with other groups than the parent's. */
#include "comm/comm.h"

struct choice {
    int64_t colour, key;
};

static int compare_int64(const void *a, const void *b) {
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

/* The members of `whole` that chose `colour`, by key and then by rank. `order` and `peers` are scratch. */
static int group_of_colour(struct group *whole, const struct choice *choices, int64_t colour, int64_t *order,
                           peer_id *peers, struct group **group) {
    int size = 0;
    bool sorted = true;
    for (int rank = 0; rank < whole->size; rank++) {
        if (choices[rank].colour != colour) continue;
        order[size] = choices[rank].key * ((int64_t)1 << 32) + rank;
        sorted = sorted && (size == 0 || order[size - 1] < order[size]);
        size++;
    }
    if (sorted && size == whole->size) return group_prefix(whole, size, group);
    if (!sorted) qsort(order, (size_t)size, sizeof *order, compare_int64);
    for (int rank = 0; rank < size; rank++) peers[rank] = group_peer(whole, (int)(order[rank] & INT32_MAX));
    return group_of_peers(peers, size, group);
}

/* Collective over `team`, whose peers are `whole`. Gives NULL for the colour MPI_UNDEFINED. */
static int split_group(struct team *team, struct group *whole, struct choice mine, struct group **group) {
    size_t size = (size_t)whole->size;
    int64_t *order = malloc(size * (sizeof *order + sizeof mine + sizeof(peer_id)));
    if (!order) return fail_no_memory("splitting a communicator");
    struct choice *choices = (struct choice *)(order + size);
    int error = coll_allgather_bytes(&mine, sizeof mine, choices, team);
    if (!error && mine.colour >= 0)
        error = group_of_colour(whole, choices, mine.colour, order, (peer_id *)(choices + size), group);
    free(order);
    return error;
}

int comm_split(struct comm *comm, int64_t colour, int key, struct comm **part) {
    if (colour < 0 && colour != MPI_UNDEFINED)
        return fail(MPI_ERR_ARG, "color is %d, but must be MPI_UNDEFINED or not negative", (int)colour);
    struct choice mine = {colour == MPI_UNDEFINED ? -1 : colour, key};
    struct group *group = NULL, *remote = NULL;
    uint64_t context;
    TRY(comm_next_context(comm, &context));
    int error = split_group(comm_local_team(comm), comm->group, mine, &group);
    if (!error && comm->remote) error = split_group(&comm->team, comm->remote, mine, &remote);
    *part = NULL;
    if (!error && group && !(remote && remote->size == 0))
        error = comm_derive(comm, group, remote, context, part);
    object_release(group);
    object_release(remote);
    return error;
}

int comm_create(struct comm *comm, struct group *group, struct comm **part) {
    bool member = group->rank != MPI_UNDEFINED;
    if (comm->remote) return comm_split(comm, member ? 0 : MPI_UNDEFINED, group->rank, part);
    uint64_t context;
    object_retain(group);
    int error = comm_next_context(comm, &context);
    /* Checked only now, so that ranks which gave a good group stay in step with this one. */
    if (!error) error = check_subgroup("group", group, comm);
    *part = NULL;
    if (!error && member) error = comm_derive(comm, group, NULL, context, part);
    object_release(group);
    return error;
}

/* Whether this process's group comes first. If both sides ask for the same place, their peers decide. */
static int merge_order(struct comm *comm, bool high, bool *first) {
    bool *remote_high = malloc((size_t)comm->remote->size * sizeof high);
    if (!remote_high) return fail_no_memory("merging an intercommunicator");
    int error = coll_allgather_bytes(&high, sizeof high, remote_high, &comm->team);
    if (!error)
        *first = high != remote_high[0] ? !high : group_peer(comm->group, 0) < group_peer(comm->remote, 0);
    free(remote_high);
    return error;
}

int intercomm_merge(struct comm *comm, bool high, struct comm **merged) {
    uint64_t context;
    bool first = false;
    struct group *both;
    TRY(comm_next_context(comm, &context));
    TRY(merge_order(comm, high, &first));
    TRY(group_union(first ? comm->group : comm->remote, first ? comm->remote : comm->group, &both));
    int error = comm_derive(comm, both, NULL, context, merged);
    object_release(both);
    return error;
}

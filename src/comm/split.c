/* Communicators that all members of a parent create together, with other groups than the parent's. */
#include "comm/comm.h"

struct split_choice {
    int64_t colour, key;
};

static int compare_int64(const void *a, const void *b) {
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

/* The members of `whole` that chose `colour`, by key and then by rank. `order` and `peers` are scratch. */
static int group_of_colour(struct group *whole, const struct split_choice *choices, int64_t colour,
                           int64_t *order, peer_id *peers, struct group **group) {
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

/* Up to this many ranks in a group, a split has its scratch memory on the stack. */
enum { FEW_MEMBERS = 64, SCRATCH_WORDS = 4 /* for each: a choice, a place in the order and a peer */ };

/* Collective over `team`, whose peers are `whole`. Gives NULL for the colour MPI_UNDEFINED. */
static int split_group(struct team *team, struct group *whole, struct split_choice mine, int64_t *scratch,
                       struct group **group) {
    struct split_choice *choices = (struct split_choice *)(scratch + whole->size);
    TRY(coll_allgather_bytes(&mine, sizeof mine, choices, team));
    if (mine.colour < 0) return MPI_SUCCESS;
    return group_of_colour(whole, choices, mine.colour, scratch, (peer_id *)(choices + whole->size), group);
}

static int split(struct comm *comm, struct split_choice mine, int64_t *scratch, struct comm **part) {
    struct group *group = NULL, *remote = NULL;
    int error = split_group(comm_local_team(comm), comm->group, mine, scratch, &group);
    int remote_error =
        comm->remote ? split_group(&comm->team, comm->remote, mine, scratch, &remote) : MPI_SUCCESS;
    if (!error) error = remote_error;
    if (!error && group && !(remote && remote->size == 0))
        error = comm_derive(comm, group, remote, CONTEXT_NONE, part);
    object_release(group);
    object_release(remote);
    return comm_conclude(comm, error, part);
}

int comm_split(struct comm *comm, int64_t colour, int key, struct comm **part) {
    if (colour < 0 && colour != MPI_UNDEFINED)
        return fail(MPI_ERR_ARG, "color is %d, but must be MPI_UNDEFINED or not negative", (int)colour);
    struct split_choice mine = {colour == MPI_UNDEFINED ? -1 : colour, key};
    size_t members = (size_t)max64(comm->team.size, comm->group->size);
    *part = NULL;
    if (members <= FEW_MEMBERS) {
        int64_t few[FEW_MEMBERS * SCRATCH_WORDS];
        return split(comm, mine, few, part);
    }
    int64_t *scratch = malloc(members * SCRATCH_WORDS * sizeof *scratch);
    int error = coll_agree(&comm->team, scratch ? MPI_SUCCESS : fail_no_memory("splitting a communicator"));
    if (!error && scratch) error = split(comm, mine, scratch, part);
    free(scratch);
    return error;
}

int comm_create(struct comm *comm, struct group *group, struct comm **part) {
    bool member = group->rank != MPI_UNDEFINED;
    if (comm->remote) return comm_split(comm, member ? 0 : MPI_UNDEFINED, group->rank, part);
    *part = NULL;
    int error = check_subgroup("group", group, comm);
    if (!error && member) error = comm_derive(comm, group, NULL, CONTEXT_NONE, part);
    return comm_conclude(comm, error, part);
}

/* If both groups ask for the same place, their peers decide. */
int intercomm_merge(struct comm *comm, bool high, struct comm **merged) {
    bool has_lower_peer = group_peer(comm->group, 0) < group_peer(comm->remote, 0);
    struct vote highs = vote_cast(MPI_SUCCESS);
    highs.values[has_lower_peer] = high;
    TRY(coll_vote(&comm->team, &highs, MPI_SUCCESS));
    bool first = highs.values[0] != highs.values[1] ? !highs.values[has_lower_peer] : has_lower_peer;
    struct group *both = NULL;
    *merged = NULL;
    int error = group_union(first ? comm->group : comm->remote, first ? comm->remote : comm->group, &both);
    if (!error) error = comm_derive(comm, both, NULL, CONTEXT_NONE, merged);
    object_release(both);
    return comm_conclude(comm, error, merged);
}

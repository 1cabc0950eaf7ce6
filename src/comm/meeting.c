/* Communicators whose members have no team of their own to create them with.
 *
 * They meet in a side context, under the program's tag. There a message's source is its sender's peer and not
 * a rank, so meetings of different groups cannot take each other's messages. */
#include "base/text.h"
#include "comm/comm.h"
#include "object/error.h"
#include "p2p/failure.h"
#include "p2p/p2p.h"

struct meeting {
    struct team everybody;
    int tag;
};

static struct meeting meeting_beside(struct comm *comm, int tag) {
    return (struct meeting){team_of_all_peers(comm->team.context + 1, &comm->object), tag};
}

/* Only calls that several threads make at once rely on their tags to differ. */
static struct meeting meeting_named(const char *name, struct errhandler *errhandler) {
    return (struct meeting){team_of_all_peers(CONTEXT_FROM_GROUPS, (struct object *)errhandler),
                            (int)(text_hash(name) & INT32_MAX)};
}

static int meeting_swap(struct meeting *meeting, peer_id other, const void *mine, size_t my_bytes,
                        void *theirs, size_t their_bytes) {
    return sendrecv_blocking(BYTES(mine, (int64_t)my_bytes), (int)other, meeting->tag,
                             BYTES(theirs, (int64_t)their_bytes), (int)other, meeting->tag,
                             &meeting->everybody, NULL);
}

/* For those who learn only that there is no context to be had. */
static int fail_meeting(const struct meeting *meeting) {
    TRY(team_judge(&meeting->everybody, MPI_PROC_NULL, meeting->tag));
    return fail(MPIX_ERR_PROC_FAILED, "a process that was to join the new communicator has died");
}

/* Passes a context from `root` to all of `group`, down a binomial tree. A member that has none, because of
 * a failure, passes that on, so that nobody is left waiting. */
static int meeting_spread(struct meeting *meeting, const struct group *group, int root, uint64_t *context) {
    const struct buffer *data = BYTES(context, sizeof *context);
    int size = group->size, place = (group->rank - root + size) % size, reach = 1, error = MPI_SUCCESS;
    while (reach < size && !(place & reach)) reach *= 2;
    if (place > 0) {
        peer_id parent = group_peer(group, (group->rank - reach + size) % size);
        error = recv_blocking(data, (int)parent, meeting->tag, &meeting->everybody, NULL);
    }
    while (reach /= 2) {
        if (place + reach >= size) continue;
        peer_id child = group_peer(group, (group->rank + reach) % size);
        int sent = send_blocking(data, (int)child, meeting->tag, &meeting->everybody, SEND_STANDARD);
        if (!error) error = sent;
    }
    return error || *context != CONTEXT_NONE ? error : fail_meeting(meeting);
}

static int meeting_draw_context(struct meeting *meeting, const struct group *group, uint64_t *context) {
    if (group->rank == 0) TRY(context_create(COMM_CONTEXTS, context));
    return meeting_spread(meeting, group, 0, context);
}

/* What the leaders of two groups tell each other. Each offers a context, and the lower one is used. */
struct offer {
    uint64_t context;
    int64_t size;
};

static int leaders_agree(struct meeting *meeting, peer_id other, int size, struct offer *agreed) {
    struct offer mine = {.size = size};
    TRY(context_create(COMM_CONTEXTS, &mine.context));
    TRY(meeting_swap(meeting, other, &mine, sizeof mine, agreed, sizeof *agreed));
    if (mine.context < agreed->context) agreed->context = mine.context;
    return MPI_SUCCESS;
}

static int check_disjoint(const struct group *local, const struct group *remote, int error_class) {
    for (int rank = 0; rank < local->size; rank++)
        if (group_rank_of(remote, group_peer(local, rank)) != MPI_UNDEFINED)
            return fail(error_class,
                        "local rank %d is in the remote group too, but the groups must be disjoint", rank);
    return MPI_SUCCESS;
}

/* ---- With a parent ---- */

int comm_create_group(struct comm *comm, struct group *group, int tag, struct comm **part) {
    *part = NULL;
    TRY(check_subgroup("group", group, comm));
    if (group->rank == MPI_UNDEFINED) return MPI_SUCCESS;
    struct meeting meeting = meeting_beside(comm, tag);
    uint64_t context = CONTEXT_NONE;
    object_retain(group);
    int error = meeting_draw_context(&meeting, group, &context);
    if (!error) error = comm_derive(comm, group, NULL, context, part);
    object_release(group);
    return error;
}

/* Gives the remote group's peers, in memory that the caller must free. */
static int leaders_meet(struct meeting *meeting, peer_id other, const struct group *local,
                        struct offer *agreed, peer_id **theirs) {
    TRY(leaders_agree(meeting, other, local->size, agreed));
    size_t size = (size_t)agreed->size, my_size = (size_t)local->size;
    if (!(*theirs = malloc((size + my_size) * sizeof **theirs))) return fail_no_memory("a group");
    peer_id *mine = *theirs + size;
    for (int rank = 0; rank < local->size; rank++) mine[rank] = group_peer(local, rank);
    return meeting_swap(meeting, other, mine, my_size * sizeof *mine, *theirs, size * sizeof *mine);
}

/* What a leader that has failed tells its group, in the place of a size. */
enum { SIZE_FAILED = -1, SIZE_DIED = -2, SIZE_REVOKED = -3 };

/* `meeting` is NULL except at the leader. */
static int learn_remote_group(struct comm *local, int leader, struct meeting *meeting, peer_id other,
                              struct offer *agreed, struct group **remote) {
    peer_id *theirs = NULL;
    int failure = meeting ? leaders_meet(meeting, other, local->group, agreed, &theirs) : MPI_SUCCESS;
    if (failure)
        agreed->size = failure == MPIX_ERR_REVOKED       ? SIZE_REVOKED
                       : failure == MPIX_ERR_PROC_FAILED ? SIZE_DIED
                                                         : SIZE_FAILED;
    int error = coll_bcast_bytes(agreed, sizeof *agreed, leader, &local->team);
    if (failure) error = failure;
    if (!error && agreed->size < 0)
        error = fail(agreed->size == SIZE_REVOKED ? MPIX_ERR_REVOKED
                     : agreed->size == SIZE_DIED  ? MPIX_ERR_PROC_FAILED
                                                  : MPI_ERR_OTHER,
                     "the local leader could not reach the remote one");
    int64_t bytes = agreed->size * (int64_t)sizeof *theirs;
    if (!error && !meeting && !(theirs = malloc((size_t)bytes))) error = fail_no_memory("a group");
    if (!error) error = coll_bcast_bytes(theirs, bytes, leader, &local->team);
    if (!error) error = group_of_peers(theirs, (int)agreed->size, remote);
    free(theirs);
    return error;
}

int intercomm_create(struct comm *local, int local_leader, struct comm *bridge, int remote_leader, int tag,
                     comm_introducer *introduce, struct comm **comm) {
    bool leads = local->team.rank == local_leader;
    struct meeting meeting;
    struct offer agreed = {0};
    peer_id other = 0;
    if (leads) {
        meeting = meeting_beside(bridge, tag);
        other = peer_at(&bridge->team.peers, remote_leader);
    }
    struct group *remote = NULL;
    TRY(learn_remote_group(local, local_leader, leads ? &meeting : NULL, other, &agreed, &remote));
    int error = check_disjoint(local->group, remote, MPI_ERR_COMM);
    if (!error)
        error = introduce(local, local_leader, &(struct bridge){&meeting.everybody, (int)other, tag}, remote);
    if (!error) error = comm_derive(local, local->group, remote, agreed.context, comm);
    object_release(remote);
    return error;
}

/* ---- From groups alone ---- */

struct founding {
    struct group *local, *remote; /* `remote` is NULL for an intracommunicator, which has no leaders */
    int local_leader, remote_leader;
    const char *tag;
    struct errhandler *errhandler;
    const struct info *info;
};

static int check_leader(const char *name, int leader, const struct group *group) {
    if (leader >= 0 && leader < group->size) return MPI_SUCCESS;
    return fail(MPI_ERR_RANK, "%s is %d, but the ranks of its group are 0 to %d", name, leader,
                group->size - 1);
}

static int founding_context(const struct founding *founding, uint64_t *context) {
    struct meeting meeting = meeting_named(founding->tag, founding->errhandler);
    const struct group *local = founding->local, *remote = founding->remote;
    if (!remote) return meeting_draw_context(&meeting, local, context);
    TRY(check_leader("local_leader", founding->local_leader, local));
    TRY(check_disjoint(local, remote, MPI_ERR_GROUP));
    if (local->rank == founding->local_leader) {
        struct offer agreed;
        TRY(check_leader("remote_leader", founding->remote_leader, remote));
        int error =
            leaders_agree(&meeting, group_peer(remote, founding->remote_leader), local->size, &agreed);
        if (error && !error_is_fault(error)) return error;
        if (!error) *context = agreed.context;
    }
    return meeting_spread(&meeting, local, founding->local_leader, context);
}

static int founding_carry_out(const struct founding *founding, struct comm **comm) {
    TRY(check_errhandler("errhandler", founding->errhandler, HANDLE_COMM));
    if (strnlen(founding->tag, MPI_MAX_STRINGTAG_LEN) == MPI_MAX_STRINGTAG_LEN)
        return fail(MPI_ERR_ARG, "stringtag does not fit in MPI_MAX_STRINGTAG_LEN (%d) bytes",
                    MPI_MAX_STRINGTAG_LEN);
    if (founding->local->size == 0 || (founding->remote && founding->remote->size == 0)) return MPI_SUCCESS;
    if (founding->local->rank == MPI_UNDEFINED)
        return fail(MPI_ERR_GROUP, "this process is not in the group; only its members may make the call");
    uint64_t context = CONTEXT_NONE;
    TRY(founding_context(founding, &context));
    TRY(comm_assemble(founding->local, founding->remote, context, comm));
    (*comm)->object.errhandler = object_retain(founding->errhandler);
    return object_release_on(comm_set_hints(*comm, founding->info), comm);
}

int intercomm_create_from_groups(struct group *local, int local_leader, struct group *remote,
                                 int remote_leader, const char *tag, const struct info *info,
                                 struct errhandler *errhandler, struct comm **comm) {
    struct founding founding = {local, remote, local_leader, remote_leader, tag, errhandler, info};
    void *arguments[] = {local, remote, errhandler, (void *)info};
    for (size_t i = 0; i < LENGTH(arguments); i++) object_retain(arguments[i]);
    *comm = NULL;
    int error = error_blame_handler(founding_carry_out(&founding, comm), errhandler, HANDLE_COMM);
    for (size_t i = 0; i < LENGTH(arguments); i++) object_release(arguments[i]);
    return error;
}

int comm_create_from_group(struct group *group, const char *tag, const struct info *info,
                           struct errhandler *errhandler, struct comm **comm) {
    return intercomm_create_from_groups(group, 0, NULL, 0, tag, info, errhandler, comm);
}

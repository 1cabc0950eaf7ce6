/* Creating a communicator whose members share no team yet, as MPI_Comm_create_group,
 * MPI_Comm_create_from_group and the intercommunicator constructors must.
 *
 * The members exchange votes (coll/coll.h) in a side context, under the program's tag. There a message's
 * source is its sender's peer and not a rank, so different groups cannot take each other's messages. A string
 * tag does not fit in an envelope, so it travels in the message, and a thread that receives another thread's
 * message keeps it for that thread. */
#include <stdio.h>

#include "base/text.h"
#include "comm/comm.h"
#include "object/error.h"
#include "p2p/calls.h"
#include "p2p/p2p.h"

struct meeting {
    struct team everybody;
    int tag;
    const char *name; /* the string tag, or "" */
};

static struct meeting meeting_beside(struct comm *comm, int tag) {
    return (struct meeting){team_of_all_peers(comm->team.context + 1, &comm->object), tag, ""};
}

static struct meeting meeting_named(const char *name, struct errhandler *errhandler) {
    return (struct meeting){team_of_all_peers(CONTEXT_FROM_GROUPS, (struct object *)errhandler), 0, name};
}

/* ---- Passing votes ---- */

struct named_vote {
    struct vote vote;
    char name[MPI_MAX_STRINGTAG_LEN]; /* is sent up to its end */
};

/* A vote that waits for its thread, or a thread's turn to receive from a peer. Only one thread receives from
 * a peer at a time, so that its votes stay in order. */
struct pending_receive {
    struct list link;
    peer_id peer;
    struct named_vote message;
};

static struct list kept_votes = LIST_EMPTY(kept_votes), receivers = LIST_EMPTY(receivers);

static struct pending_receive *pending_find(struct list *list, peer_id peer, const char *name) {
    for (struct list *link = list->next; link != list; link = link->next) {
        struct pending_receive *pending = CONTAINER_OF(link, struct pending_receive, link);
        if (pending->peer == peer && (!name || strcmp(pending->message.name, name) == 0)) return pending;
    }
    return NULL;
}

static int meeting_receive(struct meeting *meeting, peer_id peer, void *data, size_t bytes) {
    int error;
    do error = recv_blocking(BYTES(data, (int64_t)bytes), (int)peer, meeting->tag, &meeting->everybody, NULL);
    while (coll_retries(error));
    return error;
}

static void describe_named(const void *name, char *text, size_t room) {
    snprintf(text, room, "stringtag=\"%s\"", (const char *)name);
}

static int receive_named(struct meeting *meeting, struct pending_receive *own) {
    struct wait wait = WAIT(describe_named, meeting->name);
    struct pending_receive *kept;
    while (!(kept = pending_find(&kept_votes, own->peer, meeting->name))) {
        if (pending_find(&receivers, own->peer, NULL)) {
            TRY(progress_wait(MAIN_VCI, &wait));
            continue;
        }
        list_append(&receivers, &own->link);
        int error = meeting_receive(meeting, own->peer, &own->message, sizeof own->message);
        list_remove(&own->link);
        vci_notify(MAIN_VCI);
        own->message.name[sizeof own->message.name - 1] = 0;
        if (error || strcmp(own->message.name, meeting->name) == 0) return error;
        kept = coll_allocate_vital(sizeof *kept, "another thread's communicator");
        *kept = *own;
        list_append(&kept_votes, &kept->link);
    }
    own->message.vote = kept->message.vote;
    list_remove(&kept->link);
    free(kept);
    return MPI_SUCCESS;
}

static int receive_vote(struct meeting *meeting, peer_id peer, struct vote *vote) {
    struct pending_receive own = {.peer = peer};
    TRY(meeting->everybody.context == CONTEXT_FROM_GROUPS
            ? receive_named(meeting, &own)
            : meeting_receive(meeting, peer, &own.message, sizeof own.message));
    *vote = own.message.vote;
    return MPI_SUCCESS;
}

/* Sends `mine` and receives `theirs`. Either may be NULL. */
static int pass_votes(struct meeting *meeting, peer_id peer, const struct vote *mine, struct vote *theirs) {
    struct named_vote message;
    struct request *send = NULL;
    int error = MPI_SUCCESS;
    if (mine) {
        message.vote = *mine;
        int64_t bytes =
            (int64_t)sizeof *mine + text_copy(message.name, sizeof message.name, meeting->name) + 1;
        do
            error = send_start(BYTES(&message, bytes), (int)peer, meeting->tag, &meeting->everybody,
                               SEND_STANDARD, &send);
        while (coll_retries(error));
    }
    if (!error && theirs) error = receive_vote(meeting, peer, theirs);
    int sent = send ? request_wait(send, NULL) : MPI_SUCCESS;
    return error ? error : sent;
}

/* Sends the count so far, or adds the peer's to it, or both. A failure to do so is counted too, and kept in
 * `error` if it is the first. */
enum { SENDS = 1, RECEIVES = 2 };
static void trade_votes(struct meeting *meeting, peer_id peer, unsigned ways, struct vote *count,
                        int *error) {
    struct vote theirs = *count;
    int problem = pass_votes(meeting, peer, ways & SENDS ? count : NULL, ways & RECEIVES ? &theirs : NULL);
    if (problem) theirs = vote_cast(problem);
    if (!*error) *error = problem;
    vote_merge(count, &theirs);
}

/* comm_conclude for a group: up a binomial tree to `root`, across to the other group's leader if there is
 * one, and down again. Every member plays its whole part whatever has failed, so that nobody is left waiting.
 */
static int meeting_conclude(struct meeting *meeting, const struct group *group, int root,
                            const peer_id *other, int error, struct comm **made) {
    int size = group->size, place = (group->rank - root + size) % size, reach = 1;
    struct vote count = comm_cast_vote(place == 0, &error);
    struct area_offer offer =
        coll_offer_areas(&count, (uint32_t)(meeting->tag + text_hash(meeting->name)), false);
    for (; reach < size && !(place & reach); reach *= 2)
        if (place + reach < size)
            trade_votes(meeting, group_peer(group, (group->rank + reach) % size), RECEIVES, &count, &error);
    if (place > 0 || other)
        trade_votes(meeting, place > 0 ? group_peer(group, (group->rank - reach + size) % size) : *other,
                    SENDS | RECEIVES, &count, &error);
    while (reach /= 2)
        if (place + reach < size)
            trade_votes(meeting, group_peer(group, (group->rank + reach) % size), SENDS, &count, &error);
    error = comm_accept_vote(&count, vote_outcome(&count, error), made);
    comm_claim_area(error ? NULL : *made, offer, &count);
    return error;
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
    object_retain(group);
    object_retain(comm);
    int error =
        meeting_conclude(&meeting, group, 0, NULL, comm_derive(comm, group, NULL, CONTEXT_NONE, part), part);
    if (error) owner_keep_for_raise(&comm->object);
    object_release(comm);
    object_release(group);
    return error;
}

/* Two groups that each have a communicator. Only the leader has the last three. */
struct crossing {
    struct comm *local;
    int leader;
    bool is_open; /* this is the leader, and neither leader has told the other of a failure */
    struct meeting meeting;
    struct bridge bridge; /* in the meeting's team */
};

/* coll_vote over both groups. Only the leaders' values count, and the second is the remote leader's. */
static int vote_across(struct crossing *crossing, struct vote *vote, int error) {
    struct team *team = &crossing->local->team;
    error = coll_agree(team, error);
    vote->failure = vote_cast(error).failure;
    if (crossing->is_open) {
        struct vote theirs = *vote;
        int problem = pass_votes(&crossing->meeting, (peer_id)crossing->bridge.rank, vote, &theirs);
        if (problem) theirs = vote_cast(problem);
        if (!error) error = problem;
        vote_merge(vote, &theirs);
        vote->values[1] = theirs.values[1];
        crossing->is_open = !vote->failure;
    }
    return coll_vote(team, vote, error);
}

static int agree_across(struct crossing *crossing, int error) {
    struct vote vote = vote_cast(error);
    return vote_across(crossing, &vote, error);
}

int bridge_swap(const struct bridge *bridge, const void *mine, size_t my_bytes, void *theirs,
                size_t their_bytes) {
    struct request *swap = NULL;
    int error;
    do
        error = sendrecv_start(BYTES(mine, (int64_t)my_bytes), bridge->rank, bridge->tag,
                               BYTES(theirs, (int64_t)their_bytes), bridge->rank, bridge->tag, bridge->team,
                               &swap);
    while (coll_retries(error));
    return error ? error : request_wait(swap, NULL);
}

/* `peers` has room for the remote group's and then the local one's. */
static int swap_peers(const struct crossing *crossing, peer_id *peers, int size) {
    const struct group *local = crossing->local->group;
    for (int rank = 0; rank < local->size; rank++) peers[size + rank] = group_peer(local, rank);
    return bridge_swap(&crossing->bridge, peers + size, local->size * sizeof *peers, peers,
                       size * sizeof *peers);
}

/* A death may fail a vote on some ranks only, so a rank that has failed still goes to all the later ones. */
static int learn_remote_group(struct crossing *crossing, int size, int error, struct group **remote) {
    struct team *team = &crossing->local->team;
    peer_id *peers = error ? NULL : malloc(((size_t)size + team->size) * sizeof *peers);
    error = agree_across(crossing, error || peers ? error : fail_no_memory("a group"));
    int problem = crossing->is_open && peers ? swap_peers(crossing, peers, size) : MPI_SUCCESS;
    error = coll_agree(team, error ? error : problem);
    if (!error) error = coll_bcast_bytes(peers, size * (int64_t)sizeof *peers, crossing->leader, team);
    if (!error) error = group_of_peers(peers, size, remote);
    if (!error) error = check_disjoint(crossing->local->group, *remote, MPI_ERR_COMM);
    free(peers);
    return agree_across(crossing, error);
}

int intercomm_create(struct comm *local, int local_leader, struct comm *bridge, int remote_leader, int tag,
                     comm_introducer *introduce, struct comm **comm) {
    struct crossing crossing = {local, local_leader, .is_open = local->team.rank == local_leader};
    int error = MPI_SUCCESS;
    struct vote vote = comm_cast_vote(crossing.is_open, &error);
    if (crossing.is_open) {
        crossing.meeting = meeting_beside(bridge, tag);
        crossing.bridge = (struct bridge){&crossing.meeting.everybody,
                                          (int)peer_at(&bridge->team.peers, remote_leader), tag};
        vote.values[1] = local->team.size;
    }
    struct group *remote = NULL;
    *comm = NULL;
    error = vote_across(&crossing, &vote, error);
    error = learn_remote_group(&crossing, (int)vote.values[1], error, &remote);
    if (!error) error = introduce(local, local_leader, &crossing.bridge, remote);
    if (!error) error = comm_derive(local, local->group, remote, CONTEXT_NONE, comm);
    object_release(remote);
    return comm_accept_vote(&vote, agree_across(&crossing, error), comm);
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

static int founding_assemble(const struct founding *founding, struct comm **comm) {
    TRY(comm_assemble(founding->local, founding->remote, CONTEXT_NONE, comm));
    (*comm)->object.errhandler = object_retain(founding->errhandler);
    return comm_set_hints(*comm, founding->info);
}

static int founding_meet(const struct founding *founding, struct comm **comm) {
    struct meeting meeting = meeting_named(founding->tag, founding->errhandler);
    const struct group *local = founding->local, *remote = founding->remote;
    if (remote) TRY(check_leader("local_leader", founding->local_leader, local));
    if (remote) TRY(check_disjoint(local, remote, MPI_ERR_GROUP));
    bool crosses = remote && local->rank == founding->local_leader;
    if (crosses) TRY(check_leader("remote_leader", founding->remote_leader, remote));
    peer_id other = crosses ? group_peer(remote, founding->remote_leader) : 0;
    return meeting_conclude(&meeting, local, founding->local_leader, crosses ? &other : NULL,
                            founding_assemble(founding, comm), comm);
}

static int founding_carry_out(const struct founding *founding, struct comm **comm) {
    TRY(check_errhandler("errhandler", founding->errhandler, HANDLE_COMM));
    if (strnlen(founding->tag, MPI_MAX_STRINGTAG_LEN) == MPI_MAX_STRINGTAG_LEN)
        return fail(MPI_ERR_ARG, "stringtag does not fit in MPI_MAX_STRINGTAG_LEN (%d) bytes",
                    MPI_MAX_STRINGTAG_LEN);
    if (founding->local->size == 0 || (founding->remote && founding->remote->size == 0)) return MPI_SUCCESS;
    if (founding->local->rank == MPI_UNDEFINED)
        return fail(MPI_ERR_GROUP, "this process is not in the group; only its members may make the call");
    return founding_meet(founding, comm);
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

/* Communicators: a group, a team that carries its messages, and what the program has attached to them.
 *
 * A context is never used twice, because one member takes it from its own counter and tells the others. So
 * there is no search for a free one, and no limit. (The disjoint parts of one split do share theirs.) A
 * communicator takes two consecutive contexts: one for its team, and a side one for `team.local` and for
 * creating communicators among some of its members.
 *
 * Every constructor ends with a vote (coll/coll.h), which also brings the context. So all ranks succeed or
 * none does, and none returns before all have begun. The standard does not promise the latter, but programs
 * rely on it to keep successive exchanges with MPI_ANY_SOURCE apart. */
#pragma once

#include "coll/coll.h"
#include "comm/group.h"

struct comm {
    struct object object;
    struct team team;
    struct group *group;             /* the one that this process belongs to */
    struct group *remote;            /* of an intercommunicator; else NULL */
    struct topology *topology;       /* a reference, or NULL */
    unsigned assertions;             /* see hints.c */
    bool is_bare;                    /* see comm_assemble_bare */
    struct list link;                /* among all communicators */
    struct list in_session;          /* among those of its session, or else empty */
    struct list under_way;           /* see struct team */
    struct fault_state *fault_state; /* src/fault's, or NULL */
};

extern struct comm comm_world, comm_self;

/* To those that spawned this job, until the program frees it; else NULL. */
extern struct comm *comm_parent;

/* ---- Life cycle ---- */

/* MPI_COMM_WORLD and MPI_COMM_SELF exist between these two calls. */
int comm_start_world(void);
void comm_stop_world(void);

/* A communicator with one reference and no handler. It takes its own references to the groups; `remote` is
 * NULL unless it is an intercommunicator. Local: the members must have agreed on `context`. */
int comm_assemble(struct group *group, struct group *remote, uint64_t context, struct comm **comm);

/* The same for a window or a file, with CONTEXT_NONE. Such a communicator stays on the main VCI. */
int comm_assemble_bare(struct group *group, struct group *remote, struct comm **comm);

/* The same, with the handler and the session of `parent`. */
int comm_derive(const struct comm *parent, struct group *group, struct group *remote, uint64_t context,
                struct comm **comm);

int comm_free(struct comm **comm);

/* Completes a communicator that was made with CONTEXT_NONE, before its groups and its context were known. */
void comm_regroup(struct comm *comm, struct group *group, struct group *remote, uint64_t context);

/* The same for one whose groups were known. */
void comm_set_context(struct comm *comm, uint64_t context);

/* For each communicator that exists. */
void comms_visit(void (*visit)(struct comm *comm));

/* ---- Constructors ----
 * All are collective, and give NULL to a process that is left out. An `info` may be NULL. */

int comm_dup(struct comm *comm, const struct info *info, struct comm **copy);
int comm_idup(struct comm *comm, const struct info *info, struct comm **copy, struct request **request);
int comm_split(struct comm *comm, int64_t colour, int key, struct comm **part);
int comm_create(struct comm *comm, struct group *group, struct comm **part);
int intercomm_merge(struct comm *comm, bool high, struct comm **merged);

/* How one group's leader reaches the other's. */
struct bridge {
    struct team *team;
    int rank, tag;
};

int bridge_swap(const struct bridge *bridge, const void *mine, size_t my_bytes, void *theirs,
                size_t their_bytes);

/* Collective over both groups: lets every member send to every other. `bridge` counts only at the leader. */
typedef int comm_introducer(struct comm *local, int leader, const struct bridge *bridge,
                            const struct group *remote);

/* These involve only the members of the new communicator. */
int comm_create_group(struct comm *comm, struct group *group, int tag, struct comm **part);
int comm_create_from_group(struct group *group, const char *tag, const struct info *info,
                           struct errhandler *errhandler, struct comm **comm);
int intercomm_create(struct comm *local, int local_leader, struct comm *bridge, int remote_leader, int tag,
                     comm_introducer *introduce, struct comm **comm);
int intercomm_create_from_groups(struct group *local, int local_leader, struct group *remote,
                                 int remote_leader, const char *tag, const struct info *info,
                                 struct errhandler *errhandler, struct comm **comm);

/* Collective over `parent`: the vote that ends a constructor. This rank brings its `error`, and a
 * communicator with CONTEXT_NONE or else NULL. That gets its context or, if any rank has failed, is freed. */
int comm_conclude(struct comm *parent, int error, struct comm **made);

/* Its parts, for those that count the votes in another way. One rank of each group draws a context. */
struct vote comm_cast_vote(bool draws, int *error);
int comm_accept_vote(const struct vote *vote, int error, struct comm **made);

/* Ends an offer that the vote has carried. `made` is NULL if this rank gets no communicator. */
void comm_claim_area(struct comm *made, struct area_offer offer, const struct vote *vote);

/* ---- Queries ---- */

/* The team of this process's own group. */
static inline struct team *comm_local_team(struct comm *comm) {
    return comm->remote ? comm->team.local : &comm->team;
}

/* NULL if it has no topology. */
const struct neighbours *comm_neighbours(const struct comm *comm);

int comm_compare(const struct comm *a, const struct comm *b);

/* Knows the predefined attributes too. */
int comm_get_attribute(struct comm *comm, int key, void **value, int *found);

int check_intracomm(const char *name, const struct comm *comm);
int check_intercomm(const char *name, const struct comm *comm);
int check_subgroup(const char *name, const struct group *group, const struct comm *comm);

/* ---- Hints ---- */

/* `info` may be NULL. Keys that it lacks keep their values. */
int comm_set_hints(struct comm *comm, const struct info *info);
int comm_get_hints(const struct comm *comm, struct info **info);

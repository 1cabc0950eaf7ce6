/* The argument checks of the collectives, and the conditions under which their arguments are significant. */
#pragma once

#include "comm/comm.h"
#include "entry/check.h"

static inline int check_root(const char *name, int root, const struct team *team) {
    if (team->local && (root == MPI_ROOT || root == MPI_PROC_NULL)) return MPI_SUCCESS;
    return check_rank(name, root, team, MPI_ERR_ROOT);
}

/* Whether a buffer is significant, where all ranks may give MPI_IN_PLACE, or only the root. */
static inline bool is_given(const void *base, const struct team *team) {
    return base != MPI_IN_PLACE || team->local;
}
static inline bool is_given_to_root(const void *base, const struct team *team, int root) {
    return team->local ? root >= 0 : base != MPI_IN_PLACE || root != team->rank;
}

int check_neighbours(const char *name, const struct comm *comm);
static inline int source_count(const struct comm *comm) { return comm_neighbours(comm)->source_count; }
static inline int destination_count(const struct comm *comm) {
    return comm_neighbours(comm)->destination_count;
}

/* Blocks can be checked only after all of the arrays that describe them. These do that, and then make the
 * call. */
int entry_gatherv(const struct buffer *send, struct blocks *receive, int root, struct team *team,
                  const struct coll_form *form);
int entry_scatterv(struct blocks *send, const struct buffer *receive, int root, struct team *team,
                   const struct coll_form *form);
int entry_allgatherv(const struct buffer *send, struct blocks *receive, struct team *team,
                     const struct coll_form *form);
int entry_alltoallv(struct blocks *send, struct blocks *receive, struct team *team,
                    const struct coll_form *form);
int entry_reduce_scatter(const struct blocks *send, void *receive, struct op *op, struct team *team,
                         const struct coll_form *form);
int entry_neighbour_allgatherv(const struct buffer *send, struct blocks *receive, struct comm *comm,
                               const struct coll_form *form);
int entry_neighbour_alltoallv(struct blocks *send, struct blocks *receive, struct comm *comm,
                              const struct coll_form *form);

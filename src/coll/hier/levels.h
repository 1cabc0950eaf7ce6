/* The two levels of a team that spans nodes: the ranks of each node, and one leader from every node.
 *
 * A level is a subset of the team, with no context of its own. Any algorithm can be planned over it, and its
 * ranks are translated to the whole team's as steps are added. Every rank works the levels out from the job's
 * map, with no communication. */
#pragma once

#include "coll/collective.h"

struct level {
    struct team team; /* its rank is MPI_UNDEFINED on a rank that is no member */
    struct team *whole;
    const int *ranks; /* in the whole team, ascending */
};

struct levels {
    struct level node, leaders;  /* a node's leader is its lowest rank */
    int own;                     /* the place of this node's leader among the leaders */
    bool are_runs;               /* each node has consecutive ranks */
    int least_ranks, most_ranks; /* on one node */
    const int *by_node;          /* all ranks, those of the first leader's node first */
    const int *starts;           /* of each node in `by_node`, and its end */
    const int *leader_of_node;   /* by a node's index in the job */
};

/* Gives NULL for a team that would gain nothing: one on a single node, or with a single rank on each of a
 * few, or with peers that are not this job's processes. Free the result with free(). */
int levels_create(struct team *team, struct levels **result);

/* The place among the leaders of a rank's leader. */
int levels_leader_of(const struct levels *levels, int rank);

/* The place on this node of one of its ranks. */
int levels_place_of(const struct levels *levels, int rank);

/* The rank at a place on a node. Nodes are numbered as their leaders are. */
static inline int levels_rank_at(const struct levels *levels, int node, int place) {
    return levels->by_node[levels->starts[node] + place];
}

/* Plans over a level from now on, or over the whole team again. */
void levels_enter(struct schedule *schedule, struct levels *levels, struct level *level, int root);
void levels_leave(struct schedule *schedule, const struct levels *levels);

/* Returns false, having added nothing, for a call that is better planned over the whole team. */
bool plan_hierarchical(struct schedule *schedule, const struct collective *call);

/* Its parts, which return false for a call that they do not serve. */
bool plan_aggregated(struct schedule *schedule, struct levels *levels, const struct collective *call);
bool plan_pipelined(struct schedule *schedule, struct levels *levels, const struct collective *call);

static inline int level_rank(const struct level *level, int rank) {
    return level && rank >= 0 ? level->ranks[rank] : rank;
}

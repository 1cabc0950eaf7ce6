/* Groups: ordered sets of peers.
 *
 * A group whose peers are evenly spaced is two integers, whatever its size and however it was made. Any other
 * has a table and a hash index. So both directions, rank to peer and peer to rank, take constant time. */
#pragma once

#include "core/team.h"

struct group {
    struct object object;
    int size;
    int rank; /* this process's, or MPI_UNDEFINED */
    struct peer_map peers;
    struct session *session; /* a reference to the one that it derives from, or NULL */
    int index_shift;         /* with a table: how far to shift a peer's hash */
    const int32_t *index;    /* ranks at their peers' hashes, and -1 in free places */
};

/* Predefines MPI_GROUP_EMPTY. */
void group_prepare(void);

/* Each gives one reference. The peers must be distinct. */
int group_of_stride(peer_id first, int stride, int size, struct group **group);
int group_of_peers(const peer_id *peers, int size, struct group **group);
int group_of_world(struct group **group);

/* Makes `group` derive from the session of `origin`, unless it has one. */
void group_inherit(struct group *group, const struct group *origin);

static inline peer_id group_peer(const struct group *group, int rank) { return peer_at(&group->peers, rank); }

/* MPI_UNDEFINED for a peer that is no member. */
int group_rank_of(const struct group *group, peer_id peer);

/* The first rank of `part` that is no member of `whole`, or MPI_UNDEFINED if there is none. */
int group_find_outsider(const struct group *part, const struct group *whole);

/* MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL. */
int group_compare(const struct group *a, const struct group *b);

int group_translate(const struct group *from, int n, const int *ranks, const struct group *to, int *results);
int group_union(const struct group *a, const struct group *b, struct group **result);
int group_intersection(const struct group *a, const struct group *b, struct group **result);
int group_difference(const struct group *a, const struct group *b, struct group **result);

/* The members that are listed, or all the others. A range is (first, last, stride). */
enum selection { SELECT_LISTED, SELECT_OTHERS };
int group_select(const struct group *group, enum selection selection, int n, const int *ranks,
                 struct group **result);
int group_select_ranges(const struct group *group, enum selection selection, int n, int ranges[][3],
                        struct group **result);

/* The first `size` members. */
int group_prefix(struct group *group, int size, struct group **result);

int group_free(struct group **group);

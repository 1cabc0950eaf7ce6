#include "comm/group.h"

#include <inttypes.h>

static void group_destroy(struct object *object) {
    object_release(((struct group *)object)->session);
    free(object);
}

static const struct object_class group_class = {HANDLE_GROUP, group_destroy};
static struct group empty = {.rank = MPI_UNDEFINED, .peers = {.stride = 1}};

void group_prepare(void) {
    object_predefine(&empty.object, &group_class, handle_decode_group(MPI_GROUP_EMPTY));
}

int group_free(struct group **group) {
    object_free(&(*group)->object);
    *group = NULL;
    return MPI_SUCCESS;
}

int group_of_world(struct group **group) {
    if (boot.map->is_in_order || job_has_replicas())
        return group_of_stride(map_peer_of_rank(boot.map, 0), 1, boot.size, group);
    return group_of_peers(map_peers(boot.map), boot.size, group);
}

void group_inherit(struct group *group, const struct group *origin) {
    if (!group->session && group != &empty) group->session = object_retain(origin->session);
}

/* ---- The two representations ---- */

/* The place in the index that holds this peer's rank, or else where it would go. */
static uint32_t index_place(const struct group *group, peer_id peer) {
    uint32_t place = peer * 0x9e3779b9u >> group->index_shift;
    while (group->index[place] >= 0 && group->peers.table[group->index[place]] != peer)
        place = (place + 1) & UINT32_MAX >> group->index_shift;
    return place;
}

int group_rank_of(const struct group *group, peer_id peer) {
    int rank;
    if (group->peers.table) {
        rank = group->index[index_place(group, peer)];
    } else {
        int32_t distance = (int32_t)(peer - group->peers.first);
        rank = distance % group->peers.stride ? -1 : distance / group->peers.stride;
    }
    return rank >= 0 && rank < group->size ? rank : MPI_UNDEFINED;
}

int group_of_stride(peer_id first, int stride, int size, struct group **group) {
    if (size == 0) {
        *group = object_retain(&empty);
        return MPI_SUCCESS;
    }
    struct group *made = object_create(&group_class, sizeof *made);
    if (!made) return fail_no_memory("a group");
    made->size = size;
    made->peers = (struct peer_map){.first = first, .stride = size > 1 ? stride : 1};
    made->rank = group_rank_of(made, boot.self);
    *group = made;
    return MPI_SUCCESS;
}

static int group_of_table(const peer_id *peers, int size, struct group **group) {
    int bits = 1;
    while (1 << bits < 2 * size) bits++;
    size_t table_bytes = (size_t)size * sizeof *peers, index_bytes = sizeof(int32_t) << bits;
    struct group *made = object_create(&group_class, sizeof *made + table_bytes + index_bytes);
    if (!made) return fail_no_memory("a group");
    peer_id *table = memcpy(made + 1, peers, table_bytes);
    int32_t *index = memset(table + size, -1, index_bytes);
    made->size = size;
    made->peers.table = table;
    made->index = index;
    made->index_shift = 32 - bits;
    for (int rank = 0; rank < size; rank++) index[index_place(made, peers[rank])] = rank;
    made->rank = group_rank_of(made, boot.self);
    *group = made;
    return MPI_SUCCESS;
}

int group_of_peers(const peer_id *peers, int size, struct group **group) {
    peer_id stride = size > 1 ? peers[1] - peers[0] : 1;
    for (int rank = 2; rank < size; rank++)
        if (peers[rank] - peers[rank - 1] != stride) return group_of_table(peers, size, group);
    return group_of_stride(size ? peers[0] : 0, (int32_t)stride, size, group);
}

/* ---- Queries ---- */

int group_find_outsider(const struct group *part, const struct group *whole) {
    for (int rank = 0; part != whole && rank < part->size; rank++)
        if (group_rank_of(whole, group_peer(part, rank)) == MPI_UNDEFINED) return rank;
    return MPI_UNDEFINED;
}

int group_compare(const struct group *a, const struct group *b) {
    if (a->size != b->size || group_find_outsider(a, b) != MPI_UNDEFINED) return MPI_UNEQUAL;
    for (int rank = 0; a != b && rank < a->size; rank++)
        if (group_peer(a, rank) != group_peer(b, rank)) return MPI_SIMILAR;
    return MPI_IDENT;
}

static int check_member(const char *array, int at, int64_t rank, const struct group *group) {
    if (rank >= 0 && rank < group->size) return MPI_SUCCESS;
    return fail(MPI_ERR_RANK, "%s[%d] names rank %" PRId64 ", but the group has %d members", array, at, rank,
                group->size);
}

int group_translate(const struct group *from, int n, const int *ranks, const struct group *to, int *results) {
    for (int i = 0; i < n; i++)
        if (ranks[i] != MPI_PROC_NULL) TRY(check_member("ranks1", i, ranks[i], from));
    for (int i = 0; i < n; i++)
        results[i] =
            ranks[i] == MPI_PROC_NULL ? MPI_PROC_NULL : group_rank_of(to, group_peer(from, ranks[i]));
    return MPI_SUCCESS;
}

/* ---- Set operations ---- */

/* All of `head`, and then those members of `source` for which membership of `test` is as `wanted`. */
static int group_filter(const struct group *head, const struct group *source, const struct group *test,
                        bool wanted, struct group **result) {
    peer_id *peers = malloc(((size_t)head->size + source->size + 1) * sizeof *peers);
    if (!peers) return fail_no_memory("a group");
    int size = 0;
    for (int rank = 0; rank < head->size; rank++) peers[size++] = group_peer(head, rank);
    for (int rank = 0; rank < source->size; rank++) {
        peer_id peer = group_peer(source, rank);
        if ((group_rank_of(test, peer) != MPI_UNDEFINED) == wanted) peers[size++] = peer;
    }
    int error = group_of_peers(peers, size, result);
    if (!error) group_inherit(*result, head->size ? head : source);
    free(peers);
    return error;
}

int group_union(const struct group *a, const struct group *b, struct group **result) {
    return group_filter(a, b, a, false, result);
}

int group_intersection(const struct group *a, const struct group *b, struct group **result) {
    return group_filter(&empty, a, b, true, result);
}

int group_difference(const struct group *a, const struct group *b, struct group **result) {
    return group_filter(&empty, a, b, false, result);
}

/* ---- Selections ---- */

/* Turns a list of `size` peers, which it frees, into the selected group. */
static int selection_finish(const struct group *group, enum selection selection, peer_id *peers, int size,
                            int repeat_class, struct group **result) {
    struct group *listed = NULL;
    int error = MPI_SUCCESS;
    if (size > 1 && peers[0] == peers[1]) /* this could pass for a stride of 0 */
        error = group_of_table(peers, size, &listed);
    else
        error = group_of_peers(peers, size, &listed);
    /* The index keeps one rank for each peer, so it gives away any repeat. */
    for (int rank = 0; !error && rank < size; rank++)
        if (group_rank_of(listed, peers[rank]) != rank)
            error = fail(repeat_class, "rank %d is named twice, but all ranks must be distinct",
                         group_rank_of(group, peers[rank]));
    free(peers);
    if (!error) group_inherit(listed, group);
    if (!error && selection == SELECT_OTHERS) error = group_difference(group, listed, result);
    if (!error && selection == SELECT_LISTED) *result = object_retain(listed);
    object_release(listed);
    return error;
}

static int check_selection_size(int64_t size, const struct group *group) {
    if (size <= group->size) return MPI_SUCCESS;
    return fail(MPI_ERR_ARG,
                "%" PRId64 " ranks are named, but the group has only %d and none may be repeated", size,
                group->size);
}

int group_select(const struct group *group, enum selection selection, int n, const int *ranks,
                 struct group **result) {
    for (int i = 0; i < n; i++) TRY(check_member("ranks", i, ranks[i], group));
    peer_id *peers = malloc(((size_t)n + 1) * sizeof *peers);
    if (!peers) return fail_no_memory("a group");
    for (int i = 0; i < n; i++) peers[i] = group_peer(group, ranks[i]);
    return selection_finish(group, selection, peers, n, MPI_ERR_RANK, result);
}

static int64_t range_length(const int range[3]) { return ((int64_t)range[1] - range[0]) / range[2] + 1; }

static int check_range(int at, const int range[3], const struct group *group) {
    int first = range[0], last = range[1], stride = range[2];
    if (stride == 0 || (stride > 0 ? first > last : first < last))
        return fail(MPI_ERR_ARG, "ranges[%d] goes from %d to %d, which a stride of %d cannot do", at, first,
                    last, stride);
    /* `last` itself need not be a member if the stride steps over it. */
    int64_t reached = first + (range_length(range) - 1) * stride;
    if (min64(first, reached) >= 0 && max64(first, reached) < group->size) return MPI_SUCCESS;
    return fail(MPI_ERR_ARG, "ranges[%d] goes from rank %d to %" PRId64 ", but the group has %d members", at,
                first, reached, group->size);
}

int group_select_ranges(const struct group *group, enum selection selection, int n, int ranges[][3],
                        struct group **result) {
    if (n > 0 && !ranges) return fail(MPI_ERR_ARG, "ranges is a null pointer, but must hold %d ranges", n);
    int64_t total = 0;
    for (int i = 0; i < n; i++) {
        TRY(check_range(i, ranges[i], group));
        total += range_length(ranges[i]);
    }
    TRY(check_selection_size(total, group));
    peer_id *peers = malloc(((size_t)total + 1) * sizeof *peers);
    if (!peers) return fail_no_memory("a group");
    int size = 0;
    for (int i = 0; i < n; i++)
        for (int step = 0, steps = (int)range_length(ranges[i]); step < steps; step++)
            peers[size++] = group_peer(group, ranges[i][0] + step * ranges[i][2]);
    return selection_finish(group, selection, peers, size, MPI_ERR_ARG, result);
}

int group_prefix(struct group *group, int size, struct group **result) {
    if (size == group->size) {
        *result = object_retain(group);
        return MPI_SUCCESS;
    }
    if (group->peers.table) return group_of_peers(group->peers.table, size, result);
    return group_of_stride(group->peers.first, group->peers.stride, size, result);
}

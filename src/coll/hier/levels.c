/* Working out a team's levels, and moving a schedule between them. */
#include "coll/hier/levels.h"

#include "base/reserve.h"

enum { NO_LEADER = -1 };

/* With one rank on each node, levels serve only the pipelines, which save little up to this many. */
enum { FEW_NODES = 4 };

static int node_of(const struct team *team, int rank) {
    const struct map_process *process = map_process(boot.map, peer_at(&team->peers, rank));
    return process ? process->node : -1;
}

int levels_leader_of(const struct levels *levels, int rank) {
    return levels->leader_of_node[node_of(levels->node.whole, rank)];
}

int levels_place_of(const struct levels *levels, int rank) {
    int place = 0;
    while (levels->node.ranks[place] != rank) place++;
    return place;
}

void levels_enter(struct schedule *schedule, struct levels *levels, struct level *level, int root) {
    schedule->level = level;
    schedule->team = &level->team;
    schedule->root = root;
    schedule->may_share = level == &levels->node && schedule->shared && !schedule->avoids_shared;
}

void levels_leave(struct schedule *schedule, const struct levels *levels) {
    schedule->level = NULL;
    schedule->team = levels->node.whole;
    schedule->root = NO_ROOT;
    schedule->may_share = false;
}

/* Numbers the nodes by their lowest ranks, and counts the ranks of each in the place after its own. Returns
 * how many there are, or 0 if some rank is on none of the job's. */
static int number_nodes(const struct team *team, int *leader_of_node, int *leaders, int *starts) {
    int count = 0;
    for (int node = 0; node < boot.map->shape.nodes; node++) leader_of_node[node] = NO_LEADER;
    for (int rank = 0; rank < team->size; rank++) {
        int node = node_of(team, rank);
        if (node < 0) return 0;
        if (leader_of_node[node] == NO_LEADER) {
            leaders[count] = rank;
            leader_of_node[node] = count++;
        }
        starts[leader_of_node[node] + 1]++;
    }
    return count;
}

/* A counting sort, after which the counts in `starts` have become the starts. */
static void sort_by_node(struct levels *levels, int count, int *by_node, int *starts) {
    for (int leader = 0, before = 0; leader < count; leader++) {
        int ranks = starts[leader + 1];
        starts[leader + 1] = before;
        before += ranks;
        if (leader == 0 || ranks < levels->least_ranks) levels->least_ranks = ranks;
        if (ranks > levels->most_ranks) levels->most_ranks = ranks;
    }
    levels->are_runs = true;
    for (int rank = 0; rank < levels->node.whole->size; rank++) {
        int place = starts[levels_leader_of(levels, rank) + 1]++;
        by_node[place] = rank;
        levels->are_runs &= place == rank;
    }
}

static struct level level_over(struct team *whole, const int *ranks, int size) {
    struct level level = {
        {.vci = whole->vci, .rank = MPI_UNDEFINED, .size = size, .owner = whole->owner}, whole, ranks};
    for (int i = 0; i < size; i++)
        if (ranks[i] == whole->rank) level.team.rank = i;
    return level;
}

int levels_create(struct team *team, struct levels **result) {
    *result = NULL;
    if (!boot.map || boot.map->shape.nodes == 1 || team->local || team->size < 3) return MPI_SUCCESS;
    int nodes = boot.map->shape.nodes, most_leaders = (int)min64(nodes, team->size);
    size_t numbers = (size_t)team->size + nodes + 2 * (size_t)most_leaders + 1 + boot.node.size;
    struct levels *levels = reserve_calloc(sizeof *levels + numbers * sizeof(int));
    if (!levels) return fail_no_memory("the list of a communicator's nodes");
    int *by_node = (int *)(levels + 1), *leader_of_node = by_node + team->size;
    int *leaders = leader_of_node + nodes, *starts = leaders + most_leaders;
    peer_id *neighbours = (peer_id *)(starts + most_leaders + 1);

    int count = number_nodes(team, leader_of_node, leaders, starts);
    if (count <= 1 || (count == team->size && count <= FEW_NODES)) {
        free(levels);
        return MPI_SUCCESS;
    }
    *levels = (struct levels){
        .node.whole = team, .by_node = by_node, .starts = starts, .leader_of_node = leader_of_node};
    sort_by_node(levels, count, by_node, starts);
    int own = levels->own = levels_leader_of(levels, team->rank);
    levels->leaders = level_over(team, leaders, count);
    levels->node = level_over(team, by_node + starts[own], starts[own + 1] - starts[own]);
    for (int i = 0; i < levels->node.team.size; i++)
        neighbours[i] = peer_at(&team->peers, levels->node.ranks[i]);
    levels->node.team.peers.table = neighbours;
    *result = levels;
    return MPI_SUCCESS;
}

/* Where a job's processes are. Each node keeps one copy, in its control block, so that a rank's own memory
 * does not grow with the job.
 *
 * A process has two names. Its number is replica * ranks + rank. Its peer follows from where it runs: each
 * node's processes are consecutive peers, in the order of their numbers, so "is it on this node?" is one
 * comparison. Under replicas the ranks themselves are further peers, after the processes and on no node. */
#pragma once

#include "base/base.h"

/* Names a process, whatever its job. A job's peers are consecutive, from a random start that is at least
 * JOB_MAX_RANKS, so that a report can tell a peer from a rank. */
typedef uint32_t peer_id;
enum { PEER_BITS = 28 };

/* The first limit counts every replica. */
enum { JOB_MAX_RANKS = 1 << 20, NODE_MAX_RANKS = 65536, JOB_MAX_REPLICAS = 16 };

enum { JOB_SECRET_BYTES = 16, NODE_NAME_ROOM = 128 };

/* Only UCX's addresses need more than the first. They take 1 KiB, and Weft adds a mark. */
enum { NET_ADDRESS_ROOM = 64, NET_LONG_ADDRESS_ROOM = 17 * NET_ADDRESS_ROOM };

/* What all of a job's nodes agree on. It may be sent as bytes. */
struct job_shape {
    int32_t ranks, replicas, nodes;
    peer_id first_peer;
    uint32_t survives_deaths;         /* the job goes on when a process dies: ULFM, or replicas */
    uint8_t secret[JOB_SECRET_BYTES]; /* proves on the network that a peer belongs; never shown */
};

static inline int shape_processes(const struct job_shape *shape) { return shape->ranks * shape->replicas; }

/* Chooses `first_peer` and, for several nodes, `secret`. Returns false if the system has no random bytes. */
bool shape_draw(struct job_shape *shape);

/* What a node's map is made from. Every node has at least one process. */
struct job_plan {
    struct job_shape shape;
    int node;                 /* whose map this is to be */
    const int32_t *nodes;     /* of the processes, by number; NULL if there is one node */
    const char *const *names; /* of the nodes, for reports; NULL if they have none */
};

/* Where a process listens on the network. `bytes` is 0 until that is known, and is written last. */
struct net_address {
    _Atomic uint32_t bytes;
    char data[NET_ADDRESS_ROOM]; /* unless it is longer; see map_address_data */
};

/* What mpiexec knows of a process that does not answer on the network. A paused process lives but does not
 * run, as when a debugger has stopped it. */
enum liveness { LIVENESS_RUNNING, LIVENESS_PAUSED, LIVENESS_EXITED };

/* The parts of a node between which data moves more slowly: last-level caches, and NUMA nodes. Each of the
 * first lies within one of the second. */
enum domain_level { DOMAIN_CACHE, DOMAIN_NUMA, DOMAIN_LEVELS };
enum { MOST_DOMAINS = 256 };

struct map_process {
    int32_t number, node;
    atomic_bool is_dead;
    _Atomic uint8_t liveness;
    uint8_t domains[DOMAIN_LEVELS]; /* that it starts in; 0 on other nodes, and on one with few processes */
    struct net_address address;
};

struct map_node {
    peer_id first_peer;
    int32_t size;
    char name[NODE_NAME_ROOM];
};

struct job_map {
    struct job_shape shape;
    int32_t node;
    bool is_in_order;               /* the peers are in the order of the numbers */
    _Atomic int32_t death_count;    /* see map_note_death */
    struct map_process processes[]; /* by peer; the other tables follow */
};

int64_t map_bytes(const struct job_shape *shape);

/* Fills zeroed memory. */
void map_build(struct job_map *map, const struct job_plan *plan);

/* The peers of the processes, by number. */
static inline peer_id *map_peers(const struct job_map *map) {
    return (peer_id *)(void *)&map->processes[shape_processes(&map->shape)];
}

/* The first `death_count` of these have died, in the order in which this node has heard of it. */
static inline peer_id *map_deaths(const struct job_map *map) {
    return map_peers(map) + shape_processes(&map->shape);
}

static inline struct map_node *map_node(const struct job_map *map, int node) {
    return (struct map_node *)(void *)(map_deaths(map) + shape_processes(&map->shape)) + node;
}

/* A table of long addresses follows the map of a job that spans nodes. It takes no memory unless it is used.
 */
int64_t map_long_address_bytes(const struct job_shape *shape);

/* Where the data of a process's address lies, if it has that length. */
char *map_address_data(const struct job_map *map, const struct net_address *address, size_t bytes);

/* NULL unless the peer is a process of this job. */
static inline struct map_process *map_process(const struct job_map *map, peer_id peer) {
    peer_id index = peer - map->shape.first_peer;
    return index < (peer_id)shape_processes(&map->shape) ? (struct map_process *)&map->processes[index]
                                                         : NULL;
}

/* The peer that stands for a rank of MPI_COMM_WORLD. */
peer_id map_peer_of_rank(const struct job_map *map, int rank);

/* The rank that a peer stands for or is a replica of; -1 for a peer of another job. */
int map_rank_of_peer(const struct job_map *map, peer_id peer);

/* For the launcher, once the process can no longer write to any memory. Returns false if it was known. */
bool map_note_death(struct job_map *map, peer_id peer);

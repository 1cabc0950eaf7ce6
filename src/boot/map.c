#include "boot/map.h"

#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

bool shape_draw(struct job_shape *shape) {
    uint32_t random, peers = (uint32_t)(shape_processes(shape) + shape->ranks);
    if (getrandom(&random, sizeof random, GRND_NONBLOCK) != sizeof random)
        random = (uint32_t)clock_now() * 2654435761u + (uint32_t)getpid();
    shape->first_peer = JOB_MAX_RANKS + random % ((1u << PEER_BITS) - JOB_MAX_RANKS - peers);
    return getrandom(shape->secret, sizeof shape->secret, 0) == sizeof shape->secret || shape->nodes == 1;
}

int64_t map_bytes(const struct job_shape *shape) {
    size_t process_bytes = sizeof(struct map_process) + 2 * sizeof(peer_id);
    return (int64_t)(sizeof(struct job_map) + shape_processes(shape) * process_bytes +
                     shape->nodes * sizeof(struct map_node));
}

int64_t map_long_address_bytes(const struct job_shape *shape) {
    return shape->nodes > 1 ? (int64_t)shape_processes(shape) * NET_LONG_ADDRESS_ROOM : 0;
}

char *map_address_data(const struct job_map *map, const struct net_address *address, size_t bytes) {
    if (bytes <= NET_ADDRESS_ROOM) return (char *)address->data;
    ptrdiff_t index = CONTAINER_OF(address, struct map_process, address) - map->processes;
    return (char *)map + map_bytes(&map->shape) + index * NET_LONG_ADDRESS_ROOM;
}

static int planned_node(const struct job_plan *plan, int number) {
    return plan->nodes ? plan->nodes[number] : 0;
}

void map_build(struct job_map *map, const struct job_plan *plan) {
    int processes = shape_processes(&plan->shape);
    map->shape = plan->shape;
    map->node = plan->node;
    for (int number = 0; number < processes; number++) map_node(map, planned_node(plan, number))->size++;

    peer_id next = plan->shape.first_peer;
    for (int index = 0; index < plan->shape.nodes; index++) {
        struct map_node *node = map_node(map, index);
        node->first_peer = next;
        next += (peer_id)node->size;
        node->size = 0;
        if (plan->names) snprintf(node->name, sizeof node->name, "%s", plan->names[index]);
    }

    map->is_in_order = true;
    for (int number = 0; number < processes; number++) {
        struct map_node *node = map_node(map, planned_node(plan, number));
        peer_id peer = map_peers(map)[number] = node->first_peer + (peer_id)node->size++;
        struct map_process *process = &map->processes[peer - plan->shape.first_peer];
        process->number = number;
        process->node = planned_node(plan, number);
        map->is_in_order &= process == &map->processes[number];
    }
}

static peer_id first_replicated_rank(const struct job_map *map) {
    return map->shape.first_peer + (peer_id)shape_processes(&map->shape);
}

peer_id map_peer_of_rank(const struct job_map *map, int rank) {
    return map->shape.replicas > 1 ? first_replicated_rank(map) + (peer_id)rank : map_peers(map)[rank];
}

int map_rank_of_peer(const struct job_map *map, peer_id peer) {
    const struct map_process *process = map_process(map, peer);
    if (process) return process->number % map->shape.ranks;
    peer_id rank = peer - first_replicated_rank(map);
    return map->shape.replicas > 1 && rank < (peer_id)map->shape.ranks ? (int)rank : -1;
}

bool map_note_death(struct job_map *map, peer_id peer) {
    struct map_process *process = map_process(map, peer);
    if (!process || atomic_exchange(&process->is_dead, true)) return false;
    map_deaths(map)[map->death_count] = peer;
    map->death_count++;
    return true;
}

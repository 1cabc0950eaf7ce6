/* Who this process is, and who its peers are.
 *
 * A job's processes on one node share one anonymous file. It starts with the control block of job.h, which
 * the launcher reads too; everything from `memory_start` on belongs to src/transport/shm, and is zero at
 * first.
 *
 * Weft's launcher makes that file (place.c). Under another launcher the ranks make it themselves
 * (external.h), and a process that nobody has launched makes its own. From then on all three look the same.
 */
#pragma once

#include <stdnoreturn.h>

#include "abi/abi.h"
#include "boot/job.h"

/* A job's processes on this node, and their file. */
struct shared_node {
    peer_id first_peer;
    int size;
    int cores; /* that all of them together may use */
    int memory_fd;
    int64_t memory_start; /* a multiple of the page size */
    struct job_control *control;
};

enum starter { STARTER_NONE, STARTER_MPIEXEC, STARTER_OTHER };

struct boot {
    struct shared_node node;
    int place;       /* on the node */
    peer_id process; /* node.first_peer + place */
    peer_id self;    /* what groups know this process as: `process`, or under replicas its rank's peer */
    int rank, size;  /* in MPI_COMM_WORLD */
    struct job_map *map;
    int app_number;    /* which of the launcher's programs this is */
    int universe_size; /* as the launcher gives it, or 0 */
    enum starter starter;
    bool is_forked; /* this is a child of the rank, and has no part in the job */
};

extern INTERNAL struct boot boot;

/* Loads the settings, and joins the job that started this process or else makes a job of one. Returns NULL,
 * or why it could not. */
const char *boot_join(void);

static inline bool job_has_replicas(void) { return boot.self != boot.process; }

/* Whether the program sees deaths and may outlive them. Replicas hide them instead. */
static inline bool job_shows_deaths(void) { return boot.map->shape.survives_deaths && !job_has_replicas(); }

static inline struct job_rank *boot_own_place(void) { return &boot.node.control->ranks[boot.place]; }
static inline struct doorbell *boot_doorbell(int place) { return &boot.node.control->ranks[place].doorbell; }

static inline bool node_has(const struct shared_node *node, peer_id peer) {
    return peer - node->first_peer < (peer_id)node->size;
}

/* A peer's rank in MPI_COMM_WORLD, or -1 if it belongs to another job. */
static inline int boot_rank_of(peer_id peer) { return map_rank_of_peer(boot.map, peer); }

/* Makes this process's address known to the job's other nodes. Every process of a job that has several calls
 * it once, while it starts, and it may wait for the others. Returns NULL, or why it could not. */
const char *boot_publish_address(const void *address, size_t bytes);

/* The address of a process of this job. NULL while it is not known yet; the doorbell rings once it is.
 * Any thread may ask, without the library's lock. */
const struct net_address *boot_find_address(peer_id process);

/* Whether mpiexec keeps this job's published names. */
static inline bool boot_launcher_keeps_names(void) {
    return boot.starter == STARTER_MPIEXEC && boot.map->shape.nodes > 1;
}

/* Sends it a request (job.h), once the last has been answered. The doorbell rings when this one is. */
void boot_send_name_request(const struct name_request *request);

/* MPI_Finalize: announce, wait until all on this node have announced (the last one rings every doorbell), and
 * leave. */
void boot_announce_finalize(void);
bool boot_all_finalizing(void);
void boot_leave(void);

/* MPI_Finalize is over, and no session is open. The process may now end without running its exit handlers. */
void boot_rest(void);

/* The process is exiting while MPI is in use. Ends the job, unless the launcher can be relied on for that. */
void boot_note_early_exit(int status);

/* Ends the whole job with this exit status, after showing `report`. Works before boot_join too. */
noreturn void boot_abort(int status, const char *report);

/* The same, with "rank 1: MPI_Recv at halo.c:42: " before the report. */
noreturn void boot_abort_call(int status, struct call call, const char *report);

/* Writes that report, with the call's callers after it. */
void boot_compose_report(char *text, size_t room, struct call call, const char *report);

/* If a debugger has started the job, waits until it has attached to the ranks. */
void boot_await_debugger(void);

/* Lets the first of the ranks that have the same thing to say speak for all. */
bool boot_is_first_to_say(uint64_t hash);

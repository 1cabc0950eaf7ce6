/* All VCIs together: what is under way, bringing that to an end, and the other jobs that this one talks to.
 * These need all the locks. */
#pragma once

#include "core/team.h"

struct census {
    uint64_t posted, unexpected, unexpected_bytes, unmatched_sends, blocked, congested, completions;
    uint64_t framed_bytes, rdma_read_bytes, rdma_written_bytes, registrations;
};

/* All zero unless messaging has started. Takes time in proportion to the queues. */
struct census p2p_census(void);

/* Whether something waits for room, or for data that is due without any call of the program's. */
bool p2p_has_data_under_way(void);

/* Waits until nothing that has been sent or matched in a communicator needs this process any more, even if
 * the program has freed its request. The caller holds a reference to it. */
int p2p_quiesce(const struct team *team);

/* For MPI_Finalize: delivers what is on its way out, and waits until all the ranks of this job and of the
 * connected ones have done the same. So a sender is there for as long as its data may be asked for. */
int p2p_await_everybody(void);

/* Its part between nodes, in nodes.c. Returns once every node's processes are all in MPI_Finalize or dead,
 * given that this node's are. */
int nodes_await_all(void);

/* For the last user of the runtime, after which the process may exit in any way: waits until what it has sent
 * to other nodes has arrived there. p2p_resume is for each new user. */
void p2p_rest(void);
void p2p_resume(void);

/* Lets this process reach peers that share no memory with it; see transport/net/net.h. A job of several nodes
 * has done so from the start. */
int p2p_start_network(void);

/* Another job is connected to this process while a team includes any of its peers. Call this with 1 for a new
 * team and with -1 at its end. */
void team_count_connections(const struct team *team, int change);

/* Frees all that concerns a job which is not connected, has no process left, and no cell in the inbox. */
struct segment;
void p2p_forget_job(struct segment *segment);

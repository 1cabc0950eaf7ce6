/* Moving cells to processes on other nodes, through one reliable-datagram endpoint of libfabric.
 *
 * A cell travels in a frame (wire.h), which proves the job's secret and has its place in a sequence, since
 * completions come in any order. All that is known of a peer is in its route, which is made on first use. A
 * sender may have only a window of data that the receiver has not taken, so memory is bounded at both ends.
 * Contiguous data needs no frames: it is shipped from one buffer of the program's to another, under a random
 * tag.
 *
 * libfabric moves nothing unless it is called. While the program polls, it does that itself. While it sleeps
 * or computes, a thread does (background.c), which also answers the peers that ask whether this process is
 * still there. So a rank is never silent just because it computes. That thread never takes the library's
 * lock. */
#pragma once

#include "transport/endpoint.h"

/* There is one, which serves the main VCI. Its user sets its client. */
extern struct transport *const net_transport;

/* Loads libfabric and starts to listen; in a job of several nodes, also publishes the address. Does nothing
 * the second time, so a job of one node may call it whenever it first needs to. */
int net_start(void);
void net_finish(void);

/* A process that rests may exit at any time, so its peers stop watching it. It must first poll until
 * net_is_flushed, when they know that and have all that it has sent. */
void net_set_resting(bool is_resting);
bool net_is_flushed(void);

/* Cells within this job, since the start. */
struct net_counts {
    uint64_t moved;  /* sent or handled */
    int64_t balance; /* sent to the living, less handled from them; if all add up to 0, none is on its way */
};

struct net_counts net_count_cells(void);

/* ---- Other jobs ---- */

/* What a process of another job needs to reach this one. It may be sent as bytes, and must be kept secret. */
struct net_card {
    peer_id peer;
    uint32_t address_bytes;
    char address[NET_ADDRESS_ROOM];
    uint8_t secret[JOB_SECRET_BYTES];
    char host[NODE_NAME_ROOM];
};

void net_own_card(struct net_card *card);

bool net_is_started(void);

/* Gives the address of the chosen interface as text, or else the host's name and false. */
bool net_own_host(char host[NODE_NAME_ROOM]);

/* Another job. It starts as zeros, and must last until net_finish. */
struct net_job {
    int connections;
    struct route *contact; /* the first of its processes to be introduced */
};

/* Each of two processes must be introduced to the other. Until then, what it sends to the other waits. */
int net_introduce(const struct net_card *card, struct net_job *job);

/* A job's contact must have answered before the job is connected. The check fails after too long a wait. */
void net_greet(const struct net_job *job);
int net_check_answer(const struct net_job *job, int64_t waited, bool *has_answered);

/* Counts a use of a process, or its end. Returns by how much that changes the number of connected jobs. */
int net_count_connection(peer_id peer, int change);

/* After a disconnection. Once this process has parted, the jobs that are no longer connected have all that it
 * has sent, so it may end in any way. */
void net_begin_parting(void);
bool net_has_parted(void);

/* Says that all of this job's ranks are in MPI_Finalize, and asks whether the connected jobs have said so. */
void net_report_finalize(void);
bool net_are_jobs_finalizing(void);

/* The network transport: it moves cells to processes on other nodes, through a driver (driver.h).
 *
 * A cell travels in a frame (wire.h). The frame carries the job's secret, and a sequence number, since
 * completions come in any order. All that is known of a peer is in its route, which is made on first use.
 * Flow control is by credits: a sender may have only so many bytes that the receiver has not handled, which
 * bounds memory at both ends. Large contiguous data needs no frames, and goes between the program's own
 * buffers as tagged messages (tagged.c).
 *
 * A driver moves nothing unless it is called. While the program polls, its own thread calls it. While the
 * program sleeps or computes, the progress thread does (background.c), and also answers keepalives. So a rank
 * is never silent just because it computes. That work needs only this transport's lock, not the main lock. */
#pragma once

#include "transport/endpoint.h"

/* There is one, which serves the main VCI. Its user sets its client. */
extern struct transport *const net_transport;

/* Chooses a driver and starts to listen; in a job of several nodes, also publishes the address. Does nothing
 * the second time, so a job of one node may call it whenever it first needs to. */
int net_start(void);
void net_finish(void);

/* A resting process is one that has stopped using MPI and may exit at any time, so its peers stop watching
 * it. It must first poll until net_is_flushed, which means that they know of its rest and have all that it
 * has sent. */
void net_set_resting(bool is_resting);
bool net_is_flushed(void);

/* Cells within this job since the start. A read or a write by RDMA counts as one. */
struct net_counts {
    uint64_t moved;  /* sent or handled */
    int64_t balance; /* sent to the living, less handled from them; if all add up to 0, none is on its way */
};

struct net_counts net_count_cells(void);

/* Since the start. The first is of the frames that this process has sent, and the others of its own accesses.
 */
struct net_traffic {
    uint64_t framed_bytes, rdma_read_bytes, rdma_written_bytes;
    uint64_t registrations; /* of the program's memory */
};

struct net_traffic net_count_traffic(void);

/* For the progress thread, after poll_in_background. */
enum neglect net_neglect(void);

/* A memo reaches a peer without counting as a cell or as progress, and rings its doorbell. Only the latest
 * is kept there. Each returns whether it has done so. */
enum { NET_MEMO_BYTES = 4 * KIB };
bool net_send_memo(peer_id to, const void *memo);
bool net_take_memo(void *memo);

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

/* The first tells the connected jobs that all of this job's ranks are in MPI_Finalize. The second asks
 * whether they have all said the same. */
void net_report_finalize(void);
bool net_are_jobs_finalizing(void);

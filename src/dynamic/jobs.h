/* The other jobs that this process has met.
 *
 * Two jobs share memory if each is wholly on one machine and that is the same one. This depends on nothing
 * but the jobs, so it is an equivalence that every process sees alike. Other jobs are remote, and
 * src/transport/net carries their messages and sends them keepalives.
 *
 * Every process holds a read lock on its own job's file, which the kernel drops however the process ends. So
 * a file without a lock is a job that is over, and its control block tells whether that was a failure. */
#pragma once

#include "dynamic/socket.h"
#include "transport/net/net.h"
#include "transport/shm/segment.h"

/* Processes can hand each other files if they have the same. It may be sent as bytes. */
struct machine {
    uint64_t sockets; /* stands for the kernel and the network namespace */
    uint64_t user;
};

struct machine machine_own(void);

/* Introduces a job. It may be sent as bytes. */
struct card {
    peer_id first_peer;
    int32_t size;
    /* The rest is zero for a job of several nodes. */
    struct machine machine;
    uint64_t inode;         /* of its file */
    struct address handout; /* where the file is to be had */
};

static inline bool card_has(const struct card *card, peer_id peer) {
    return peer - card->first_peer < (peer_id)card->size;
}

/* Whether the two are the same job, or share memory. */
bool cards_are_local(const struct card *one, const struct card *other);

/* Describes this job, even if it fails. The job's file is on offer until handout_withdraw. */
int job_offer(struct card *card);

/* Attaches a job's memory or notes it as remote. Does nothing if the job is known already. */
int job_learn(const struct card *card);

/* NULL unless the card is that of a remote job which is known. */
struct net_job *job_find_remote(const struct card *card);

/* Whether this process has met the job whose peers start there. */
bool job_is_met(peer_id first_peer);

/* Lets go of the jobs that are over, so that their number is no limit. */
void jobs_forget_ended(void);

/* For the connection monitor, under its lock: ends this job if one that is connected has failed. Under ULFM
 * it reports the deaths in other jobs instead. */
void jobs_check_alive(void);

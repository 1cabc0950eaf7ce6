/* The other jobs whose memory this process has attached.
 *
 * Every process holds a read lock on its own job's file, which the kernel drops however the process ends. So
 * a file without a lock is a job that is over, and its control block tells whether that was a failure. */
#pragma once

#include "dynamic/socket.h"
#include "shm/segment.h"

/* Introduces a job. It may be sent as bytes. */
struct card {
    uint64_t inode; /* of its file */
    peer_id first_peer;
    int32_t size;
    struct address handout; /* where the file is to be had */
};

/* Offers an attached job's file until handout_withdraw. */
int job_offer(const struct segment *segment, struct card *card);

/* Does nothing if the job is attached already. */
int job_attach(const struct card *card);

/* Lets go of the jobs that are over, so that their number is no limit. */
void jobs_forget_ended(void);

/* For the sentry, under its lock: ends this job if one that is connected has failed. */
void jobs_patrol(void);

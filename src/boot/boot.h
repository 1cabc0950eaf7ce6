/* Who this process is, and who its peers are.
 *
 * The processes of a job share one anonymous file. It starts with the control block of job.h, which the
 * launcher reads too; everything from `memory_start` on belongs to src/shm, and is zero at first. */
#pragma once

#include <stdnoreturn.h>

#include "abi/abi.h"
#include "boot/job.h"

struct boot {
    peer_id first_peer, self; /* self is first_peer + rank */
    int rank, size;
    int app_number; /* which of the launcher's programs this is */
    int cores;      /* that the whole job may use */
    int memory_fd;
    int64_t memory_start; /* a multiple of the page size */
    struct job_control *control;
    bool is_forked; /* this is a child of the rank, and has no part in the job */
};

extern INTERNAL struct boot boot;

/* Loads the settings, and joins the job that started this process or else makes a job of one. Returns NULL,
 * or why it could not. */
const char *boot_join(void);

static inline struct bell *boot_bell(int rank) { return &boot.control->ranks[rank].bell; }

/* MPI_Finalize: announce, wait until all have announced (the last one rings every bell), and leave. */
void boot_announce_finalize(void);
bool boot_all_finalizing(void);
void boot_leave(void);

/* Ends the whole job with this exit status, after showing `report`. Works before boot_join too. */
noreturn void boot_abort(int status, const char *report);

/* The same, with "rank 1: MPI_Recv at halo.c:42: " before the report. */
noreturn void boot_abort_call(int status, struct call call, const char *report);

/* Lets the first of the ranks that have the same thing to say speak for all. */
bool boot_is_first_to_say(uint64_t hash);
